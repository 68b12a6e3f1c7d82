"""Attempts, items, queues, fallbacks and routes, on spans and log events."""

import json

import pytest
from opentelemetry.trace import StatusCode

from tests.support.graphs import both_ways, failure
from tests.support.spans import collected
from wavetrail import END, Graph, Limit, Retry, configure, current

pytestmark = both_ways

THRICE = Retry(attempts=3, backoff=0)


@pytest.fixture
def spans():
    with collected() as spans:
        yield spans


@pytest.fixture
def events(monkeypatch, tmp_path):
    path = tmp_path / "events.jsonl"
    monkeypatch.setenv("WAVETRAIL_LOG", str(path))
    return lambda: [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def failing(times):
    def node(state):
        if current().attempt <= times:
            raise OSError(f"busy {current().attempt}")

    return node


def attempts(span):
    return [(event.attributes.get("wavetrail.attempt"), event.attributes["exception.message"]) for event in span.events]


def test_each_failed_attempt_shows_on_a_step_that_is_no_error(go, spans, events):
    go(Graph().add_node("a", failing(2), retry=THRICE))
    span, event = spans["a"], events()[0]

    assert (attempts(span), span.status.status_code) == ([(1, "busy 1"), (2, "busy 2")], StatusCode.UNSET)
    assert span.start_time < span.events[0].timestamp < span.events[1].timestamp < span.end_time
    assert (event["level"], event["attempts"]) == ("warning", 3)
    assert event["failed_attempts"] == ["OSError: busy 1", "OSError: busy 2"]


def test_a_fallbacks_own_error_is_no_attempt(go, spans, events):
    failure(go, Graph().add_node("a", failing(1), fallback=lambda state, error: 1 / 0))
    event = events()[0]

    assert attempts(spans["a"]) == [(1, "busy 1"), (None, "division by zero")]
    assert (event["failed_attempts"], event["error"]) == (["OSError: busy 1"], "ZeroDivisionError: division by zero")


def test_capturing_keys_leaves_out_the_text_of_failed_attempts(go, spans, events):
    configure(capture="keys")
    go(Graph().add_node("a", failing(1), retry=THRICE))

    assert (len(spans["a"].events), events()[0]["failed_attempts"]) == (1, ["OSError"])
    assert "busy" not in spans.text()


def test_items_have_their_positions_and_their_time_in_the_queue(go, spans, events):
    run = go(Graph().add_node("a", lambda s, item: None, each="xs", limit=Limit(per_second=20)), {"xs": ["x", "y"]})
    queued = run.steps[1].queued_ns

    assert [span.attributes["wavetrail.item"] for span in spans.named("a")] == [0, 1]
    assert spans.named("a")[1].attributes["wavetrail.queued_ns"] == events()[1]["queued_ns"] == queued > 0
    assert [event["item"] for event in events()[:2]] == [0, 1]


def test_a_route_a_default_and_a_fallback_are_named(go, spans, events):
    graph = Graph().add_router("r", lambda s: "what?", {"on": "a", "off": END}, default="on")
    go(graph.add_node("a", failing(1), fallback=lambda state, error: None))
    router, node, _ = events()

    assert (spans["r"].attributes["wavetrail.route"], router["route"]) == (("on",), ["on"])
    assert [spans[name].attributes["wavetrail.degraded"] for name in "ra"] == ["default", "fallback"]
    assert (router["degraded"], node["degraded"], "route" in node) == ("default", "fallback", False)
