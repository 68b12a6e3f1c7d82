"""Spans encoded, truncated, and sent in requests that the backend takes."""

import json
import random

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceState

from tests.support.backends import backend
from tests.support.receivers import over_http
from tests.support.servers import free_ports
from wavetrail.otel.destination import Destination
from wavetrail.otel.exporter.encoding import SpanEncoder, encode_request
from wavetrail.otel.exporter.sender import send
from wavetrail.otel.exporter.truncation import MAX_SPAN_BYTES

over_both_protocols = pytest.mark.parametrize("grpc", [True, False], ids=["grpc", "http"])


RESOURCE = Resource({"service.name": "shop"})


def span(number=1, name="step", **parts):
    return ReadableSpan(name, SpanContext(1, number, False), resource=RESOURCE, start_time=1, end_time=2, **parts)


def to(server, grpc):
    return Destination(server.receiver.grpc if grpc else f"{server.receiver.http}/v1/traces", grpc)


def as_received(one):
    with over_http() as receiver:
        assert send([one], Destination(receiver.url, False)) == 0
    [received] = receiver.spans
    return received


def attributes_of(message):
    return {pair.key: MessageToDict(pair.value) for pair in message.attributes}


def test_an_ordinary_span_is_encoded_as_the_sdk_encodes_it():
    values = {"text": "🌊\0", "n": 0, "x": 0.5, "no": False, "list": ("a", None), "empty": (), "map": {"b": b"1"}}
    ordinary = ReadableSpan(
        "海浪",
        SpanContext(7, 8, False, trace_state=TraceState([("shop", "1"), ("b", "2")])),
        SpanContext(7, 9, True),
        RESOURCE,
        values,
        [Event("seen", values, 5)],
        [Link(SpanContext(3, 4, True), values)],
        SpanKind.CLIENT,
        status=Status(StatusCode.ERROR, "no"),
        start_time=1,
        end_time=2,
        instrumentation_scope=InstrumentationScope("client", "1.0", "https://example.com/1", {"a": 1}),
    )

    body = encode_request([SpanEncoder(RESOURCE).encode(ordinary)])

    assert ExportTraceServiceRequest.FromString(body) == encode_spans([ordinary])


@pytest.mark.parametrize(
    "huge",
    ["🌊" * 2_000_000, b"x" * 5_000_000, ("word",) * 200_000, {"inner": ["x" * 600_000] * 9}],
    ids=["text", "bytes", "list", "mapping"],
)
def test_a_huge_value_is_cut_and_named_and_the_others_are_kept(huge):
    received = as_received(span(attributes={"huge": huge, "small": "kept"}))

    assert 100_000 < received.ByteSize() <= MAX_SPAN_BYTES
    assert attributes_of(received)["wavetrail.cut"] == {"arrayValue": {"values": [{"stringValue": "huge"}]}}
    assert attributes_of(received)["small"] == {"stringValue": "kept"}


def test_odd_text_and_numbers_are_spelled_out():
    odd = span(
        name="a\ud800",
        attributes={"k\ud800": ("v\udfff",), "nan": float("nan"), "big": 2**70},
        events=[Event("e\ud800", {"text": "\ud800"}, 1)],
        status=Status(StatusCode.ERROR, "s\ud800"),
    )

    sent = as_received(odd)

    assert attributes_of(sent) == {
        r"k\ud800": {"arrayValue": {"values": [{"stringValue": r"v\udfff"}]}},
        "nan": {"stringValue": "nan"},
        "big": {"stringValue": str(2**70)},
    }
    assert (sent.name, sent.events[0].name, sent.status.message) == (r"a\ud800", r"e\ud800", r"s\ud800")


@over_both_protocols
def test_a_refused_request_is_split_and_a_refused_span_is_cut(grpc, caplog, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.7")
    diff = json.dumps([{"op": "add", "path": "/x", "value": "x" * 15_000}])
    spans = [span(n, attributes={"text": "x" * 1000}) for n in range(1, 50)]
    spans.insert(20, span(50, "large", attributes={"wavetrail.state.diff": diff}))

    with backend(max_bytes=10_000) as strict:
        assert send(spans, to(strict, grpc)) == 0

    assert sorted(int.from_bytes(sent.span_id) for sent in strict.spans) == [*range(1, 51)]
    large = {pair.key: pair.value for pair in strict.spans[20].attributes}
    assert large["wavetrail.state.cut"].bool_value
    assert json.loads(large["wavetrail.state.diff"].string_value)[0]["cut"]
    assert caplog.text == ""


@over_both_protocols
def test_a_span_that_is_refused_at_any_size_costs_only_itself(grpc):
    wide = span(2, attributes={f"key{n}": n for n in range(500)})

    with backend(max_bytes=2000) as strict:
        assert send([span(1), wide, span(3)], to(strict, grpc)) == 1

    assert len(strict.spans) == 2


@over_both_protocols
def test_a_dead_backend_leaves_every_span_counted(grpc, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.2")

    assert send([span()] * 3000, Destination(f"http://127.0.0.1:{free_ports(1)[0]}", grpc)) == 3000


def test_sending_leaves_a_seeded_sequence_alone():
    with backend() as healthy:
        before = random.getstate()
        assert send([span()], to(healthy, grpc=False)) == 0
        assert random.getstate() == before
