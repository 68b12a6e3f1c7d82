"""Watch LlamaIndex Workflows.

Every runtime hands a run to the same control loop, so that is what is wrapped. A decorated `Runtime` would be lost
when a server gives the workflow its own, and would not see the run end. The workflow object is never changed, and
the runs of one that is not watched pass straight through.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, TypeVar

from workflows import Workflow
from workflows.context.internal_context import InternalContext
from workflows.events import Event, StopEvent
from workflows.runtime.control_loop.runner import _ControlLoopRunner
from workflows.runtime.runtime_decorators import BaseInternalRunAdapterDecorator
from workflows.runtime.types.plugin import InternalRunAdapter, WeakIdentityKeyDictionary
from workflows.runtime.types.results import StepWorkerResult
from workflows.runtime.types.step_function import StepWorkerFunction
from workflows.runtime.types.ticks import TickStepResult, WorkflowTick

from wavetrail.adapters.guard import Guard
from wavetrail.adapters.llamaindex.runs import WorkflowRun
from wavetrail.adapters.llamaindex.work import current_work
from wavetrail.adapters.options import WatchOptions
from wavetrail.convergence import Detector
from wavetrail.errors import WavetrailError

W = TypeVar("W", bound=Workflow)

_guard = Guard("LlamaIndex")
_watched: WeakIdentityKeyDictionary[Workflow, WatchOptions] = WeakIdentityKeyDictionary()
_for_all: WatchOptions | None = None


def instrument(obj: W, *, name: str | None, tags: Mapping[str, Any] | None, detectors: tuple[Detector, ...]) -> W:
    if detectors and obj.stop_event_class is not StopEvent:
        raise WavetrailError(
            f"converge= cannot stop {type(obj).__name__}: its callers expect a {obj.stop_event_class.__name__}, which "
            "only its own steps can make. Leave converge= out to have stalls reported, or end with a plain StopEvent."
        )
    _hook()
    _watched[obj] = WatchOptions(name, tags, detectors)
    return obj


def instrument_all() -> None:
    global _for_all
    _hook()
    _for_all = WatchOptions()


@functools.cache
def _hook() -> None:
    drive, send, stream = _ControlLoopRunner.run, InternalContext.send_event, InternalContext.write_event_to_stream

    async def run(runner: _ControlLoopRunner, start_event: Event | None = None, *args: Any, **kwargs: Any) -> StopEvent:
        current_work.set(None)  # This task has inherited it, if the workflow is run by a step of another.
        watched = None
        if options := _watched.get(runner.workflow) or _for_all:
            with _guard:
                watched = await WorkflowRun.start(runner, start_event, options, _guard)
                runner.step_workers = {name: _worker(watched, work) for name, work in runner.step_workers.items()}
                runner.adapter = _Ticks(runner.adapter, watched)
        if watched is None:
            return await drive(runner, start_event, *args, **kwargs)
        try:
            outcome = await drive(runner, start_event, *args, **kwargs)
        except BaseException as error:
            await watched.finish(error)
            raise
        await watched.finish(outcome)
        return outcome

    def send_event(context: InternalContext[Any], message: Event, step: str | None = None) -> None:
        send(context, message, step)
        if work := current_work.get():
            with _guard:
                work.emit(message)

    def write_event_to_stream(context: InternalContext[Any], ev: Event | None) -> None:
        stream(context, ev)
        if ev is not None and (work := current_work.get()):
            with _guard:
                work.stream(ev)

    for cls, hook in (_ControlLoopRunner, run), (InternalContext, send_event), (InternalContext, write_event_to_stream):
        setattr(cls, hook.__name__, hook)


def _worker(watched: WorkflowRun, call: StepWorkerFunction) -> Any:
    async def worker(**given: Any) -> Any:
        """It has a task, and so a context, of its own."""
        stop = None
        with _guard:
            stop = await watched.call(given["state"], given["event"], given["bound_events"], given["retry"])
        if stop is not None:
            return [StepWorkerResult(result=stop)]
        return await call(**given)

    return worker


class _Ticks(BaseInternalRunAdapterDecorator):
    """Only once the control loop has taken in a call's results is it known whether the step will be called again."""

    def __init__(self, decorated: InternalRunAdapter, watched: WorkflowRun) -> None:
        super().__init__(decorated)
        self._watched = watched

    async def on_tick(self, tick: WorkflowTick) -> None:
        await super().on_tick(tick)
        if isinstance(tick, TickStepResult):
            with _guard:
                await self._watched.returned(tick)
