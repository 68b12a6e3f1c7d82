"""The stores that write no file: `memory` keeps runs until the process ends, and `off` keeps none."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wavetrail.record import journal
from wavetrail.stores.base import Unreadable, exists_already, has_owner, listing, no_such_run, not_the_owner

if TYPE_CHECKING:
    from wavetrail.record.models import Summary

_revisions = itertools.count()


@dataclass(slots=True)
class _Stored:
    content: list[bytes] | bytes = field(default_factory=list)
    """The journal's lines, or the snapshot."""
    secrets: bytes | None = None
    owned: bool = False
    revision: int = 0


class MemoryJournal:
    def __init__(self, run: _Stored) -> None:
        self._run: _Stored | None = run
        run.owned, run.revision = True, next(_revisions)

    def _owned(self) -> _Stored:
        if self._run is None:
            raise not_the_owner()
        return self._run

    def append(self, lines: bytes) -> None:
        run = self._owned()
        if isinstance(run.content, list):  # As in a folder, a snapshot counts until it is rewritten.
            run.content.append(lines)
            run.revision = next(_revisions)

    def rewrite(self, lines: bytes) -> None:
        run = self._owned()
        run.content, run.revision = [lines], next(_revisions)

    def keep_secrets(self, secrets: bytes) -> None:
        run = self._owned()
        run.secrets = (run.secrets or b"") + secrets

    def finish(self, snapshot: bytes, *, resumable: bool = False) -> None:
        run = self._owned()
        run.content, run.secrets = snapshot, run.secrets if resumable else None
        self.abandon()

    def abandon(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.secrets = run.secrets if run.content else None
            run.owned, run.revision = False, next(_revisions)


class MemoryStore:
    blobs = None

    def __init__(self, *, keep: bool = True) -> None:
        self.location = "memory" if keep else "the store, which is off"
        self._keep = keep
        self._runs: dict[str, _Stored] = {}
        self._claiming = threading.RLock()

    def begin(self, run_id: str) -> MemoryJournal:
        with self._claiming:
            run = self._runs.setdefault(run_id, _Stored()) if self._keep else _Stored()
            if run.owned or run.content:
                raise exists_already(self, run_id)
            return MemoryJournal(run)

    def take_over(self, run_id: str) -> MemoryJournal:
        with self._claiming:
            run = self._stored(run_id)
            if run.owned:
                raise has_owner(self, run_id)
            return MemoryJournal(run)

    def _stored(self, run_id: str) -> _Stored:
        run = self._runs.get(run_id)
        if run is None or not run.content:
            raise no_such_run(self, run_id)
        return run

    def secrets(self, run_id: str) -> bytes | None:
        return self._runs.get(run_id, _Stored()).secrets

    def delete(self, run_id: str) -> None:
        with self._claiming:
            self.take_over(run_id)
            del self._runs[run_id]

    def summaries(self) -> list[Summary | Unreadable]:
        contents = [(run_id, run.content) for run_id, run in self._runs.copy().items()]
        return listing(self, ((run_id, _first_line(content)) for run_id, content in contents))

    def read(self, run_id: str) -> bytes:
        run = self._stored(run_id)
        status, content = "running" if run.owned else "crashed", run.content
        return content if isinstance(content, bytes) else journal.fold(b"".join(content), status, f"Run {run_id}")

    def revision(self, run_id: str) -> Hashable:
        run = self._runs.get(run_id)
        return run.revision if run and run.content else None


def _first_line(content: list[bytes] | bytes) -> bytes:
    return content[: content.find(b"\n") + 1] if isinstance(content, bytes) else b""
