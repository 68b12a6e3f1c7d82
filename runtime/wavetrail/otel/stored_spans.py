"""Turn a stored run into the spans that it would have sent, with its own ids and times."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import orjson
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, set_span_in_context

from wavetrail import settings
from wavetrail.agents.conventions import USAGE_NAMES, call_attributes
from wavetrail.errors import RecordError
from wavetrail.otel.attributes import APART, SpanWriter
from wavetrail.otel.call_content import content_attributes
from wavetrail.otel.own_provider import resource
from wavetrail.otel.scope import SCOPE
from wavetrail.record import models, patches
from wavetrail.record.events import TOP
from wavetrail.record.payloads import Prompts
from wavetrail.record.sinks import RecordedStep


def spans_of(run: models.Snapshot) -> list[ReadableSpan]:
    """The spans of a run that has ended. Raises `RecordError` if they would misrepresent it."""
    if run.status == "running":
        raise RecordError(f"Run {run.id} is still running. Send it once it has ended.")
    if any(gap.kind != "masked" for gap in run.gaps):
        raise RecordError(f"Run {run.id} was imported with gaps, which new spans would hide. Send the original run.")
    try:
        return _Export(run).spans
    except ValueError:
        raise RecordError(
            f"Run {run.id} has a trace id or span id that is not in hex. Send an unedited copy."
        ) from None


class _Export(IdGenerator):
    """Makes a run's spans with a private provider, and gives that provider the stored ids as its id generator."""

    def __init__(self, run: models.Snapshot) -> None:
        options = settings.current()
        self.spans: list[Any] = []
        self._trace_id, self._next_id = int(run.trace_id, 16), 0
        self._payloads, self._prompts = run.payloads, Prompts(run.payloads)
        self._with_values = options.capture != "keys"
        self._writer = SpanWriter(run.id, run.trace_id, with_values=self._with_values)
        provider = TracerProvider(ALWAYS_ON, resource(options.service), shutdown_on_exit=False, id_generator=self)
        self._tracer = cache(provider.get_tracer)
        root = self._open(f"invoke_workflow {run.name}", run.span_id, run.parent_span_id, run.start_ns)
        self._steps(run.steps, run.graph, run.span_id, TOP)
        apart = {call.span_id for call in run.spans}
        for call in run.spans:  # Their steps have no spans here, so they go below the run's.
            place = {APART: orjson.dumps(call.model_dump(include={"node", "wave", "item"}, exclude_none=True)).decode()}
            self._call(call, call.parent_id if call.parent_id in apart else run.span_id, place)
        record = run.model_dump(exclude={"steps", "results", "spans", "payloads"}, exclude_unset=True)
        record = {"tags": {}, "loops": [], "error": None} | record | {"source": run.source, "end_ns": run.end_ns}
        last_ns = max([run.start_ns, *(step.end_ns or step.start_ns for step in run.steps)])
        self._writer.close_run(root, record | {"start_ns": run.start_ns}, record, run.end_ns or last_ns)

    def generate_trace_id(self) -> int:
        return self._trace_id

    def generate_span_id(self) -> int:
        return self._next_id

    def _open(
        self,
        name: str,
        span_id: str,
        parent_id: str | None,
        start_ns: int,
        scope: str = SCOPE,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        self._next_id, context = int(span_id, 16), Context()
        if parent_id:
            parent = SpanContext(self._trace_id, int(parent_id, 16), False)
            context = set_span_in_context(NonRecordingSpan(parent), context)
        self.spans.append(span := self._tracer(scope).start_span(name, context, kind, start_time=start_ns))
        return span

    def _steps(self, steps: Sequence[models.Step], graph: models.Shape, parent_id: str, scope: str) -> None:
        for position, step in enumerate(steps):
            span = self._open(step.node, step.span_id, parent_id, step.start_ns)
            inside = None
            if "steps" in step.model_fields_set:
                name = f"{step.span_id}.1"
                self._steps(step.steps, graph.inside(step), step.span_id, name)
                parts = step.model_dump(include={"base", "opening", "graph", "loops"}, exclude_unset=True)
                empty: dict[str, Any] = {"base": None, "opening": [], "loops": []}
                inside = {"name": name, "step_count": len(step.steps)} | empty | parts
            known = {call.span_id for call in step.spans}
            for call in step.spans:  # Some instrumentations give a span a parent from outside the step.
                if call.traced or call.kind != "other":
                    self._call(call, call.parent_id if call.parent_id in known else step.span_id)
            end_ns = step.end_ns or step.start_ns
            entry: dict[str, Any] = step.model_dump(exclude={"steps", "patch", "opening"}) | {"end_ns": end_ns}
            entry["spans"] = [call | {"traced": call["traced"] or call["kind"] != "other"} for call in entry["spans"]]
            edges = [graph.edges[at].model_dump() for at in step.edges]
            diff, changed = orjson.dumps(step.patch), patches.fields(step.patch)
            self._writer.changed_fields.update(changed)
            failed_ns = [end_ns] * len(step.errors)
            self._writer.close_step(
                span,
                RecordedStep(entry, diff, changed, edges, failed_ns, position, scope, inside, span, Context(), False),
            )

    def _call(self, call: models.Span, parent_id: str, place: Mapping[str, Any] = {}) -> None:
        kind = SpanKind.CLIENT if call.kind == "model" else SpanKind.INTERNAL
        span = self._open(call.name, call.span_id, parent_id, call.start_ns, call.source or SCOPE, kind)
        for name, value in (call_attributes(vars(call)) | call.attributes).items():
            if self._with_values or name in USAGE_NAMES:
                span.set_attribute(name, value if _is_plain(value) else orjson.dumps(value).decode())
        span.set_attributes({**content_attributes(call.kind, call.finish_reason, partial(self._part, call)), **place})
        if call.error:
            span.set_status(StatusCode.ERROR, call.error if self._with_values else "error")
        span.end(call.end_ns)

    def _part(self, call: models.Span, part: str) -> Any:
        """One part of a call's content, or None if it was not recorded."""
        if (number := getattr(call, "prompt" if part == "messages" else part)) is None:
            return None
        return (
            [self._payloads[at] for at in self._prompts.messages(number)]
            if part == "messages"
            else self._payloads[number]
        )


def _is_plain(value: Any) -> bool:
    kinds = {*map(type, value)} if isinstance(value, list) else {type(value)}
    return len(kinds) <= 1 and kinds <= {str, bool, int, float}
