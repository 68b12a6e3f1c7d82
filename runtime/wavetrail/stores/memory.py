"""The backends that write no file: `memory` keeps runs until the process ends, and `off` keeps none."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Hashable
from dataclasses import dataclass, field

from wavetrail.stores.backend import (
    Head,
    Stored,
    exists_already,
    first_line,
    has_owner,
    no_such_run,
    not_the_owner,
)

_revisions = itertools.count()


@dataclass(slots=True)
class _Run:
    content: list[bytes] | bytes = field(default_factory=list)
    """The journal's lines, or the snapshot."""
    secrets: bytes | None = None
    owned: bool = False
    revision: int = 0


class MemoryJournal:
    def __init__(self, run: _Run) -> None:
        self._run: _Run | None = run
        run.owned, run.revision = True, next(_revisions)

    def _owned(self) -> _Run:
        if self._run is None:
            raise not_the_owner()
        return self._run

    def append(self, lines: bytes, head: bytes) -> None:
        run = self._owned()
        if isinstance(run.content, list):  # As in a folder, a snapshot counts until it is rewritten.
            run.content.append(lines)
            run.revision = next(_revisions)

    def rewrite(self, lines: bytes, head: bytes) -> None:
        run = self._owned()
        run.content, run.revision = [lines], next(_revisions)

    def keep_secrets(self, secrets: bytes) -> None:
        run = self._owned()
        run.secrets = (run.secrets or b"") + secrets

    def finish(self, snapshot: bytes, *, resumable: bool) -> None:
        run = self._owned()
        run.content, run.secrets = snapshot, run.secrets if resumable else None
        self.abandon()

    def abandon(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.secrets = run.secrets if run.content else None
            run.owned, run.revision = False, next(_revisions)


class MemoryBackend:
    blobs = None
    keeps_heads = False

    def __init__(self, *, keep: bool = True) -> None:
        self.location = "memory" if keep else "the store, which is off"
        self._keep = keep
        self._runs: dict[str, _Run] = {}
        self._claiming = threading.RLock()

    def begin(self, run_id: str) -> MemoryJournal:
        with self._claiming:
            run = self._runs.setdefault(run_id, _Run()) if self._keep else _Run()
            if run.owned or run.content:
                raise exists_already(self, run_id)
            return MemoryJournal(run)

    def take_over(self, run_id: str) -> MemoryJournal:
        with self._claiming:
            run = self._stored(run_id)
            if run.owned:
                raise has_owner(self, run_id)
            return MemoryJournal(run)

    def _stored(self, run_id: str) -> _Run:
        run = self._runs.get(run_id)
        if run is None or not run.content:
            raise no_such_run(self, run_id)
        return run

    def secrets(self, run_id: str) -> bytes | None:
        return self._runs.get(run_id, _Run()).secrets

    def delete(self, run_id: str) -> None:
        with self._claiming:
            self.take_over(run_id)
            del self._runs[run_id]

    def heads(self) -> list[Head]:
        contents = {run_id: run.content for run_id, run in self._runs.copy().items()}
        return [
            Head(run_id, "ended", first_line(content)) if isinstance(content, bytes) else Head(run_id, "running", b"")
            for run_id, content in contents.items()
        ]

    def read(self, run_id: str) -> Stored | None:
        run = self._runs.get(run_id, _Run())
        is_owned, content = run.owned, run.content  # In this order, a run that ends meanwhile never looks crashed.
        if isinstance(content, bytes):
            return Stored("ended", content)
        return Stored("running" if is_owned else "crashed", b"".join(content)) if content else None

    def revision(self, run_id: str) -> Hashable:
        run = self._runs.get(run_id)
        return run.revision if run and run.content else None
