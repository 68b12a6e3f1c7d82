"""A step's span under Wavetrail's own provider, where it skips the SDK unless something needs it."""

import re

from tests.support.receivers import over_http
from tests.support.servers import python

PRELUDE = """
    import wavetrail
    from opentelemetry import trace
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    wavetrail.configure()
"""


def exported(program, **variables):
    with over_http() as receiver:
        result = python(PRELUDE + program, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url, **variables)
    return receiver.spans, result


def values(message):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes}


def test_a_node_can_use_its_current_span():
    spans, result = exported("""
    def write(state):
        span = trace.get_current_span()
        assert span.is_recording() and span.name == "write"
        with trace.get_tracer("app").start_as_current_span("chat"):
            pass
        span.set_attribute("shop.order", 7)
        span.add_event("drafted", {"words": 3})
        span.set_status(trace.StatusCode.OK)
        return {"draft": "Tides"}

    print(wavetrail.Graph().add_node("write", write).run({}).steps[0].span_id)
    """)

    chat, step, root = spans
    assert (step.span_id.hex(), result.stderr) == (result.stdout.strip(), "")
    assert (chat.parent_span_id, step.parent_span_id) == (step.span_id, root.span_id)
    assert step.start_time_unix_nano < chat.start_time_unix_nano
    assert {"shop.order": 7, "wavetrail.node": "write"}.items() <= values(step).items()
    assert [(event.name, values(event)) for event in step.events] == [("drafted", {"words": 3})]
    assert step.status.code == step.status.STATUS_CODE_OK


def test_what_a_node_adds_to_its_span_is_masked():
    (step, _), _ = exported("""
    def call(state):
        span, key = trace.get_current_span(), state["api_key"]
        span.set_attributes({"password": "plum-4711-pear", "note": f"used {key}"})
        span.add_event("retry", {"with": key})
        span.record_exception(ValueError(key))
        span.set_status(trace.StatusCode.ERROR, key)
        return {"n": 1}

    wavetrail.Graph().add_node("call", call).run({"api_key": "hunter2-Xk9vQ2mLp"})
    """)

    assert not re.search("hunter2|plum", str(step))
    assert values(step)["note"] == "used [masked]"
    assert values(step)["wavetrail.state.diff"] == '[{"op":"add","path":"/n","value":1}]'


def test_a_span_that_is_used_after_its_step_is_not_sent_twice():
    spans, _ = exported("""
    kept = []
    wavetrail.Graph("g").add_node("only", lambda s: kept.append(trace.get_current_span())).run({})
    assert not kept[0].is_recording()
    kept[0].set_attribute("late", 1)
    kept[0].end()
    """)

    assert [span.name for span in spans] == ["only", "invoke_workflow g"]


def test_the_applications_processor_sees_each_step_and_the_same_spans_are_exported():
    spans, result = exported("""
    inner = wavetrail.Graph("inner").add_node("deep", lambda s: {"text": "海浪"})
    graph = wavetrail.Graph("g").add_node("count", lambda s: {"n": s["n"] + 1}).add_node("idle", lambda s: None)
    graph.add_node("inner", inner).add_edge("idle", "inner")
    graph.add_edge("count", "count", cond=lambda s: s["n"] < 3).add_edge("count", "idle", cond=lambda s: s["n"] >= 3)

    graph.run({"n": 0})
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(seen := InMemorySpanExporter()))
    graph.run({"n": 0})
    print(*(span.name for span in seen.get_finished_spans()))
    """)

    def without_ids(run):
        names = {span.span_id: span.name for span in run}
        for span in run[:-1]:
            attributes = re.sub(r"[0-9a-f]{12,}", "ID", str(values(span)))
            yield span.name, names[span.parent_span_id], span.kind, span.flags, span.status.code, attributes

    assert result.stdout.strip() == "count count count idle deep inner invoke_workflow g"
    assert [*without_ids(spans[:7])] == [*without_ids(spans[7:])]


def test_a_limit_on_attributes_holds_for_steps():
    program = """
    wavetrail.Graph().add_node("only", lambda s: {"text": "x" * 500}).run({})
    """
    (step, _), _ = exported(program, OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=100)

    assert len(values(step)["wavetrail.state.diff"]) == 100
