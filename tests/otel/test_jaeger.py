"""Runs sent from a process of their own through real servers, and read back from Jaeger's query API."""

import json
import subprocess
import sys

import jsonpatch
import pytest

from tests.support.jaeger import collector, jaeger  # noqa: F401
from tests.support.servers import environment, python

# ruff: noqa: F811

ARTICLE = """
    from wavetrail import END, Graph

    graph = (
        Graph("article")
        .add_node("plan", lambda s: {"topic": "海浪 🌊"})
        .add_node("search", lambda s: {"hits": 3})
        .add_node("recall", lambda s: {"notes": ["old"]})
        .add_node("write", lambda s: {"draft": s["draft"] + "x"})
        .add_edge("plan", "search")
        .add_edge("plan", "recall")
        .add_edge("search", "write")
        .add_edge("recall", "write")
        .add_edge("write", "write", cond=lambda s: len(s["draft"]) < 2)
        .add_edge("write", END, cond=lambda s: len(s["draft"]) >= 2)
    )
    print(graph.run({"draft": ""}).to_json().decode())
"""

ONE_NODE = """
    import wavetrail

    def run():
        print(wavetrail.Graph().add_node("only", lambda s: {"x": 1}).run({}).trace_id)
"""

over_both_protocols = pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])


@over_both_protocols
@pytest.mark.parametrize("receiver", ["jaeger", "collector"])
def test_a_run_arrives_with_its_parents_waves_and_diffs(receiver, protocol, jaeger, request):
    sent = python(ARTICLE, PYTHONUTF8=1, **request.getfixturevalue(receiver).variables(protocol))
    snapshot = json.loads(sent.stdout)

    spans = {span.id: span for span in jaeger.spans(snapshot["trace_id"], expect=6)}

    steps = [spans.pop(step["span_id"]) for step in snapshot["steps"]]
    [root] = spans.values()
    assert (root.name, root.parent, root.service) == ("invoke_workflow article", None, "wavetrail")
    assert root.attributes["wavetrail.status"] == "completed"
    assert {span.parent for span in steps} == {root.id}
    assert {span.attributes["wavetrail.trace_id"] for span in steps} == {snapshot["trace_id"]}
    path = [(span.attributes["wavetrail.wave"], span.name) for span in steps]
    assert path == [(1, "plan"), (2, "search"), (2, "recall"), (3, "write"), (4, "write")]
    state = {"draft": ""}
    for span in steps:
        state = jsonpatch.apply_patch(state, json.loads(span.attributes["wavetrail.state.diff"]))
    assert state == {"draft": "xx", "topic": "海浪 🌊", "hits": 3, "notes": ["old"]}
    assert sent.stderr == ""


def test_a_failed_run_shows_where_it_failed(jaeger, collector):
    program = """
        from wavetrail import Graph, RunFailed

        graph = Graph("sum").add_node("fine", lambda s: None).add_node("divide", lambda s: 1 / 0)
        try:
            graph.add_edge("fine", "divide").run({})
        except RunFailed as failure:
            print(failure.run.trace_id)
    """
    trace_id = python(program, **collector.variables("grpc")).stdout.strip()

    failed = {span.name: span.failed for span in jaeger.spans(trace_id, expect=3)}

    assert failed == {"invoke_workflow sum": True, "fine": False, "divide": True}


@over_both_protocols
def test_a_burst_of_spans_arrives_whole(protocol, jaeger, collector):
    # More spans than the SDK's own queue holds, and a batch larger than one gRPC request may be.
    program = """
        from wavetrail.otel.provider import tracer_provider

        tracer = tracer_provider().get_tracer("test")
        with tracer.start_as_current_span("root") as root:
            for n in range(5000):
                tracer.start_span("step", attributes={"text": "x" * (12_000 if n < 512 else 1)}).end()
        print(f"{root.get_span_context().trace_id:032x}")
    """
    trace_id = python(program, **collector.variables(protocol)).stdout.strip()

    assert len({span.id for span in jaeger.spans(trace_id, expect=5001)}) == 5001


def test_each_configure_takes_effect(jaeger):
    program = f"""{ONE_NODE}
    wavetrail.configure(otlp={jaeger.http!r}, service="first")
    run()
    wavetrail.configure(otlp=False)
    run()
    wavetrail.configure(otlp={jaeger.grpc.removeprefix("http://")!r}, service="third")
    run()
    """
    first, unsent, third = python(program, OTEL_SERVICE_NAME="overridden").stdout.split()

    assert {span.service for span in jaeger.spans(first, expect=2)} == {"first"}
    assert {span.service for span in jaeger.spans(third, expect=2)} == {"third"}
    assert jaeger.spans(unsent, expect=0) == []


def test_variables_set_after_a_first_run_are_followed(jaeger):
    program = f"""{ONE_NODE}
    import os
    run()
    os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = "{jaeger.http}/v1/traces"
    run()
    """
    _, later = python(program, OTEL_SERVICE_NAME="notebook").stdout.split()

    assert {span.service for span in jaeger.spans(later, expect=2)} == {"notebook"}


CHILDREN = """
import multiprocessing, os, sys, wavetrail
from concurrent.futures import ProcessPoolExecutor
from opentelemetry import trace

wavetrail.configure()

def work(_=None):
    run = wavetrail.Graph().add_node("only", lambda s: None).run({})
    with trace.get_tracer("theirs").start_as_current_span("own") as span:
        os.write(1, f"{run.trace_id} {span.get_span_context().trace_id:032x}\\n".encode())

if __name__ == "__main__":
    work()
    trace.get_tracer_provider().force_flush()  # The children inherit a connection that has been used...
    work()  # ...and spans that are the parent's to send.
    context = multiprocessing.get_context(sys.argv[1])
    with context.Pool(1) as pool:
        pool.map(work, [0])
    with ProcessPoolExecutor(1, context) as pool:
        pool.submit(work).result()
    if child := os.fork():
        os.waitpid(child, 0)
    else:
        work()
        os._exit(0)
"""


@over_both_protocols
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_send_their_spans_once_though_they_run_no_exit_handlers(method, protocol, jaeger, tmp_path):
    (script := tmp_path / "children.py").write_text(CHILDREN)
    env = environment(**jaeger.variables(protocol))

    sent = subprocess.run([sys.executable, script, method], env=env, capture_output=True, text=True, timeout=90)

    assert (sent.returncode, len(sent.stdout.splitlines())) == (0, 5), sent.stderr
    assert "not sent" not in sent.stderr
    for run, own in map(str.split, sent.stdout.splitlines()):
        assert (len(jaeger.spans(run, expect=2)), len(jaeger.spans(own, expect=1))) == (2, 1)


@over_both_protocols
def test_huge_and_odd_values_arrive_cut_and_spelled_out(protocol, jaeger, collector):
    program = r"""
        import wavetrail
        from opentelemetry import trace

        def node(state):
            with trace.get_tracer("theirs").start_as_current_span("call\ud800") as span:
                span.set_attributes({"prompt": "浪" * 3_000_000, "odd": "\udfff\0🌊", "score": float("nan")})
                span.record_exception(ValueError("\ud800" * 1_000_000))
            return {"page": "x" * 5_000_000, "odd": "\ud800"}

        wavetrail.configure()
        print(wavetrail.Graph().add_node("only", node).run({}).trace_id)
    """
    sent = python(program, PYTHONUTF8=1, **collector.variables(protocol))

    spans = {span.name: span.attributes for span in jaeger.spans(sent.stdout.strip(), expect=3)}

    assert spans["only"]["wavetrail.state.cut"]
    assert json.loads(spans["only"]["wavetrail.state.diff"])[0]["cut"]
    call = spans[r"call\ud800"]
    assert call["prompt"].endswith("浪… cut")
    assert {"prompt", "exception.message"} <= {*call["wavetrail.cut"]}
    assert (call["odd"], call["score"], sent.stderr) == ("\\udfff\0🌊", "nan", "")


@pytest.mark.parametrize(("receiver", "protocol"), [("jaeger", "http/protobuf"), ("collector", "grpc")])
def test_every_span_of_a_very_long_run_arrives(receiver, protocol, jaeger, request):
    program = """
        from wavetrail import Graph

        graph = Graph().add_node("count", lambda s: {"n": s["n"] + 1})
        graph.add_edge("count", "count", cond=lambda s: s["n"] < 50_000).set_loop("count", max_laps=50_000)
        print(graph.run({"n": 0}).trace_id)
    """
    sent = python(program, WAVETRAIL_STORE="off", **request.getfixturevalue(receiver).variables(protocol))

    spans = jaeger.spans(sent.stdout.strip(), expect=50_001)

    assert sorted(span.attributes["wavetrail.wave"] for span in spans if span.parent) == [*range(1, 50_001)]
    assert "not sent" not in sent.stderr
