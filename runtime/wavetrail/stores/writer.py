"""Write one run to its store, and decide what it means when that fails.

A store that the user named is relied on, so its failure is the run's. The default folder is a convenience: without it
the run goes on, after one warning.
"""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeAlias

from wavetrail.errors import RecordError
from wavetrail.stores import DEFAULT_FOLDER, Journal, absolute, open_store
from wavetrail.stores.retention import apply_keep_days

listeners: list[Callable[[str, str], None]] = []
"""Each is told the id and the store of every run that begins."""

_Write: TypeAlias = tuple[Literal["append", "rewrite", "finish", "suspend"], bytes, bytes]
"""What to do, the record's bytes, and the secrets to keep beside them. `suspend` is a finish that can be resumed."""

_warned: set[str] = set()


class StoreWriter:
    """A `record.sinks.Writer`. Writes are queued in order, so that no lock of the Recorder is held while they wait."""

    def __init__(self, run_id: str, store: str | Path | None, owned: Journal | None, *, is_relied_on: bool) -> None:
        """`owned` is the run's journal, if the caller has claimed it already."""
        self._run_id, self._journal, self._is_relied_on = run_id, owned, is_relied_on
        self._store = open_store(store or DEFAULT_FOLDER)
        self.is_remote = "://" in self._store.location
        self.is_stored = store != "off"
        self._is_broken = False
        self._queue: deque[_Write] = deque()
        self._writing = threading.RLock()
        for listener in listeners:
            listener(run_id, absolute(store or DEFAULT_FOLDER))

    def rely(self) -> None:
        self._is_relied_on = True

    def append(self, lines: bytes, secrets: bytes) -> None:
        self._queue.append(("append", lines, secrets))

    def rewrite(self, lines: bytes, secrets: bytes) -> None:
        self._queue.append(("rewrite", lines, secrets))

    def finish(self, snapshot: bytes, secrets: bytes, *, resumable: bool) -> None:
        self._queue.append(("suspend" if resumable else "finish", snapshot, secrets))

    def flush(self) -> None:
        """Write all that is queued. After a failure only the snapshot is tried, since that holds everything."""
        with self._writing:
            while self._queue:
                action, data, secrets = self._queue.popleft()
                try:
                    if action in ("finish", "suspend"):
                        self._finish(data, secrets, resumable=action == "suspend")
                    elif not self._is_broken:
                        journal = self._journal_with(secrets) if secrets or not self._journal else self._journal
                        journal.append(data) if action == "append" else journal.rewrite(data)
                except OSError as error:
                    self._failed(error)

    def _journal_with(self, secrets: bytes) -> Journal:
        """The run's journal, which is claimed at the first write. Secrets go first, so that no mask lacks its value."""
        self._journal = self._journal or self._store.begin(self._run_id)
        if secrets:
            self._journal.keep_secrets(secrets)
        return self._journal

    def _finish(self, snapshot: bytes, secrets: bytes, *, resumable: bool) -> None:
        try:
            self._journal_with(secrets).finish(snapshot, resumable=resumable)
            apply_keep_days(self._store)
        except OSError:
            if self._journal is not None:
                with suppress(OSError):
                    self._journal.abandon()
            raise
        finally:
            self._journal, self._is_broken = None, True  # Nothing more is written.

    def _failed(self, error: OSError) -> None:
        self._is_broken, self.is_stored = True, False
        problem = f"The store {self._store.location} cannot be written: {error.strerror or error}."
        if self._is_relied_on:
            raise RecordError(f"{problem} Mend it, or name another with store= or WAVETRAIL_STORE.") from error
        if self._store.location not in _warned:
            _warned.add(self._store.location)
            advice = "Runs go on unrecorded. Set WAVETRAIL_STORE to another folder, or to 'off'."
            logging.getLogger("wavetrail").warning("%s %s", problem, advice)
