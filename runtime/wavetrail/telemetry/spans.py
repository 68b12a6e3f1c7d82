"""Open the spans of a live run and of its steps.

With no tracer provider, or a disabled one, spans record nothing but still have ids of their own, because the
record and the logs go by those.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, TraceFlags

from wavetrail.telemetry.attributes import SpanWriter
from wavetrail.telemetry.chance import Ids, give_own_ids
from wavetrail.telemetry.provider import run_ended, tracer_provider
from wavetrail.telemetry.scope import SCOPE

_IDS = Ids()


@lru_cache(maxsize=4)
def tracer_of(provider: trace.TracerProvider) -> trace.Tracer:
    if hasattr(provider, "add_span_processor"):
        from wavetrail.telemetry.inner import InnerSpans

        provider.add_span_processor(InnerSpans())
    tracer = provider.get_tracer(SCOPE)
    give_own_ids(tracer)
    return tracer


class RunSpans(SpanWriter):
    """The span of a run, which opens below whatever span is current, and the means to open its steps'."""

    def __init__(self, name: str, run_id: str, start_ns: int, *, with_values: bool) -> None:
        provider = tracer_provider()
        self._tracer = None if provider is None else tracer_of(provider)
        outer = trace.get_current_span().get_span_context()
        self.span: Span = trace.INVALID_SPAN
        if self._tracer is not None:
            self.span = self._tracer.start_span(f"invoke_workflow {name}", start_time=start_ns)
        if self.span.get_span_context().span_id in (0, outer.span_id):
            self._tracer = None
            self.span = _silent_span(outer)
        ids = self.span.get_span_context()
        self.trace_id, self.span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
        self.parent_span_id = f"{outer.span_id:016x}" if outer.is_valid else None
        self.context = trace.set_span_in_context(self.span)
        self.are_sent = self._tracer is not None
        super().__init__(run_id, self.trace_id, with_values=with_values)

    def open_step(self, node: str, parent: context.Context, start_ns: int) -> Span:
        if self._tracer is None:
            return _silent_span(self.span.get_span_context())
        return self._tracer.start_span(node, parent, start_time=start_ns)

    def close(self, summary: Mapping[str, Any], body: Mapping[str, Any]) -> None:
        self.close_run(self.span, summary, body, summary["end_ns"])
        run_ended()


def _silent_span(parent: SpanContext) -> Span:
    if not parent.is_valid:
        return NonRecordingSpan(
            SpanContext(_IDS.generate_trace_id(), _IDS.generate_span_id(), False, TraceFlags(TraceFlags.SAMPLED))
        )
    return NonRecordingSpan(
        SpanContext(parent.trace_id, _IDS.generate_span_id(), False, parent.trace_flags, parent.trace_state)
    )
