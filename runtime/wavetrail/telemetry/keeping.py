"""Write one run to its store, and decide what it means when that fails.

A store that the user named is relied on, so its failure is the run's. The default folder is a convenience:
without it the run goes on, after one warning.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from wavetrail.errors import RecordError
from wavetrail.stores import DEFAULT_FOLDER, Journal, open_store
from wavetrail.telemetry.logs import logger

_warned: set[str] = set()


class Keeper:
    def __init__(self, run_id: str, named: str | Path | None) -> None:
        self._run_id = run_id
        self._relied_on = named is not None
        self._store = open_store(named or DEFAULT_FOLDER)
        self._journal: Journal | None = None
        self._broken = False

    def append(self, lines: bytes) -> None:
        if not self._broken:
            try:
                (self._journal or self._begin()).append(lines)
            except OSError as error:
                self._failed(error)

    def finish(self, snapshot: bytes) -> None:
        """A store that failed earlier is tried once more, since the snapshot holds everything."""
        try:
            (self._journal or self._begin()).finish(snapshot)
        except OSError as error:
            if self._journal is not None:
                with suppress(OSError):
                    self._journal.abandon()
            self._failed(error)
        finally:
            self._journal = None

    def _begin(self) -> Journal:
        self._journal = self._store.begin(self._run_id)
        return self._journal

    def _failed(self, error: OSError) -> None:
        self._broken = True
        problem = f"The store {self._store.location} cannot be written: {error.strerror or error}."
        if self._relied_on:
            raise RecordError(f"{problem} Mend it, or name another with store= or WAVETRAIL_STORE.") from error
        if self._store.location not in _warned:
            _warned.add(self._store.location)
            logger.warning("%s Runs go on unrecorded. Set WAVETRAIL_STORE to another folder, or to 'off'.", problem)
