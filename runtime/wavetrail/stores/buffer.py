"""The buffer between watched workflows and their store, which a background thread empties.

A workflow only adds to it, so a store that is slow, frozen or away cannot hold the workflow up. It is bounded: when it
is full, new records are dropped and the loss is logged. Each server has one buffer, and all folders share one.
"""

from __future__ import annotations

import asyncio
import atexit
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Final, Protocol
from weakref import WeakSet

from wavetrail import process
from wavetrail.stores import posix

MOST_BYTES = 64 * 2**20
"""How much may wait for a store that does not answer. One that does answer is allowed four times as much."""
PATIENCE = 3.0
"""A reader, or the process's exit, stops waiting for the buffer once a write has taken this many seconds."""
LONG_TURN_SECONDS = 1.0
"""How long a child process, or an event loop's executor, waits for a run that has ended to be written."""

_LONGEST_WAIT: Final = 30.0
_LONGEST_RETRY_PAUSE: Final = 2.0
_IDLE_SECONDS: Final = 10
_TURN_SECONDS: Final = 0.025

_logger = logging.getLogger("wavetrail")


class BufferedRun(Protocol):
    """A run with writes in the buffer."""

    @property
    def location(self) -> str: ...

    def load_client(self) -> None:
        """Import the store's client library, if that has yet to be done. It never raises."""

    def write_waiting(self) -> bool:
        """Write what waits, and say whether the store took any. After `ConnectionError` it is called again later."""


class WriteBuffer:
    def __init__(self) -> None:
        self.lock = threading.RLock()  # Re-entrant, since a finaliser may end a run at any moment.
        self.is_inherited = False
        """Set in a forked child, which must leave its parent's runs alone."""
        self._has_work, self._progressed = threading.Condition(self.lock), threading.Condition(self.lock)
        self._retry_now = threading.Event()
        self._has_client = False
        """Whether the store's client library is imported. That can take a second, and is no sign of an outage."""
        self._waiting: OrderedDict[BufferedRun, int] = OrderedDict()
        """The runs that have something to write, in turn, each with its number of bytes."""
        self._size = 0
        self._thread: threading.Thread | None = None
        self._writing: BufferedRun | None = None
        self._writing_since = 0.0
        self._failures = 0
        """How many writes in a row have found the server away."""
        self._written = 0
        self._no_turn_until = 0.0
        self._loops_in_turn: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
        self._reported: set[BufferedRun] = set()
        self._lost: dict[str, int] = {}
        """The number of runs dropped since the last report, for each store."""

    # For the workflows' threads, which hold `lock` for all but the last three

    def has_room(self) -> bool:
        """Whether one more record may be added. Its size is not asked, so that no run is too large to be stored."""
        return self._size < MOST_BYTES or (self._size < 4 * MOST_BYTES and not self._is_stalled(1.0))

    def is_writing(self, run: BufferedRun) -> bool:
        return run is self._writing

    def discard(self, run: BufferedRun) -> None:
        """Note that what `run` had waiting will not be written."""
        self._size -= self._waiting.pop(run, 0)

    def add(self, run: BufferedRun, size: int) -> None:
        """Note that `run` has `size` more bytes to write."""
        self._waiting[run] = self._waiting.get(run, 0) + size
        self._size += size
        if self._thread is not None:
            return self._has_work.notify()
        self._thread = threading.Thread(target=self._work, args=[run], name="wavetrail-writer", daemon=True)
        try:
            self._thread.start()
        except RuntimeError:  # No thread can be had, as when Python is exiting, so the caller has to write.
            self._thread = None
            self._write_next()

    def count_loss(self, run: BufferedRun) -> None:
        """Note that a run's snapshot was dropped. The first of an outage is logged at once, and the total later."""
        self._lost[run.location] = lost = self._lost.get(run.location, 0) + 1
        if lost == 1:
            _logger.warning("The store %s is not keeping up, so new watched runs are not recorded.", run.location)

    def give_turn(self, run: BufferedRun, *, is_local: bool) -> None:
        """Called as a run ends. Lets the background thread write it now, if otherwise a healthy store could miss it.

        That is so for a folder, which other programs may read at once; for a child process, which may vanish at once;
        and when the buffer grows because the workflow never releases the GIL. No turn is given while a store that has
        missed one stays behind. An event loop must not wait, so its executor does: `asyncio.run` waits for it.
        """
        may_vanish = process.may_vanish()
        if not (is_local or may_vanish or self._size > MOST_BYTES / 16):
            return
        if loop := asyncio._get_running_loop():
            return self._give_turn_beside(loop)
        with self.lock:
            seconds = LONG_TURN_SECONDS if may_vanish else _TURN_SECONDS
            self._wait_one_turn(lambda: run not in self._waiting and run is not self._writing, seconds)

    def _give_turn_beside(self, loop: asyncio.AbstractEventLoop) -> None:
        """Have one thread of the loop's executor wait for the buffer to empty, however many runs end meanwhile."""

        def wait() -> None:
            with self.lock:
                self._wait_one_turn(lambda: not self._is_busy(), LONG_TURN_SECONDS)
                self._loops_in_turn.discard(loop)

        with self.lock, suppress(RuntimeError):  # The loop is closing, and has no executor any more.
            if loop not in self._loops_in_turn and self._is_busy() and not self._is_stalled(LONG_TURN_SECONDS):
                Context().run(loop.run_in_executor, None, wait)  # The job is no branch of an enclosing workflow.
                self._loops_in_turn.add(loop)

    def _wait_one_turn(self, is_written: Callable[[], bool], seconds: float) -> None:
        """Wait up to `seconds` for `is_written`, unless the store is failing or has just missed a turn."""
        if time.monotonic() < self._no_turn_until or self._is_stalled(seconds) or not self._is_busy():
            return
        self._progressed.wait_for(lambda: self._has_client, _LONGEST_WAIT)
        if not self._progressed.wait_for(lambda: self._failures or is_written(), seconds):
            self._no_turn_until = time.monotonic() + 1

    def wait_for_writes(self) -> None:
        """Wait until all that is in the buffer now has been written, or until the store turns out to be failing."""
        with self.lock:
            # Runs are written in turn, so this many writes are enough, however much is added meanwhile.
            goal = self._written + len(self._waiting) + (self._writing is not None)
            self._retry_now.set()
            failures, deadline = self._failures, time.monotonic() + _LONGEST_WAIT
            while self._written < goal and self._failures <= failures and self._is_busy():
                now = time.monotonic()
                if now > deadline or (self._writing and now > self._writing_since + PATIENCE):
                    return
                self._progressed.wait(0.05)

    def close(self) -> None:
        """Called as the process exits. Waits for the writes, and reports the runs that are lost."""
        self.wait_for_writes()
        with self.lock:
            for run in {*self._waiting, *filter(None, [self._writing])} - self._reported:
                self._reported.add(run)
                self._lost[run.location] = self._lost.get(run.location, 0) + 1
            self._report_losses()

    def _is_busy(self) -> bool:
        """Whether there are writes to wait for, on a thread other than the caller's."""
        return bool(self._waiting or self._writing) and self._thread not in (None, threading.current_thread())

    def _is_stalled(self, seconds: float) -> bool:
        """Whether the server was away at the last write, or the present write has already taken `seconds`."""
        return self._failures > 0 or (self._writing is not None and time.monotonic() - self._writing_since > seconds)

    def _report_losses(self) -> None:
        while self._lost:
            location, count = self._lost.popitem()
            _logger.warning("Watched runs that were lost because the store %s did not take them: %d.", location, count)

    # For the background thread

    def _work(self, first: BufferedRun) -> None:
        first.load_client()
        with self.lock:
            self._has_client = True
            self._progressed.notify_all()
        while True:
            with self.lock:
                if not self._has_work.wait_for(lambda: self._waiting, _IDLE_SECONDS):
                    self._thread = None
                    return
            if not self._write_next():
                self._retry_now.wait(min(self._failures / 10, _LONGEST_RETRY_PAUSE))

    def _write_next(self) -> bool:
        """Write the run whose turn it is. False if its server is away, in which case it goes to the back."""
        with self.lock:
            if not self._waiting:
                return True
            run, size = self._waiting.popitem(last=False)
            self._writing, self._writing_since = run, time.monotonic()
            self._size -= size
            self._retry_now.clear()
        try:
            has_answered, is_written = run.write_waiting(), True
        except ConnectionError as error:
            has_answered = is_written = False
            if not self._failures:
                advice = "Watched runs wait in memory until it is back."
                _logger.warning("The store %s cannot be written: %s. %s", run.location, error, advice)
        with self.lock:
            self._writing, self._failures = None, 0 if has_answered else self._failures + (not is_written)
            self._written += is_written
            if not is_written:
                self._waiting[run] = self._waiting.get(run, 0) + size
                self._size += size
            elif has_answered and not self._waiting:
                self._report_losses()
            self._progressed.notify_all()
        return is_written


_buffers: dict[str, WriteBuffer] = {}


def buffer_for(store: str) -> WriteBuffer:
    """The buffer of the store with this name."""
    key = store if "://" in store else "folders"
    return _buffers.get(key) or _buffers.setdefault(key, WriteBuffer())


def _close_all() -> None:
    for buffer in [*_buffers.values()]:
        buffer.close()


def _forget_inherited() -> None:
    for buffer in _buffers.values():
        buffer.is_inherited = True
    _buffers.clear()


# The first hook runs while threads can still be started, as a first connection needs, and also in a child of
# `multiprocessing`, which skips `atexit`. The second is for the runs of threads that outlive the main one.
with suppress(RuntimeError):
    threading._register_atexit(_close_all)  # type: ignore[attr-defined]
atexit.register(_close_all)
posix.at_fork(after_in_child=_forget_inherited)
