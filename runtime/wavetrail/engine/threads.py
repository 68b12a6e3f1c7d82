"""The threads and event loops that all runs in a process share.

They are daemons, unlike those of `concurrent.futures`: a node that hangs past its time limit must not keep
the process from exiting.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any

_IDLE_SECONDS = 30

_idle: deque[SimpleQueue[Callable[[], None]]] = deque()
_loops: list[asyncio.AbstractEventLoop] = []
_making_loop = threading.Lock()


def in_thread(job: Callable[[], None]) -> None:
    """Start `job` at once. Each run bounds its own threads, so one run can never starve another."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="wavetrail-node", daemon=True).start()
    inbox.put(job)


async def awaited(fn: Callable[..., Any], *args: Any) -> Any:
    """`asyncio.to_thread`, on a thread that can be left behind."""
    future: Future[tuple[Any, BaseException | None]] = Future()
    future.set_running_or_notify_cancel()
    context = copy_context()

    def job() -> None:
        try:
            future.set_result((context.run(fn, *args), None))
        except BaseException as error:  # Passed as a result, since a future cannot carry every exception.
            future.set_result((None, error))

    in_thread(job)
    result, error = await asyncio.wrap_future(future)
    if error is not None:
        raise error
    return result


def _work(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            try:
                _idle.remove(inbox)
                return
            except ValueError:  # It was handed a job just now.
                continue
        _idle.append(inbox)


def background_loop(depth: int) -> asyncio.AbstractEventLoop:
    """The loop on which `run()` awaits async nodes. It is never closed, so async clients outlive a run.

    An async node that calls `run()` blocks its own loop, so the run inside it needs one at the next depth.
    """
    with _making_loop:
        while len(_loops) <= depth:
            loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="wavetrail-loop", daemon=True).start()
            _loops.append(loop)
        return _loops[depth]


def depth_beyond(loop: asyncio.AbstractEventLoop | None) -> int:
    """The first depth whose loop is still free while `loop` is blocked."""
    return _loops.index(loop) + 1 if loop in _loops else 0


def _forget() -> None:
    global _making_loop
    _idle.clear()
    _loops.clear()
    _making_loop = threading.Lock()


os.register_at_fork(after_in_child=_forget)  # Threads do not survive a fork.
