"""The threads and event loops that all runs in a process share.

They are daemons, unlike those of `concurrent.futures`: a node that hangs past its time limit must not keep the process
from exiting.
"""

from __future__ import annotations

import asyncio
import math
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, Final, TypeAlias

from wavetrail.graph.policies import Slots

MOST_NODE_THREADS: Final = 128
"""How many sync steps run at once in a process, across all its runs. The others wait their turn, on no thread."""

_IDLE_SECONDS: Final = 30

Job: TypeAlias = Callable[[], None]


class Pool:
    """Threads that are made when they are needed, up to `most`, and that end once they have been idle for a while."""

    def __init__(self, name: str, most: float) -> None:
        self._name, self._most = name, most
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._count = 0
        self._idle: deque[SimpleQueue[Job]] = deque()
        self._backlog: deque[Job] = deque()

    def start(self, job: Job) -> None:
        with self._lock:
            if self._idle:
                return self._idle.pop().put(job)
            if self._count >= self._most:
                return self._backlog.append(job)
            inbox: SimpleQueue[Job] = SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), name=self._name, daemon=True).start()
            self._count += 1
        inbox.put(job)

    def _work(self, inbox: SimpleQueue[Job]) -> None:
        while True:
            try:
                inbox.get(timeout=_IDLE_SECONDS)()
            except Empty:
                with self._lock:
                    if inbox in self._idle:  # Otherwise it was handed a job just now.
                        self._idle.remove(inbox)
                        self._count -= 1
                        return
                continue
            with self._lock:
                inbox.put(self._backlog.popleft()) if self._backlog else self._idle.append(inbox)


class _Spare(threading.local):
    def __init__(self) -> None:
        self.slots = Slots(1)


NODE_POOL: Final = Pool("wavetrail-node", math.inf)
"""Its threads are bounded by `node_slots`, so that a wait for one is recorded and counts towards no time limit."""
STORE_POOL: Final = Pool("wavetrail-store", 16)

_shared, _spare = Slots(MOST_NODE_THREADS), _Spare()
start = NODE_POOL.start

_loops: list[asyncio.AbstractEventLoop] = []
_making_loop = threading.Lock()


def node_slots() -> tuple[Slots, Slots]:
    """The slots from which a run on this thread may take a node's thread: the process's, or else one spare.

    The spare keeps a run going when every shared thread is held by a node that is waiting for that run.
    """
    return _shared, _spare.slots


async def awaited(
    fn: Callable[..., Any], *args: Any, pool: Pool = NODE_POOL, block: Callable[[Future[Any]], None] | None = None
) -> Any:
    """Like `asyncio.to_thread`, on a thread that can be left behind. Cancelling this does not stop the call.

    `block` may wait a moment for the call. If it has ended by then, the caller goes on without being suspended.
    """
    future: Future[tuple[Any, BaseException | None]] = Future()
    future.set_running_or_notify_cancel()
    context = copy_context()

    def job() -> None:
        try:
            future.set_result((context.run(fn, *args), None))
        except BaseException as error:  # Passed as a result, since a future cannot carry every exception.
            future.set_result((None, error))

    pool.start(job)
    if block:
        block(future)
    result, error = future.result() if block and future.done() else await asyncio.wrap_future(future)
    if error is not None:
        raise error
    return result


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
    """The first depth whose background loop is still free while `loop` is blocked."""
    return _loops.index(loop) + 1 if loop in _loops else 0


def _forget() -> None:
    """Start afresh in a forked child, where none of the parent's threads exist."""
    global _making_loop, _shared, _spare
    NODE_POOL.reset()
    STORE_POOL.reset()
    _loops.clear()
    _making_loop, _shared, _spare = threading.Lock(), Slots(MOST_NODE_THREADS), _Spare()


os.register_at_fork(after_in_child=_forget)
