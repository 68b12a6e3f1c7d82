"""Read spans from Jaeger's downloaded JSON and from OTLP JSON, which is also what Jaeger's v3 API answers."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Final, NotRequired

import orjson
from pydantic import AfterValidator, BeforeValidator, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from wavetrail.errors import RecordError
from wavetrail.record import reader
from wavetrail.record.models import Time

_WHERE_FROM: Final = "Give the JSON that Jaeger's trace page downloads, or OTLP JSON."
_OPENING: Final = re.compile(r'\s*\{\s*"(data|result|resourceSpans|traceID|spans)"')
_JAEGERS_OWN: Final = re.compile(r"otel\.|span\.kind$|internal\.span\.format$|error$|@jaeger@")


@dataclass(frozen=True, slots=True)
class Span:
    trace_id: str
    id: str
    parent: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    events: list[dict[str, Any]]
    """The attributes of each event."""
    error: str | None = None
    scope: str | None = None
    """The name of the instrumentation that made it."""


def is_trace(data: bytes) -> bool:
    """Whether `data` is meant as a trace and not as a snapshot, whatever state it is in."""
    start = data[:4000].decode(json.detect_encoding(data), errors="ignore")
    return bool(_OPENING.match(start)) and '"format"' not in start[:40]


def spans_in(data: bytes, source: str) -> list[Span]:
    spans: list[Span] = []
    for where, document in _documents(data, source):
        try:
            spans += _spans(document, where)
        except ValidationError as error:
            raise RecordError(f"{where} is a damaged trace ({fault(error)}). {_WHERE_FROM}") from None
    return spans


def fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"][:12])), first["msg"]]))


def _documents(data: bytes, source: str) -> list[tuple[str, Any]]:
    """Parse one JSON document, or one on each line, as the Collector's file exporter writes them."""
    where = source
    try:
        text = reader.as_utf8(data)
        lines = [(at, line) for at, line in enumerate(text.splitlines(), 1) if line.strip()]
        if not lines:
            raise RecordError(f"{source} is empty. {_WHERE_FROM}")
        first = lines[0][1].strip()
        if len(lines) == 1 or not (first.startswith(b"{") and first.endswith(b"}")):
            return [(source, orjson.loads(text))]
        return [(where := f"Line {at} of {source}", orjson.loads(line)) for at, line in lines]
    except ValueError as error:
        raise RecordError(f"{where} is not JSON, or is cut short ({error}). {_WHERE_FROM}") from None


def _spans(document: Any, where: str) -> Iterator[Span]:
    match document:
        case {"resourceSpans": _}:
            return _from_otlp(_OTLP.validate_python(document))
        case {"result": result}:
            return _from_otlp(_OTLP.validate_python(result))
        case {"errors": [{"msg": str(message)}, *_], "data": None | []} | {"error": {"message": str(message)}}:
            raise RecordError(f"{where} holds no trace, but an error from Jaeger: {message[:200]}. {_WHERE_FROM}")
        case {"data": _}:
            return _from_jaeger(_DOWNLOAD.validate_python(document))
        case {"spans": _}:
            return _from_jaeger(_DOWNLOAD.validate_python({"data": [document]}))
        case {"format": _, "steps": _}:
            raise RecordError(
                f"{where} is a snapshot, not a trace. `wavetrail show` and the dashboard open it as it is."
            )
        case {"resourceMetrics": _} | {"resourceLogs": _}:  # A Collector may write all its signals to one file.
            return iter(())
    raise RecordError(f'{where} is JSON, but no trace: it has neither "data" nor "resourceSpans". {_WHERE_FROM}')


def _id(size: int) -> AfterValidator:
    def as_hex(text: str) -> str:
        """An id in full hex. Jaeger may leave out leading zeros, and protobuf's own JSON has base64."""
        if text.endswith("="):
            text = base64.b64decode(text).hex()
        if not re.fullmatch(f"[0-9a-fA-F]{{0,{size}}}", text):
            raise ValueError(f"an id is up to {size} hex digits")
        return text and text.lower().zfill(size)

    return AfterValidator(as_hex)


_SpanId = Annotated[str, _id(16)]
_TraceId = Annotated[str, _id(32)]
_OR_EMPTY: Final = BeforeValidator(lambda items: [] if items is None else items)


class _Value(TypedDict, total=False):
    stringValue: str
    boolValue: bool
    intValue: int
    doubleValue: float
    bytesValue: str
    arrayValue: dict[str, list[_Value]]
    kvlistValue: dict[str, list[_Attribute]]


class _Attribute(TypedDict):
    key: str
    value: NotRequired[_Value]


class _Event(TypedDict, total=False):
    attributes: list[_Attribute]


class _Status(TypedDict, total=False):
    code: int | str
    message: str


class _OtlpSpan(TypedDict):
    traceId: _TraceId
    spanId: _SpanId
    parentSpanId: NotRequired[_SpanId]
    name: NotRequired[str]
    startTimeUnixNano: Time
    endTimeUnixNano: Time
    attributes: NotRequired[list[_Attribute]]
    events: NotRequired[list[_Event]]
    status: NotRequired[_Status]


class _ScopeName(TypedDict, total=False):
    name: str


class _Scope(TypedDict, total=False):
    scope: _ScopeName
    spans: list[_OtlpSpan]


class _Resource(TypedDict, total=False):
    scopeSpans: list[_Scope]


class _Otlp(TypedDict, total=False):
    resourceSpans: list[_Resource]


def _from_otlp(document: _Otlp) -> Iterator[Span]:
    scopes = (scope for resource in document.get("resourceSpans", ()) for scope in resource.get("scopeSpans", ()))
    for scope, span in ((each, span) for each in scopes for span in each.get("spans", ())):
        status = span.get("status", {})
        yield Span(
            span["traceId"],
            span["spanId"],
            span.get("parentSpanId") or None,
            span.get("name", ""),
            span["startTimeUnixNano"],
            span["endTimeUnixNano"],
            _attributes(span.get("attributes", [])),
            [_attributes(event.get("attributes", [])) for event in span.get("events", ())],
            (status.get("message") or "error") if status.get("code") in (2, "STATUS_CODE_ERROR") else None,
            scope.get("scope", {}).get("name") or None,
        )


def _attributes(attributes: list[_Attribute]) -> dict[str, Any]:
    return {each["key"]: _value(each.get("value", {})) for each in attributes if each["key"] != "@jaeger@warnings"}


def _value(value: _Value) -> Any:
    if "arrayValue" in value:
        return [*map(_value, value["arrayValue"].get("values", ()))]
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"].get("values", []))
    return next(iter(value.values()), None)


class _Tag(TypedDict):
    key: str
    value: str | bool | int | float | None


class _Log(TypedDict):
    fields: Annotated[list[_Tag], _OR_EMPTY]


class _Reference(TypedDict):
    refType: str
    spanID: _SpanId


class _JaegerSpan(TypedDict):
    traceID: _TraceId
    spanID: _SpanId
    operationName: str
    references: NotRequired[Annotated[list[_Reference], _OR_EMPTY]]
    startTime: Time
    duration: Time
    tags: NotRequired[Annotated[list[_Tag], _OR_EMPTY]]
    logs: NotRequired[Annotated[list[_Log], _OR_EMPTY]]


class _Trace(TypedDict):
    spans: list[_JaegerSpan]


class _Download(TypedDict):
    data: list[_Trace]


def _from_jaeger(document: _Download) -> Iterator[Span]:
    for span in (span for trace in document["data"] for span in trace["spans"]):
        tags = {tag["key"]: tag["value"] for tag in span.get("tags", ())}
        yield Span(
            span["traceID"],
            span["spanID"],
            next((one["spanID"] for one in span.get("references", ()) if one["refType"] == "CHILD_OF"), None),
            span["operationName"],
            span["startTime"] * 1000,
            (span["startTime"] + span["duration"]) * 1000,
            {key: value for key, value in tags.items() if not _JAEGERS_OWN.match(key)},
            [{field["key"]: field["value"] for field in log["fields"]} for log in span.get("logs", ())],
            str(tags.get("otel.status_description") or "error") if tags.get("error") in (True, "true") else None,
            str(tags.get("otel.scope.name") or "") or None,
        )


_OTLP: Final = TypeAdapter(_Otlp)
_DOWNLOAD: Final = TypeAdapter(_Download)
