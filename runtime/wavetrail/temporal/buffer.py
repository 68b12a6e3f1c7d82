"""The events of a step on a worker. They are kept in a buffer, and sent to the run's owner with the step's result.

So only the owner masks and writes. A graph that a node returns exists on that worker alone: it runs there, and its
steps' events are in the node's buffer.
"""

from __future__ import annotations

import time

from opentelemetry.context import Context
from opentelemetry.trace import SpanContext, TraceFlags

from wavetrail.otel.ids import new_span_id
from wavetrail.otel.spans import SpanStandIn
from wavetrail.record.active import ActiveStep
from wavetrail.record.events import AttemptFailed, Event, SpanEnded, StepEnded, StepStarted
from wavetrail.record.masking import Masker


class EventBuffer:
    """An `EventTarget` that only keeps what it is sent."""

    is_stored = True
    flush_would_wait = False

    def __init__(self, run_id: str, parent_id: str | None, trace_id: str, flags: int, masker: Masker) -> None:
        self.id, self.parent_id, self.trace_id, self.masker = run_id, parent_id, trace_id, masker
        self.events: list[Event | StepStarted] = []
        self._trace = SpanContext(int(trace_id, 16), 1, True, TraceFlags(flags))

    def started_elsewhere(self, event: StepStarted, step_id: str) -> ActiveStep:
        """A step whose start the owner has recorded."""
        return ActiveStep(self, event, step_id, SpanStandIn(self._trace, step_id), Context())

    def start_step(self, event: StepStarted) -> ActiveStep:
        facts, step_id = event.facts.copy(), event.id or new_span_id()
        facts.setdefault("start_ns", time.time_ns())
        self.events.append(event := event._replace(id=step_id, facts=facts))
        return self.started_elsewhere(event, step_id)

    def record(self, event: Event) -> None:
        if isinstance(event, StepEnded) and not event.end_ns:
            event = event._replace(end_ns=time.time_ns())
        elif isinstance(event, AttemptFailed) or (isinstance(event, SpanEnded) and event.span["error"]):
            self.masker.learn_environment()  # An error may quote a key that only this worker has.
        self.events.append(event)

    def flush(self) -> None:
        """The owner writes the events, once it has them."""

    def warn(self, message: str, error: BaseException | None = None) -> None:
        """Only a run's own graph warns, and that runs on its owner."""
