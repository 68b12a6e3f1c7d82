"""Open the spans of a live run and of its steps.

With no tracer provider, or a disabled one, spans record nothing but still have ids of their own, because the
record and the logs go by those.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, TraceFlags

from wavetrail.otel.attributes import SpanWriter
from wavetrail.otel.ids import Ids
from wavetrail.otel.provider import run_ended, tracer_provider
from wavetrail.otel.scope import SCOPE

_IDS = Ids()
_latest: tuple[trace.TracerProvider, trace.Tracer] | None = None


def tracer_of(provider: trace.TracerProvider) -> trace.Tracer:
    """Wavetrail's tracer from any provider. Providers are compared by identity, since some are not hashable."""
    global _latest
    if (latest := _latest) is None or latest[0] is not provider:
        from wavetrail.otel.inner import listen_to

        listen_to(provider)
        latest = _latest = provider, provider.get_tracer(SCOPE)
    return latest[1]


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
        self._ids_in_use = {self.span_id: object()}
        super().__init__(run_id, self.trace_id, with_values=with_values)

    def unique_id(self, span_id: str) -> str:
        """The id under which the record keeps a span: its own, or a new one if the run has already used that.

        An application's provider repeats ids once a node seeds `random`, and the record tells steps apart by them.
        """
        claim = object()  # `setdefault` tests and claims in one go, so threads need no lock.
        while self._ids_in_use.setdefault(span_id, claim) is not claim:
            span_id = f"{_IDS.generate_span_id():016x}"
        return span_id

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
