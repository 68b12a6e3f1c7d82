"""The spans of a live run and of its steps. `otel.attributes` says what they hold.

What a step's span is depends on the provider. With the application's, it comes from that provider's `Tracer`. With
Wavetrail's own, it is a light `StepSpan`. With none, it is a `SpanStandIn`, which records nothing but still has ids,
because the record and the logs go by those.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, SpanKind, TraceFlags

from wavetrail.otel.attributes import SpanWriter
from wavetrail.otel.ids import Ids, new_span_id
from wavetrail.otel.provider import run_ended, step_exporter, tracer_provider
from wavetrail.otel.scope import SCOPE
from wavetrail.otel.step_span import StepSpan
from wavetrail.otel.trace_secrets import secrets_of
from wavetrail.record.events import EarlierRecord, Json, StepStarted
from wavetrail.record.masking import Masker
from wavetrail.record.sinks import RecordedStep, Sink

_latest: tuple[trace.TracerProvider, trace.Tracer] | None = None


def tracer_of(provider: trace.TracerProvider) -> trace.Tracer:
    """Wavetrail's tracer from any provider. Providers are compared by identity, since some are not hashable."""
    global _latest
    if (latest := _latest) is None or latest[0] is not provider:
        from wavetrail.otel.inner import listen_to

        listen_to(provider)
        latest = _latest = provider, provider.get_tracer(SCOPE)
    return latest[1]


def collect_inner_spans() -> None:
    """Have the spans that nodes open reach their steps' records, also in a process that has begun no run."""
    if provider := tracer_provider():
        tracer_of(provider)


def start_call_span(name: str, parent: Context, start_ns: int, *, is_model: bool) -> Span:
    """Open a span inside a step, for a call that an adapter reports. It has an id even if it goes nowhere."""
    around = trace.get_current_span(parent).get_span_context()
    if provider := tracer_provider():
        kind = SpanKind.CLIENT if is_model else SpanKind.INTERNAL
        span = tracer_of(provider).start_span(name, parent, kind, start_time=start_ns)
        if span.is_recording() or span.get_span_context().span_id not in (0, around.span_id):
            return span
    return SpanStandIn(around, new_span_id())


class SpanStandIn(NonRecordingSpan):
    """A parent for other spans, which is not itself sent. Its `SpanContext` is made only if something asks for it."""

    def __init__(self, beside: SpanContext, span_id: str) -> None:
        """`beside` is the context of any span in the same trace."""
        self._beside, self._span_id = beside, span_id

    def get_span_context(self) -> SpanContext:
        beside = self._beside
        return SpanContext(beside.trace_id, int(self._span_id, 16), False, beside.trace_flags, beside.trace_state)

    def __repr__(self) -> str:
        return f"SpanStandIn({self._span_id})"


class SpanSink(Sink):
    """Opens a run's span below whatever span is current, and each step's below that. It is the run's `Tracing` too."""

    def __init__(
        self, name: str, run_id: str, start_ns: int, masker: Masker, earlier: EarlierRecord | None, *, with_values: bool
    ) -> None:
        around = _in_trace_of(earlier.record) if earlier else None
        outer = trace.get_current_span(around).get_span_context()
        provider = tracer_provider()
        self._tracer = None if provider is None else tracer_of(provider)
        self._exporter = step_exporter(provider)
        self.span: Span = trace.INVALID_SPAN
        if self._tracer is not None:
            self.span = self._tracer.start_span(f"invoke_workflow {name}", around, start_time=start_ns)
        if self.span.get_span_context().span_id in (0, outer.span_id):  # There is no provider, or it is disabled.
            self._tracer, self._exporter, self.span = None, None, _silent_root(outer)
        ids = self._ids = self.span.get_span_context()
        self.trace_id, self.span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
        self.parent_span_id = f"{outer.span_id:016x}" if outer.is_valid else None
        self.is_sampled = ids.trace_flags.sampled
        self.context = trace.set_span_in_context(self.span)
        self._last_parent = self.context, ids
        """The context in which the last exported step was opened, and the ids of that context's span."""
        self.are_sent = self._tracer is not None
        self._ids_in_use = {self.span_id}
        if self.are_sent:
            self._writer = SpanWriter(run_id, self.trace_id, with_values=with_values)
            self._writer.go_on_after(earlier.steps if earlier else ())
        if self.span.is_recording():
            self._secrets = secrets_of(ids.trace_id)  # While this is held, they are masked in other code's spans too.
            self._secrets.add(masker)

    def unique_id(self, span_id: str) -> str:
        """Claim an id for the record. An application's provider repeats its ids once a node seeds `random`."""
        while span_id in self._ids_in_use:
            span_id = new_span_id()
        self._ids_in_use.add(span_id)
        return span_id

    def start_step(self, event: StepStarted, parent: Context, start_ns: int) -> tuple[Span, str]:
        if self._exporter is not None:
            step_id = event.id or new_span_id()
            return StepSpan(self._open_with_ids, event.node, parent, start_ns, self._ids, step_id), step_id
        if self._tracer is None or event.id:
            step_id = event.id or new_span_id()
            return SpanStandIn(self._ids, step_id), step_id
        span = self._tracer.start_span(event.node, parent, start_time=start_ns)
        return span, self.unique_id(f"{span.get_span_context().span_id:016x}")

    def step_ended(self, step: RecordedStep) -> None:
        if step.edges is not None:
            self.edges_taken(step)

    def edges_taken(self, step: RecordedStep) -> None:
        """End a step's span, which had to wait until the step's edges were known."""
        span, entry = step.span, step.entry
        self._writer.changed_fields.update(step.changed)
        if step.was_sent:
            self._writer.carry(step)
        elif type(span) is StepSpan and not step.failed_ns and span.end_if_unused():
            self._export(step)
        else:
            if type(span) is SpanStandIn:  # The step ran elsewhere, where other spans named its id as their parent.
                span = self._open_with_ids(entry["node"], step.parent, entry["start_ns"], span.get_span_context())
            self._writer.close_step(span, step)

    def _export(self, step: RecordedStep) -> None:
        """Hand a step straight to Wavetrail's exporter."""
        exporter, entry = self._exporter, step.entry
        if not (exporter and exporter.destination and self.is_sampled):
            return
        context, parent = self._last_parent
        if step.parent is not context:
            parent = trace.get_current_span(step.parent).get_span_context()
            self._last_parent = step.parent, parent
        attributes = self._writer.step_attributes(step)
        exporter.export_step(entry["node"], entry["span_id"], parent, entry["start_ns"], entry["end_ns"], attributes)

    def _open_with_ids(self, name: str, parent: Context, start_ns: int, ids: SpanContext) -> Span:
        """Open a span whose id has been given out already."""
        from opentelemetry.sdk.trace import Tracer

        tracer: Any = self._tracer
        links = []
        if type(tracer) is Tracer:  # A private copy takes the id, so the provider's own tracer stays as it is.
            tracer = copy.copy(tracer)
            tracer.id_generator = SimpleNamespace(generate_span_id=lambda: ids.span_id)
        else:  # Other tracers choose their own ids, so the span links to the one that its children name.
            links.append(Link(ids))
        span: Span = tracer.start_span(name, parent, links=links, start_time=start_ns)
        return span

    def abandon(self) -> None:
        self.span.end()

    def edges_revised(self, step_id: str, edges: Sequence[int]) -> None:
        self._writer.late_edges[step_id] = edges

    def run_ended(self, summary: Json, body: Json) -> None:
        if self._exporter and not self._exporter.destination:  # Nothing would read the attributes.
            self.span.end(summary["end_ns"])
        else:
            self._writer.close_run(self.span, summary, body, summary["end_ns"])
        run_ended()


def _in_trace_of(record: Mapping[str, Any]) -> Context:
    """The context below the span with which a stored run began, so that a sampler makes the same choice as then."""
    flags = TraceFlags(TraceFlags.SAMPLED if record.get("sampled", True) else TraceFlags.DEFAULT)
    began = SpanContext(int(record["trace_id"], 16), int(record["span_id"], 16), True, flags)
    return trace.set_span_in_context(NonRecordingSpan(began))


def _silent_root(outer: SpanContext) -> Span:
    """The span of a run whose spans go nowhere. It joins the trace around it, if there is one."""
    ids = Ids()
    if outer.is_valid:
        return NonRecordingSpan(
            SpanContext(outer.trace_id, ids.generate_span_id(), False, outer.trace_flags, outer.trace_state)
        )
    sampled = TraceFlags(TraceFlags.SAMPLED)
    return NonRecordingSpan(SpanContext(ids.generate_trace_id(), ids.generate_span_id(), False, sampled))
