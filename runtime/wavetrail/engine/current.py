"""`current()`: what a node can know about the step that it is running in, on the engine or in a watched workflow."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from typing import Any

from wavetrail.engine.step import Attempt, Step, running
from wavetrail.errors import WavetrailError
from wavetrail.record.active import ActiveStep, WatchedNode, active_step
from wavetrail.state.values import copy


class Current(ABC):
    """The step that is running, as its node sees it."""

    node: str
    wave: int
    lap: int
    attempt: int
    trace_id: str
    run_id: str
    context: Any
    """What was passed to `run`, or to a LangGraph graph, as `context=`."""

    @property
    @abstractmethod
    def item(self) -> Any:
        """The item of the nearest `each` or LangGraph `Send` around the step, or None."""

    @property
    @abstractmethod
    def key(self) -> str:
        """An idempotency key: the same for every attempt at this step, and different for any other step."""

    @abstractmethod
    def emit(self, data: Any) -> None:
        """Send `data` to whoever is streaming the run. It is not recorded.

        In a sync node whose streamed run has been cancelled it raises, since nothing else can stop a thread.
        """


class _EngineStep(Current):
    def __init__(self, attempt: Attempt) -> None:
        step, run = attempt.step, attempt.step.graph.run
        self._attempt, self.attempt = attempt, attempt.number
        self.node, self.wave, self.lap = step.task.planned.node.name, step.task.wave, step.task.lap
        self.trace_id, self.run_id, self.context = run.recorder.trace_id, run.recorder.id, run.options.context

    @property
    def item(self) -> Any:
        step: Step | None = self._attempt.step
        while step and step.item is None:
            step = step.graph.parent
        return copy(step.item.value) if step and step.item else None

    @property
    def key(self) -> str:
        return self._attempt.step.key

    def emit(self, data: Any) -> None:
        step = self._attempt.step
        if (feed := step.graph.run.feed) is None:
            return
        if step.is_cancelled and asyncio._get_running_loop() is None:
            raise asyncio.CancelledError
        if not (self._attempt.has_failed or step.is_cancelled or step.outcome):
            step.tell(feed, "emit", copy(data))


class _WatchedStep(Current):
    """A step of a watched workflow. `outer` is the engine's step that runs it, if any, and supplies what it lacks."""

    def __init__(self, step: ActiveStep, told: WatchedNode, outer: Current | None) -> None:
        self._told, self._outer, self.attempt = told, outer, told.attempt
        self.node, self.wave, self.lap = step.started.node, step.started.wave, step.started.lap
        self.trace_id, self.run_id = step.target.trace_id, step.target.id
        self.context = outer.context if outer and told.context is None else told.context

    @property
    def item(self) -> Any:
        return self._outer.item if self._outer and self._told.item is None else copy(self._told.item)

    @property
    def key(self) -> str:
        # A retry of the outer step starts the workflow anew, so only that step's key is the same at every attempt.
        return self._outer.key if self._outer else self._told.key

    def emit(self, data: Any) -> None:
        if self._told.emit:
            self._told.emit(data)
        if self._outer:
            self._outer.emit(data)


def current() -> Current:
    """The step that is running. Call it inside a node or a condition."""
    on_engine = _EngineStep(attempt) if (attempt := running.get()) else None
    if (step := active_step()) and step.watched:
        return _WatchedStep(step, step.watched, on_engine)
    if on_engine is None:
        raise WavetrailError(
            "current() was called outside a node. In a thread that a node starts itself, pass the node's "
            "context along, with asyncio.to_thread or contextvars.copy_context().run."
        )
    return on_engine
