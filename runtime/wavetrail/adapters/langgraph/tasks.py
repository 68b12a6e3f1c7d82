"""One task of a superstep, from when it starts to run until its wave's writes are applied."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import langchain_core
import langgraph.errors
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.types import RetryPolicy

from wavetrail.adapters.langgraph.config import runtime_in
from wavetrail.adapters.watched_graph import WatchedGraph, WatchedStep
from wavetrail.convergence import Detector

_PLUMBING: Final = tuple(
    str(Path(file).parent / "_")[:-1] for file in (__file__, langgraph.errors.__file__, langchain_core.__file__)
)


class WatchedTask:
    """One of LangGraph's tasks, and its step once that has begun. `item` is its index if a `Send` made it."""

    def __init__(
        self, task: Any, after: Sequence[WatchedStep], detectors: tuple[Detector, ...], item: int | None = None
    ) -> None:
        self.task, self.after, self.item = task, after, item
        self.detectors = detectors
        """The detectors of its graph, which a subgraph inherits."""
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
        told = self.step.told
        told.key = self.task.id  # It stays the same when a checkpointed task runs again after a pause.
        told.item = None if self.item is None else self.task.input
        if runtime := runtime_in(self.task.config):
            told.context, told.emit = runtime.context, runtime.stream_writer
        return self.step

    def with_retries_noted(self, policies: Sequence[RetryPolicy]) -> Any:
        """LangGraph's task, with a first policy that is asked about every failure and never retries."""
        return dataclasses.replace(self.task, retry_policy=(RetryPolicy(retry_on=self._note), *policies))

    def _note(self, error: Exception) -> bool:
        self._failures.append(error)
        if self.step:
            self.step.told.attempt += 1
        self.has_subgraph = False  # The next attempt's subgraph takes the place of this one's.
        return False

    def end(self, step: WatchedStep, targets: Sequence[str], **parts: Any) -> None:
        """End the task's step. `targets` are the nodes that it triggered, and `parts` go to `WatchedStep.end`."""
        error, retried = self.error, self._failures
        if retried and retried[-1] is error:
            retried.pop()
        if retried:
            step.facts["attempts"] = 1 + len(retried)
        for failure in retried:
            with UserFrames(failure):
                step.attempt_failed(failure)
        if error is None:
            step.end(leads_to=targets or [None], end_ns=self.end_ns, **parts)
        elif isinstance(error, GraphBubbleUp):
            step.end(paused=not isinstance(error, ParentCommand), leads_to=(), end_ns=self.end_ns, **parts)
        else:
            with UserFrames(error):
                step.end(error=error, leads_to=targets, end_ns=self.end_ns, **parts)
        self.after = ()

    def questions(self) -> dict[str, Any]:
        """What the task asked with `interrupt`, by the id of each interrupt."""
        asked = self.error.args[0] if isinstance(self.error, GraphInterrupt) else ()
        return {interrupt.id: interrupt.value for interrupt in asked}


class UserFrames:
    """A context manager inside which an error's traceback starts at the user's code, to be recorded that way."""

    def __init__(self, error: BaseException) -> None:
        self._error, self._frames = error, error.__traceback__

    def __enter__(self) -> None:
        frames = self._frames
        while frames and frames.tb_frame.f_code.co_filename.startswith(_PLUMBING):
            frames = frames.tb_next
        self._error.__traceback__ = frames or self._frames

    def __exit__(self, *_: object) -> None:
        self._error.__traceback__ = self._frames
