"""A live run's journal: its entries in memory, and which of them its store has yet to get."""

from __future__ import annotations

import json
from collections.abc import Iterable
from itertools import starmap
from typing import Any, Final

import orjson

from wavetrail.record import journal
from wavetrail.record.journal import Entry
from wavetrail.record.masking import MASK, Masker
from wavetrail.record.remask import remask, secrets_in_json
from wavetrail.record.sinks import Writer

# How many bytes of the journal may be searched for newly known secrets: at first, and for each byte written.
_FREE_SEARCH: Final = 1 << 18
_SEARCHES_PER_BYTE: Final = 4


class JournalSink:
    def __init__(self, writer: Writer, masker: Masker, *, keeps_secrets: bool, replaces_stored: bool) -> None:
        """`keeps_secrets` is for a run that can be resumed, and `replaces_stored` for one that is being resumed."""
        self.entries: list[Entry] = []
        self._writer, self._masker, self._keeps_secrets = writer, masker, keeps_secrets
        self._handed_over = self._size = 0
        self._is_outdated = replaces_stored
        self._masked_for = masker.version
        self._search_credit = _FREE_SEARCH
        self._kept_masks: set[str] = set()

    def hand_over(self) -> None:
        """Queue the new entries for the store, or all of them if a stored one has turned out to hold a secret."""
        masker, entries = self._masker, self.entries
        if masker.version != self._masked_for or masker.renamed_keys:
            self._mask_if_affordable()
        new = entries if self._is_outdated else entries[self._handed_over :]
        if not new:
            return
        self._handed_over = len(entries)
        lines = b"".join(starmap(journal.line, new))
        secrets = self._new_secrets(body for _, body, _, _ in new) if masker.masks else b""
        if self._is_outdated:
            self._size, self._is_outdated = len(lines), False
            self._writer.rewrite(lines, secrets)
        else:
            self._size += len(lines)
            self._search_credit += _SEARCHES_PER_BYTE * len(lines)
            self._writer.append(lines, secrets)

    def finish(self, snapshot: bytes, objects: Any, *, resumable: bool) -> None:
        """Queue the snapshot. `objects` are those that a pause saved: they are in no entry, but may hold secrets."""
        secrets = b""
        if resumable and self._masker.masks:
            self._kept_masks.clear()  # An earlier write of them may have failed.
            secrets = self._new_secrets([*(body for _, body, _, _ in self.entries), orjson.dumps({"body": objects})])
        self._writer.finish(snapshot, secrets, resumable=resumable)

    def _new_secrets(self, bodies: Iterable[bytes]) -> bytes:
        """A line with the real values that resuming needs. A key that only an error quoted is stored nowhere."""
        masks: set[str] = set()
        for body in bodies if self._keeps_secrets else ():
            if b"[masked:" in body and not self._kept_masks.issuperset(MASK.findall(body.decode())):
                masks.update(MASK.findall(orjson.dumps(_values_in(orjson.loads(body))).decode()))
        known = self._masker.secrets
        secrets = {mask: known[mask] for mask in sorted(masks - self._kept_masks) if mask in known}
        self._kept_masks |= masks
        return b"\n" + json.dumps(secrets).encode() if secrets else b""  # The line before may have been cut short.

    def _mask_if_affordable(self) -> None:
        """Mask newly known secrets in the journal, unless that has been done too often of late.

        Searching the whole journal at every step of a run that keeps meeting secrets would take quadratic time. So
        searches are paid for by what is written, and one that cannot be paid for yet waits for a later flush.
        """
        if self._search_credit >= self._size or self._masker.renamed_keys:
            self._search_credit -= self._size
            self.mask_again()

    def mask_again(self) -> None:
        """Mask, in every entry, the secrets that are known by now."""
        self._masked_for, self._masker.renamed_keys = self._masker.version, False
        for at, (kind, body, within, of) in enumerate(self.entries):
            if secrets_in_json(self._masker, body) and (masked := remask(self._masker, kind, body)) != body:
                self.entries[at] = kind, masked, within, of
                self._is_outdated |= at < self._handed_over


def _values_in(entry: Any) -> list[Any]:
    """The parts of a journal entry that a resumed run reads values from."""
    return [entry.get(part) for part in ("body", "patch", "update")] if isinstance(entry, dict) else []
