"""A step's attempts: their time limit, the waits between them, and the fallback after the last."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wavetrail.engine.executors import Resolve
    from wavetrail.engine.steps import Step
    from wavetrail.graph.policies import Slots


@dataclass(slots=True)
class Attempt:
    """It is kept in the context, so that a thread which was left behind is not taken for the next attempt."""

    step: Step
    number: int
    failed: bool = False


trying: ContextVar[Attempt | None] = ContextVar("wavetrail_attempt", default=None)


async def keep_trying(step: Step, resolve: Resolve) -> None:
    node, entry, slots = step.task.planned.node, step.record.entry, list(step.held)
    while True:
        trying.set(attempt := Attempt(step, step.attempt))
        try:
            return await (_timed(step, node.timeout, resolve) if node.timeout else step.call(node.fn, resolve))
        except Exception as error:
            attempt.failed = True
            if step.abandoned:  # Its cleaning up may have raised.
                raise
            wait = node.retry.wait_after(step.attempt, error) if node.retry else None
            if wait is None and node.fallback is None:
                raise
            step.record.attempt_failed(error)
            if step.is_still_calling:  # The next attempt needs a slot of its own.
                step.release()
            if wait is None:
                return await _fall_back(step, error, resolve)
        if wait:
            await resolve(asyncio.sleep(wait))
        if slots and not step.held:
            await resolve(_take_again(step, slots))
        while node.limit and (wait := node.limit.admit()):
            await resolve(asyncio.sleep(wait))
        if step.abandoned:
            raise asyncio.CancelledError
        step.attempt = entry["attempts"] = step.attempt + 1


async def _fall_back(step: Step, error: Exception, resolve: Resolve) -> None:
    fallback = step.task.planned.node.fallback
    assert fallback is not None
    trying.set(Attempt(step, step.attempt))
    step.fell_back = True
    await step.call(fallback, resolve, error)
    step.record.entry["degraded"] = "fallback"


async def _take_again(step: Step, wanted: list[Slots]) -> None:
    """Take back the slots that went to a returned graph or to a late thread. It takes all of them or none."""
    loop, news = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(news.set)

    try:
        while True:
            news.clear()
            for slots in wanted:
                if not slots.take(wake):
                    break
                step.held.append(slots)
            else:
                return
            step.release()
            for other in wanted:
                if other is not slots:
                    other.leave(wake)
            await news.wait()
    finally:
        for slots in wanted:
            slots.leave(wake)
        if step.abandoned:
            step.release()


async def _timed(step: Step, seconds: float, resolve: Resolve) -> None:
    """A sync node is left behind on its thread, with a view that nothing will look at again."""
    deadline = time.monotonic() + seconds
    try:
        async with asyncio.timeout(seconds) as limit:
            await step.call(step.task.planned.node.fn, resolve)
    except TimeoutError:
        if not limit.expired():
            raise
    else:
        if time.monotonic() < deadline:  # An async node can block, or swallow its cancellation.
            return
    step.cancel_nested()
    raise TimeoutError(f"it did not finish within its timeout of {seconds:g} s")
