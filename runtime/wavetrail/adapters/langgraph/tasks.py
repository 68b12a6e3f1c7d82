"""One task of a superstep, from when it starts to run until its wave's writes are applied."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Final

import langchain_core
import langgraph.errors
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.types import RetryPolicy

from wavetrail.adapters.langgraph.calls import CallHandler, CallSpan, guard
from wavetrail.adapters.watch import WatchedGraph, WatchedStep

if TYPE_CHECKING:
    from wavetrail.adapters.langgraph.runs import GraphRun

_PLUMBING: Final = tuple(
    str(Path(file).parent / "_")[:-1] for file in (__file__, langgraph.errors.__file__, langchain_core.__file__)
)


class WatchedTask:
    def __init__(self, run: GraphRun, task: Any, after: Sequence[WatchedStep], item: int | None = None) -> None:
        self.run, self.task, self.after, self.item = run, task, after, item
        self.step: WatchedStep | None = None
        self.error: BaseException | None = None
        self.end_ns: int | None = None
        self.has_subgraph = False
        self.blocks_successors = False
        """Set when this graph's detectors stopped a loop in its subgraph."""
        self._failures: list[Exception] = []

    def begin(self, graph: WatchedGraph, wave: int, **parts: Any) -> WatchedStep:
        if self.item is not None:
            parts["item"] = self.item
        self.step = graph.begin(self.task.name, self.after, wave=wave, **parts)
        return self.step

    def with_retries_noted(self, policies: Sequence[RetryPolicy]) -> Any:
        """LangGraph's task, with a first policy that is asked about every failure and never retries."""
        return dataclasses.replace(self.task, retry_policy=(RetryPolicy(retry_on=self._note), *policies))

    def _note(self, error: Exception) -> bool:
        self._failures.append(error)
        self.has_subgraph = False  # The next attempt's takes its place.
        return False

    def end(self, step: WatchedStep, state: Mapping[str, Any] | None, targets: Sequence[str], **parts: Any) -> None:
        """`targets` are the nodes that it triggered."""
        error, retried = self.error, self._failures
        if retried and retried[-1] is error:
            retried.pop()
        if retried:
            step.facts["attempts"] = 1 + len(retried)
        for failure in retried:
            with UserFrames(failure):
                step.attempt_failed(failure)
        if error is None:
            step.end(state, leads_to=targets or [None], end_ns=self.end_ns, **parts)
        elif isinstance(error, GraphBubbleUp):
            step.end(state, paused=not isinstance(error, ParentCommand), leads_to=(), end_ns=self.end_ns, **parts)
        else:
            with UserFrames(error):
                step.end(state, error=error, leads_to=targets, end_ns=self.end_ns, **parts)
        self.after = ()

    def questions(self) -> dict[str, Any]:
        asked = self.error.args[0] if isinstance(self.error, GraphInterrupt) else ()
        return {interrupt.id: interrupt.value for interrupt in asked}


class TaskContext:
    """Goes around LangGraph's running of a task, retries and all, and gives the task to run.

    Inside it the step's span is current. A `@task` is called by a node, so it is a span in that node's step.
    """

    __slots__ = ("_call", "_current", "_given", "_policies", "_task")

    def __init__(self, task: Any, policies: Sequence[RetryPolicy] | None) -> None:
        self._given, self._policies = task, policies
        self._task: WatchedTask | None = None
        self._call: CallSpan | None = None

    def __enter__(self) -> Any:
        given = self._given
        with guard:
            if (calls := CallHandler.among(given.config.get("callbacks"))) is None:
                return given
            if given.path[-1] is True:
                self._call = calls.begin_function(given.name, given.config["metadata"])
            elif (task := calls.run.start(given)) and task.step:
                self._current = task.step.record.current()
                self._current.__enter__()
                self._task = task
                if policies := given.retry_policy or self._policies:
                    return task.with_retries_noted(policies)
        return given

    def __exit__(self, cls: type | None, error: BaseException | None, frames: TracebackType | None) -> None:
        if error is not None and frames is not None:
            error.__traceback__ = frames.tb_next  # LangGraph trims its own frames only up to the first stranger's.
        with guard:
            if self._call:
                self._call.end(error)
            elif task := self._task:
                task.error, task.end_ns = error, time.time_ns()
                self._current.__exit__(None, None, None)
                task.run.finished(task)


class UserFrames:
    """While an error is being recorded, its traceback starts at the user's code."""

    def __init__(self, error: BaseException) -> None:
        self._error, self._frames = error, error.__traceback__

    def __enter__(self) -> None:
        frames = self._frames
        while frames and frames.tb_frame.f_code.co_filename.startswith(_PLUMBING):
            frames = frames.tb_next
        self._error.__traceback__ = frames or self._frames

    def __exit__(self, *_: object) -> None:
        self._error.__traceback__ = self._frames
