"""Give a step's span an id that was settled before the span is opened.

The spans inside a step name it as their parent from one worker, and it is sent by whichever worker owns the run when
the step is committed.
"""

from __future__ import annotations

import copy
from types import SimpleNamespace
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, TraceFlags

from wavetrail.otel.provider import tracer_provider
from wavetrail.otel.spans import tracer_of
from wavetrail.otel.steps import StepRecord


def stand_in(trace_id: str, span_id: str, flags: int) -> Span:
    """A parent for other spans, which is not itself sent."""
    return NonRecordingSpan(SpanContext(int(trace_id, 16), int(span_id, 16), True, TraceFlags(flags)))


def open_span(record: StepRecord, parent: Context, flags: int) -> None:
    """Open the span of a record that was begun with a `span_id`."""
    if (provider := tracer_provider()) is None:
        record.span = stand_in(record.trace_id, record.span_id, flags)
        return
    tracer: Any = tracer_of(provider)
    links = []
    if type(tracer) is Tracer:  # A private copy takes the id, so the provider's own tracer stays as it is.
        tracer = copy.copy(tracer)
        tracer.id_generator = SimpleNamespace(generate_span_id=lambda: int(record.span_id, 16))
    else:  # Other tracers choose their own ids, so the span links to the id that its children name.
        links.append(Link(stand_in(record.trace_id, record.span_id, flags).get_span_context()))
    record.span = tracer.start_span(record.entry["node"], parent, links=links, start_time=record.entry["start_ns"])


def collect_inner_spans() -> None:
    """Have the spans that nodes open reach their steps' records, also in a process that has begun no run."""
    if provider := tracer_provider():
        tracer_of(provider)
