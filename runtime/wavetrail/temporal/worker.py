"""Runs a Temporal worker with Wavetrail's one workflow and its two activities.

Users' code never runs on the event loop that talks to Temporal, so a node that blocks cannot stop the heartbeats.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from wavetrail.engine import threads
from wavetrail.errors import WavetrailError
from wavetrail.temporal.activity import StepActivity
from wavetrail.temporal.catalog import Catalog
from wavetrail.temporal.executor import Temporal
from wavetrail.temporal.owner import Owner
from wavetrail.temporal.workflow import ADVANCE, SILENCE, STEP, RunWorkflow

T = TypeVar("T")

_BEAT = SILENCE / 5


async def serve(
    temporal: Temporal, catalog: Catalog, stop: asyncio.Event, *, steps: int, grace: float, ready: Callable[[], None]
) -> None:
    """Run up to `steps` at once until `stop` is set. Those that are running then get `grace` seconds to finish."""
    await threads.awaited(catalog.blobs(".check").get, ["store"])  # A worker must not start without its store.
    client = await temporal.client()
    owner = Owner(catalog, client)

    @activity.defn(name=ADVANCE)
    async def advance(call: Any) -> Any:
        return await asyncio.shield(_on_nodes_loop(owner.advance(call)))

    @activity.defn(name=STEP)
    async def step(given: Any) -> Any:
        try:
            return await _run_step(catalog, owner, *given)
        except WavetrailError as error:
            raise ApplicationError(str(error), type=type(error).__name__) from None

    worker = Worker(
        client,
        task_queue=temporal.task_queue,
        workflows=[RunWorkflow],
        activities=[advance, step],
        max_concurrent_activities=steps,
        graceful_shutdown_timeout=timedelta(seconds=grace),
        sticky_queue_schedule_to_start_timeout=_BEAT,
        max_heartbeat_throttle_interval=_BEAT,
    )
    watching = _on_nodes_loop(owner.watch())
    try:
        async with worker:
            ready()
            await stop.wait()
    finally:
        watching.cancel()
        await _on_nodes_loop(owner.close())


def _on_nodes_loop(coroutine: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    """Run a coroutine on the background event loop, where async nodes run.

    The owner runs some of a graph's code too, such as detectors, which may share loop-bound clients with the nodes.
    """
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, threads.background_loop(0)))


async def _run_step(catalog: Catalog, owner: Owner, job: Any, ticket: str, may_have_run: bool, is_alone: bool) -> Any:
    """The activity for one step: run it on a thread, with heartbeats, and store its result.

    If the step `is_alone` and this worker owns its run, the result goes straight to the owner, and the activity returns
    the owner's next reply.
    """
    may_have_run = may_have_run or activity.info().attempt > 1
    step = StepActivity(catalog.graph(job), catalog.blobs(job["run_id"], job["token"]), ticket, catalog.context)
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        activity.heartbeat()
        timer = loop.call_later(_BEAT.total_seconds(), beat)

    timer = loop.call_later(_BEAT.total_seconds(), beat)
    try:
        if not (is_alone and owner.owns(job)):
            return await threads.awaited(partial(step.run_and_store, may_have_run=may_have_run))
        if result := await threads.awaited(partial(step.run, may_have_run=may_have_run)):
            reply = await asyncio.shield(_on_nodes_loop(owner.advance_with_result(job, ticket, result)))
            return reply or await threads.awaited(step.store, result)
    except asyncio.CancelledError:
        step.cancel()
        raise
    finally:
        timer.cancel()
