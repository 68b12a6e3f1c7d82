"""One run, from its input to its `Run`.

However it ends, every step that finished is recorded, every span is ended and the snapshot is written.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from wavetrail.engine import sigterm, threads
from wavetrail.engine.executors import GRACE_SECONDS, Executor
from wavetrail.engine.options import Options
from wavetrail.engine.pauses import prepare_pause
from wavetrail.engine.pending import Pending
from wavetrail.engine.runner import Runner
from wavetrail.engine.scheduler import Scheduler
from wavetrail.engine.stalls import unless_stalled
from wavetrail.engine.step import GraphContext, RunContext, Step, running
from wavetrail.engine.streams import Feed
from wavetrail.engine.subgraphs import run_subgraph
from wavetrail.engine.tasks import Failure, Paused, Task
from wavetrail.errors import RecordError
from wavetrail.graph.plan import Plan
from wavetrail.graph.policies import Slots
from wavetrail.graph.usage import check_input
from wavetrail.record.events import RunEnded, RunError, RunStarted
from wavetrail.record.exceptions import without_own_frames
from wavetrail.record.recorder import Recorder
from wavetrail.recording import start_recording
from wavetrail.run import Run, RunFailed
from wavetrail.state.state import State
from wavetrail.state.values import copy
from wavetrail.stores import Journal, is_remote
from wavetrail.stores.writer import would_wait


class ReadyRun(NamedTuple):
    """A run that is ready for its next wave: a new one, or one that has been restored from a record."""

    recorder: Recorder
    scheduler: Scheduler
    due: Sequence[Task] = ()
    """What is left of a wave that the scheduler has already given out."""
    pending: Pending | None = None
    owned: Journal | None = None
    """The run's journal, if it was claimed before the recorder was made."""


def checked_input(plan: Plan, state: Mapping[str, Any]) -> dict[str, Any]:
    """The run's own copy of its input, with the schema's defaults. Raises if the graph cannot run on it."""
    if plan.schema:
        state = plan.schema.prepare(state)
    check_input(plan, state)
    return {field: copy(value) for field, value in state.items()}


def begin_new_run(plan: Plan, values: dict[str, Any], options: Options, owned: Journal | None = None) -> ReadyRun:
    started = RunStarted(plan.name, plan.shape, values, id=options.run_id, tags=options.tags, context=options.context)
    scheduler = Scheduler(plan, State(values), plan.reducers, options.max_waves)
    return ReadyRun(start_recording(started, options.store, owned), scheduler, owned=owned)


async def execute(
    plan: Plan,
    options: Options,
    begin: Callable[[], ReadyRun | Run],
    executor: Executor[Step],
    feed: Feed | None = None,
    *,
    reads_store: bool,
) -> Run:
    """Begin a run, and run it in this process. `begin` gives a `Run` for a request that has been answered before.

    `reads_store` says whether `begin` does. Even if it only opens a server's store, it may have to import the client.
    """
    waits = not executor.blocks_caller and (would_wait if reads_store else is_remote)(options.store)
    if isinstance(ready := await _begin_off_loop(begin, executor, options) if waits else begin(), Run):
        return unless_stalled(ready)
    caller = attempt.step if (attempt := running.get()) else None
    # A run inside a node must not wait for the thread that the node holds, and a larger concurrency asks for more.
    shares_threads = caller is None and options.concurrency <= threads.MOST_NODE_THREADS
    thread_slots = threads.node_slots() if shares_threads else ()
    slots = Slots(options.concurrency)
    run = RunContext(ready.recorder, options, slots, run_subgraph, ready.pending, feed, thread_slots)
    return await Execution(plan, ready, run, executor, caller=caller).run()


async def _begin_off_loop(
    begin: Callable[[], ReadyRun | Run], executor: Executor[Step], options: Options
) -> ReadyRun | Run:
    """Begin on another thread. If the caller is cancelled meanwhile, the run is ended as soon as it has begun."""
    begun: Future[ReadyRun | Run] = Future()

    def cancel(_: object) -> None:
        if isinstance(ready := begun.result(), ReadyRun):
            threads.STORE_POOL.start(partial(ready.recorder.end, RunEnded("cancelled")))

    try:
        await executor.wait_for_store(lambda: begun.set_result(begin()), options.store)
    except asyncio.CancelledError:
        begun.add_done_callback(cancel)
        raise
    return begun.result()


class Execution:
    """Runs a run that has begun, and ends its record."""

    def __init__(
        self,
        plan: Plan,
        ready: ReadyRun,
        run: RunContext,
        executor: Executor[Step],
        *,
        caller: Step | None = None,
        spent: float = 0,
    ) -> None:
        """`spent` is how many seconds of the run's time limit had passed before this process took it up."""
        self.is_handed_over = False
        """Set this before cancelling a run that goes on in another process, and so must not be ended here."""
        self._plan, self._options, self._executor = plan, run.options, executor
        self._recorder, self._scheduler, self._due = ready.recorder, ready.scheduler, ready.due
        edited = ready.pending.edited if ready.pending else None
        self._runner = Runner(
            GraphContext(run, plan, plan.reducers, caller=caller, edited=edited),
            ready.scheduler,
            executor,
            deadline=time.monotonic() + run.options.timeout - spent if run.options.timeout else None,
            between_waves=ready.recorder.release_objects,
        )

    async def run(self) -> Run:
        """Gives the run once it has completed, stopped or paused. Raises `RunFailed` if it fails."""
        sigterm.watch(self._recorder)
        try:
            try:
                return await self._run_and_end()
            except Failure as caught:
                failure = RunError(caught.message, caught.cause, caught.node)
            except RecordError as error:
                failure = RunError(str(error), error.__cause__ or error)
            await self._end(RunEnded("failed", failure))
        finally:
            sigterm.unwatch(self._recorder)
        message = (self._recorder.error or {})["message"]
        failed = RunFailed(f"Run {self._recorder.id} of {self._plan.name!r} failed. {message}", self._result())
        raise failed from without_own_frames(failure.cause)

    async def _run_and_end(self) -> Run:
        scheduler = self._scheduler
        try:
            await self._runner.run(self._due)
        except Paused as pause:
            prepare_pause(self._recorder, self._plan, self._runner.tasks[0].state, scheduler.state)
            await self._end(RunEnded("paused", questions=pause.questions))
            return self._result()
        except (Failure, RecordError):
            raise
        except BaseException:
            if not self.is_handed_over:
                await self._end_cancelled()
            raise
        await self._end(RunEnded("stopped" if scheduler.stops else "completed", stalled_loop=scheduler.stalled_loop))
        if scheduler.stalled_loop:
            return unless_stalled(self._result())
        if scheduler.stops:
            self._recorder.warn(f"Run {self._recorder.id} of {self._plan.name!r} stopped: {scheduler.stops[0]}")
        return self._result()

    async def _end(self, event: RunEnded) -> None:
        if self._recorder.flush_would_wait:
            await self._executor.wait_for_store(partial(self._recorder.end, event), self._options.store)
        else:
            self._recorder.end(event)

    async def _end_cancelled(self) -> None:
        """A store that does not answer holds up a task's cancellation only briefly. Its thread goes on trying."""
        if self._executor.blocks_caller or not self._recorder.flush_would_wait:
            return self._recorder.end(RunEnded("cancelled"))
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self._end(RunEnded("cancelled"))

    def _result(self) -> Run:
        values = self._scheduler.state.values
        # The states that a hook was given share their values with this one.
        return Run(
            self._recorder.summary, self._recorder.snapshot, copy(values) if self._options.on_node else dict(values)
        )
