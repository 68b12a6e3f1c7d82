"""End the watched runs that are still open when Python exits, such as a stream that was never read to its end.

Python closes such a generator only after the store's writer has gone, so its run would be taken for a crash.
"""

from __future__ import annotations

import atexit
from functools import cache
from itertools import count
from typing import Protocol
from weakref import WeakValueDictionary

from wavetrail.adapters.guard import Guard
from wavetrail.stores import posix


class Cancellable(Protocol):
    def cancel(self) -> None:
        """End the run as cancelled, unless it has ended."""


_runs: WeakValueDictionary[int, Cancellable] = WeakValueDictionary()
_numbers = count()
_guard = Guard("watched")


def cancel_at_exit(run: Cancellable) -> None:
    """Have `run.cancel` called at exit, unless `run` is freed first. Those that were added last are called first."""
    _register()
    _runs[next(_numbers)] = run


@cache
def _register() -> None:
    """Register at the first run, not on import, so as to run before the tracer provider and the store shut down."""
    atexit.register(_cancel_all)
    posix.at_fork(after_in_child=_runs.clear)


def _cancel_all() -> None:
    for reference in reversed(_runs.valuerefs()):
        if (run := reference()) is not None:
            with _guard:
                run.cancel()
