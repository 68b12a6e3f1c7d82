"""The list of a store's runs, kept up to date a little at a time. It uses only the `Store` protocol.

Summaries are cheap and come first. Findings need whole snapshots, as does the cost of a run that is live, crashed or
in format 1. So each call reads and prices some more runs, and what it learns is kept until the run's revision changes.
Nothing is done while no page asks.
"""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any, Final

from wavetrail.errors import WavetrailError
from wavetrail.insight.across import Digest, digest
from wavetrail.insight.replay import heading
from wavetrail.insight.text import safe, tag
from wavetrail.insight.usage_text import cost_text, usage_text
from wavetrail.record.models import Summary
from wavetrail.stores import Store, Unreadable, stored_snapshot
from wavetrail_dashboard.sources import explained

_READING_SECONDS: Final = 0.2
_REST: Final = 8
"""After a listing, the store is not listed again for this many times as long as that listing took."""


@dataclass(slots=True)
class _Entry:
    summary: Summary | Unreadable
    changed: int
    """The tick at which the run's row last changed."""
    learnt: Digest | Unreadable | None = None
    revision: Hashable = None
    """The revision of the run from which `learnt` was derived."""
    due: bool = True


class Library:
    """The list of a store's runs. All browser tabs share it, and each is sent only the rows that it has not seen."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}
        self._epoch = uuid.uuid4().hex
        self._tick = 0
        self._next_listing = 0.0

    def news(self, epoch: str = "", tick: int = 0, *, fresh: bool = False) -> dict[str, Any]:
        """The rows that changed since the answer that gave `epoch` and `tick`, or with a new epoch, all rows.

        `pending` counts the runs whose findings and cost are not known yet. `fresh` lists the store even at rest.
        """
        with self._lock:
            if fresh or time.monotonic() >= self._next_listing:
                self._list()
        if epoch == self._epoch:
            self._read_some()
        with self._lock:
            tick = tick if epoch == self._epoch else 0
            return {
                "epoch": self._epoch,
                "tick": self._tick,
                "rows": [_row(entry) for entry in self._entries.values() if entry.changed > tick],
                "pending": sum(entry.due and entry.learnt is None for entry in self._entries.values()),
            }

    def ids(self) -> list[str]:
        """The runs in the last listing, newest first."""
        return list(self._entries)

    def digests(self, ids: Collection[str]) -> dict[str, Digest]:
        """What is known so far of these runs, newest first."""
        entries = self._entries.items()  # A listing replaces the dict and never edits it, so this needs no lock.
        return {run: entry.learnt for run, entry in entries if run in ids and isinstance(entry.learnt, Digest)}

    def session(self, name: str) -> list[str]:
        """The ids of the runs whose rows name this session, oldest first."""
        return [run for run, entry in reversed(self._entries.items()) if _session(entry) == name]

    def _list(self) -> None:
        self._tick += 1
        began, entries = time.monotonic(), {}
        for summary in self._store.summaries():
            entry = entries[summary.id] = self._entries.get(summary.id) or _Entry(summary, self._tick)
            if entry.summary != summary:
                entry.summary, entry.changed = summary, self._tick
            entry.due = isinstance(summary, Summary) and (
                entry.due or entry.learnt is None or entry.revision != self._store.revision(summary.id)
            )
        if self._entries.keys() - entries.keys():  # Runs are seldom deleted, so every tab just starts again.
            self._epoch = uuid.uuid4().hex
        self._entries = entries
        self._next_listing = time.monotonic() + _REST * (time.monotonic() - began)

    def _read_some(self) -> None:
        deadline = time.monotonic() + _READING_SECONDS
        due = [entry for entry in self._entries.values() if entry.due]
        # Unread runs go first, or a long run that keeps changing would hold them up for ever.
        for entry in sorted(due, key=lambda entry: entry.learnt is not None):
            # Outside the lock, so that a long run does not keep another tab waiting for its list.
            run_id = entry.summary.id
            learnt: Digest | Unreadable
            revision = self._store.revision(run_id)
            try:
                with explained(run_id):
                    learnt = digest(stored_snapshot(self._store, run_id))
            except WavetrailError as error:  # A file can be cut short after its summary.
                learnt = Unreadable(run_id, str(error))
            with self._lock:
                self._tick += 1
                entry.learnt, entry.revision, entry.due, entry.changed = learnt, revision, False, self._tick
            if time.monotonic() > deadline:
                break


def _session(entry: _Entry) -> str | None:
    """Until a run ends, a session that only its spans name is missing from its summary."""
    if isinstance(entry.summary, Summary) and entry.summary.session:
        return safe(entry.summary.session)
    return entry.learnt.labels.get("session") if isinstance(entry.learnt, Digest) else None


def _row(entry: _Entry) -> dict[str, Any]:
    run, learnt = entry.summary, entry.learnt
    if isinstance(run, Unreadable):
        return _unreadable(run)
    if isinstance(learnt, Unreadable):
        return _unreadable(learnt)
    row = {
        **(learnt.labels if learnt else {}),
        **heading(run),
        "order": run.start_ns // 1000,  # Nanoseconds are too many digits for a browser's numbers.
        "tags": [tag(key, value) for key, value in run.tags.items()],
        "findings": learnt.findings if learnt else [],
    }
    if learnt and learnt.by_model:
        row |= {"cost": cost_text(learnt.usage, short=True), "usage": usage_text(learnt.usage)}
    return row


def _unreadable(run: Unreadable) -> dict[str, Any]:
    row = {"id": run.id, "name": safe(run.id), "status": "unreadable", "reason": safe(run.reason)}
    return {**row, "order": -1, "tags": [], "findings": []}
