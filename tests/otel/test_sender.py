"""Spans made fit to send, and sent in requests that the backend takes."""

import json
import logging
import random

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import SpanContext, Status, StatusCode

from tests.support.backends import backend
from tests.support.servers import free_ports
from wavetrail.otel.exporter.sender import send
from wavetrail.otel.exporter.truncation import MAX_SPAN_BYTES, fit
from wavetrail.otel.provider import Destination

over_both_protocols = pytest.mark.parametrize("grpc", [True, False], ids=["grpc", "http"])


def span(number=1, name="step", **parts):
    return ReadableSpan(name, SpanContext(1, number, False), resource=Resource({}), start_time=1, end_time=2, **parts)


def to(server, grpc):
    return Destination(server.receiver.grpc if grpc else f"{server.receiver.http}/v1/traces", grpc)


def test_an_ordinary_span_is_left_alone():
    ordinary = span(name="海浪", attributes={"text": "🌊\0" * 1000, "n": 1, "x": 0.5, "list": ("a", "b")})

    assert fit(ordinary).span is ordinary
    assert fit(ordinary).size >= encode_spans([ordinary]).ByteSize()


@pytest.mark.parametrize(
    "huge",
    ["🌊" * 2_000_000, b"x" * 5_000_000, ("word",) * 200_000, {"inner": ["x" * 600_000] * 9}],
    ids=["text", "bytes", "list", "mapping"],
)
def test_a_huge_value_is_cut_and_named_and_the_others_are_kept(huge):
    fitted = fit(span(attributes={"huge": huge, "small": "kept"})).span

    assert 100_000 < encode_spans([fitted]).ByteSize() <= MAX_SPAN_BYTES
    assert (fitted.attributes["wavetrail.cut"], fitted.attributes["small"]) == (("huge",), "kept")


def test_odd_text_and_numbers_are_spelled_out():
    odd = span(
        name="a\ud800",
        attributes={"k\ud800": ("v\udfff",), "nan": float("nan"), "big": 2**70},
        events=[Event("e\ud800", {"text": "\ud800"}, 1)],
        status=Status(StatusCode.ERROR, "s\ud800"),
    )

    fitted = fit(odd).span

    assert dict(fitted.attributes) == {r"k\ud800": (r"v\udfff",), "nan": "nan", "big": str(2**70)}
    [sent] = encode_spans([fitted]).resource_spans[0].scope_spans[0].spans
    assert (sent.name, sent.events[0].name, sent.status.message) == (r"a\ud800", r"e\ud800", r"s\ud800")


@over_both_protocols
@pytest.mark.parametrize("logging_off", [logging.NOTSET, logging.CRITICAL], ids=["", "logging off"])
def test_a_refused_request_is_split_and_a_refused_span_is_cut(grpc, logging_off, caplog, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.7")
    diff = json.dumps([{"op": "add", "path": "/x", "value": "x" * 15_000}])
    spans = [span(n, attributes={"text": "x" * 1000}) for n in range(1, 50)]
    spans.insert(20, span(50, "large", attributes={"wavetrail.state.diff": diff}))

    with backend(max_bytes=10_000) as strict:
        logging.disable(logging_off)
        try:
            assert send(spans, to(strict, grpc)) == 0
        finally:
            logging.disable(logging.NOTSET)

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
