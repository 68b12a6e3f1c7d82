"""Watch CrewAI Flows.

CrewAI's public hooks tell neither what triggered a method nor that it failed, and its events arrive late, on other
threads. So four methods of its Flow class are wrapped, once. For a flow that is not watched they only pass the call on.
"""

from __future__ import annotations

from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, Final

from crewai.flow.runtime import Flow

from wavetrail.adapters.crewai.runs import FlowRun
from wavetrail.adapters.guard import Guard
from wavetrail.adapters.options import WatchOptions, default_options
from wavetrail.adapters.patching import Function, Patch

_OPTIONS: Final = "_wavetrail"
_guard = Guard("CrewAI")
_current: ContextVar[FlowRun | None] = ContextVar("wavetrail_crewai_run", default=None)


def instrument(flow: Any, options: WatchOptions) -> Any:
    """Watch `flow` itself from its next kickoff on."""
    vars(flow)[_OPTIONS] = options
    return flow


def _run_of(flow: Any) -> FlowRun | None:
    run = _current.get()
    return run if run and run.flow is flow and not run.over else None


def _as_run(kickoff: Function) -> Function:
    async def watched(flow: Any, /, *args: Any, **kwargs: Any) -> Any:
        # CrewAI's agents and memory are flows too, but none that the user wrote.
        options = vars(flow).get(_OPTIONS, None if flow.is_crewai_internal else default_options.get("crewai"))
        if options is None:
            return await kickoff(flow, *args, **kwargs)
        run = FlowRun(flow, options)
        token = _current.set(run)
        try:
            result = await kickoff(flow, *args, **kwargs)
        except BaseException as error:
            with _guard:
                run.fail(error)
            raise
        finally:
            _current.reset(token)
        with _guard:
            run.finish(result)
        return result

    return watched


def _as_step(execute: Function) -> Function:
    async def watched(flow: Any, method_name: str, /, *args: Any, **kwargs: Any) -> Any:
        run, step = _run_of(flow), None
        with ExitStack() as below_step:
            if run:
                with _guard:
                    step = run.begin(method_name)
                    below_step.enter_context(step.active.current())
            try:
                outcome = await execute(flow, method_name, *args, **kwargs)
            except BaseException as error:
                if run and step:
                    with _guard:
                        run.end(step, error=error)
                raise
        if run and step:
            with _guard:
                run.end(step, result=outcome[0])
        return outcome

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
    Patch(Flow, "resume_async", _as_run),
    Patch(Flow, "_execute_method", _as_step),
    Patch(Flow, "_condition_met", _as_edge),
)
