"""Runs come back from their traces, and say what the trace lacked."""

import json
import random
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from click.testing import CliRunner
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits

from tests.support.faulty_runs import three_faults
from tests.support.generated import build, workflow
from tests.support.graphs import sketch
from tests.support.jaeger import jaeger  # noqa: F401
from tests.support.orders import Order
from tests.support.spans import collected, imported
from wavetrail import Graph, GraphError, RunFailed, WavetrailError, ask, configure, load, node
from wavetrail import workflow as watched
from wavetrail.cli import main
from wavetrail.insight.replay import replay
from wavetrail.otel.importer import runs_in
from wavetrail.otel.stored_spans import spans_of


def otlp(spans):
    return json.dumps(MessageToDict(encode_spans([*spans]))).encode()


def story(run):
    kinds = [finding.message for finding in run.findings if finding.kind != "barrier_wait"]
    return run.status, run.path, kinds, run.snapshot.state, run.loops, run.error, run.snapshot.gaps


def generated(seeds):
    for flow in map(workflow, seeds):
        with collected() as spans:
            try:
                run = build(flow, Order()).run(flow.input, max_waves=flow.max_waves)
            except RunFailed as failure:
                run = failure.run
            except GraphError:
                continue
        yield run, [*spans]


def test_generated_runs_come_back_step_for_step_from_live_and_from_exported_spans():
    for run, spans in generated(range(40)):
        for (again,) in (imported(spans), imported(spans_of(run.snapshot))):
            assert (story(again), again.steps) == (story(run), run.steps)


def test_generated_runs_go_through_jaeger_by_id_and_by_download(jaeger):  # noqa: F811
    for run, spans in generated(range(40, 48)):
        assert CliRunner().invoke(main, ["export", run.id, "--otlp"], env=jaeger.variables("grpc")).exit_code == 0
        jaeger.spans(run.trace_id, expect=len(spans))
        with build_opener(ProxyHandler({})).open(f"{jaeger.query}/api/traces/{run.trace_id}") as reply:
            Path("download.json").write_text(reply.read().decode(), "utf-16")
        for source in (run.trace_id, "download.json"):
            result = CliRunner().invoke(main, ["import", source, "--jaeger", jaeger.query, "--store", "other"])
            assert result.exit_code == 0, result.output
            assert story(load(run.id, store="other")) == story(run)


def test_resumed_and_watched_runs_in_one_trace_come_back_and_cannot_go_on():
    def call(state):
        spans.tracer.start_span("chat", attributes={"gen_ai.usage.input_tokens": 7}).end()
        return {"b": 1}

    graph = sketch("a>c b>c", a=lambda s: {"a": ask("Go?")}, b=call)
    with collected() as spans, spans.tracer.start_as_current_span("request"):
        paused = graph.run({})
        run = graph.resume(paused.id, answers={paused.questions[0].id: "yes"})
        watched(lambda: node(lambda n: n + 1)(1))()
    resumed, plain = imported(spans)

    assert (resumed.steps, resumed.snapshot.answers) == (run.steps, run.snapshot.answers)
    assert (story(plain), plain.steps) == (story(load(plain.id)), load(plain.id).steps)
    resumed.save(f"other/runs/{run.id}.json")
    with pytest.raises(WavetrailError, match="imported from a trace"):
        graph.fork(run.id, step=0, store="other")


def test_an_item_that_an_edit_moved_keeps_its_id():
    graph = Graph().add_node("check", lambda s, name: name == "ada" or ask("Pay?"), each="names", into="out")
    paused = graph.run({"names": ["bob", "ada"]})
    run = graph.resume(paused.id, edit={"names": ["ada", "bob"]}, answers={paused.questions[0].id: True})
    (again,) = imported(spans_of(run.snapshot))

    assert [step.item_id for step in again.steps] == [step.item_id for step in run.steps] == [1, 0]


def test_lost_spans_are_told_and_bring_no_false_state_or_finding():
    rng = random.Random(1)
    for run, spans in generated(range(30)):
        del spans[rng.randrange(len(spans))]
        for again in imported(spans) if spans else ():
            assert replay(again.snapshot)["alerts"][0]["label"] == "Gaps in the trace"
            assert {f.kind for f in again.findings} <= {f.kind for f in run.findings}
            known = {key: value for key, value in again.snapshot.state.items() if "unknown" not in str(value)}
            assert again.status == "unknown" or known.items() <= run.snapshot.state.items()


def test_cut_and_masked_values_are_told():
    with collected() as spans:
        sketch("a>b", a=lambda s: {"x": ["y" * 20_000]}, b=lambda s: s["x"].append(1)).run(
            {"api_key": "hunter2-hunter2"}
        )
    (run,) = imported(spans)

    assert [gap.kind for gap in run.snapshot.gaps] == ["cut", "masked"]
    assert run.state["x"]["$type"] == "unknown"


def test_a_text_in_pieces_is_cut_as_the_text_that_it_is():
    with collected() as spans:
        sketch("a>b", a=lambda s: {"text": s["text"] + "more " * 4000}).run({"text": "tide " * 1000})
    (run,) = imported(spans)

    assert run.state["text"]["$start"].startswith("tide tide ")


def test_an_export_of_keys_holds_no_value_and_its_import_claims_no_stall():
    run = three_faults()
    configure(capture="keys")
    spans = spans_of(run.snapshot)
    (again,) = imported(spans)

    assert b"Too long" not in otlp(spans)
    assert (again.path, [gap.kind for gap in again.snapshot.gaps]) == (run.path, ["keys_only"])
    assert "idle_loop" in {f.kind for f in run.findings} - {f.kind for f in again.findings}


def test_a_mutated_trace_gives_a_run_or_an_error_that_names_it():
    rng, samples = random.Random(2), [otlp(spans) for _, spans in generated(range(12)) if len(spans) < 15]
    for _ in range(500):
        data = bytearray(rng.choice(samples))
        for at in rng.sample([at for at, byte in enumerate(data) if chr(byte).isalnum()], rng.choice([1, 3])):
            data[at : at + 1] = rng.choice([b"", b"0", b"7", b"99", b"x", b"-1"])
        try:
            told = [replay(run.snapshot)["run"]["imported"] for run in runs_in(bytes(data), "trace.json")]
        except WavetrailError as error:
            told = ["trace.json" in str(error)]
        assert set(told) == {True}


@pytest.mark.parametrize("limit", [40, 100, 300])
def test_a_limit_on_the_length_of_attributes_is_a_gap(limit):
    with collected(span_limits=SpanLimits(max_attribute_length=limit)) as spans:
        run = three_faults()
    (again,) = imported(spans)

    assert again.path == run.path
    assert replay(again.snapshot)["alerts"][0]["label"] == "Gaps in the trace"


def test_a_trace_that_jaeger_lacks_is_named(jaeger):  # noqa: F811
    result = CliRunner().invoke(main, ["import", f"{jaeger.query}/trace/{'ab' * 16}"])

    assert (result.exit_code, f"has no trace {'ab' * 16}" in result.output) == (1, True)
