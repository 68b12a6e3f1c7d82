"""Where the adapter meets LangGraph's own loop.

Callbacks do not tell the state after reducers, what triggered a task, or that a cache stood in for a node. The loop
knows all that, so a few of its functions are wrapped, once. For a graph that is not watched they only pass on the call.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from types import TracebackType
from typing import Any, Final

from langgraph.constants import START
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel, _runner
from langgraph.pregel._loop import PregelLoop
from langgraph.types import RetryPolicy

from wavetrail.adapters.langchain.calls import CallSpan
from wavetrail.adapters.langgraph.guard import guard
from wavetrail.adapters.langgraph.handlers import RunHandler
from wavetrail.adapters.langgraph.runs import RUN, GraphRun
from wavetrail.adapters.langgraph.tasks import WatchedTask
from wavetrail.adapters.options import WatchOptions, options_of, set_options
from wavetrail.adapters.patching import Function, Patch
from wavetrail.record.active import CurrentContext


def instrument(graph: Any, options: WatchOptions) -> Any:
    """A watched copy of a compiled graph. If it was watched already, options that are not given again are kept."""
    before = options_of(graph) or WatchOptions()
    tags = {**before.tags, **options.tags}
    merged = WatchOptions(options.name or before.name, tags, options.detectors or before.detectors)
    return set_options(copy.copy(graph), merged)


def _copy(original: Function) -> Function:
    """Keep the copies of a watched graph watched. `with_config` and LangGraph's server make such copies."""

    def copy(graph: Any, *args: Any, **kwargs: Any) -> Any:
        made, options = original(graph, *args, **kwargs), options_of(graph)
        return set_options(made, options) if options else made

    return copy


def _init(original: Function) -> Function:
    def init(loop: Any, *args: Any, **kwargs: Any) -> None:
        original(loop, *args, **kwargs)
        with guard:
            graph = loop._migrate_checkpoint.__self__  # The loop has no other reference to its graph.
            options = options_of(graph, "langgraph")
            outer = RunHandler.among(loop.manager)
            if options or outer:
                parent = outer.task_of(loop.config.get("metadata")) if outer else None
                GraphRun(graph, loop, options or WatchOptions(), parent)

    return init


def _tick(original: Function) -> Function:
    def tick(loop: Any) -> Any:
        more = original(loop)
        if more and (run := getattr(loop, RUN, None)):
            with guard:
                run.begin_wave()
            if not loop.tasks:  # A detector has stopped all that was due.
                loop.status, more = "done", False
        return more

    return tick


def _after_tick(original: Function) -> Function:
    def after_tick(loop: Any) -> Any:
        if (run := getattr(loop, RUN, None)) is None or not run.tasks:
            return original(loop)
        return run.apply_wave(original, loop)

    return after_tick


def _suppress_interrupt(original: Function) -> Function:
    """End the last wave of a run that pauses. The outermost graph applies its finished tasks' writes only here."""

    def suppress_interrupt(loop: Any, cls: Any, error: Any, frames: Any) -> Any:
        run = getattr(loop, RUN, None)
        if run is None or loop.is_nested or not isinstance(error, GraphInterrupt):
            return original(loop, cls, error, frames)
        run.interrupted = True
        return run.apply_wave(original, loop, cls, error, frames)

    return suppress_interrupt


def _run_task(original: Function) -> Function:
    def run_task(task: Any, retry_policy: Any, *args: Any, **kwargs: Any) -> Any:
        with _TaskContext(task, retry_policy) as task:
            return original(task, retry_policy, *args, **kwargs)

    return run_task


def _arun_task(original: Function) -> Function:
    async def arun_task(task: Any, retry_policy: Any, *args: Any, **kwargs: Any) -> Any:
        with _TaskContext(task, retry_policy) as task:
            return await original(task, retry_policy, *args, **kwargs)

    return arun_task


class _TaskContext:
    """Goes around LangGraph's running of a task, retries and all, and gives the task to run.

    Inside it the step's span is current. A `@task` is called by a node, so it is a span in that node's step.
    """

    __slots__ = ("_call", "_current", "_given", "_policies", "_run", "_task")

    def __init__(self, task: Any, policies: Sequence[RetryPolicy] | None) -> None:
        self._given, self._policies = task, policies
        self._task: WatchedTask | None = None
        self._call: CallSpan | None = None
        self._current: CurrentContext | None = None

    def __enter__(self) -> Any:
        given = self._given
        with guard:
            if (handler := RunHandler.among(given.config.get("callbacks"))) is None:
                return given
            if given.name == START:
                if handler.run and (current := handler.run.routing_input()):
                    self._current = current
                    current.__enter__()
            elif given.path[-1] is True:
                self._call = handler.begin_function(given.name, given.config["metadata"])
            elif (run := handler.run) and (task := run.start(given)) and task.step:
                self._current = task.step.active.current()
                self._current.__enter__()
                self._run, self._task = run, task
                if policies := given.retry_policy or self._policies:
                    return task.with_retries_noted(policies)
        return given

    def __exit__(self, cls: type | None, error: BaseException | None, frames: TracebackType | None) -> None:
        if error is not None and frames is not None:
            error.__traceback__ = frames.tb_next  # LangGraph trims its own frames, but would stop at our wrapper's.
        if self._current:
            self._current.__exit__()
        if self._call:
            with guard:
                self._call.end(error)
        elif task := self._task:
            with guard:
                task.error, task.end_ns = error, time.time_ns()
                self._run.finished(task)


PATCHES: Final = (
    Patch(Pregel, "copy", _copy),
    Patch(PregelLoop, "__init__", _init),
    Patch(PregelLoop, "tick", _tick),
    Patch(PregelLoop, "after_tick", _after_tick),
    Patch(PregelLoop, "_suppress_interrupt", _suppress_interrupt),
    Patch(_runner, "run_with_retry", _run_task),
    Patch(_runner, "arun_with_retry", _arun_task),
)
