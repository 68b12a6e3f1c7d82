"""Collects a step's events on the worker that runs it, to be sent to the run's owner with the step's result.

Only the owner masks events and writes the record. If a node returns a graph, that graph exists only on the node's
worker, so it runs there and its steps' events go into the same buffer.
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
from wavetrail.temporal.calls import StepCalls, portable


class EventBuffer:
    """An `EventTarget` that keeps its events in a list, in place of a Recorder."""

    is_stored = True
    flush_would_wait = False

    def __init__(
        self, run_id: str, parent_id: str | None, trace_id: str, flags: int, masker: Masker, calls: StepCalls
    ) -> None:
        self.id, self.parent_id, self.trace_id, self.masker = run_id, parent_id, trace_id, masker
        self.calls = calls
        self.events: list[Event | StepStarted] = []
        self._trace = SpanContext(int(trace_id, 16), 1, True, TraceFlags(flags))

    def started_elsewhere(self, event: StepStarted, step_id: str) -> ActiveStep:
        """The handle for a step, without an event for its start: the owner has recorded that already."""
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
        if isinstance(event, SpanEnded):
            event = portable(event)
        self.events.append(event)
        if isinstance(event, SpanEnded) and event.span.get("kind", "other") != "other":
            self.calls.keep(event)

    def flush(self) -> None:
        """Does nothing: the owner writes the events once it has the step's result."""

    def warn(self, message: str, error: BaseException | None = None) -> None:
        """Does nothing: warnings come from the run's top-level graph, which runs on the owner."""
