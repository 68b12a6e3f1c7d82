"""`current()`: what a node can know about the step that it is running in."""

from __future__ import annotations

import asyncio
from typing import Any

from wavetrail.engine.step import Attempt, Step, running
from wavetrail.errors import WavetrailError
from wavetrail.state.values import copy


class Current:
    """The step that is running, as its node sees it."""

    def __init__(self, attempt: Attempt) -> None:
        step, run = attempt.step, attempt.step.graph.run
        self._attempt = attempt
        self.node: str = step.task.planned.node.name
        self.wave: int = step.task.wave
        self.lap: int = step.task.lap
        self.attempt: int = attempt.number
        self.trace_id: str = run.recorder.trace_id
        self.run_id: str = run.recorder.id
        self.context: Any = run.options.context
        """What was passed to `run` as `context=`."""

    @property
    def item(self) -> Any:
        """The item of the nearest `each` around the step, or None."""
        step: Step | None = self._attempt.step
        while step and step.item is None:
            step = step.graph.parent
        return copy(step.item.value) if step and step.item else None

    @property
    def key(self) -> str:
        """An idempotency key: the same for every attempt at this step, and different for any other step."""
        return self._attempt.step.key

    def emit(self, data: Any) -> None:
        """Send `data` to whoever is streaming the run. It is not recorded.

        In a sync node whose streamed run has been cancelled it raises, since nothing else can stop a thread.
        """
        step = self._attempt.step
        if (feed := step.graph.run.feed) is None:
            return
        if step.is_cancelled and asyncio._get_running_loop() is None:
            raise asyncio.CancelledError
        if not (self._attempt.has_failed or step.is_cancelled or step.outcome):
            step.tell(feed, "emit", copy(data))


def current() -> Current:
    """The step that is running. Call it inside a node or a condition."""
    if (attempt := running.get()) is None:
        raise WavetrailError(
            "current() was called outside a node. In a thread that a node starts itself, pass the node's "
            "context along, with asyncio.to_thread or contextvars.copy_context().run."
        )
    return Current(attempt)
