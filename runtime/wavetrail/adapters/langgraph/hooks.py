"""Where the adapter meets LangGraph's own loop.

Callbacks do not tell the state after reducers, what triggered a task, or that a cache stood in for a node. The loop
knows all that, so a few of its functions are wrapped, once. For a graph that is not watched they only pass on the call.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, Final

from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel, _runner
from langgraph.pregel._loop import PregelLoop

from wavetrail.adapters.langgraph.calls import CallHandler, guard
from wavetrail.adapters.langgraph.runs import GraphRun
from wavetrail.adapters.langgraph.tasks import TaskContext
from wavetrail.adapters.options import WatchOptions
from wavetrail.errors import WavetrailError

Wrapped = Callable[..., Any]

_OPTIONS: Final = "_wavetrail_options"
_RUN: Final = "_wavetrail_run"

watch_all = False
_installed = False
_installing = threading.Lock()


def options_of(graph: Any) -> WatchOptions | None:
    options: WatchOptions | None = vars(graph).get(_OPTIONS)
    return options


def mark(graph: Any, options: WatchOptions) -> None:
    setattr(graph, _OPTIONS, options)


def install() -> None:
    global _installed
    with _installing:
        if _installed:
            return
        if missing := [name for owner, name, _ in _HOOKS if not hasattr(owner, name)]:
            raise WavetrailError(
                f"This version of LangGraph cannot be watched, because it has no {', '.join(missing)}. "
                "Install langgraph 1.3, or a newer Wavetrail."
            )
        for owner, name, hook in _HOOKS:
            original = getattr(owner, name)
            setattr(owner, name, wraps(original)(hook(original)))
        _installed = True


def _copy(original: Wrapped) -> Wrapped:
    """`with_config` and LangGraph's server make copies, which keep only what the constructor knows."""

    def copy(graph: Any, *args: Any, **kwargs: Any) -> Any:
        made = original(graph, *args, **kwargs)
        if options := options_of(graph):
            mark(made, options)
        return made

    return copy


def _init(original: Wrapped) -> Wrapped:
    def init(loop: Any, *args: Any, **kwargs: Any) -> None:
        original(loop, *args, **kwargs)
        with guard:
            graph = loop._migrate_checkpoint.__self__  # The loop has no other reference to its graph.
            options, outer = options_of(graph), CallHandler.among(loop.manager)
            if options or outer or watch_all:
                parent = outer.task_of(loop.config.get("metadata")) if outer else None
                setattr(loop, _RUN, GraphRun(graph, loop, options or WatchOptions(), parent))

    return init


def _tick(original: Wrapped) -> Wrapped:
    def tick(loop: Any) -> Any:
        more = original(loop)
        if more and (run := getattr(loop, _RUN, None)):
            with guard:
                run.begin_wave()
            if not loop.tasks:  # A detector has stopped all that was due.
                loop.status, more = "done", False
        return more

    return tick


def _after_tick(original: Wrapped) -> Wrapped:
    def after_tick(loop: Any) -> Any:
        if (run := getattr(loop, _RUN, None)) is None:
            return original(loop)
        return run.apply_wave(original, loop)

    return after_tick


def _suppress_interrupt(original: Wrapped) -> Wrapped:
    """As the outermost graph pauses, it applies what the interrupted node's siblings wrote."""

    def suppress_interrupt(loop: Any, cls: Any, error: Any, frames: Any) -> Any:
        run = getattr(loop, _RUN, None)
        if run is None or loop.is_nested or not isinstance(error, GraphInterrupt):
            return original(loop, cls, error, frames)
        run.interrupted = True
        return run.apply_wave(original, loop, cls, error, frames)

    return suppress_interrupt


def _run_task(original: Wrapped) -> Wrapped:
    def run_task(task: Any, retry_policy: Any, *args: Any, **kwargs: Any) -> Any:
        with TaskContext(task, retry_policy) as task:
            return original(task, retry_policy, *args, **kwargs)

    return run_task


def _arun_task(original: Wrapped) -> Wrapped:
    async def arun_task(task: Any, retry_policy: Any, *args: Any, **kwargs: Any) -> Any:
        with TaskContext(task, retry_policy) as task:
            return await original(task, retry_policy, *args, **kwargs)

    return arun_task


_HOOKS: Final[tuple[tuple[Any, str, Callable[[Wrapped], Wrapped]], ...]] = (
    (Pregel, "copy", _copy),
    (PregelLoop, "__init__", _init),
    (PregelLoop, "tick", _tick),
    (PregelLoop, "after_tick", _after_tick),
    (PregelLoop, "_suppress_interrupt", _suppress_interrupt),
    (_runner, "run_with_retry", _run_task),
    (_runner, "arun_with_retry", _arun_task),
)
