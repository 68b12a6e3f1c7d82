"""Change a run after its owner has let go of it, to add a call that ended late.

An amendment takes the run over as a resume does, so neither can overwrite the other. While the run has an owner or its
server is away, a thread keeps trying, and the process's exit waits a few seconds for that thread.
"""

from __future__ import annotations

import asyncio
import atexit
import logging
import threading
import time
from typing import Final

from wavetrail.errors import RecordError
from wavetrail.record.journal import DAMAGE
from wavetrail.record.sinks import Amendment
from wavetrail.stores import Store, Taken, buffer, posix

_FIRST_PAUSE: Final = 0.05
_LONGEST_PAUSE: Final = 1.0


class _Backlog:
    """The amendments that one run has yet to get. It is in `_backlogs` for as long as it has any."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self.amendments: list[Amendment] = []
        self._writing = threading.RLock()
        self._has_thread = False

    def write(self) -> bool:
        """Make the amendments. False if that has to be tried again later."""
        with self._writing:
            if not (batch := [*self.amendments]):
                return True
            try:
                self._store.amend(self._run_id, batch)
            except (Taken, ConnectionError):
                return False
            except (OSError, RecordError, *DAMAGE) as error:
                self.report_loss(type(error).__name__)
            with _lock:
                del self.amendments[: len(batch)]
                if not self.amendments:
                    del _backlogs[self._store.location, self._run_id]
            return True

    def write_in_background(self) -> None:
        with _lock:
            if not self._has_thread:
                threading.Thread(target=self._keep_trying, name="wavetrail-amend", daemon=True).start()
                self._has_thread = True

    def _keep_trying(self) -> None:
        pause = _FIRST_PAUSE
        while self.amendments:
            if not self.write():
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    def report_loss(self, reason: str) -> None:
        logging.getLogger("wavetrail").warning(
            "A call that ended after run %s did could not be added to its record (%s).", self._run_id, reason
        )


_backlogs: dict[tuple[str, str], _Backlog] = {}
"""By the store's location and the run's id."""
_lock = threading.RLock()  # Re-entrant, since a finaliser may end a call at any moment.


def amend(store: Store, run_id: str, amendment: Amendment) -> None:
    """Amend a run now, or as soon as that can be done without blocking an event loop or disturbing its owner."""
    with _lock:
        backlog = _backlogs.setdefault((store.location, run_id), _Backlog(store, run_id))
        backlog.amendments.append(amendment)
    if asyncio._get_running_loop() or not backlog.write():
        backlog.write_in_background()


def run_released(store: Store, run_id: str) -> None:
    """Make the amendments that were waiting for a run which this process has just ended."""
    if backlog := _backlogs.get((store.location, run_id)):
        backlog.write()


def _wait_at_exit() -> None:
    deadline = time.monotonic() + buffer.PATIENCE
    while _backlogs and time.monotonic() < deadline:
        time.sleep(_FIRST_PAUSE)
    for backlog in [*_backlogs.values()]:
        backlog.report_loss("the run had another owner, or its store was away, until this process ended")


def _forget() -> None:
    """A forked child leaves the waiting amendments to its parent."""
    global _lock
    _lock = threading.RLock()
    _backlogs.clear()


atexit.register(_wait_at_exit)
posix.at_fork(after_in_child=_forget)
