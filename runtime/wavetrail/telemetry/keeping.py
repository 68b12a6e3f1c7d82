"""Write one run to its store, and decide what it means when that fails.

A store that the user named is relied on, so its failure is the run's. The default folder is a convenience:
without it the run goes on, after one warning.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import orjson

from wavetrail.errors import RecordError
from wavetrail.record import journal, patches
from wavetrail.record.masking import Masker
from wavetrail.record.remasking import remask
from wavetrail.record.scalars import clean
from wavetrail.stores import DEFAULT_FOLDER, Journal, absolute, open_store
from wavetrail.telemetry.logs import logger

listeners: list[Callable[[str, str], None]] = []
"""Told the id and the store of each run that begins."""

_warned: set[str] = set()


class Keeper:
    def __init__(self, run_id: str, named: str | Path | None, masker: Masker, *, may_fail_the_run: bool) -> None:
        self.entries: list[journal.Entry] = []
        self._written = 0
        self._masker = masker
        self._masked_for = masker.sought
        self._run_id = run_id
        self._relied_on = may_fail_the_run and named is not None
        self._store = open_store(named or DEFAULT_FOLDER)
        self._journal: Journal | None = None
        self._broken = False
        for listener in listeners:
            listener(run_id, absolute(named or DEFAULT_FOLDER))

    def flush(self) -> None:
        outdated = self._masker.sought is not self._masked_for and self.mask_again()
        start = 0 if outdated else self._written
        entries = self.entries[start:]
        self._written = start + len(entries)
        if entries and not self._broken:
            lines = b"".join([journal.line(*entry) for entry in entries])
            try:
                stored = self._journal or self._begin()
                stored.rewrite(lines) if outdated else stored.append(lines)
            except OSError as error:
                self._failed(error)

    def mask_again(self) -> bool:
        """Mask the secrets that were recognised since the last time. True if one has been written already."""
        sought = self._masker.sought
        new = [orjson.dumps(clean(secret))[1:-1] for secret in sought[len(self._masked_for) :]]
        new += [patches.pointer(secret.decode())[1:].encode() for secret in new if b"/" in secret or b"~" in secret]
        self._masked_for = sought
        found = {at for secret in new for at, entry in enumerate(self.entries) if secret in entry[1]}
        for at in found:
            kind, body, within, of = self.entries[at]
            self.entries[at] = kind, remask(self._masker, kind, body), within, of
        return min(found, default=self._written) < self._written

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
            self._journal, self._broken = None, True  # Nothing more is written.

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
