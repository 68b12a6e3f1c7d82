"""Durations, loop outcomes and tokens, as the application's meter provider gets them."""

import pytest

import wavetrail
from tests.support import command_graphs
from tests.support.meters import measured
from tests.support.servers import python
from tests.support.spans import collected
from wavetrail import Graph, RunFailed, ask


@pytest.fixture
def meter():
    with measured() as found:
        yield found


def counting(to, then=lambda state: None):
    return (
        Graph("counting")
        .add_node("count", lambda state: {"n": state.get("n", 0) + 1})
        .add_node("then", then)
        .add_edge("count", "count", cond=lambda state: state["n"] < to)
        .add_edge("count", "then", cond=lambda state: state["n"] >= to)
    )


def test_durations_are_those_of_the_record_in_seconds(meter):
    run = counting(3).run(tags={"user": "ada"})

    assert meter.steps() == {("count", "ok"): 3, ("then", "ok"): 1}
    recorded = sum(step.end_ns - step.start_ns for step in run.steps) / 1e9
    assert sum(point.sum for point in meter.points("node.duration")) == pytest.approx(recorded)
    [point] = meter.points("run.duration")
    assert point.sum == pytest.approx((run.snapshot.end_ns - run.snapshot.start_ns) / 1e9)
    assert point.explicit_bounds[0] == 0.001
    assert point.attributes == {
        "gen_ai.workflow.name": "counting",
        "wavetrail.source": "wavetrail",
        "wavetrail.status": "completed",
    }


def test_a_failure_gives_its_type_and_not_its_text(meter):
    with pytest.raises(RunFailed):
        Graph().add_node("read", lambda state: int("private")).run()

    for name in ("node.duration", "run.duration"):
        assert meter.by(name, "error.type", part="count") == {("ValueError",): 1}
        assert "private" not in str(meter.points(name))


def test_loops_are_counted_by_why_they_ended(meter):
    counting(3).run()
    counting(3).run()
    counting(9).set_loop("count", max_laps=4).run()
    with pytest.raises(RunFailed):
        counting(999).run()

    assert meter.loops() == {("count", "exited"): 2, ("count", "max_laps"): 1, ("count", "fuse"): 1}
    laps = meter.by("loop.laps", "wavetrail.loop.reason", part="sum")
    assert laps == {("exited",): 6, ("max_laps",): 4, ("fuse",): 100}


def test_an_agents_span_does_not_count_its_calls_tokens_again(meter):
    usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 3}

    def write(state):
        with spans.tracer.start_as_current_span("agent", attributes=usage):
            spans.tracer.start_span("chat", attributes=usage | {"gen_ai.request.model": "small"}).end()

    with collected() as spans:
        run = Graph().add_node("write", write).run()

    assert [f"{each.trace_id:032x}" for each in meter.points("node.duration")[0].exemplars] == [run.trace_id]
    tokens = meter.by("node.tokens", "wavetrail.node", "gen_ai.request.model", "gen_ai.token.type")
    assert tokens == {("write", "small", "input"): 10, ("write", "small", "output"): 3}


@pytest.mark.parametrize("nested", [False, True], ids=["in the run", "in a subgraph"])
def test_resuming_counts_nothing_twice(meter, nested):
    graph = counting(3, then=lambda state: {"ok": ask("Go on?")})
    graph = Graph().add_node("inner", graph) if nested else graph
    run = graph.run()
    graph.resume(run.id, answers={run.questions[0].id: True})

    steps = meter.steps()
    assert (steps["count", "ok"], steps["then", "paused"], steps["then", "ok"]) == (3, 1, 1)
    assert meter.loops() == {("count", "exited"): 1}
    assert meter.by("run.duration", "wavetrail.status", part="count") == {("paused",): 1, ("completed",): 1}


def test_a_fork_counts_only_what_it_runs():
    parent = command_graphs.essay.run({"word": "a", "length": 2})
    with measured() as meter:
        command_graphs.essay.fork(parent.id, step=-1)

    assert (meter.steps(), meter.loops()) == ({("publish", "ok"): 1}, {})


def test_plain_python_is_measured_alike(meter):
    @wavetrail.node
    def rewrite(state):
        state["draft"] = "same"

    @wavetrail.workflow
    def main(state):
        for _ in wavetrail.laps(state, max_laps=10):
            rewrite(state)

    main({})
    run = wavetrail.load("last")

    assert meter.steps() == {("rewrite", "ok"): len(run.steps)}
    assert meter.loops() == {("rewrite", "converged"): 1}
    assert meter.by("loop.laps", "wavetrail.source", part="sum") == {(run.snapshot.source,): run.loops[0].laps}


def test_nothing_is_loaded_or_measured_until_the_application_sets_a_provider():
    python("""
    import sys
    import wavetrail
    from wavetrail.otel.metrics import sink_for

    graph = wavetrail.Graph().add_node("a", lambda state: None)
    graph.run()
    assert "opentelemetry.metrics" not in sys.modules

    from opentelemetry import metrics
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from_api = metrics.get_meter_provider()
    wavetrail.configure()
    assert metrics.get_meter_provider() is from_api and sink_for("g", "wavetrail", 0, None, None) is None

    reader = InMemoryMetricReader()
    metrics.set_meter_provider(MeterProvider([reader]))
    graph.run()
    assert "wavetrail.node.duration" in reader.get_metrics_data().to_json()
    """)
