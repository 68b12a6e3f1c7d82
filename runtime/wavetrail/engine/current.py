"""`current()`: what a node can know about the step that it is running in."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from wavetrail.engine.attempts import Attempt, trying
from wavetrail.engine.frames import running
from wavetrail.errors import WavetrailError
from wavetrail.state.values import copy

if TYPE_CHECKING:
    from wavetrail.engine.steps import Step


class Current:
    def __init__(self, step: Step) -> None:
        attempt = trying.get()
        self._step = step
        self._attempt = attempt if attempt and attempt.step is step else Attempt(step, step.attempt)
        self.node: str = step.task.planned.node.name
        self.wave: int = step.task.wave
        self.lap: int = step.task.lap
        self.attempt: int = self._attempt.number
        self.trace_id: str = step.record.trace_id
        self.run_id: str = step.frame.run.recorder.id
        self.context: Any = step.frame.run.options.context
        """What was passed to `run` as `context=`."""

    @property
    def item(self) -> Any:
        """The item of the nearest `each` around the step, or None."""
        step: Step | None = self._step
        while step and step.index is None:
            step = step.frame.parent
        return copy(step.item) if step else None

    @property
    def key(self) -> str:
        """An idempotency key: the same for every attempt at this step, and different for any other step."""
        return self._step.key

    def emit(self, data: Any) -> None:
        """Send `data` to whoever is streaming the run. It is not recorded.

        In a sync node whose streamed run has been cancelled it raises, since nothing else can stop a thread.
        """
        step = self._step
        if step.abandoned and step.frame.run.feed and asyncio._get_running_loop() is None:
            raise asyncio.CancelledError
        if (feed := step.frame.run.feed) and not (self._attempt.failed or step.abandoned or step.end_ns):
            feed.tell("emit", step, copy(data))


def current() -> Current:
    """The step that is running. Call it inside a node or a condition."""
    if (step := running.get()) is None:
        raise WavetrailError(
            "current() was called outside a node. In a thread that a node starts itself, pass the node's "
            "context along, with asyncio.to_thread or contextvars.copy_context().run."
        )
    return Current(step)
