"""Run one step: the node, and then the conditions on its edges."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any

from wavetrail.engine.hosts import Resolve
from wavetrail.engine.results import interpret
from wavetrail.engine.scheduler import Outcome, Task
from wavetrail.engine.view import View, close, fields_read
from wavetrail.errors import WavetrailError
from wavetrail.graph.parts import Edge
from wavetrail.graph.plan import Plan
from wavetrail.telemetry.levels import StepRecord

_running: ContextVar[Step] = ContextVar("wavetrail_step")


class Step:
    """A task while it runs. Only its own thread writes to it, until the host reports it finished."""

    def __init__(self, task: Task, plan: Plan, record: StepRecord, run_context: Any) -> None:
        self.task = task
        self.record = record
        self.run_context = run_context
        self.is_async = task.place.is_async
        self.context = copy_context()
        self.outcome = Outcome()
        self.error: BaseException | None = None
        self.failed_edge: Edge | None = None
        """The edge whose condition raised `error`, if it was not the node that did."""
        self.end_ns = 0
        self._reducers = plan.reducers

    async def run(self, resolve: Resolve) -> None:
        _running.set(self)
        self.record.make_current()
        task, outcome = self.task, self.outcome
        view = View(task.state)
        try:
            result = task.place.node.fn(view)
            if type(result) is not dict and isawaitable(result):
                result = await resolve(result)
            outcome.reads, outcome.writes = interpret(result, view, task.state, self._reducers)
            del result  # It may hold parts of what the view lent.
            close(view)
            outcome.taken = await self._edges_taken(resolve)
            outcome.ok = True
        except BaseException as error:  # Whether it fails or ends the run is for the driver to say.
            self.error = error
            self.outcome = Outcome(fields_read(view))
        self.end_ns = time.time_ns()

    async def _edges_taken(self, resolve: Resolve) -> list[Edge]:
        task, outcome = self.task, self.outcome
        taken, reads = [], []
        for edge in task.place.edges:
            if edge.cond is not None:
                if outcome.applied is None:
                    outcome.applied = task.state.apply(outcome.writes, self._reducers)
                view = View(outcome.applied[0])
                self.failed_edge = edge
                holds = bool(await _call(edge.cond, view, resolve))
                self.failed_edge = None
                reads += fields_read(view)
                close(view)
                if not holds:
                    continue
            taken.append(edge)
        outcome.condition_reads = list(dict.fromkeys(reads))
        return taken


async def _call(fn: Callable[[Any], Any], state: View, resolve: Resolve) -> Any:
    result = fn(state)
    return await resolve(result) if type(result) is not bool and isawaitable(result) else result


@dataclass(frozen=True, slots=True)
class Current:
    """The step that is running."""

    node: str
    wave: int
    lap: int
    trace_id: str
    context: Any
    """What was passed to `run` as `context=`."""


def current() -> Current:
    """The step that is running. Call it inside a node or a condition."""
    step = _running.get(None)
    if step is None:
        raise WavetrailError(
            "current() was called outside a node. In a thread that a node starts itself, pass the node's "
            "context along, with asyncio.to_thread or contextvars.copy_context().run."
        )
    task = step.task
    return Current(task.place.node.name, task.wave, task.lap, step.record.trace_id, step.run_context)
