"""Watch CrewAI Flows.

CrewAI's public hooks tell neither what triggered a method nor that it failed, and its events arrive late, on other
threads. So four methods of its Flow class are wrapped, once. For a flow that is not watched they only pass the call on.
"""

from __future__ import annotations

from contextvars import ContextVar
from functools import partial
from typing import Any, Final

from crewai.flow.runtime import Flow
from opentelemetry import context

from wavetrail.adapters.crewai.runs import FlowRun
from wavetrail.adapters.guard import Guard
from wavetrail.adapters.options import options_of, set_options
from wavetrail.adapters.patching import Function, Patch
from wavetrail.record.active import CurrentContext

instrument = set_options

_guard = Guard("CrewAI")
_current: ContextVar[FlowRun | None] = ContextVar("wavetrail_crewai_run", default=None)


def _run_of(flow: Any) -> FlowRun | None:
    run = _current.get()
    return run if run and run.flow is flow and not run.over else None


def _as_run(kickoff: Function, *, resumes: bool = False) -> Function:
    async def watched(flow: Any, /, *args: Any, **kwargs: Any) -> Any:
        # CrewAI's agents and memory are flows too, but none that the user wrote.
        options = options_of(flow) if flow.is_crewai_internal else options_of(flow, "crewai")
        if options is None:
            return await kickoff(flow, *args, **kwargs)
        run = FlowRun(flow, options)
        token = _current.set(run)
        try:
            with _guard.reporting(run.finish) as outcome, CurrentContext(context.get_current()):
                if resumes:  # The state is in place already, and a model may read the feedback before any method.
                    with _guard:
                        run.enter_body()
                outcome.result = await kickoff(flow, *args, **kwargs)
        finally:
            _current.reset(token)
        return outcome.result

    return watched


def _as_step(execute: Function) -> Function:
    async def watched(flow: Any, method_name: str, /, *args: Any, **kwargs: Any) -> Any:
        run, step = _run_of(flow), None
        if run:
            with _guard:
                run.enter_body()
                step = run.begin(method_name)
        if run is None or step is None:
            return await execute(flow, method_name, *args, **kwargs)
        with _guard.reporting(partial(run.end, step)) as outcome, step.active.current():
            outcome.result = await execute(flow, method_name, *args, **kwargs)
        return outcome.result

    return watched


def _as_edge(condition_met: Function) -> Function:
    def watched(flow: Any, condition: Any, event: str, key: str) -> bool:
        met: bool = condition_met(flow, condition, event, key)
        if run := _run_of(flow):
            with _guard:
                met = run.hear(key, condition, event, met)
        return met

    return watched


PATCHES: Final = (
    Patch(Flow, "kickoff_async", _as_run),  # `kickoff`, `akickoff` and the streams all come here.
    Patch(Flow, "resume_async", partial(_as_run, resumes=True)),
    Patch(Flow, "_execute_method", _as_step),
    Patch(Flow, "_condition_met", _as_edge),
)
