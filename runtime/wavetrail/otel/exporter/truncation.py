"""Cut a span's longest values, so that one huge value costs neither the span nor the others in its request.

The span names what was cut in its `wavetrail.cut` attribute.
"""

from __future__ import annotations

from typing import Any, Final

from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

MAX_SPAN_BYTES: Final = 1_000_000

_SHORTEST_CUT = 128
_ITEM_BYTES = 4  # What protobuf adds around each item of a list.
_DIFF = "wavetrail.state.diff"
_NO_DIFF = '[{"op":"test","path":"","cut":true}]'


def truncate(data: bytes, limit: int) -> bytes:
    """Bring a serialized `ScopeSpans` with one span within `limit` bytes, or as near as cutting its values gets."""
    room = limit
    while True:
        holder = ScopeSpans.FromString(data)
        _Truncation(room).apply(holder.spans[0])
        if holder.ByteSize() <= limit or room <= _SHORTEST_CUT:
            return holder.SerializeToString()
        room = max(room // 2, _SHORTEST_CUT)


class _Truncation:
    """Cuts each value of one span, in place, to about `room` bytes."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._cut: dict[str, None] = {}
        """The names of the values that were cut, in order."""

    def apply(self, span: Span) -> None:
        self._attributes(span.attributes)
        span.name = self._text(span.name, "name")
        span.status.message = self._text(span.status.message, "status")
        for event in span.events:
            event.name = self._text(event.name, "event")
            self._attributes(event.attributes)
        for link in span.links:
            self._attributes(link.attributes)
        if _DIFF in self._cut:  # Readers are promised valid JSON.
            _attribute(span, _DIFF).string_value = _NO_DIFF
            _attribute(span, "wavetrail.state.cut").bool_value = True
        if self._cut:
            names = _attribute(span, "wavetrail.cut").array_value.values
            listed = {name.string_value for name in names}
            names.extend(AnyValue(string_value=name) for name in self._cut if name not in listed)

    def _attributes(self, pairs: Any) -> None:
        for pair in pairs:
            pair.key = self._text(pair.key, "key")
            self._value(pair.value, pair.key)

    def _text(self, text: str, name: str) -> str:
        if len(encoded := text.encode()) <= self._room:
            return text
        self._cut[name] = None
        return encoded[: self._room].decode(errors="ignore") + "… cut"

    def _value(self, value: AnyValue, name: str) -> None:
        match value.WhichOneof("value"):
            case "string_value":
                value.string_value = self._text(value.string_value, name)
            case "bytes_value" if len(value.bytes_value) > self._room:
                self._cut[name] = None
                value.bytes_value = value.bytes_value[: self._room]
            case "array_value":
                self._keep_leading(value.array_value.values, name)
            case "kvlist_value":
                self._keep_leading(value.kvlist_value.values, name)

    def _keep_leading(self, items: Any, name: str) -> None:
        """Keep as many of a list's values, or of a mapping's pairs, as there is room for."""
        room = self._room
        for position, item in enumerate(items):
            if room < 0:
                self._cut[name] = None
                del items[position:]
                return
            if isinstance(item, AnyValue):
                self._value(item, name)
            else:
                item.key = self._text(item.key, name)
                self._value(item.value, name)
            room -= item.ByteSize() + _ITEM_BYTES


def _attribute(span: Span, key: str) -> AnyValue:
    """The value of a span's attribute, which is added if the span lacks it."""
    return (next((pair for pair in span.attributes if pair.key == key), None) or span.attributes.add(key=key)).value
