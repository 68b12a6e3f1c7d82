"""A live run's journal: its entries in memory, and which of them its store has yet to get.

A newly known secret may stand in lines that are stored already, so the journal is searched, and rewritten if it does.
Doing that at every step of a run that keeps meeting secrets would take quadratic time. So a search is paid for by the
bytes written or by the time passed, and one that cannot be paid for yet is left to a timer.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable
from itertools import starmap
from time import monotonic
from typing import Any, Final

import orjson

from wavetrail.record import journal
from wavetrail.record.journal import Entry
from wavetrail.record.masking import MASK, Masker
from wavetrail.record.remask import remask, secrets_in_json
from wavetrail.record.sinks import Writer

# How many bytes of the journal may be searched for newly known secrets: at first, for each byte written, and a second.
_FREE_SEARCH: Final = 1 << 18
_SEARCHES_PER_BYTE: Final = 4
_SEARCHED_PER_SECOND: Final = 4_000_000


class JournalSink:
    def __init__(
        self, writer: Writer, masker: Masker, lock: threading.RLock, *, keeps_secrets: bool, replaces_stored: bool
    ) -> None:
        """`lock` is held around every call.

        `keeps_secrets` is for a run that can be resumed, and `replaces_stored` for one that is being resumed.
        """
        self.entries: list[Entry] = []
        self._writer, self._masker, self._keeps_secrets = writer, masker, keeps_secrets
        self._handed_over = self._size = 0
        self._is_outdated = replaces_stored
        self._masked_for = masker.version
        self._search_credit, self._searched_at = _FREE_SEARCH, monotonic()
        self._lock = lock
        self._timer: threading.Timer | None = None
        self._kept_masks: set[str] = set()

    def hand_over(self) -> None:
        """Queue the new entries for the store, or all of them if a stored one has turned out to hold a secret."""
        masker = self._masker
        if masker.version != self._masked_for or masker.renamed_keys:
            self._mask_now_or_soon()
        self._queue(len(self.entries))

    def replace_header(self, body: bytes) -> None:
        """Replace the first entry, which the store has already if a call has ended."""
        self.entries[0] = b"run", body, b"", b""
        self._is_outdated |= self._handed_over > 0

    def _queue(self, end: int) -> None:
        """Queue what the store lacks of the first `end` entries."""
        if not (new := self.entries[0 if self._is_outdated else self._handed_over : end]):
            return
        self._handed_over = end
        lines = b"".join(starmap(journal.line, new))
        secrets = self._new_secrets(new) if self._masker.masks else b""
        if self._is_outdated:
            self._size, self._is_outdated = len(lines), False
            self._writer.rewrite(lines, secrets)
        else:
            self._size += len(lines)
            self._search_credit += _SEARCHES_PER_BYTE * len(lines)
            self._writer.append(lines, secrets)

    def finish(self, snapshot: bytes, objects: Any, *, resumable: bool) -> None:
        """Queue the snapshot. `objects` are those that a pause saved: they are in no entry, but may hold secrets."""
        self._stop_timer()
        secrets = b""
        if resumable and self._masker.masks:
            self._kept_masks.clear()  # An earlier write of them may have failed.
            secrets = self._new_secrets([*self.entries, (b"run", orjson.dumps({"body": objects}), b"", b"")])
        self._writer.finish(snapshot, secrets, resumable=resumable)

    def _new_secrets(self, entries: Iterable[Entry]) -> bytes:
        """A line with the real values that resuming needs. A key that only an error quoted is stored nowhere."""
        masks: set[str] = set()
        for kind, body, _, _ in entries if self._keeps_secrets else ():
            if kind == b"payload" or b"[masked:" not in body:
                continue
            if not self._kept_masks.issuperset(MASK.findall(body.decode())):
                masks.update(MASK.findall(orjson.dumps(_values_in(orjson.loads(body))).decode()))
        known = self._masker.secrets
        secrets = {mask: known[mask] for mask in sorted(masks - self._kept_masks) if mask in known}
        self._kept_masks |= masks
        return b"\n" + json.dumps(secrets).encode() if secrets else b""  # The line before may have been cut short.

    def _mask_now_or_soon(self) -> None:
        wait = self._searched_at + self._size / _SEARCHED_PER_SECOND - monotonic()
        if self._search_credit >= self._size or wait <= 0 or self._masker.renamed_keys:
            self.mask_again()
        elif self._timer is None:  # The next flush may be a long step away.
            self._timer = threading.Timer(wait, self._mask_stored)
            self._timer.daemon = True
            self._timer.start()

    def _mask_stored(self) -> None:
        """Mask the lines that the store has, on the timer's thread. New lines wait for the run's own flush."""
        with self._lock:
            if self._timer is not threading.current_thread():  # It was stopped while it waited for the lock.
                return
            self.mask_again()
            self._queue(self._handed_over)
        self._writer.flush_rewrite()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def mask_again(self) -> None:
        """Mask, in every entry, the secrets that are known by now."""
        self._stop_timer()
        masker = self._masker
        self._masked_for, masker.renamed_keys = masker.version, False
        for at, (kind, body, within, of) in enumerate(self.entries):
            may_hold = masker.in_pieces.edges or secrets_in_json(masker, body)
            if may_hold and (masked := remask(masker, kind, body)) != body:
                self.entries[at] = kind, masked, within, of
                self._is_outdated |= at < self._handed_over
        self._search_credit, self._searched_at = max(self._search_credit - self._size, 0), monotonic()


def _values_in(entry: Any) -> list[Any]:
    """The parts of a journal entry that a resumed run reads values from."""
    return [entry.get(part) for part in ("body", "patch", "update")] if isinstance(entry, dict) else []
