"""A step's attempts: their time limit, the waits between them, and the fallback after the last."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wavetrail.engine.hosts import Resolve
    from wavetrail.engine.steps import Step


async def keep_trying(step: Step, resolve: Resolve) -> None:
    node, entry = step.task.place.node, step.record.entry
    while True:
        try:
            return await (_timed(step, node.timeout, resolve) if node.timeout else step.call(node.fn, resolve))
        except Exception as error:
            wait = node.retry.wait_after(step.attempt, error) if node.retry else None
            if step.abandoned or (wait is None and node.fallback is None):
                raise
            step.record.attempt_failed(error)
            if wait is None:
                assert node.fallback is not None
                await step.call(node.fallback, resolve, error)
                entry["degraded"] = "fallback"
                return None
        if wait:
            await resolve(asyncio.sleep(wait))
        while node.limit and (wait := node.limit.admit()):
            await resolve(asyncio.sleep(wait))
        if step.abandoned:
            raise asyncio.CancelledError
        step.attempt = entry["attempts"] = step.attempt + 1


async def _timed(step: Step, seconds: float, resolve: Resolve) -> None:
    """A sync node is left behind on its thread, with a view that nothing will look at again."""
    deadline = time.monotonic() + seconds
    try:
        async with asyncio.timeout(seconds) as limit:
            await step.call(step.task.place.node.fn, resolve)
    except TimeoutError:
        if not limit.expired():
            raise
    else:
        if time.monotonic() < deadline:  # An async node can block, or swallow its cancellation.
            return
    raise TimeoutError(f"it did not finish within its timeout of {seconds:g} s")
