"""The stores that write no file: `memory` keeps runs until the process ends, and `off` keeps none."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from wavetrail.record import journal
from wavetrail.stores.base import Unreadable, newest_first, no_such_run, summarise

if TYPE_CHECKING:
    from wavetrail.record.models import Summary


class MemoryJournal:
    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._snapshot: bytes | None = None
        self._status = "running"

    def append(self, lines: bytes) -> None:
        self._lines.append(lines)

    def rewrite(self, lines: bytes) -> None:
        self._lines = [b""] * len(self._lines) + [lines]  # The number of parts serves as the revision.

    def finish(self, snapshot: bytes) -> None:
        self._snapshot, self._lines = snapshot, []

    def abandon(self) -> None:
        self._status = "crashed"

    def read(self) -> bytes | None:
        lines = b"".join(self._lines)
        return self._snapshot or (journal.fold(lines, self._status) if lines else None)

    def revision(self) -> Hashable:
        return len(self._lines), self._status, self._snapshot is None


class MemoryStore:
    def __init__(self, *, keep: bool = True) -> None:
        self.location = "memory" if keep else "the store, which is off"
        self._keep = keep
        self._runs: dict[str, MemoryJournal] = {}

    def begin(self, run_id: str) -> MemoryJournal:
        run = MemoryJournal()
        if self._keep:
            self._runs[run_id] = run
        return run

    def summaries(self) -> list[Summary | Unreadable]:
        snapshots = [(run_id, data) for run_id, run in self._runs.copy().items() if (data := run.read())]
        return newest_first([summarise(self, run_id, data[: data.index(b"\n") + 1]) for run_id, data in snapshots])

    def read(self, run_id: str) -> bytes:
        if run_id in self._runs and (snapshot := self._runs[run_id].read()):
            return snapshot
        raise no_such_run(self, run_id)

    def revision(self, run_id: str) -> Hashable:
        return self._runs[run_id].revision() if run_id in self._runs else None
