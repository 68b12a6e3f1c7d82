"""Pass a state by reference. A value is stored once, under its hash, and a worker fetches it once.

A list or a dict that grows is stored in parts, each more than twice the length of the next. So a step costs about
what it added, and a reference stays short however long the run is.
"""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from operator import is_
from typing import Any, Final, NamedTuple, TypeAlias

from wavetrail.errors import RecordError
from wavetrail.record.masking import Masker
from wavetrail.record.remask import secrets_in_json
from wavetrail.stores import Store
from wavetrail.temporal.codec import Unpacker, pack

Reference: TypeAlias = list[str]
"""The parts of a value. Each is the name of a blob, which begins with `part-`, or for a short part its JSON."""

_LONGEST_INLINE: Final = 256
_CACHE_BYTES: Final = 128 * 2**20
_ENTRY_BYTES: Final = 4096
"""The least size that a cache entry counts for, so that the number of entries is bounded too."""


class LruCache:
    """A thread-safe cache of bounded size, for the blobs and decoded values that a worker has used most recently."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._size, self._lock = 0, threading.Lock()

    def get(self, key: Hashable) -> tuple[Any, int] | None:
        """The value and its size, or None. The value is shared, so the caller must not edit it."""
        with self._lock:
            if found := self._entries.get(key):
                self._entries.move_to_end(key)
            return found

    def pop(self, key: Hashable) -> Any:
        with self._lock:
            value, size = self._entries.pop(key, (None, 0))
            self._size -= size
            return value

    def put(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock:
            self._size += (size := max(size, _ENTRY_BYTES)) - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size
            while self._size > _CACHE_BYTES:
                self._size -= self._entries.popitem(last=False)[1][1]


class BlobCache:
    """The blobs of one request to run, resume or fork: in the store, behind this process's cache.

    `token` is the request's random id, which tells it from earlier requests for the same run.
    """

    def __init__(self, store: Store, run_id: str, token: str, cache: LruCache | None = None) -> None:
        if store.blobs is None:
            raise RecordError(
                f"Temporal's workers cannot share {store.location}. Give the run and its workers the same "
                "postgresql:// or redis:// store, or on one machine the same folder."
            )
        self.store, self.run_id, self.token = store, run_id, token
        self.request, self.begun, self.ending = f"request-{token}", f"begun-{token}", f"ending-{token}"
        """The names of three blobs: the caller's request, a mark that a worker has begun it, and how it ended."""
        self._stored, self._cache = store.blobs, cache or LruCache()

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RecordError(f"The store {self.store.location} cannot be used: {error.strerror or error}.") from None

    def put(self, blobs: Mapping[str, bytes], *, alone: bool = False) -> None:
        """Store blobs, but only while the request's blob exists, unless `alone`.

        A worker may finish after its run has ended and been cleaned up, and nobody would remove what it wrote then.
        """
        with self._errors_named():
            self._stored.put(self.run_id, blobs, beside=None if alone else self.request)

    def get(self, names: Collection[str]) -> dict[str, bytes]:
        """Read blobs from the store. Those that do not exist are left out."""
        with self._errors_named():
            return self._stored.get(self.run_id, names) if names else {}

    def drop(self, name: str | None = None) -> None:
        """Remove one blob, or all of the run's."""
        with self._errors_named():
            self._stored.drop(self.run_id, name)

    def cache(self, name: str, data: bytes) -> None:
        """Keep a copy of a stored blob for `take`, since its only reader is often this same process."""
        self._cache.put(name, data, len(data))

    def take(self, names: Iterable[str]) -> dict[str, bytes]:
        """Read blobs that are needed only once: out of the cache if they are there, and otherwise from the store."""
        found = {name: self._cache.pop(name) for name in names}
        return {name: data for name, data in found.items() if data} | self.get([n for n in found if not found[n]])

    def values(self, references: list[Reference], unpacker: Unpacker) -> list[Any]:
        """The values that references stand for. The parts that are not cached are fetched in one request."""
        named = {part for reference in references for part in reference if part.startswith("part-")}
        parts = {name: found[0] for name in named if (found := self._cache.get((unpacker, name)))}
        for name, data in self.get(named - parts.keys()).items():
            parts[name] = unpacker.value(data)
            self._cache.put((unpacker, name), parts[name], len(data))
        if len(parts) < len(named):
            raise self.missing()
        return [_joined([parts[p] if p in named else unpacker.value(p.encode()) for p in each]) for each in references]

    def missing(self) -> RecordError:
        """The error for a blob that should exist and does not, which usually means that two stores are in use."""
        return RecordError(
            f"A worker did not find run {self.run_id} in its store, {self.store.location}. "
            "Give the run and all its workers the same store, with store= and --store."
        )


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if type(parts[0]) is list:
        return [*chain.from_iterable(parts)]
    return {key: item for part in parts for key, item in part.items()}


class _Written(NamedTuple):
    value: Any
    reference: Reference
    starts: list[int]
    """The index in the value at which each part begins."""


class ReferenceWriter:
    """Turns the values of a run's states into references. It relies on those values never being edited."""

    def __init__(self, masker: Masker) -> None:
        self.unsent: dict[str, bytes] = {}
        """New blobs by name. The caller has to store them before it hands a reference to a worker."""
        self.secrets: set[str] = set()
        """The secrets found in the values written so far, which workers need for masking their spans."""
        self._masker = masker
        self._sent: set[str] = set()
        self._latest: dict[str, _Written] = {}

    def reference(self, what: str, value: Any) -> Reference:
        """A reference to `value`, which reuses the parts of the last value for the same `what` if it only grew.

        `what` also names the value in the `RuleError` that is raised if it cannot be sent.
        """
        old = self._latest.get(what)
        if old and old.value is value:
            return old.reference
        starts, kept, rest = [0], [], value
        if old and _has_grown(old.value, value):
            starts = [*old.starts, len(old.value)]
            while len(starts) > 1 and starts[-1] - starts[-2] <= 2 * (len(value) - starts[-1]):
                starts.pop()
            kept = old.reference[: len(starts) - 1]
            rest = value[starts[-1] :] if type(value) is list else dict(islice(value.items(), starts[-1], None))
        new = self._latest[what] = _Written(value, [*kept, self._part(pack(rest, what))], starts)
        return new.reference

    def _part(self, data: bytes) -> str:
        self.secrets.update(secrets_in_json(self._masker, data))
        if len(data) <= _LONGEST_INLINE:
            return data.decode()
        if (name := f"part-{hashlib.sha256(data).hexdigest()[:32]}") not in self._sent:
            self._sent.add(name)
            self.unsent[name] = data
        return name


def _has_grown(old: Any, new: Any) -> bool:
    """Whether `new` is the list or dict `old` with more items at its end."""
    if type(old) is not type(new) or type(new) not in (list, dict) or len(new) <= len(old):
        return False
    return all(map(is_, old, new)) and (type(new) is list or all(map(is_, old.values(), new.values())))
