"""One run, from its input to its `Run`.

However it ends, every step that finished is recorded, every span is ended and the snapshot is written.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from wavetrail.engine import sigterm
from wavetrail.engine.elsewhere import Workers
from wavetrail.engine.executors import Host
from wavetrail.engine.frames import Failure, Frame, Paused, Shared
from wavetrail.engine.options import Options
from wavetrail.engine.pauses import prepare_pause
from wavetrail.engine.pending import Kept
from wavetrail.engine.resume.restore import code_of
from wavetrail.engine.runner import Driver
from wavetrail.engine.scheduler import Scheduler, Task
from wavetrail.engine.stalls import unless_stalled
from wavetrail.engine.streams import Feed
from wavetrail.engine.subgraphs import run_inside
from wavetrail.errors import RecordError, RunFailed
from wavetrail.graph.checks import check_input
from wavetrail.graph.plan import Plan
from wavetrail.graph.policies import Slots
from wavetrail.otel.recorder import Recorder
from wavetrail.record.exceptions import without_own_frames
from wavetrail.record.scalars import clean
from wavetrail.run import Run
from wavetrail.state.state import State
from wavetrail.state.values import copy
from wavetrail.stores import Journal


class Beginning(NamedTuple):
    recorder: Recorder
    scheduler: Scheduler
    due: Sequence[Task] = ()
    """What is left of a wave that the scheduler has already given out."""
    kept: Kept | None = None
    owned: Journal | None = None
    """The run's journal, if it was claimed before the recorder was made."""


def checked_input(plan: Plan, state: Mapping[str, Any]) -> dict[str, Any]:
    if plan.schema:
        state = plan.schema.prepare(state)
    check_input(plan, state)
    return {field: copy(value) for field, value in state.items()}


def fresh(plan: Plan, values: dict[str, Any], options: Options, owned: Journal | None = None) -> Beginning:
    recorder = Recorder(
        plan.name, plan.shape, values, tags=options.tags, store=options.store, context=options.context,
        run_id=options.run_id, owned=owned,
    )  # fmt: skip
    return Beginning(recorder, Scheduler(plan, State(values), plan.reducers, options.max_waves), owned=owned)


class Execution:
    def __init__(
        self, plan: Plan, options: Options, begin: Callable[[], Beginning | Run], workers: Workers | None = None
    ) -> None:
        """`begin` is called only once the run starts, which for a stream may be never."""
        self._plan, self._options, self._begin, self._workers = plan, options, begin, workers

    async def run(self, host: Host[Any], feed: Feed | None = None) -> Run:
        if isinstance(beginning := self._begin(), Run):
            return unless_stalled(beginning)
        sigterm.watch(beginning.recorder)
        try:
            return await self._drive(beginning, host, feed)
        finally:
            sigterm.unwatch(beginning.recorder)

    async def _drive(self, beginning: Beginning, host: Host[Any], feed: Feed | None) -> Run:
        plan, options = self._plan, self._options
        recorder, scheduler, due, kept, _ = beginning
        shared = Shared(recorder, options, Slots(options.concurrency), feed, run_inside, kept, self._workers)
        recorded = scheduler.state.values | {change.field: object() for _, change in scheduler.preset}
        frame = Frame(shared, plan, recorder.top, plan.reducers, recorded, edited=kept.edited if kept else None)
        driver = Driver(frame, scheduler, host)
        try:
            try:
                await driver.run(due)
            except Paused as pause:
                prepare_pause(recorder, driver.replaced, code_of(plan))
                asked = pause.questions.items()
                accepts = {key: each["accepts"] for key, each in asked}
                recorder.finish("paused", {key: each["question"] for key, each in asked}, accepts)
                return self._result(recorder, driver)
            if scheduler.stalled_loop:
                recorder.summary["stalled_loop"] = clean(scheduler.stalled_loop)
            recorder.finish("stopped" if driver.stops else "completed")
        except Failure as caught:
            failure = caught
        except RecordError as error:
            failure = Failure(str(error), error.__cause__ or error)
        except BaseException:
            if not (self._workers and self._workers.has_left):
                recorder.finish("cancelled")
            raise
        else:
            if scheduler.stalled_loop:
                return unless_stalled(self._result(recorder, driver))
            if driver.stops:
                recorder.warn(f"Run {recorder.id} of {plan.name!r} stopped: {driver.stops[0]}")
            return self._result(recorder, driver)
        message = recorder.fail(failure.message, failure.cause, failure.node)
        failed = RunFailed(f"Run {recorder.id} of {plan.name!r} failed. {message}", self._result(recorder, driver))
        raise failed from without_own_frames(failure.cause)

    def _result(self, recorder: Recorder, driver: Driver) -> Run:
        # The states that a hook was given share their values with this one.
        state = copy(driver.state.values) if self._options.on_node else dict(driver.state.values)
        return Run(recorder.summary, recorder.snapshot, state)
