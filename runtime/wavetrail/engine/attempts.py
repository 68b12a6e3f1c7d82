"""Wrap the call of a node in its time limit, its retries and its fallback. A node that has none pays for none."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeAlias

from wavetrail.engine.executors import Wait
from wavetrail.engine.node_call import call_node
from wavetrail.engine.step import Attempt, Step, running
from wavetrail.engine.tasks import Outcome
from wavetrail.graph.parts import Node
from wavetrail.graph.policies import Limit, Retry, Slots
from wavetrail.record.events import AttemptFailed, StepFacts

Call: TypeAlias = Callable[[Attempt, Wait], Awaitable[Outcome]]


def with_policies(node: Node) -> Call:
    """The call of a node, inside whichever of a time limit, retries and a fallback the node has."""
    call: Call = call_node
    if node.timeout:
        call = _with_time_limit(call, node.timeout)
    if node.retry:
        call = _with_retries(call, node.retry, node.limit)
    return _with_fallback(call) if node.fallback else call


def begin_attempt(step: Step, number: int = 1, stands_in_for: Exception | None = None) -> Attempt:
    """Make a new attempt the step's latest, and the one that the code in this context finds."""
    facts: StepFacts = {"attempts": number} if number > 1 else {}
    running.set(attempt := Attempt(step, facts, number, stands_in_for))
    step.attempt = attempt
    return attempt


def _with_time_limit(call: Call, seconds: float) -> Call:
    async def timed(attempt: Attempt, wait: Wait) -> Outcome:
        """A sync node that is late is left behind on its thread, with a view that nothing will look at again."""
        deadline = time.monotonic() + seconds
        try:
            async with asyncio.timeout(seconds) as limit:
                outcome = await call(attempt, wait)
        except TimeoutError:
            if not limit.expired():
                raise
        else:
            if time.monotonic() < deadline:  # An async node can block, or swallow its cancellation.
                return outcome
        attempt.has_failed = True
        attempt.step.cancel_nested()
        raise TimeoutError(f"it did not finish within its timeout of {seconds:g} s")

    return timed


def _with_retries(call: Call, retry: Retry, limit: Limit | None) -> Call:
    async def retrying(attempt: Attempt, wait: Wait) -> Outcome:
        step, slots = attempt.step, list(attempt.step.slots)
        while True:
            try:
                return await call(attempt, wait)
            except Exception as error:
                attempt.has_failed = True
                # A cancelled step may raise while it cleans up.
                if step.is_cancelled or (backoff := retry.wait_after(attempt.number, error)) is None:
                    raise
                _note_failure(attempt, error)
            if backoff:
                await wait(asyncio.sleep(backoff))
            if slots and not step.slots:
                await wait(_take_again(step, slots))
            while limit and (pause := limit.admit()):
                await wait(asyncio.sleep(pause))
            if step.is_cancelled:
                raise asyncio.CancelledError
            attempt = begin_attempt(step, attempt.number + 1)

    return retrying


def _with_fallback(call: Call) -> Call:
    async def falling_back(first: Attempt, wait: Wait) -> Outcome:
        step = first.step
        try:
            return await call(first, wait)
        except Exception as error:
            last = step.attempt or first
            last.has_failed = True
            if step.is_cancelled:
                raise
            _note_failure(last, error)
            outcome = await call_node(begin_attempt(step, last.number, stands_in_for=error), wait)
        outcome.facts["degraded"] = "fallback"
        return outcome

    return falling_back


def _note_failure(attempt: Attempt, error: Exception) -> None:
    """Record an error that something will follow. If its thread is still running, that keeps the `Limit`'s slot."""
    step = attempt.step
    step.graph.run.recorder.record(AttemptFailed(step.record.id, error))
    if attempt.returned and not attempt.returned.done():
        step.release()


async def _take_again(step: Step, wanted: list[Slots]) -> None:
    """Take back the slots that went to a returned graph or to a late thread. It takes all of them or none."""
    loop, news = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(news.set)

    try:
        while True:
            news.clear()
            taken = []
            for slots in wanted:
                if not slots.take(wake):
                    break
                taken.append(slots)
            else:
                step.slots += taken
                return
            for other in wanted:
                if other in taken:
                    other.give()
                if other is not slots:
                    other.leave(wake)
            await news.wait()
    finally:
        for slots in wanted:
            slots.leave(wake)
        if step.is_cancelled:
            step.release()
