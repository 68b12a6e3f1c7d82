"""The transcripts of the sessions that were opened last, kept up to date a little at a time."""

from __future__ import annotations

import threading
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Final

from wavetrail.errors import WavetrailError
from wavetrail.insight.replay.transcript import transcript_json
from wavetrail.insight.run_view import RunView
from wavetrail.insight.session_turns import SessionTurn, next_turn
from wavetrail.insight.text import safe
from wavetrail.stores import Store, stored_snapshot
from wavetrail_dashboard.sources import explained

_READING_SECONDS: Final = 1.0


@dataclass(slots=True)
class _Read:
    """The runs of a session that have been read so far, oldest first."""

    versions: list[tuple[str, Hashable]] = field(default_factory=list)
    """Each run's id and revision."""
    results: list[SessionTurn | str] = field(default_factory=list)
    """Each run's turn, or why it cannot be read."""
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def turns(self) -> list[SessionTurn]:
        return [result for result in self.results if isinstance(result, SessionTurn)]


class Transcripts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._read = lru_cache(maxsize=8)(lambda _session: _Read())

    def of(self, session: str, run_ids: Sequence[str]) -> dict[str, Any]:
        """The transcript of a session's runs, which are oldest first. `pending` counts those that are not read yet.

        A turn depends on those before it, so the runs are read again from the first one that has changed.
        """
        versions, read = [(run_id, self._store.revision(run_id)) for run_id in run_ids], self._read(session)
        with read.lock:
            pairs = zip(versions, read.versions, strict=False)
            same = next((at for at, (now, then) in enumerate(pairs) if now != then), len(versions))
            del read.versions[same:], read.results[same:]
            deadline = time.monotonic() + _READING_SECONDS
            for version in versions[len(read.versions) :]:
                read.results.append(self._turn(read.turns, version[0]))
                read.versions.append(version)
                if time.monotonic() > deadline:
                    break
            return transcript_json(read.turns) | {
                "session": session,
                "pending": len(versions) - len(read.versions),
                "unreadable": [result for result in read.results if isinstance(result, str)],
            }

    def _turn(self, earlier: Sequence[SessionTurn], run_id: str) -> SessionTurn | str:
        try:
            with explained(run_id):
                # A file that was copied into the store goes by its name there, not by the id inside it.
                snapshot = stored_snapshot(self._store, run_id).model_copy(update={"id": run_id})
                return next_turn(earlier, RunView(snapshot))
        except WavetrailError as error:
            return safe(str(error))
