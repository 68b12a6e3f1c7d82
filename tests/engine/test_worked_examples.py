"""Small workflows of the kind that people write first, each with its whole result."""

import operator

import pytest

from tests.support.graphs import loops
from wavetrail import Graph, RunFailed, RunStopped, Unchanged

SHORT, LONG = "Short and clear.", "Far too long. " * 20


def nodes(run):
    return [node for _, node in run.path]


def test_two_branches_meet_once_and_the_join_sees_both():
    run = (
        Graph()
        .add_node("plan", lambda s: {"plan": f"cover {s['topic']}"})
        .add_node("research", lambda s: {"facts": f"facts to {s['plan']}"})
        .add_node("outline", lambda s: {"outline": f"outline to {s['plan']}"})
        .add_node("merge", lambda s: {"article": [s["outline"], s["facts"]]})
        .add_edge("plan", "research")
        .add_edge("plan", "outline")
        .add_edge("research", "merge")
        .add_edge("outline", "merge")
        .run({"topic": "tides"})
    )

    assert run.path == [(1, "plan"), (2, "research"), (2, "outline"), (3, "merge")]
    assert run["article"] == ["outline to cover tides", "facts to cover tides"]
    assert run.findings == []


def rewrite_loop(generate, again):
    return (
        Graph()
        .add_node("generate", generate)
        .add_node("validate", lambda s: {"ok": len(s["draft"]) < 50})
        .add_node("finish", lambda s: {"passed": s["ok"]})
        .add_edge("generate", "validate")
        .add_edge("validate", "generate", cond=again)
        .add_edge("validate", "finish", cond=lambda s: not again(s))
    )


def counted_loop(drafts):
    """Tries each of the drafts in turn, until one passes."""
    return rewrite_loop(
        generate=lambda s: {"draft": drafts[s["attempts"]], "attempts": s["attempts"] + 1},
        again=lambda s: not s["ok"] and s["attempts"] < len(drafts),
    )


TWO_LAPS = [(1, "generate"), (2, "validate"), (3, "generate"), (4, "validate"), (5, "finish")]


def test_a_good_second_draft_passes_in_five_waves():
    run = counted_loop([LONG, SHORT]).run({"attempts": 0})

    assert run.path == TWO_LAPS
    assert run["passed"] is True
    assert run["attempts"] == 2
    assert run.findings == []


def test_a_loop_that_gives_up_by_its_own_edges_completes():
    run = counted_loop([LONG, LONG + "Longer."]).run({"attempts": 0})

    assert run.path == TWO_LAPS
    assert run.status == "completed"
    assert run["passed"] is False
    assert loops(run) == [("generate", 2, "exited")]


def test_the_same_draft_each_time_is_stopped_after_three_laps():
    with pytest.raises(RunStopped) as caught:
        rewrite_loop(generate=lambda s: {"draft": LONG}, again=lambda s: not s["ok"]).run({})
    run = caught.value.run

    assert run.status == "stopped"
    assert loops(run) == [("generate", 3, "converged")]
    assert nodes(run) == ["generate", "validate"] * 3
    assert "stalled_loop" in [finding.kind for finding in run.findings]


def test_a_counter_keeps_a_loop_going_and_gets_a_finding():
    run = counted_loop([LONG] * 12).run({"attempts": 0})

    assert loops(run) == [("generate", 12, "exited")]
    [finding] = run.findings
    assert finding.kind == "idle_loop"
    assert "attempts" in finding.message


def test_ignoring_the_counter_stops_the_loop_after_three_laps():
    graph = counted_loop([LONG] * 12).set_loop("generate", converge=Unchanged(ignore=["attempts"]))
    run = graph.run({"attempts": 0})

    assert run.status == "stopped"
    assert loops(run) == [("generate", 3, "converged")]


def review(scores):
    """Every node edits the state in place and returns it. `scores` has one score for each revision."""

    def draft(state):
        state["draft"] = {"text": "first", "revision": 0}
        return state

    def score(state):
        state["score"] = scores[state["draft"]["revision"]]
        return state

    def revise(state):
        state["draft"]["revision"] += 1
        return state

    def publish(state):
        state["verdict"] = "published"
        return state

    def reject(state):
        state["verdict"] = "rejected"
        return state

    graph = Graph()
    for node in (draft, score, revise, publish, reject):
        graph.add_node(node.__name__, node)
    return (
        graph.add_edge("draft", "score")
        .add_edge("score", "publish", cond=lambda s: s["score"] >= 0.7)
        .add_edge("score", "revise", cond=lambda s: 0.4 <= s["score"] < 0.7)
        .add_edge("score", "reject", cond=lambda s: s["score"] < 0.4)
        .add_edge("revise", "score")
    )


@pytest.mark.parametrize(
    ("scores", "route"),
    [
        ([0.7], ["publish"]),
        ([0.39], ["reject"]),
        ([0.4, 0.9], ["revise", "score", "publish"]),
        ([0.69, 0.5, 0.1], ["revise", "score", "revise", "score", "reject"]),
    ],
)
def test_the_score_picks_the_route_and_revise_goes_back_to_score(scores, route):
    run = review(scores).run({})

    assert run.status == "completed"
    assert nodes(run) == ["draft", "score", *route]


def test_nodes_that_edit_in_place_get_true_diffs():
    run = review([0.5, 0.9]).run({"topic": "tides"})

    assert [step.patch for step in run.steps] == [
        [{"op": "add", "path": "/draft", "value": {"text": "first", "revision": 0}}],
        [{"op": "add", "path": "/score", "value": 0.5}],
        [{"op": "replace", "path": "/draft/revision", "value": 1}],
        [{"op": "replace", "path": "/score", "value": 0.9}],
        [{"op": "add", "path": "/verdict", "value": "published"}],
    ]


WRITERS = ["terse", "formal", "playful"]


def three_writers(graph):
    for name in WRITERS:
        graph.add_node(name, lambda s, name=name: {"draft": [f"a {name} draft"]})
    return graph


def test_three_parallel_writers_of_one_field_fail_the_run_by_name():
    with pytest.raises(RunFailed) as failure:
        three_writers(Graph()).run({})

    assert failure.value.run.status == "failed"
    assert [word for word in [*WRITERS, "draft", "reducer"] if word not in str(failure.value)] == []


def test_with_a_reducer_all_three_drafts_arrive_in_the_order_added():
    run = three_writers(Graph(reducers={"draft": operator.add})).run({})

    assert run["draft"] == ["a terse draft", "a formal draft", "a playful draft"]
