"""Where steps run, and how a run waits for them: all that differs between `run` and `arun`.

The rest of the engine is written once, as coroutines. Under `run()`, and for a sync node, nothing in those
ever suspends, so `complete` can drive them with no event loop.
"""

from __future__ import annotations

import asyncio
import time
import types
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import Context, ContextVar
from queue import Empty, SimpleQueue
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar
from weakref import WeakSet

from wavetrail.engine import threads

T = TypeVar("T")

Resolve: TypeAlias = Callable[[Awaitable[Any]], Awaitable[Any]]
"""Gets an awaitable's result in the way that suits the thread."""

_GRACE_SECONDS = 1.0
_callers_loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
"""Those that `arun` has used."""


class Blocked(NamedTuple):
    """How many event loops with steps on them stand still, because a `run()` around this one was called on them."""

    background: int = 0
    callers: int = 0


_NONE_BLOCKED = Blocked()
_blocked: ContextVar[Blocked] = ContextVar("wavetrail_blocked", default=_NONE_BLOCKED)


class Job(Protocol):
    is_async: bool
    error: BaseException | None
    context: Context

    async def run(self, resolve: Resolve) -> None:
        """Never raises."""


J = TypeVar("J", bound=Job)


def complete(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("The coroutine was suspended with no event loop to resume it.")


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


@types.coroutine
def _within(context: Context, coroutine: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
    """Await a coroutine in a context of its own. A task would do the same, for two turns of the event loop."""
    resume: Callable[[Any], Any] = coroutine.send
    given = None
    while True:
        try:
            waited_for = context.run(resume, given)
        except StopIteration:
            return
        try:
            resume, given = coroutine.send, (yield waited_for)
        except BaseException as error:
            resume, given = coroutine.throw, error


class Host(ABC, Generic[J]):
    """Runs the jobs of one run: sync ones on threads, and async ones on `loop`."""

    def __init__(self) -> None:
        self._tasks: dict[J, asyncio.Task[None]] = {}
        self._on_loop: set[J] = set()
        self._awaited: set[Any] = set()
        """The futures that threads are waiting for."""
        self._awaiting: set[object] = set()
        """Their tasks, which outlast them while they clean up."""
        self._cancelled = False
        self.blocked = _blocked.get()

    @property
    @abstractmethod
    def loop(self) -> asyncio.AbstractEventLoop: ...

    @abstractmethod
    def start(self, job: J, *, inline: bool) -> None:
        """`inline` allows the job to run on the caller's own thread or task, where that suits it."""

    @abstractmethod
    async def resolve(self, awaitable: Awaitable[Any]) -> Any:
        """The `Resolve` for the thread that drives the run."""

    @abstractmethod
    async def _take(self, seconds: float | None) -> J | None: ...

    @abstractmethod
    def _report(self, job: J | None) -> None:
        """Called from any thread."""

    async def drive(self, driver: Coroutine[Any, Any, None], interrupt: Callable[[], None]) -> None:
        """Run a graph's driver. `interrupt` tells it that it has been cancelled."""
        await driver

    def hand_back(self, job: J) -> None:
        """Report a job as finished without running it."""
        self._report(job)

    def wake(self) -> None:
        """Make `finished` return, from any thread."""
        self._report(None)

    async def finished(self, deadline: float | None) -> J | None:
        """The next job to finish, or None on a `wake` or at `deadline` on the monotonic clock."""
        job = await self._take(None if deadline is None else max(deadline - time.monotonic(), 0))
        self._on_loop.discard(job)
        return job

    async def cancel(self) -> None:
        """Cancel the async jobs, and give them a moment to clean up. A thread can only be left behind."""
        self._cancelled = True
        for future in list(self._awaited):
            future.cancel()
        if self._on_loop:
            self.loop.call_soon_threadsafe(lambda: [task.cancel() for task in self._tasks.values()])
        deadline = time.monotonic() + _GRACE_SECONDS
        while (self._on_loop or self._awaiting) and time.monotonic() < deadline:
            await self.finished(deadline)

    def _start_task(self, job: J) -> None:
        task = self._tasks[job] = self.loop.create_task(job.run(_awaited), context=job.context)
        task.add_done_callback(lambda _: self._task_done(job))

    def _task_done(self, job: J) -> None:
        del self._tasks[job]
        self._report(job)

    def _run_here(self, job: J) -> None:
        job.context.run(complete, job.run(self._blocking))
        self._report(job)

    async def _blocking(self, awaitable: Awaitable[Any]) -> Any:
        if self._cancelled:  # A thread that was left behind starts nothing more.
            if isinstance(awaitable, Coroutine):
                awaitable.close()
            raise asyncio.CancelledError
        future = asyncio.run_coroutine_threadsafe(self._for_thread(awaitable), self.loop)
        self._awaited.add(future)
        try:
            if self._cancelled:
                raise asyncio.CancelledError
            return future.result()
        finally:
            future.cancel()  # In case it was the wait that was interrupted.
            self._awaited.discard(future)

    async def _for_thread(self, awaitable: Awaitable[Any]) -> Any:
        self._awaiting.add(task := asyncio.current_task())
        try:
            return await awaitable
        finally:
            self._awaiting.discard(task)
            if self._cancelled:
                self.wake()


class SyncHost(Host[J]):
    def __init__(self) -> None:
        super().__init__()
        self._done: SimpleQueue[J | None] = SimpleQueue()
        if loop := asyncio._get_running_loop():
            background, callers = self.blocked
            self.blocked = Blocked(max(background, threads.depth_beyond(loop)), callers + (loop in _callers_loops))

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return threads.background_loop(self.blocked.background)

    def start(self, job: J, *, inline: bool) -> None:
        if any(self.blocked):
            job.context.run(_blocked.set, self.blocked)
        if job.is_async:
            self._on_loop.add(job)
            self.loop.call_soon_threadsafe(self._start_task, job)
        elif inline:
            self._run_here(job)
        else:
            threads.in_thread(lambda: self._run_here(job))

    async def resolve(self, awaitable: Awaitable[Any]) -> Any:
        return await self._blocking(awaitable)

    async def _take(self, seconds: float | None) -> J | None:
        try:
            return self._done.get(timeout=seconds)
        except Empty:
            return None

    def _report(self, job: J | None) -> None:
        self._done.put(job)


class AsyncHost(Host[J]):
    def __init__(self) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()
        if not threads.depth_beyond(self._loop):
            _callers_loops.add(self._loop)
        self._done: asyncio.Queue[J | None] = asyncio.Queue()
        self._inline: J | None = None
        self._is_in_users_code = False

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._loop

    def start(self, job: J, *, inline: bool) -> None:
        if job.is_async and inline:
            self._inline = job
        elif job.is_async:
            self._on_loop.add(job)
            self._start_task(job)
        else:
            threads.in_thread(lambda: self._run_here(job))

    async def resolve(self, awaitable: Awaitable[Any]) -> Any:
        self._is_in_users_code = True
        try:
            return await awaitable
        finally:
            self._is_in_users_code = False

    async def drive(self, driver: Coroutine[Any, Any, None], interrupt: Callable[[], None]) -> None:
        """In a task of its own, which lone nodes share. They can swallow its cancellation, or seem to cause one."""

        async def outcome() -> BaseException | None:
            try:
                await driver
            except BaseException as error:  # Raised by a task, SystemExit would stop the loop.
                return error
            return None

        task = self._loop.create_task(outcome())
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            interrupt()
            if self._is_in_users_code:  # Otherwise the interruption wakes it, and it cancels the nodes itself.
                task.cancel()
            await asyncio.wait([task], timeout=2 * _GRACE_SECONDS)
            raise
        if (error := task.result()) is not None:
            raise error

    async def _take(self, seconds: float | None) -> J | None:
        if job := self._inline:
            self._inline = None
            await self.resolve(_within(job.context, job.run(_awaited)))
            return job
        if seconds is None:
            return await self._done.get()
        try:
            async with asyncio.timeout(seconds):
                return await self._done.get()
        except TimeoutError:
            return None

    def _report(self, job: J | None) -> None:
        if asyncio._get_running_loop() is self._loop:
            self._done.put_nowait(job)
        else:
            with suppress(RuntimeError):  # A thread that was left behind may outlive the loop.
                self._loop.call_soon_threadsafe(self._done.put_nowait, job)
