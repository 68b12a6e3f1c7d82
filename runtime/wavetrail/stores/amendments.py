"""Change a run after its owner has let go of it, to add a call that ended late.

An amendment takes the run over as a resume does, so neither can overwrite the other. While the run has an owner, the
amendment waits: for that run's end if the owner is this process, and otherwise for a timer.
"""

from __future__ import annotations

import asyncio
import logging
import os
import threading
from typing import Final

from wavetrail.errors import RecordError
from wavetrail.record.journal import DAMAGE
from wavetrail.record.sinks import Amendment
from wavetrail.stores import Store, Taken

_FIRST_PAUSE: Final = 0.05
_LONGEST_PAUSE: Final = 5.0

_waiting: dict[tuple[str, str], list[Amendment]] = {}
"""The amendments that have yet to be made, by the store's location and the run's id."""
_lock = threading.Lock()


def amend(store: Store, run_id: str, amendment: Amendment) -> None:
    """Amend a run now, or as soon as that can be done without blocking an event loop or disturbing its owner."""
    if asyncio._get_running_loop():
        threading.Thread(target=amend, args=(store, run_id, amendment), name="wavetrail-amend").start()
    else:
        _try(store, run_id, [amendment], _FIRST_PAUSE)


def run_released(store: Store, run_id: str) -> None:
    """Make the amendments that were waiting for a run which this process has just ended."""
    if (store.location, run_id) in _waiting:
        _try(store, run_id, [], _FIRST_PAUSE)


def _try(store: Store, run_id: str, new: list[Amendment], pause: float) -> None:
    with _lock:
        amendments = [*_waiting.pop((store.location, run_id), ()), *new]
    try:
        if amendments:
            store.amend(run_id, amendments)
    except (Taken, ConnectionError):
        with _lock:
            _waiting.setdefault((store.location, run_id), []).extend(amendments)
        timer = threading.Timer(pause, _try, (store, run_id, [], min(2 * pause, _LONGEST_PAUSE)))
        timer.daemon = True
        timer.start()
    except (OSError, RecordError, *DAMAGE) as error:
        logging.getLogger("wavetrail").warning(
            "A call that ended after run %s did could not be added to its record (%s).", run_id, type(error).__name__
        )


def _forget() -> None:
    """A forked child leaves the waiting amendments to its parent."""
    global _lock
    _lock = threading.Lock()
    _waiting.clear()


os.register_at_fork(after_in_child=_forget)
