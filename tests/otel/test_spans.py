"""The spans of a run, as the application's tracer provider gets them."""

import json
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, ParentBased
from opentelemetry.trace import StatusCode

from tests.support.graphs import PATIENCE, both_ways, failure, sketch, waves
from tests.support.spans import collected
from wavetrail import END, ask, configure

pytestmark = both_ways

ROOT = "invoke_workflow g"


@pytest.fixture
def spans():
    with collected() as spans:
        yield spans


def diff(span):
    return json.loads(span.attributes["wavetrail.state.diff"])


def test_a_run_is_one_span_below_the_current_one_with_a_child_for_each_step(go, spans):
    with spans.tracer.start_as_current_span("request") as request:
        run = go(sketch("a>b a>c"))
        assert trace.get_current_span() is request

    assert spans.parents() == {"request": None, ROOT: "request", "a": ROOT, "b": ROOT, "c": ROOT}
    assert {f"{span.context.trace_id:032x}" for span in spans} == {run.trace_id}
    assert [step.span_id for step in run.steps] == [f"{spans[name].context.span_id:016x}" for name in "abc"]


def test_a_steps_span_has_its_ids_wave_diff_and_what_it_triggered(go, spans):
    run = go(sketch("a>b>c b>d", b=lambda s: {"x": 2, "same": 1}), {"x": 1, "same": 1})

    assert diff(spans["b"]) == run.steps[1].patch == [{"op": "replace", "path": "/x", "value": 2}]
    assert {
        "wavetrail.run.id": run.id,
        "wavetrail.trace_id": run.trace_id,
        "wavetrail.node": "b",
        "wavetrail.wave": 2,
        "wavetrail.lap": 1,
        "wavetrail.attempts": 1,
        "wavetrail.state.changed": ("x",),
        "wavetrail.next": ("c", "d"),
    }.items() <= dict(spans["b"].attributes).items()


def test_the_runs_span_has_its_status_loops_and_graph(go, spans):
    go(sketch("a>a").set_loop("a", max_laps=5))
    root = spans[ROOT]

    assert (root.attributes["wavetrail.status"], root.status.status_code) == ("stopped", StatusCode.UNSET)
    assert json.loads(root.attributes["wavetrail.loops"]) == [{"head": "a", "laps": 2, "reason": "converged"}]
    assert json.loads(root.attributes["wavetrail.graph"])["entries"] == ["a"]
    assert [span.attributes["wavetrail.lap"] for span in spans.named("a")] == [1, 2]


def test_spans_that_nodes_open_nest_below_their_own_node(go, spans):
    both_open = threading.Barrier(2)

    def opening(name, inside=lambda timeout: None):
        def node(state):
            with spans.tracer.start_as_current_span(name):
                inside(PATIENCE)

        return node

    async def later(state):
        opening("in d")(state)

    graph = sketch(
        "a>b a>c a>d",
        a=opening("in a"),
        b=opening("in b", both_open.wait),
        c=opening("in c", both_open.wait),
        d=later,
    )
    run = go(graph)

    assert [spans.parents()[f"in {name}"] for name in "abcd"] == list("abcd")
    assert [[span.name for span in step.spans] for step in run.steps] == [[f"in {name}"] for name in "abcd"]


def test_a_model_calls_tokens_are_kept_with_its_step(go, spans):
    usage = {"gen_ai.request.model": "small", "gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 3}
    (call,) = go(sketch(a=lambda s: spans.tracer.start_span("chat", attributes=usage).end())).steps[0].spans

    assert (call.kind, call.model, call.input_tokens, call.output_tokens) == ("model", "small", 7, 3)


def test_a_run_inside_a_node_nests_below_that_node(go, spans):
    go(sketch(outer=lambda s: sketch("inner").run().state))

    assert [root.parent and root.parent.span_id for root in spans.named(ROOT)] == [spans["outer"].context.span_id, None]


def test_a_failure_marks_its_step_and_the_run_but_not_a_sibling(go, spans):
    failure(go, sketch("good", bad=lambda s: 1 / 0))

    assert {span.name for span in spans if span.status.status_code is StatusCode.ERROR} == {"bad", ROOT}
    (event,) = spans["bad"].events
    assert event.attributes["exception.type"] == "ZeroDivisionError"
    assert __file__ in event.attributes["exception.stacktrace"]


@pytest.mark.parametrize("update", [{"x": "长" * 50_000}, {f"f{i}": i for i in range(2000)}], ids=["long", "many"])
def test_a_large_diff_is_cut_to_valid_json_and_the_record_keeps_all_of_it(go, spans, update):
    run = go(sketch(a=lambda s: update))

    assert len(spans["a"].attributes["wavetrail.state.diff"].encode()) <= 16_384
    assert spans["a"].attributes["wavetrail.state.cut"] is diff(spans["a"])[-1]["cut"] is True
    assert run.state_at(0) == update


def test_a_secret_is_in_no_span(go, spans):
    graph = sketch("a>b", a=lambda s: {"note": f"used {s['api_key']}"}, b=lambda s: int(s["api_key"]))
    failure(go, graph, {"api_key": "hunter2-hunter2"})

    assert "used " in spans.text()
    assert "hunter2" not in spans.text()


def test_capturing_keys_sends_paths_and_no_values_while_the_record_keeps_them(go, spans):
    configure(capture="keys")
    graph = sketch("a>b", a=lambda s: {"name": s["given"]}, b=lambda s: int(s["name"]))
    run = failure(go, graph, {"given": "Lovelace"}, tags={"user": "Lovelace"}).run

    assert diff(spans["a"]) == [{"op": "add", "path": "/name"}]
    assert "Lovelace" not in spans.text()
    assert run.state_at(0)["name"] == "Lovelace"


def test_awkward_text_can_be_exported(go, spans):
    text = "潮 🌊 \0 \ud800"
    go(sketch(**{text: lambda s: {text: text}}).add_edge(text, END))
    step, _ = spans

    assert "潮 🌊".encode() in step.name.encode()
    assert "潮 🌊".encode() in step.attributes["wavetrail.state.diff"].encode()


def test_sampling_thins_the_spans_and_never_the_record(go):
    with collected(sampler=ALWAYS_OFF) as spans:
        run = go(sketch("a>b"))

    assert (list(spans), waves(run)) == ([], "a | b")
    assert len({step.span_id for step in run.steps}) == 2


@pytest.mark.parametrize("sampled", [True, False])
def test_a_run_is_sent_whole_or_not_at_all_however_often_it_is_resumed(go, sampled):
    graph = sketch("a>b", a=lambda s: {"x": ask("x?")}, b=lambda s: {"y": ask("y?")})
    with collected(sampler=ParentBased(ALWAYS_ON if sampled else ALWAYS_OFF)) as spans:
        run = go(graph)
        while run.status == "paused":
            run = graph.resume(run.id, answers={run.snapshot.questions[0].id: 1})

    assert (run.status, run.snapshot.sampled) == ("completed", sampled)
    assert [span.name for span in spans] == (["a", ROOT, "a", "b", ROOT, "b", ROOT] if sampled else [])
