"""Watch LlamaIndex Workflows.

Every runtime hands a run to the same control loop, so that is what is wrapped. A decorated `Runtime` would be lost
when a server gives the workflow its own, and would not see the run end. The runs of a workflow that is not
watched pass straight through.
"""

from __future__ import annotations

from typing import Any

from workflows import Workflow
from workflows.context.internal_context import InternalContext
from workflows.events import Event, StopEvent
from workflows.runtime.control_loop.runner import _ControlLoopRunner
from workflows.runtime.runtime_decorators import BaseInternalRunAdapterDecorator
from workflows.runtime.types.plugin import InternalRunAdapter
from workflows.runtime.types.results import StepWorkerResult
from workflows.runtime.types.step_function import StepWorkerFunction
from workflows.runtime.types.ticks import TickStepResult, WorkflowTick

from wavetrail.adapters.llamaindex.runs import WorkflowRun
from wavetrail.adapters.llamaindex.work import current_work, guard
from wavetrail.adapters.options import WatchOptions, options_of, set_options
from wavetrail.adapters.patching import Function, Patch
from wavetrail.errors import WavetrailError


def instrument(workflow: Workflow, options: WatchOptions) -> Workflow:
    """Watch `workflow` itself from its next run on."""
    if options.detectors and workflow.stop_event_class is not StopEvent:
        raise WavetrailError(
            f"converge= cannot stop {type(workflow).__name__}: its callers expect a "
            f"{workflow.stop_event_class.__name__}, which only its own steps can make. Leave converge= out to have "
            "stalls reported, or end with a plain StopEvent."
        )
    return set_options(workflow, options)


def _run(original: Function) -> Function:
    async def run(runner: _ControlLoopRunner, start_event: Event | None = None, *args: Any, **kwargs: Any) -> Any:
        current_work.set(None)  # This task has inherited it, if the workflow is run by a step of another.
        watched = None
        if options := options_of(runner.workflow, "llamaindex"):
            with guard:
                watched = await WorkflowRun.start(runner, start_event, options)
                runner.step_workers = {name: _worker(watched, work) for name, work in runner.step_workers.items()}
                runner.adapter = _TickListener(runner.adapter, watched)
        if watched is None:
            return await original(runner, start_event, *args, **kwargs)
        try:
            outcome = await original(runner, start_event, *args, **kwargs)
        except BaseException as error:
            await watched.finish(error)
            raise
        await watched.finish(outcome)
        return outcome

    return run


def _send_event(original: Function) -> Function:
    def send_event(context: InternalContext[Any], message: Event, step: str | None = None) -> None:
        original(context, message, step)
        if work := current_work.get():
            with guard:
                work.emit(message)

    return send_event


def _write_event_to_stream(original: Function) -> Function:
    def write_event_to_stream(context: InternalContext[Any], ev: Event | None) -> None:
        original(context, ev)
        if ev is not None and (work := current_work.get()):
            with guard:
                work.stream(ev)

    return write_event_to_stream


PATCHES = (
    Patch(_ControlLoopRunner, "run", _run),
    Patch(InternalContext, "send_event", _send_event),
    Patch(InternalContext, "write_event_to_stream", _write_event_to_stream),
)


def _worker(watched: WorkflowRun, call: StepWorkerFunction) -> Any:
    """Wrap a step's function. Each call of it has an asyncio task, and so a context, of its own."""

    async def worker(**given: Any) -> Any:
        stop = None
        with guard:
            stop = await watched.call(given["state"], given["event"], given["bound_events"], given["retry"])
        if stop is not None:
            return [StepWorkerResult(result=stop)]
        return await call(**given)

    return worker


class _TickListener(BaseInternalRunAdapterDecorator):
    """Reports a call's results once the control loop has them. Only then is it known whether another call follows."""

    def __init__(self, decorated: InternalRunAdapter, watched: WorkflowRun) -> None:
        super().__init__(decorated)
        self._watched = watched

    async def on_tick(self, tick: WorkflowTick) -> None:
        await super().on_tick(tick)
        if isinstance(tick, TickStepResult):
            with guard:
                await self._watched.returned(tick)
