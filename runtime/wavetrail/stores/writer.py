"""Write one run to its store, and decide what it means when that fails.

An engine run's record is also its checkpoint, so `StoreWriter.flush` returns only once the store has it. If the user
named the store, its failure is the run's. The default folder is a convenience: without it the run goes on, after one
warning. A watched workflow needs nothing from its store, so `BufferedWriter` leaves the writing to a background thread.
"""

from __future__ import annotations

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Final, Literal, TypeAlias

from wavetrail.errors import RecordError
from wavetrail.record.sinks import Amendment
from wavetrail.stores import DEFAULT_FOLDER, IN_MEMORY, Journal, Taken, absolute, disk, is_remote, open_absolute, shown
from wavetrail.stores.amendments import amend, run_released
from wavetrail.stores.buffer import buffer_for
from wavetrail.stores.retention import apply_keep_days

listeners: list[Callable[[str, str], None]] = []
"""Each is told the id and the store of every run that begins."""

_Action: TypeAlias = Literal["append", "rewrite", "finish", "suspend"]
"""What to do with a run's bytes. `suspend` is a finish after which the run can be resumed."""

_ENDINGS: Final = ("finish", "suspend")

_OVERHEAD: Final = 1024
"""About how many bytes a write in the buffer takes besides its data."""

_warned: set[str] = set()


def would_wait(store: str | Path | None) -> bool:
    """Whether using a store now may mean waiting for a server or a disk, which an event loop must not do."""
    name = absolute(store)
    return name not in IN_MEMORY and not disk.speed.is_in_burst(name)


def writer_for(
    run_id: str, store: str | Path | None, owned: Journal | None, *, is_watched: bool, is_relied_on: bool
) -> StoreWriter:
    """The writer for a new run. `owned` is the run's journal, if the caller has claimed it already."""
    name = absolute(store or DEFAULT_FOLDER)
    for listener in listeners:
        listener(run_id, name)
    if is_watched and name not in IN_MEMORY:
        return BufferedWriter(run_id, name)
    open_absolute(name)  # An address that is wrong is refused before the run begins.
    return StoreWriter(run_id, name, owned, is_relied_on=is_relied_on)


class StoreWriter:
    """A `record.sinks.Writer`. Writes are queued in order, so that no lock of the Recorder is held while they wait."""

    def __init__(self, run_id: str, store: str, owned: Journal | None = None, *, is_relied_on: bool = False) -> None:
        """`store` is a name that `stores.absolute` gave."""
        self._run_id, self._store, self._journal, self._is_relied_on = run_id, store, owned, is_relied_on
        self._is_folder = store not in IN_MEMORY and not is_remote(store)
        self.is_stored = store != "off"
        self._takes_lines = True
        """False after a failed write, so that a journal never has a hole, and once the run has ended."""
        self._queue: deque[tuple[_Action, bytes, bytes]] = deque()
        """Each write's action, the record's bytes, and the secrets to keep beside them."""
        self._writing = threading.RLock()
        self._unheard: RecordError | None = None
        """The failure of a `flush_soon`, which the run has yet to hear of."""
        self._is_flush_due = False

    @property
    def location(self) -> str:
        return shown(self._store)

    @property
    def would_wait(self) -> bool:
        return not disk.speed.is_in_burst(self._store) and self._store not in IN_MEMORY

    def rely(self) -> None:
        self._is_relied_on = True

    def append(self, lines: bytes, secrets: bytes) -> None:
        self._add("append", lines, secrets)

    def rewrite(self, lines: bytes, secrets: bytes) -> None:
        self._add("rewrite", lines, secrets)

    def finish(self, snapshot: bytes, secrets: bytes, *, resumable: bool) -> None:
        self._add("suspend" if resumable else "finish", snapshot, secrets)

    def _add(self, action: _Action, data: bytes, secrets: bytes) -> None:
        self._queue.append((action, data, secrets))

    def flush(self) -> None:
        """Write all that is queued. After a failure no lines are added, but writes of the whole run are tried."""
        with self._writing:
            unheard, self._unheard = self._unheard, None
            if unheard and not any(action in _ENDINGS for action, _, _ in [*self._queue]):
                raise unheard
            self._write_queued()

    def _write_queued(self, until: tuple[str, ...] = ()) -> None:
        """Write the queue, up to the first write with one of the actions `until`."""
        while self._queue and self._queue[0][0] not in until:
            action, data, secrets = self._queue.popleft()
            start = monotonic()
            try:
                self._write(action, data, secrets)
            except OSError as error:
                self._failed(action, error)
            else:
                if action in _ENDINGS:
                    run_released(open_absolute(self._store), self._run_id)
                    apply_keep_days(self._store)
            finally:
                if self._is_folder:
                    disk.speed.note_write(self._store, start)

    def flush_soon(self) -> None:
        """As `record.sinks.Writer` says."""
        if not (asyncio._get_running_loop() and self.would_wait):
            self._flush_unheard()
        elif not self._is_flush_due:
            self._is_flush_due = True
            threading.Thread(target=self._flush_unheard, name="wavetrail-flush", daemon=True).start()

    def _flush_unheard(self) -> None:
        with self._writing:
            self._is_flush_due = False
            try:
                # The run's own flush writes its ending, and must be the one to hear if that fails.
                self._write_queued(until=_ENDINGS)
            except RecordError as error:
                self._unheard = error

    def amend(self, amendment: Amendment) -> None:
        if self.is_stored:
            amend(open_absolute(self._store), self._run_id, amendment)

    def flush_rewrite(self) -> None:
        """As `record.sinks.Writer` says. Any other write is left to the run, which has to hear if it fails."""
        with self._writing, suppress(OSError):
            if self._queue and self._queue[0][0] == "rewrite":
                self._write(*self._queue[0])
                self._queue.popleft()

    def _write(self, action: _Action, data: bytes, secrets: bytes) -> bool:
        """Make one write, claiming the run if it is the first. False if the write is skipped."""
        # A rewrite leaves no hole, and may have a secret to mask in lines that were stored before a write failed.
        if not (self._takes_lines or action in _ENDINGS or (action == "rewrite" and self._journal is not None)):
            return False
        if (journal := self._journal) is None:
            journal = self._journal = open_absolute(self._store).begin(self._run_id)
        if secrets:  # They go first, so that no stored mask lacks its value.
            journal.keep_secrets(secrets)
        if action == "append":
            journal.append(data)
        elif action == "rewrite":
            journal.rewrite(data)
        else:
            journal.finish(data, resumable=action == "suspend")
            self._journal, self._takes_lines = None, False
        return True

    def _release(self) -> None:
        if self._journal is not None:
            with suppress(OSError):
                self._journal.abandon()
            self._journal = None

    def _failed(self, action: _Action, error: Exception) -> None:
        self._takes_lines = self.is_stored = False
        if action in _ENDINGS:
            self._release()
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        problem = f"The store {self.location} cannot be written: {reason}."
        if self._is_relied_on:
            raise RecordError(f"{problem} Mend it, or name another with store= or WAVETRAIL_STORE.") from error
        if self._store not in _warned:
            _warned.add(self._store)
            advice = "Runs go on unrecorded. Set WAVETRAIL_STORE to another folder, or to 'off'."
            logging.getLogger("wavetrail").warning("%s %s", problem, advice)


class BufferedWriter(StoreWriter):
    """The writer of a watched run, which has no secrets to keep. Only the buffer's thread opens or writes the store."""

    def __init__(self, run_id: str, store: str) -> None:
        super().__init__(run_id, store)
        self._buffer = buffer_for(store)
        self._action: _Action = "append"
        self._parts: list[bytes] = []
        """What waits to be written by `_action`, as one write: lines, or the snapshot. Guarded by the buffer's lock."""
        self._has_gap = False
        """Whether lines were dropped. No later ones are kept then, and the snapshot makes up for them all."""
        self._claim_may_have_landed = False

    @property
    def would_wait(self) -> bool:
        return False

    def _add(self, action: _Action, data: bytes, secrets: bytes) -> None:
        buffer = self._buffer
        if buffer.is_inherited:
            return
        with buffer.lock:
            if self._action in _ENDINGS:
                return
            if action != "append":  # The new bytes hold all that the waiting ones do.
                self._action, self._parts, self._has_gap = action, [], False
                buffer.discard(self)
            # A rewrite masks a secret in lines that may have been stored, so it is never dropped.
            if not self._has_gap and (action == "rewrite" or buffer.has_room()):
                self._parts.append(data)
                buffer.add(self, len(data) + _OVERHEAD)
                return
            self._has_gap = True
            if action in _ENDINGS:
                self.is_stored = False
                buffer.count_loss(self)
                if self._journal is not None or buffer.is_writing(self):  # It is claimed, and has to be released.
                    buffer.add(self, _OVERHEAD)

    def flush(self) -> None:
        if self._action in _ENDINGS and not self._buffer.is_inherited:
            self._buffer.give_turn(self, is_local=self._is_folder)
            apply_keep_days(self._store)

    def flush_soon(self) -> None:
        """Does nothing: the buffer's thread writes all that is queued."""

    def load_client(self) -> None:
        with suppress(Exception):  # The first write meets the same error, and reports it.
            open_absolute(self._store)

    def write_waiting(self) -> bool:
        """As `buffer.BufferedRun` says."""
        with self._buffer.lock:
            action, parts, self._parts = self._action, self._parts, []
            if action == "rewrite":
                self._action = "append"
        try:
            if parts:
                return self._write(action, b"".join(parts), b"")
            if action in _ENDINGS:
                self._release()
        except ConnectionError:
            self._put_back(action, parts)
            raise
        except Exception as error:
            if isinstance(error, Taken) and self._claim_may_have_landed:
                self._put_back(action, parts)
                raise ConnectionError("the server has yet to release a claim that it did not answer") from None
            self._failed(action, error)
        return False

    def _put_back(self, action: _Action, parts: list[bytes]) -> None:
        """Keep a write that found the server away, to be tried again, unless a later one has replaced it."""
        with self._buffer.lock:
            self._claim_may_have_landed |= self._journal is None
            if action == "append" and self._journal is not None:
                self._takes_lines = False  # The lines may have landed, so they must not be sent again.
            elif self._action == "append" or action in _ENDINGS:
                self._action, self._parts = action, parts + self._parts
