"""Encode finished spans as OTLP protobuf, one at a time, and join the bytes into requests.

Each span is serialized as a `ScopeSpans` that holds only that span. Protobuf merges messages that are concatenated,
so a request is made by joining bytes. A value that OTLP cannot carry or Jaeger cannot show is spelled out as text: a
lone surrogate, NaN, an infinity, or an integer past 64 bits.
"""

from __future__ import annotations

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext

from wavetrail.otel.exporter.truncation import MAX_SPAN_BYTES, truncate
from wavetrail.otel.scope import SCOPE
from wavetrail.record.scalars import clean

_RUN_ID = "wavetrail.run.id"
_TEMPLATE_BYTES = 500_000


class EncodedSpan(NamedTuple):
    """A span that is ready to send."""

    data: bytes
    """A serialized `ScopeSpans` with this one span."""
    origin: bytes
    """A serialized `ResourceSpans` with the span's resource and scope, and no spans."""
    run_id: str | None
    """The run to name if the span is lost."""

    def truncated(self, limit: int) -> EncodedSpan:
        """The span within `limit` bytes, or as near to that as cutting its values gets."""
        if len(self.data) <= limit:
            return self
        return self._replace(data=truncate(self.data, limit))


def encode_request(spans: Iterable[EncodedSpan]) -> bytes:
    """The body of one export request."""
    by_origin: defaultdict[bytes, list[bytes]] = defaultdict(list)
    for data, origin, _ in spans:
        by_origin[origin].append(data)
    request = ExportTraceServiceRequest()
    for origin, members in by_origin.items():
        group = request.resource_spans.add()
        group.MergeFromString(origin)
        group.scope_spans[0].MergeFromString(b"".join(members))
    return request.SerializeToString()


class SpanEncoder:
    """Encodes the spans of one resource, from any thread."""

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self._origins: dict[InstrumentationScope | None, bytes] = {}
        self._own_origin = self._origin(InstrumentationScope(SCOPE))
        self._templates: dict[tuple[str, ...], _Template] = {}
        """By the attributes' names, of which steps have only a few combinations."""
        self._lock = threading.RLock()

    def encode(self, span: ReadableSpan) -> EncodedSpan:
        """Encode a span that the SDK made."""
        context, attributes, holder = span.context, span.attributes or {}, ScopeSpans()
        message = holder.spans.add(
            name=clean(span.name),
            kind=f"SPAN_KIND_{span.kind.name}",
            span_id=context.span_id.to_bytes(8),
            start_time_unix_nano=span.start_time,
            end_time_unix_nano=span.end_time,
            dropped_attributes_count=span.dropped_attributes,
            dropped_events_count=span.dropped_events,
            dropped_links_count=span.dropped_links,
        )
        _set_trace(message, context, span.parent)
        _add_attributes(message.attributes, attributes)
        message.status.code = span.status.status_code.value  # type: ignore[assignment]
        message.status.message = clean(span.status.description or "")
        for event in span.events:
            added = message.events.add(
                name=clean(event.name),
                time_unix_nano=event.timestamp,
                dropped_attributes_count=event.dropped_attributes,
            )
            _add_attributes(added.attributes, event.attributes)
        for link in span.links:
            linked = message.links.add(
                trace_id=link.context.trace_id.to_bytes(16),
                span_id=link.context.span_id.to_bytes(8),
                flags=_flags(link.context),
                dropped_attributes_count=link.dropped_attributes,
            )
            _add_attributes(linked.attributes, link.attributes)
        run_id, origin = attributes.get(_RUN_ID), self._origin(span.instrumentation_scope)
        return EncodedSpan(holder.SerializeToString(), origin, str(run_id) if run_id else None).truncated(
            MAX_SPAN_BYTES
        )

    def encode_step(
        self, name: str, span_id: str, parent: SpanContext, start_ns: int, end_ns: int, attributes: dict[str, Any]
    ) -> EncodedSpan:
        """Encode the span of a step that has no events, links or status, without making an SDK span."""
        names = tuple(attributes)
        with self._lock:
            template = self._templates.get(names)
            if template is None or template.bytes_written > _TEMPLATE_BYTES:
                template = self._templates[names] = _Template(names)
            data = template.fill(name, span_id, parent, start_ns, end_ns, attributes.values())
        encoded = EncodedSpan(data, self._own_origin, attributes[_RUN_ID])
        return encoded if len(data) <= MAX_SPAN_BYTES else encoded.truncated(MAX_SPAN_BYTES)

    def _origin(self, scope: InstrumentationScope | None) -> bytes:
        if (origin := self._origins.get(scope)) is None:
            group = ResourceSpans(schema_url=self.resource.schema_url)
            _add_attributes(group.resource.attributes, self.resource.attributes)
            inner = group.scope_spans.add()
            if scope is not None:
                inner.scope.name, inner.scope.version = clean(scope.name), clean(scope.version or "")
                inner.schema_url = clean(scope.schema_url or "")
                _add_attributes(inner.scope.attributes, scope.attributes)
            origin = self._origins[scope] = group.SerializeToString()
        return origin


class _Template:
    """A span message that is used for one step after another. Only the values that differ are written again.

    That is several times quicker than building a message. Protobuf frees overwritten text only with the whole
    message, so a template must be replaced once `bytes_written` is large.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        self.bytes_written = 0
        self._holder = ScopeSpans()
        self._span = self._holder.spans.add(kind=Span.SPAN_KIND_INTERNAL)
        self._slots = [self._span.attributes.add(key=name).value for name in names]
        self._values: list[Any] = [None] * len(names)
        self._parent: SpanContext | None = None

    def fill(
        self, name: str, span_id: str, parent: SpanContext, start_ns: int, end_ns: int, values: Iterable[Any]
    ) -> bytes:
        span = self._span
        if parent is not self._parent:
            _set_trace(span, parent, parent)
            self._parent = parent
        span.name, span.span_id = name, bytes.fromhex(span_id)
        span.start_time_unix_nano, span.end_time_unix_nano = start_ns, end_ns
        written = self._values
        for at, value in enumerate(values):
            if value != written[at]:
                written[at] = value
                if type(value) is int:  # A wave, a lap or another count, which needs no check.
                    self._slots[at].int_value = value
                else:
                    _set_value(self._slots[at], value)
        data = self._holder.SerializeToString()
        self.bytes_written += len(data)
        return data


def _set_trace(message: Span, context: SpanContext, parent: SpanContext | None) -> None:
    message.trace_id, message.trace_state = context.trace_id.to_bytes(16), context.trace_state.to_header()
    message.parent_span_id = parent.span_id.to_bytes(8) if parent else b""
    message.flags = _flags(parent)


def _flags(context: SpanContext | None) -> int:
    is_remote = SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK if context and context.is_remote else 0
    return SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK | is_remote


def _add_attributes(pairs: Any, attributes: Mapping[str, Any] | None) -> None:
    for key, value in (attributes or {}).items():
        _set_value(pairs.add(key=clean(key)).value, value)


def _set_value(slot: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        slot.string_value = value if value.isascii() else clean(value)
    elif value is True or value is False:
        slot.bool_value = value
    elif isinstance(value, int):
        if -(2**63) <= value < 2**63:
            slot.int_value = value
        else:  # Python refuses to write a very long integer in decimal.
            slot.string_value = hex(value) if value.bit_length() > 2000 else str(value)
    elif isinstance(value, float):
        if math.isfinite(value):
            slot.double_value = value
        else:
            slot.string_value = str(value)
    elif isinstance(value, bytes):
        slot.bytes_value = value
    elif isinstance(value, (list, tuple)):
        slot.array_value.Clear()
        slot.array_value.SetInParent()  # An empty list is a value too.
        for item in value:
            _set_value(slot.array_value.values.add(), item)
    elif isinstance(value, Mapping):
        slot.kvlist_value.SetInParent()
        _add_attributes(slot.kvlist_value.values, value)
