"""Drive one run from its input to its `Run`: ask the scheduler, run the steps, tell the Recorder.

However the run ends, every step that finished is committed, every span is ended and the snapshot is written.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from inspect import isawaitable
from typing import Any

from wavetrail.engine.hosts import Host
from wavetrail.engine.options import Options
from wavetrail.engine.scheduler import Outcome, Scheduler, Task
from wavetrail.engine.state import State
from wavetrail.engine.steps import Step
from wavetrail.engine.view import View
from wavetrail.errors import RecordError, RuleError, RunFailed
from wavetrail.graph.plan import Plan
from wavetrail.record.values import copy
from wavetrail.run import Run
from wavetrail.telemetry.failures import message_of, without_own_frames
from wavetrail.telemetry.recorder import Recorder


class _Failure(Exception):
    """The run must fail."""

    def __init__(self, message: str, cause: BaseException, node: str | None = None) -> None:
        self.message, self.cause, self.node = message, cause, node


class Execution:
    def __init__(self, plan: Plan, state: Mapping[str, Any], options: Options, host: Host[Step]) -> None:
        values = {field: copy(value) for field, value in state.items()}
        self._plan, self._options, self._host = plan, options, host
        self._deadline = None if options.timeout is None else time.monotonic() + options.timeout
        self._scheduler = Scheduler(plan, State(values), options.max_waves)
        self._recorder = Recorder(
            plan.name, plan.shape, values, tags=options.tags, store=options.store, context=options.context
        )
        self._hook_failed = False

    async def run(self) -> Run:
        recorder, scheduler = self._recorder, self._scheduler
        try:
            while tasks := self._next_wave():
                await self._run_wave(tasks)
            recorder.finish("stopped" if scheduler.stops else "completed")
        except _Failure as caught:
            failure = caught
        except (RuleError, RecordError) as error:
            failure = _Failure(str(error), error.__cause__ or error, getattr(error, "node", None))
        except BaseException:
            recorder.finish("cancelled")
            raise
        else:
            if scheduler.stops:
                recorder.warn(f"Run {recorder.id} of {self._plan.name!r} stopped: {scheduler.stops[0]}")
            return self._result()
        message = recorder.fail(failure.message, failure.cause, failure.node)
        raise RunFailed(
            f"Run {recorder.id} of {self._plan.name!r} failed. {message}", self._result()
        ) from without_own_frames(failure.cause)

    def _result(self) -> Run:
        state = self._scheduler.state.values
        # The states that a hook was given share their values with this one.
        state = copy(state) if self._options.on_node else dict(state)
        return Run(self._recorder.summary, self._recorder.snapshot, state)

    def _next_wave(self) -> list[Task]:
        try:
            return self._scheduler.next_wave()
        finally:
            for stay, wave, reason in self._scheduler.news:
                if reason is None:
                    self._recorder.top.lap(stay.index, stay.loop.head, wave)
                else:
                    stopped = reason not in ("exited", "fuse") and stay.loop.exit
                    self._recorder.top.end_loop(stay.index, reason, stay.last_wave, stopped.target if stopped else None)
            self._scheduler.news.clear()

    async def _run_wave(self, tasks: list[Task]) -> None:
        steps: list[Step] = []
        finished: set[Step] = set()
        try:
            await self._run_steps(tasks, steps, finished)
        except BaseException:
            try:
                await self._host.cancel()
            finally:
                for step in steps:
                    if step in finished:
                        self._commit(step)
                    else:
                        self._scheduler.commit(step.task, Outcome())
                        step.record.end("cancelled")
            raise
        seen = []
        for step in steps:
            before = self._scheduler.state
            self._commit(step)
            seen.append((step, before, self._scheduler.state))
        if self._options.on_node:
            for step, before, after in seen:
                await self._tell_hook(step, before, after)
        for step in steps:
            if step.error is not None:
                raise _Failure(_explain(step, step.error), step.error, step.task.place.node.name)

    async def _run_steps(self, tasks: list[Task], steps: list[Step], finished: set[Step]) -> None:
        host, recorder = self._host, self._recorder
        inline = len(tasks) == 1 and self._deadline is None
        while len(finished) < len(tasks):
            if self._deadline is not None and time.monotonic() >= self._deadline:
                raise self._timed_out(tasks, finished)
            starting = [self._begin(t) for t in tasks[len(steps) : len(finished) + self._options.concurrency]]
            steps += starting
            recorder.flush()  # Decide, write down, then act.
            for step in starting:
                host.start(step, inline=inline)
            done = await host.finished(self._deadline)
            if done is None:
                raise self._timed_out(tasks, finished)
            if isinstance(done.error, KeyboardInterrupt | SystemExit):
                raise done.error
            finished.add(done)
            if len(finished) < len(tasks) and done.error is None:
                done.record.hold({write.field: write.value for write in done.outcome.writes}, done.end_ns)

    def _begin(self, task: Task) -> Step:
        record = self._recorder.top.begin(task.place.node.name, task.wave, task.lap, after=sorted(task.causes))
        return Step(task, self._plan, record, self._options.context)

    def _commit(self, step: Step) -> None:
        try:
            changes = self._scheduler.commit(step.task, step.outcome)
        except RuleError as error:
            step.error, step.outcome = error, Outcome(step.outcome.reads)
            changes = self._scheduler.commit(step.task, step.outcome)
        outcome = step.outcome
        if step.error is not None:
            step.record.attempt_failed(step.error)
        step.record.end(
            "ok" if step.error is None else "error",
            changes,
            reads=outcome.reads,
            writes=[write.field for write in outcome.writes],
            condition_reads=outcome.condition_reads,
            edges=[edge.index for edge in outcome.taken],
            end_ns=step.end_ns,
        )

    async def _tell_hook(self, step: Step, before: State, after: State) -> None:
        if step.error is not None or self._options.on_node is None:
            return
        try:
            told = self._options.on_node(step.task.wave, step.task.place.node.name, View(before), View(after))
            if isawaitable(told):
                await self._host.resolve(told)
        except Exception as error:
            if not self._hook_failed:
                self._hook_failed = True
                self._recorder.warn("The run goes on, but on_node raised", error)

    def _timed_out(self, tasks: list[Task], finished: set[Step]) -> _Failure:
        done = {step.task.place for step in finished}
        late = [task.place.node.name for task in tasks if task.place not in done]
        message = (
            f"It reached its time limit of {self._options.timeout:g} s before {', '.join(map(repr, late[:5]))} "
            f"had finished, in wave {tasks[0].wave}. To allow longer, pass a larger timeout= to run."
        )
        return _Failure(message, TimeoutError(message), late[0])


def _explain(step: Step, error: BaseException) -> str:
    name, wave = step.task.place.node.name, step.task.wave
    if isinstance(error, RuleError):
        return f"Node {name!r} broke a rule in wave {wave}: {message_of(error)}"
    who = f"Node {name!r}"
    if edge := step.failed_edge:
        who = f"The condition on {name} → {edge.target or 'END'}"
    message = f"{who} raised {type(error).__name__} in wave {wave}: {message_of(error)}"
    missing = error.args[0] if isinstance(error, KeyError) and error.args else None
    was_asked_for = step.failed_edge or missing in step.outcome.reads
    if isinstance(missing, str) and was_asked_for and missing not in step.task.state.values:
        message += (
            f". The state has no field {missing!r} at that point. Put it in the input, write it in an "
            f"earlier node, or read it with state.get({missing!r})."
        )
    return message
