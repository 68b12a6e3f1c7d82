"""Watch CrewAI Flows.

CrewAI's public hooks tell neither what triggered a method nor that it failed, and its events arrive late, on other
threads. So four methods of its Flow class are wrapped, once. For a flow that is not watched they only pass the call on.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, Final

from crewai.flow.runtime import Flow

from wavetrail.adapters.crewai.runs import FlowRun
from wavetrail.adapters.guard import Guard
from wavetrail.adapters.options import WatchOptions
from wavetrail.convergence import Detector
from wavetrail.errors import WavetrailError

_OPTIONS: Final = "_wavetrail"
_guard = Guard("CrewAI")
_current: ContextVar[FlowRun | None] = ContextVar("wavetrail_crewai_run", default=None)
_for_all: WatchOptions | None = None


def instrument(flow: Any, *, name: str | None, tags: Mapping[str, Any] | None, detectors: tuple[Detector, ...]) -> Any:
    _wrap_flow_class()
    vars(flow)[_OPTIONS] = WatchOptions(name, tags and dict(tags), detectors)
    return flow


def instrument_all() -> None:
    global _for_all
    _wrap_flow_class()
    _for_all = WatchOptions()


@cache
def _wrap_flow_class() -> None:
    wrappers = {
        "kickoff_async": _as_run,  # `kickoff`, `akickoff` and the streams all come here.
        "resume_async": _as_run,
        "_execute_method": _as_step,
        "_condition_met": _as_edge,
    }
    if missing := [name for name in wrappers if not hasattr(Flow, name)]:
        raise WavetrailError(f"This CrewAI cannot be watched: its Flow has no {missing[0]}. Install CrewAI 1.15.")
    for name, wrapper in wrappers.items():
        original = getattr(Flow, name)
        setattr(Flow, name, wraps(original)(wrapper(original)))


def _run_of(flow: Any) -> FlowRun | None:
    run = _current.get()
    return run if run and run.flow is flow and not run.over else None


def _as_run(kickoff: Callable[..., Any]) -> Callable[..., Any]:
    async def watched(flow: Any, /, *args: Any, **kwargs: Any) -> Any:
        # CrewAI's agents and memory are flows too, but none that the user wrote.
        options = vars(flow).get(_OPTIONS, None if flow.is_crewai_internal else _for_all)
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


def _as_step(execute: Callable[..., Any]) -> Callable[..., Any]:
    async def watched(flow: Any, method_name: str, /, *args: Any, **kwargs: Any) -> Any:
        run, step = _run_of(flow), None
        with ExitStack() as below_step:
            if run:
                with _guard:
                    step = run.begin(method_name)
                    below_step.enter_context(step.record.current())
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


def _as_edge(condition_met: Callable[..., bool]) -> Callable[..., bool]:
    def watched(flow: Any, condition: Any, event: str, key: str) -> bool:
        met = condition_met(flow, condition, event, key)
        if run := _run_of(flow):
            with _guard:
                met = run.hear(key, condition, event, met)
        return met

    return watched
