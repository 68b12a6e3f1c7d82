"""Make any span fit to send, so that one large or odd value costs neither the span nor its neighbours.

An ordinary span passes through as the same object. Otherwise the copy has its lone surrogates spelled out, NaN and
oversized integers as text, and its longest values cut and named in `wavetrail.cut`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status

from wavetrail.record.scalars import clean

MAX_SPAN_BYTES: Final = 1_000_000

_SPAN_BYTES = 100  # Ids, times and framing.
_VALUE_BYTES = 20  # Framing, or a whole number.
_SHORTEST_CUT = 128
_DIFF = "wavetrail.state.diff"
_NO_DIFF = '[{"op":"test","path":"","cut":true}]'
_FIELDS = "name context parent resource attributes events links kind status start_time end_time instrumentation_scope"


class Fitted(NamedTuple):
    span: ReadableSpan
    size: int
    """In bytes, a little above its encoded size."""


class _UnsendableError(Exception):
    """OTLP cannot carry a value, or Jaeger cannot show it."""


def fit(span: ReadableSpan, limit: int = MAX_SPAN_BYTES) -> Fitted:
    """The span within `limit` bytes, or as near to that as cutting its values gets."""
    try:
        if (size := _span_size(span)) <= limit:
            return Fitted(span, size)
    except (_UnsendableError, UnicodeEncodeError):
        pass
    room = limit
    while True:
        mended = _Mender(room).span(span)
        if (size := _span_size(mended)) <= limit or room <= _SHORTEST_CUT:
            return Fitted(mended, size)
        room = max(room // 2, _SHORTEST_CUT)


def copy(span: ReadableSpan, **changes: Any) -> ReadableSpan:
    return ReadableSpan(**{name: getattr(span, name) for name in _FIELDS.split()} | changes)


def _span_size(span: ReadableSpan) -> int:
    size = _SPAN_BYTES + len(span.name.encode()) + _mapping_size(span.attributes or {})
    if description := span.status.description:
        size += _size(description)
    if (scope := span.instrumentation_scope) and not scope.name.isascii():
        size += _size(scope.name)
    for event in span.events:
        size += _size(event.name) + _mapping_size(event.attributes or {})
    for link in span.links:
        size += _SPAN_BYTES + _mapping_size(link.attributes or {})
    return size


def _mapping_size(values: Mapping[str, Any]) -> int:
    return len("".join(values).encode()) + sum(map(_size, values.values()))


def _size(value: Any) -> int:
    if isinstance(value, str):
        return _VALUE_BYTES + len(value if value.isascii() else value.encode())
    if isinstance(value, (int, float)):
        if _is_odd(value):
            raise _UnsendableError
        return _VALUE_BYTES
    if isinstance(value, bytes):
        return _VALUE_BYTES + len(value)
    if isinstance(value, (tuple, list)):
        return _VALUE_BYTES + sum(map(_size, value))
    return _VALUE_BYTES + (_mapping_size(value) if isinstance(value, Mapping) else 0)


def _is_odd(number: float) -> bool:
    return not (-(2**63) <= number < 2**63 if isinstance(number, int) else math.isfinite(number))


class _Mender:
    """Copies one span with about `room` bytes at most in each value."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._cut: dict[str, None] = {}

    def span(self, span: ReadableSpan) -> ReadableSpan:
        status, scope = span.status, span.instrumentation_scope
        attributes = self._mapping(span.attributes)
        changes = {
            "name": self._value(span.name, "name"),
            "status": Status(status.status_code, self._value(status.description, "status")),
            "events": [
                Event(self._value(event.name, "event"), self._mapping(event.attributes), event.timestamp)
                for event in span.events
            ],
            "links": [Link(link.context, self._mapping(link.attributes)) for link in span.links],
            "instrumentation_scope": scope
            and InstrumentationScope(clean(scope.name), scope.version, scope.schema_url, scope.attributes),
        }
        if _DIFF in self._cut:  # Readers are promised valid JSON.
            attributes |= {_DIFF: _NO_DIFF, "wavetrail.state.cut": True}
        if self._cut:
            attributes["wavetrail.cut"] = tuple(dict.fromkeys([*attributes.get("wavetrail.cut", ()), *self._cut]))
        return copy(span, attributes=attributes, **changes)

    def _mapping(self, values: Mapping[str, Any] | None) -> dict[str, Any]:
        named = ((self._value(key, "key"), value) for key, value in (values or {}).items())
        return {key: self._value(value, key) for key, value in named}

    def _value(self, value: Any, name: str) -> Any:
        if isinstance(value, str):
            start = clean(value[: self._room + 1])
            if len(encoded := start.encode()) <= self._room:
                return start
            self._cut[name] = None
            return encoded[: self._room].decode(errors="ignore") + "… cut"
        if isinstance(value, (int, float)) and _is_odd(value):
            # Python refuses to write a very long integer in decimal.
            return self._value(hex(value) if isinstance(value, int) and value.bit_length() > 2000 else str(value), name)
        if isinstance(value, bytes) and len(value) > self._room:
            self._cut[name] = None
            return value[: self._room]
        if isinstance(value, Mapping):
            return dict(self._leading([*value.items()], name))
        return self._leading(value, name) if isinstance(value, (tuple, list)) else value

    def _leading(self, items: Sequence[Any], name: str) -> tuple[Any, ...]:
        kept: list[Any] = []
        room = self._room
        for item in items:
            if room < 0 and len(kept) > 1:  # A key stays with its value.
                self._cut[name] = None
                break
            kept.append(self._value(item, name))
            room -= _size(kept[-1])
        return tuple(kept)
