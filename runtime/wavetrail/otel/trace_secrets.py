"""The secrets that the runs in a trace have met, for masking the spans of other code in that trace.

They are remembered only while a run, or one of those spans, is still there to hold on to them.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from weakref import WeakSet, WeakValueDictionary

from wavetrail.record.masking import Masker

_ENDED_RUNS = 64  # A span around a worker's whole life must not hold on to every run below it.


class TraceSecrets:
    """The maskers of one trace's runs: those that are going, and the latest that have ended."""

    def __init__(self) -> None:
        self._going: WeakSet[Masker] = WeakSet()
        self._latest: deque[Masker] = deque(maxlen=_ENDED_RUNS)

    def add(self, masker: Masker) -> None:
        with _lock:
            self._going.add(masker)
            self._latest.append(masker)

    def maskers(self) -> list[Masker]:
        """The maskers of the trace's runs that have met a secret."""
        with _lock:
            return [masker for masker in self._going if masker.version]


_traces: WeakValueDictionary[int, TraceSecrets] = WeakValueDictionary()
_lock = threading.RLock()


def secrets_of(trace_id: int) -> TraceSecrets:
    """The secrets of a trace. They are forgotten once nothing holds the result."""
    with _lock:
        return _traces.setdefault(trace_id, TraceSecrets())


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)  # A thread that held the lock does not live on in the child.
