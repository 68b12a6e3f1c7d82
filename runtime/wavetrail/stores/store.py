"""`Store`: the runs in a backend, as snapshots and summaries. It is the only part of the stores that parses a run."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import orjson

from wavetrail.errors import RecordError
from wavetrail.record import journal
from wavetrail.record.sinks import Amendment
from wavetrail.record.sizes import memory_named
from wavetrail.stores.backend import (
    Backend,
    BackendJournal,
    Blobs,
    Head,
    Taken,
    is_run_id,
    no_such_run,
)

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot, Summary

_LONGEST_AMENDMENT: Final = 10.0
"""How many seconds a resume waits for an amendment of its run."""


class Unreadable(NamedTuple):
    """A stored run that cannot be opened. It is listed as such, and does not keep the others from being listed."""

    id: str
    reason: str


class Journal:
    """Writes one run that this process owns, by the rules of `BackendJournal`, and works out the run's head."""

    def __init__(self, backend: BackendJournal, *, with_heads: bool) -> None:
        self._backend, self._with_heads = backend, with_heads
        self._summary: dict[str, Any] = {}
        self._steps: set[bytes] = set()

    def append(self, lines: bytes) -> None:
        self._backend.append(lines, self._head_after(lines) if self._with_heads else b"")

    def rewrite(self, lines: bytes) -> None:
        self._steps.clear()
        self._backend.rewrite(lines, self._head_after(lines) if self._with_heads else b"")

    def keep_secrets(self, secrets: bytes) -> None:
        self._backend.keep_secrets(secrets)

    def finish(self, snapshot: bytes, *, resumable: bool = False) -> None:
        self._backend.finish(snapshot, resumable=resumable)

    def abandon(self) -> None:
        self._backend.abandon()

    def _head_after(self, lines: bytes) -> bytes:
        """The run's summary as JSON, once these lines are written. A listing replaces the status in it."""
        if lines.startswith(b'{"run":'):
            self._summary = {"format": journal.FORMAT, **orjson.loads(lines[: lines.index(b"\n")])["run"]["summary"]}
        self._steps.update(journal.own_steps(lines))
        return orjson.dumps(self._summary | {"step_count": len(self._steps)})


class Store:
    """A place where runs are kept. If it fails, reading raises `RecordError` and writing raises `OSError`."""

    def __init__(self, backend: Backend, before_reading: Callable[[], None] = lambda: None) -> None:
        """`before_reading` waits for the writes that this process has buffered, so that it sees its own runs."""
        self.backend, self.location, self._before_reading = backend, backend.location, before_reading

    @property
    def blobs(self) -> Blobs | None:
        """None for a store that other processes cannot reach."""
        return self.backend.blobs

    def begin(self, run_id: str) -> Journal:
        """Own a new run. Raises `Taken` if there is one with that id."""
        if not is_run_id(run_id):
            raise RecordError(f"{run_id!r} cannot be a run's id. Use up to 128 letters, digits, '_', '.' and '-'.")
        return Journal(self.backend.begin(run_id), with_heads=self.backend.keeps_heads)

    def take_over(self, run_id: str) -> Journal:
        """Own a run that has ended or crashed. Raises `Taken` if it has a live owner, and `RecordError` if unknown."""
        with suppress(Taken):
            return self._take_over(run_id)
        # The owner may be an amendment, which lets go in a moment. Once the lock is had, it can only be a real one.
        deadline = time.monotonic() + _LONGEST_AMENDMENT
        while time.monotonic() < deadline:
            try:
                lock = self._amendment_lock(run_id)
            except Taken:
                time.sleep(0.01)
                continue
            try:
                return self._take_over(run_id)
            finally:
                lock.abandon()
        return self._take_over(run_id)

    def _amendment_lock(self, run_id: str) -> BackendJournal:
        """Take the lock that an amendment of a run holds, or raise `Taken`. Its `abandon` releases it.

        It is the ownership of a run that never gets a line. So it holds across processes, and ends with its process.
        """
        return self.backend.begin(f"amending-{sha256(run_id.encode()).hexdigest()}")

    def _take_over(self, run_id: str) -> Journal:
        return Journal(self.backend.take_over(run_id), with_heads=self.backend.keeps_heads)

    def amend(self, run_id: str, amendments: Iterable[Amendment]) -> None:
        """Change a run that has ended or crashed, if it still exists. Raises `Taken` if it has a live owner."""
        self._before_reading()
        if self.backend.revision(run_id) is None:
            return
        with ExitStack() as held:
            held.callback(self._amendment_lock(run_id).abandon)
            held.callback((owned := self._take_over(run_id)).abandon)
            if (stored := self.backend.read(run_id)) is None:
                return
            data, has_ended = stored.data, stored.state == "ended"
            for amendment in amendments:
                data = amendment.to_snapshot(data) if has_ended else amendment.to_journal(data)
            if data is not stored.data and has_ended:
                owned.finish(data, resumable=journal.is_resumable(orjson.loads(data)))
            elif data is not stored.data:
                owned.rewrite(data)

    def delete(self, run_id: str) -> None:
        """Remove a run, its secrets and its blobs. Raises `Taken` if it has a live owner."""
        self.backend.delete(run_id)

    def secrets(self, run_id: str) -> bytes | None:
        """The real values behind a run's masks, for as long as it can be resumed."""
        with self._reading():
            return self.backend.secrets(run_id)

    def revision(self, run_id: str) -> Hashable:
        """A value that changes whenever `read` would give another result, or None for an unknown run."""
        self._before_reading()
        return self._revision(run_id)

    def read(self, run_id: str) -> bytes:
        """A run's snapshot, as far as the run has got. Raises `RecordError` if there is none."""
        self._before_reading()
        return self._read(run_id)

    def summary(self, run_id: str) -> Summary | Unreadable:
        """A run's summary as it is now, from reading the whole run."""
        from wavetrail.record.models import Summary

        try:
            snapshot = _parsed(self, run_id, self._read(run_id))
        except RecordError as error:
            return Unreadable(run_id, str(error))
        # A file that was copied in or renamed goes by the name that opens it.
        return Summary.model_validate({name: snapshot[name] for name in Summary.model_fields} | {"id": run_id})

    def summaries(self) -> list[Summary | Unreadable]:
        """Every run, newest first, with the unreadable ones last."""
        self._before_reading()
        with self._reading():
            heads = [*self.backend.heads()]
        found = []
        for head in heads:
            run = _summary_in(head) or self.summary(head.id)
            if isinstance(run, Unreadable):
                if self._revision(head.id) is None:  # It has been deleted meanwhile, or has yet to write a line.
                    continue
                run = self.summary(head.id)  # Its first line may have come only now.
            found.append(run)
        return sorted(found, key=lambda run: 1 if isinstance(run, Unreadable) else -run.start_ns)

    def _revision(self, run_id: str) -> Hashable:
        with self._reading():
            return self.backend.revision(run_id)

    def _read(self, run_id: str) -> bytes:
        with self._reading(run_id):
            stored = self.backend.read(run_id)
        if stored is None:
            raise no_such_run(self, run_id)
        if stored.state == "ended":
            return stored.data
        with memory_named(source := stored.path or f"Run {run_id} in {self.location}"):
            return journal.fold(stored.data, stored.state, source)

    @contextmanager
    def _reading(self, run_id: str | None = None) -> Iterator[None]:
        """Turn the backend's failure into an error for the user."""
        try:
            yield
        except OSError as error:
            raise RecordError(
                f"{f'Run {run_id} in' if run_id else 'The store'} {self.location} cannot be read: "
                f"{error.strerror or error}. Mend the store, or name another with store= or WAVETRAIL_STORE."
            ) from None


def _summary_in(head: Head) -> Summary | None:
    """The summary that a head holds, or None if it is not laid out as Wavetrail writes it."""
    from wavetrail.record.models import Summary

    with suppress(ValueError, TypeError):
        if head.state == "ended":
            fields = orjson.loads(head.data.removesuffix(journal.SUMMARY_END) + b"}")
        else:
            fields = orjson.loads(head.data) | {"status": head.state}
        return Summary.model_validate(fields | {"id": head.id})
    return None


def stored_snapshot(store: Store, run_id: str) -> Snapshot:
    """A stored run's snapshot, parsed and checked. Raises `RecordError` if there is none, or if it is damaged."""
    return _parsed(store, run_id, store.read(run_id))


def _parsed(store: Store, run_id: str, data: bytes) -> Snapshot:
    from wavetrail.record.reader import parse

    return parse(data, f"Run {run_id} in {store.location}")


def matching(
    listed: Iterable[Summary | Unreadable], *, name: str | None, status: str | None, since: datetime | float | None
) -> list[Summary]:
    """The readable runs with that name and status, begun no earlier than `since`. A filter that is None passes all."""
    earliest_ns = (since.timestamp() if isinstance(since, datetime) else since or 0) * 1e9
    return [
        run
        for run in listed
        if not isinstance(run, Unreadable)
        and name in (None, run.name)
        and status in (None, run.status)
        and run.start_ns >= earliest_ns
    ]
