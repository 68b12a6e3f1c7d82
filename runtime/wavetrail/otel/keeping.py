"""Write one run to its store, and decide what it means when that fails.

A store that the user named is relied on, so its failure is the run's. The default folder is a convenience:
without it the run goes on, after one warning.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any

import orjson

from wavetrail.errors import RecordError
from wavetrail.otel.logs import logger
from wavetrail.record import journal
from wavetrail.record.masking import MASK, Masker
from wavetrail.record.remasking import remask, secrets_in_json
from wavetrail.stores import DEFAULT_FOLDER, Journal, absolute, open_store
from wavetrail.stores.pruning import apply_keep_days

listeners: list[Callable[[str, str], None]] = []
"""Told the id and the store of each run that begins."""

_warned: set[str] = set()

# How many bytes of the journal may be searched for newly known secrets: at first, and for each byte written.
_FREE_SEARCH = 1 << 18
_SEARCHES_PER_BYTE = 4


class Keeper:
    def __init__(
        self, run_id: str, named: str | Path | None, masker: Masker, owned: Journal | None, *, may_fail_the_run: bool
    ) -> None:
        self.entries: list[journal.Entry] = []
        self._written = 0
        self._masker = masker
        self._masked_for = masker.version
        self._size = 0
        self._search_credit = _FREE_SEARCH
        self._run_id = run_id
        self._relied_on = may_fail_the_run and named is not None
        self._store = open_store(named or DEFAULT_FOLDER)
        self._journal = owned
        self._keeps_secrets = may_fail_the_run
        self._masks: set[str] = set()
        self._is_off = named == "off"
        self._broken = self._outdated = False
        for listener in listeners:
            listener(run_id, absolute(named or DEFAULT_FOLDER))

    @property
    def is_kept(self) -> bool:
        return not (self._broken or self._is_off)

    def rely(self, *, rewrite: bool = False) -> None:
        """From now on a failure is the run's. With `rewrite`, the entries replace what is stored."""
        self._relied_on, self._outdated = True, rewrite

    def flush(self) -> None:
        """Write the new entries, or all of them if a secret has been recognised in one that is already stored."""
        outdated = (self._masker.version != self._masked_for or self._masker.renamed_keys) and self._mask_in_time()
        outdated |= self._outdated
        self._outdated = False
        start = 0 if outdated else self._written
        entries = self.entries[start:]
        self._written = start + len(entries)
        if entries and not self._broken:
            lines = b"".join(starmap(journal.line, entries))
            self._size = len(lines) + (0 if outdated else self._size)
            self._search_credit += 0 if outdated else _SEARCHES_PER_BYTE * len(lines)
            try:
                stored = self._journal or self._begin()
                if b"[masked:" in lines:
                    self._keep_secrets(stored, entries)
                stored.rewrite(lines) if outdated else stored.append(lines)
            except OSError as error:
                self._failed(error)

    def _keep_secrets(self, stored: Journal, entries: list[journal.Entry]) -> None:
        """Only those that stand in values, which `resume` needs. A key that an error quoted is stored nowhere."""
        new: set[str] = set()
        for _, body, _, _ in entries if self._keeps_secrets else ():
            if b"[masked:" in body and not self._masks.issuperset(MASK.findall(body.decode())):
                new.update(MASK.findall(orjson.dumps(_values_in(orjson.loads(body))).decode()))
        known = self._masker.secrets
        if secrets := {mask: known[mask] for mask in sorted(new - self._masks) if mask in known}:
            stored.keep_secrets(b"\n" + json.dumps(secrets).encode())  # The line before may have been cut short.
        self._masks |= new

    def _mask_in_time(self) -> bool:
        """Mask newly known secrets in the journal, as far as is affordable. True if a stored entry changed.

        Searching the whole journal at every step of a run that keeps meeting secrets would take quadratic time. So
        searches are paid for by what is written, and one that cannot be paid for yet waits for a later flush.
        """
        if self._search_credit >= self._size or self._masker.renamed_keys:
            self._search_credit -= self._size
            return self.mask_again()
        return False

    def mask_again(self) -> bool:
        """Mask, in every entry, the secrets that are known by now. True if a stored entry changed."""
        self._masked_for, self._masker.renamed_keys = self._masker.version, False
        outdated = False
        for at, (kind, body, within, of) in enumerate(self.entries):
            if secrets_in_json(self._masker, body) and (masked := remask(self._masker, kind, body)) != body:
                self.entries[at] = kind, masked, within, of
                outdated |= at < self._written
        return outdated

    def finish(self, snapshot: bytes, *, resumable: bool, objects: Any = None) -> None:
        """A store that failed earlier is tried once more, since the snapshot holds everything.

        `objects` are those that a pause saved. They are in no entry, but `resume` needs their secrets too.
        """
        try:
            stored = self._journal or self._begin()
            if resumable:
                self._keep_secrets(stored, [*self.entries, (b"run", orjson.dumps({"body": objects}), b"", b"")])
            stored.finish(snapshot, resumable=resumable)
            apply_keep_days(self._store)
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


def _values_in(entry: Any) -> list[Any]:
    if not isinstance(entry, dict):
        return []
    return [entry.get(part) for part in ("body", "patch", "update")]
