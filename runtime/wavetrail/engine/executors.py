"""Where steps run, and how a run waits for them: all that differs between `run`, `arun` and Temporal.

The rest of the engine is written once, as coroutines. Under `run()`, and for a sync node, nothing in those ever
suspends, so `complete` can drive them with no event loop.
"""

from __future__ import annotations

import asyncio
import time
import types
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import Context, ContextVar
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Final, Generic, NamedTuple, Protocol, TypeAlias, TypeVar
from weakref import WeakSet

from wavetrail.engine import threads
from wavetrail.engine.tasks import Outcome
from wavetrail.stores import disk, is_remote

T = TypeVar("T")

GRACE_SECONDS: Final = 1.0
"""How long a cancelled async node gets to clean up."""

Wait: TypeAlias = Callable[[Awaitable[Any]], Awaitable[Any]]
"""Gets an awaitable's result in the way that suits the thread: by awaiting it, or by blocking while a loop runs it."""


class Job(Protocol):
    """What an executor needs to know of a step."""

    on_loop: bool
    """Whether it needs an event loop. Otherwise it needs a thread."""
    context: Context


J = TypeVar("J", bound=Job)
Work: TypeAlias = Callable[[J, Wait], Coroutine[Any, Any, Outcome]]
"""Runs a step, and never raises."""


class Blocked(NamedTuple):
    """How many event loops with steps on them stand still, because a `run()` around this one was called on them."""

    background: int = 0
    callers: int = 0


_NONE_BLOCKED: Final = Blocked()
_blocked: ContextVar[Blocked] = ContextVar("wavetrail_blocked", default=_NONE_BLOCKED)
_callers_loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
"""The event loops that `arun` has used."""


class Executor(Protocol[J]):
    """Runs the steps of one graph, and tells its runner as each finishes."""

    blocked: Blocked
    blocks_caller: bool
    """Whether waiting blocks the thread that called `run`, which can therefore run a lone sync step itself."""

    def submit(self, step: J, work: Work[J]) -> None:
        """Start a step. `next_finished` will give its outcome."""

    def can_inline(self, on_loop: bool) -> bool:
        """Whether the runner's own thread or task suits a step that needs an event loop, or one that needs a thread."""

    async def run_inline(self, step: J, work: Work[J]) -> Outcome:
        """Run a step on the runner's own thread or task, which saves handing it over and back."""

    async def next_finished(self, deadline: float | None) -> tuple[J, Outcome] | None:
        """The next step to finish, or None on a `wake` or at `deadline` on the monotonic clock."""

    def wake(self) -> None:
        """Make `next_finished` return. It may be called from any thread."""

    async def cancel(self) -> None:
        """Cancel the async steps, and give them a moment to clean up. A thread can only be left behind."""

    async def drive(self, runner: Coroutine[Any, Any, None], interrupt: Callable[[], None]) -> None:
        """Run a graph's runner to its end. `interrupt` tells it that it has been cancelled."""

    async def wait(self, awaitable: Awaitable[Any]) -> Any:
        """The `Wait` for the runner's own thread or task."""

    async def wait_for_store(self, call: Callable[[], T], store: str | Path | None) -> T:
        """Make a call that may have to wait for `store`, without holding up an event loop."""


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
def _within(context: Context, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    """Await a coroutine in a context of its own. A task would do the same, for two turns of the event loop."""
    resume: Callable[[Any], Any] = coroutine.send
    given = None
    while True:
        try:
            waited_for = context.run(resume, given)
        except StopIteration as done:
            result: T = done.value
            return result
        try:
            resume, given = coroutine.send, (yield waited_for)
        except BaseException as error:
            resume, given = coroutine.throw, error


class _InProcess(ABC, Generic[J]):
    """What the two local executors share: sync steps run on threads, and async ones on `loop`."""

    def __init__(self) -> None:
        self.blocked = _blocked.get()
        self._tasks: dict[J, asyncio.Task[Outcome]] = {}
        self._on_loop: set[J] = set()
        self._awaited: set[Any] = set()
        """The futures that threads are waiting for."""
        self._awaiting: set[object] = set()
        """The tasks behind those futures, which outlast them while they clean up."""
        self._cancelled = False

    @property
    @abstractmethod
    def loop(self) -> asyncio.AbstractEventLoop: ...

    @abstractmethod
    async def next_finished(self, deadline: float | None) -> tuple[J, Outcome] | None: ...

    @abstractmethod
    def _report(self, finished: tuple[J, Outcome] | None) -> None:
        """Hand `next_finished` its answer. It may be called from any thread."""

    def wake(self) -> None:
        self._report(None)

    async def cancel(self) -> None:
        self._cancelled = True
        for future in list(self._awaited):
            future.cancel()
        if self._on_loop:
            self.loop.call_soon_threadsafe(lambda: [task.cancel() for task in self._tasks.values()])
        deadline = time.monotonic() + GRACE_SECONDS
        while (self._on_loop or self._awaiting) and time.monotonic() < deadline:
            await self.next_finished(deadline)

    def _start_task(self, step: J, work: Work[J]) -> None:
        task = self._tasks[step] = self.loop.create_task(work(step, _awaited), context=step.context)
        task.add_done_callback(lambda _: self._task_done(step))

    def _task_done(self, step: J) -> None:
        task = self._tasks.pop(step)
        self._on_loop.discard(step)
        self._report((step, Outcome(error=asyncio.CancelledError()) if task.cancelled() else task.result()))

    def _start_thread(self, step: J, work: Work[J]) -> None:
        threads.start(lambda: self._report((step, step.context.run(complete, work(step, self._block_on)))))

    async def _block_on(self, awaitable: Awaitable[Any]) -> Any:
        """The `Wait` for a thread: the event loop awaits, and the thread blocks until it has."""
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


class ThreadExecutor(_InProcess[J]):
    """The executor of `run()`. The caller's thread waits, and async steps go to a background event loop."""

    blocks_caller = True

    def __init__(self) -> None:
        super().__init__()
        self._finished: SimpleQueue[tuple[J, Outcome] | None] = SimpleQueue()
        if loop := asyncio._get_running_loop():
            background, callers = self.blocked
            self.blocked = Blocked(max(background, threads.depth_beyond(loop)), callers + (loop in _callers_loops))

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return threads.background_loop(self.blocked.background)

    def submit(self, step: J, work: Work[J]) -> None:
        self._pass_on_blocked(step)
        if step.on_loop:
            self._on_loop.add(step)
            self.loop.call_soon_threadsafe(self._start_task, step, work)
        else:
            self._start_thread(step, work)

    def can_inline(self, on_loop: bool) -> bool:
        return not on_loop

    async def run_inline(self, step: J, work: Work[J]) -> Outcome:
        self._pass_on_blocked(step)
        return step.context.run(complete, work(step, self._block_on))

    def _pass_on_blocked(self, step: J) -> None:
        """Tell any run that the step starts which event loops stand still, so that it uses none of them."""
        if self.blocked is not _NONE_BLOCKED:
            step.context.run(_blocked.set, self.blocked)

    async def next_finished(self, deadline: float | None) -> tuple[J, Outcome] | None:
        try:
            return self._finished.get(timeout=None if deadline is None else max(deadline - time.monotonic(), 0))
        except Empty:
            return None

    def _report(self, finished: tuple[J, Outcome] | None) -> None:
        self._finished.put(finished)

    async def drive(self, runner: Coroutine[Any, Any, None], interrupt: Callable[[], None]) -> None:
        await runner

    async def wait(self, awaitable: Awaitable[Any]) -> Any:
        return await self._block_on(awaitable)

    async def wait_for_store(self, call: Callable[[], T], store: str | Path | None) -> T:
        return call()


class AsyncioExecutor(_InProcess[J]):
    """The executor of `arun()` and of streams. It runs on the current event loop, and sync steps go to threads."""

    blocks_caller = False

    def __init__(self) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()
        if not threads.depth_beyond(self._loop):
            _callers_loops.add(self._loop)
        self._finished: list[tuple[J, Outcome] | None] = []
        self._unread: list[tuple[J, Outcome] | None] = []
        """What has been taken from `_finished`, in reverse, so that each is taken off the end."""
        self._news: asyncio.Future[None] | None = None
        self._is_suspended_elsewhere = False
        """Whether the runner waits for users' code or for a store, where a `wake` would not reach it."""

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._loop

    def submit(self, step: J, work: Work[J]) -> None:
        if step.on_loop:
            self._on_loop.add(step)
            self._start_task(step, work)
        else:
            self._start_thread(step, work)

    def can_inline(self, on_loop: bool) -> bool:
        return on_loop

    async def run_inline(self, step: J, work: Work[J]) -> Outcome:
        outcome: Outcome = await self.wait(_within(step.context, work(step, _awaited)))
        return outcome

    async def next_finished(self, deadline: float | None) -> tuple[J, Outcome] | None:
        if not (self._unread or self._finished):
            await self._wait_for_news(deadline)
        if not self._unread:
            self._unread, self._finished = self._finished[::-1], []
        return self._unread.pop()

    async def _wait_for_news(self, deadline: float | None) -> None:
        self._news = self._loop.create_future()
        alarm = None if deadline is None else self._loop.call_later(deadline - time.monotonic(), self.wake)
        try:
            await self._news
        finally:
            self._news = None
            if alarm:
                alarm.cancel()

    def _report(self, finished: tuple[J, Outcome] | None) -> None:
        if asyncio._get_running_loop() is self._loop:
            self._take_news(finished)
        else:
            with suppress(RuntimeError):  # A thread that was left behind may outlive the loop.
                self._loop.call_soon_threadsafe(self._take_news, finished)

    def _take_news(self, finished: tuple[J, Outcome] | None) -> None:
        self._finished.append(finished)
        if self._news and not self._news.done():
            self._news.set_result(None)

    async def drive(self, runner: Coroutine[Any, Any, None], interrupt: Callable[[], None]) -> None:
        """Run it in a task of its own. Lone nodes share that task, and can swallow or fake its cancellation."""
        ended: asyncio.Future[BaseException | None] = self._loop.create_future()

        async def run() -> None:
            try:
                await runner
                error = None
            except BaseException as raised:  # Raised by a task, SystemExit would stop the loop.
                error = raised
            if not ended.done():
                ended.set_result(error)

        task = self._loop.create_task(run())
        try:
            error = await ended
        except asyncio.CancelledError:
            interrupt()
            if self._is_suspended_elsewhere:  # Otherwise the interruption wakes it, and it cancels the steps itself.
                task.cancel()
            await asyncio.wait([task], timeout=2 * GRACE_SECONDS)
            raise
        if error is not None:
            raise error

    async def wait(self, awaitable: Awaitable[Any]) -> Any:
        self._is_suspended_elsewhere = True
        try:
            return await awaitable
        finally:
            self._is_suspended_elsewhere = False

    async def wait_for_store(self, call: Callable[[], T], store: str | Path | None) -> T:
        block = None if is_remote(store) else disk.speed.block_briefly
        result: T = await self.wait(threads.awaited(call, pool=threads.STORE_POOL, block=block))
        return result
