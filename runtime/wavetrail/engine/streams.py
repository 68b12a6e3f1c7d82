"""A run as a stream of events.

The run is a task on an event loop. A wave starts only once the consumer has asked for more, and a consumer that leaves
cancels the run.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from wavetrail.engine import sigterm
from wavetrail.engine.executors import AsyncioExecutor, Executor, ThreadExecutor, complete
from wavetrail.graph.policies import Wake
from wavetrail.run import Run

Start: TypeAlias = "Callable[[Executor[Any], Feed | None], Coroutine[Any, Any, Run]]"
"""Runs a run to its end, with an executor and, for a stream, a feed."""


@dataclass(frozen=True, slots=True)
class Event:
    """What a stream yields as a step starts, emits a value, or ends."""

    kind: Literal["start", "emit", "end"]
    node: str
    wave: int
    data: Any
    """What was emitted, or at the end, what the step wrote."""
    status: str = "running"
    item: int | None = None
    """The position of the item of the nearest `each` around the step."""
    inside: tuple[str, ...] = ()
    """The names of the subgraph nodes around the step, outermost first."""
    attempt: int = 1
    """The attempt's number. When that goes up, what the step emitted before came from an attempt that failed."""


class Feed:
    """Carries a run's events to the consumer of its stream, and runs the run as a task on the current event loop."""

    def __init__(self, start: Start) -> None:
        self._start = start
        self._events: asyncio.Queue[Event | Run | BaseException] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None
        self._asked = False
        self._held_back: set[Wake] = set()

    def put(self, event: Event) -> None:
        """Queue an event for the consumer. Unlike the other methods, this may be called from any thread."""
        if asyncio._get_running_loop() is self._loop:
            self._events.put_nowait(event)
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    def is_wanted(self, wake: Wake) -> bool:
        """Whether the consumer has taken every event and waits for more. If not, `wake` is called when it does."""
        if self._asked and self._events.empty():
            return True
        self._held_back.add(wake)
        return False

    async def next(self) -> Event | Run | BaseException:
        if self._task is None:
            self._loop = asyncio.get_running_loop()
            self._task = asyncio.create_task(self._run())
        while self._held_back and self._events.empty():
            self._held_back.pop()()
        self._asked = True
        try:
            return await self._events.get()
        finally:
            self._asked = False

    async def all_so_far(self) -> list[Any]:
        """The next event and any others that are waiting, since crossing threads costs far more than an event does."""
        found = [await self.next()]
        while isinstance(found[-1], Event) and not self._events.empty():
            found.append(self._events.get_nowait())
        return found

    async def _run(self) -> None:
        try:
            self._events.put_nowait(await self._start(AsyncioExecutor(), self))
        except BaseException as error:  # It is the consumer's. Raised here, SystemExit would stop the loop.
            self._events.put_nowait(error)

    async def close(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])


async def astream(start: Start) -> AsyncGenerator[Event | Run, None]:
    """Yield the events of the run that `start` runs, and last its `Run`."""
    feed = Feed(start)
    try:
        while isinstance(news := await feed.next(), Event):
            yield news
    finally:
        await feed.close()
    yield _raised(news)


def stream(start: Start) -> Generator[Event | Run, None, None]:
    """Like `astream`, with the run on a background event loop."""
    feed, executor = Feed(start), ThreadExecutor[Any]()

    def wait(awaitable: Awaitable[Any]) -> Any:
        return complete(executor.wait(awaitable))

    def leave() -> None:
        if asyncio._get_running_loop() is executor.loop:  # The garbage collector came by on the loop's own thread.
            asyncio.run_coroutine_threadsafe(feed.close(), executor.loop)
        else:
            wait(feed.close())

    close = weakref.finalize(executor, leave)  # Also at exit, while the loop's thread is still alive.
    sigterm.watch()
    try:
        while True:
            *events, news = wait(feed.all_so_far())
            yield from events
            if not isinstance(news, Event):
                break
            yield news
    finally:
        close()
        sigterm.unwatch()
    yield _raised(news)


def _raised(end: Run | BaseException) -> Run:
    if isinstance(end, BaseException):
        raise end
    return end
