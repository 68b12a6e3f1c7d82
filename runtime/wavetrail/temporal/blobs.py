"""Pass a state by reference. A value is stored once, under its hash, and a worker fetches it once.

A list or a dict that grows is stored in parts, each more than twice the length of the next. So a step costs about
what it added, and a reference stays short however long the run is.
"""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from itertools import chain, islice
from operator import is_
from typing import Any, Final, NamedTuple, TypeAlias

from wavetrail.errors import RecordError
from wavetrail.record.masking import Masker
from wavetrail.stores import Store
from wavetrail.temporal.codec import Unpacker, pack, secrets_in

Reference: TypeAlias = list[str]
"""A value's parts. Each is a parcel's name, which begins with `part-`, or else is itself the JSON."""

_LONGEST_INLINE: Final = 256
_CACHE_BYTES: Final = 128 * 2**20
_ENTRY_BYTES: Final = 4096
"""What an entry counts for at least, which bounds their number."""


class LruCache:
    """The parcels that a worker has used last. Nothing edits what they hold."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._size, self._lock = 0, threading.Lock()

    def get(self, key: Hashable) -> tuple[Any, int] | None:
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
    """The parcels of one request. They last as long as the parcel that holds the request itself."""

    def __init__(self, store: Store, run_id: str, token: str, cache: LruCache | None = None) -> None:
        if store.blobs is None:
            raise RecordError(
                f"Temporal's workers cannot share {store.location}. Give the run and its workers the same "
                "postgresql:// or redis:// store, or on one machine the same folder."
            )
        self.store, self.run_id, self.token = store, run_id, token
        self.request, self.begun, self.ending = f"request-{token}", f"begun-{token}", f"ending-{token}"
        self._parcels, self._cache = store.blobs, cache or LruCache()

    def _use(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return method(self.run_id, *arguments, **options)
        except OSError as error:
            raise RecordError(f"The store {self.store.location} cannot be used: {error.strerror or error}.") from None

    def put(self, parcels: Mapping[str, bytes], *, alone: bool = False) -> None:
        """Unless `alone`, a latecomer writes nothing, since nobody would remove it."""
        self._use(self._parcels.put, parcels, beside=None if alone else self.request)

    def get(self, names: Collection[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = self._use(self._parcels.get, names) if names else {}
        return found

    def drop(self, name: str | None = None) -> None:
        self._use(self._parcels.drop, name)

    def cache(self, name: str, data: bytes) -> None:
        """Its one reader is often this very process."""
        self._cache.put(name, data, len(data))

    def take(self, names: Iterable[str]) -> dict[str, bytes]:
        found = {name: self._cache.pop(name) for name in names}
        return {name: data for name, data in found.items() if data} | self.get([n for n in found if not found[n]])

    def values(self, references: list[Reference], unpacker: Unpacker) -> list[Any]:
        named = {part for reference in references for part in reference if part.startswith("part-")}
        parts = {name: found[0] for name in named if (found := self._cache.get((unpacker, name)))}
        for name, data in self.get(named - parts.keys()).items():
            parts[name] = unpacker.value(data)
            self._cache.put((unpacker, name), parts[name], len(data))
        if len(parts) < len(named):
            raise self.missing()
        return [_joined([parts[p] if p in named else unpacker.value(p.encode()) for p in each]) for each in references]

    def missing(self) -> RecordError:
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
    """Where each part begins."""


class ReferenceWriter:
    """Gives references to the values of a run's states, which never change."""

    def __init__(self, masker: Masker) -> None:
        self.unsent: dict[str, bytes] = {}
        """For the caller to store, before it gives out a reference."""
        self.secrets: set[str] = set()
        """Those in what has been shipped."""
        self._masker = masker
        self._sent: set[str] = set()
        self._latest: dict[str, _Written] = {}

    def reference(self, what: str, value: Any) -> Reference:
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
        self.secrets.update(secrets_in(data, self._masker))
        if len(data) <= _LONGEST_INLINE:
            return data.decode()
        if (name := f"part-{hashlib.sha256(data).hexdigest()[:32]}") not in self._sent:
            self._sent.add(name)
            self.unsent[name] = data
        return name


def _has_grown(old: Any, new: Any) -> bool:
    if type(old) is not type(new) or type(new) not in (list, dict) or len(new) <= len(old):
        return False
    return all(map(is_, old, new)) and (type(new) is list or all(map(is_, old.values(), new.values())))
