"""Which nodes run in which wave, and what each of them sees."""

import pytest

from tests.support.graphs import both_ways, sketch, waves
from wavetrail import END, Graph, WavetrailError, current

pytestmark = both_ways


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("a>b>c>join a>join", "a | b | c | join"),
        ("a>b>c>join a>d>join", "a | b d | c | join"),
        ("a>join b>c>join", "a b | c | join"),
        ("a>b>join a>c>join a>x>y>z", "a | b c x | join y | z"),
        ("a>b>one>two a>one a>two", "a | b | one | two"),
        ("a>b a>b", "a | b"),
    ],
    ids=["shortcut", "unequal branches", "two entries", "a stranger", "two joins", "an edge given twice"],
)
def test_a_join_runs_once_as_soon_as_its_branches_have_arrived(go, paths, expected):
    assert waves(go(sketch(paths))) == expected


@pytest.mark.parametrize(("deep", "expected"), [(False, "a | quick | join"), (True, "a | quick b | c | join")])
def test_a_join_waits_for_a_conditional_branch_only_if_it_was_taken(go, deep, expected):
    graph = sketch("a>quick>join b>c>join").add_edge("a", "b", cond=lambda s: s["deep"])

    assert waves(go(graph, {"deep": deep})) == expected


def test_a_join_goes_ahead_once_a_branch_turns_away(go):
    graph = sketch("a>join a>b>c").add_edge("c", "join", cond=lambda s: False)
    run = go(graph)

    assert (waves(run), run.status) == ("a | b | c | join", "completed")


def test_a_join_in_a_loop_is_armed_afresh_each_lap(go):
    graph = sketch("a>b>c>join a>join", a=lambda s: {"n": s["n"] + 1})
    graph.add_edge("join", "a", cond=lambda s: s["n"] < 2)

    assert waves(go(graph, {"n": 0})) == "a | b | c | join | a | b | c | join"


def test_a_join_after_a_loop_waits_for_the_last_lap(go):
    graph = sketch("start>a start>join", a=lambda s: {"n": s["n"] + 1})
    graph.add_edge("a", "a", cond=lambda s: s["n"] < 3).add_edge("a", "join", cond=lambda s: s["n"] == 3)

    assert waves(go(graph, {"n": 0})) == "start | a | a | a | join"


def test_a_node_sees_the_state_as_its_wave_began(go):
    graph = sketch(writer=lambda s: {"x": "new"}, reader=lambda s: {"saw": s["x"]})

    assert go(graph, {"x": "old"}, concurrency=1).state == {"x": "new", "saw": "old"}


def test_a_condition_sees_its_own_nodes_update_and_not_a_siblings(go):
    seen = []
    graph = sketch(sibling=lambda s: {"theirs": 1}, node=lambda s: {"mine": 1})
    go(graph.add_edge("node", END, cond=lambda s: seen.append(dict(s))), {"given": 1}, concurrency=1)

    assert seen == [{"given": 1, "mine": 1}]


def test_every_edge_whose_condition_holds_is_taken_and_conditions_may_be_async(go):
    async def yes(state):
        return True

    async def no(state):
        return False

    graph = sketch("a b c d").add_edge("a", "b", yes).add_edge("a", "c", no).add_edge("a", "d", lambda s: yes(s))

    assert waves(go(graph)) == "a | b d"


def test_a_dead_end_stops_the_run_with_one_warning_and_no_result(go, caplog):
    graph = sketch("a b c").add_edge("a", "b", lambda s: s["x"] > 1).add_edge("a", "c", lambda s: s["x"] < 1)
    run = go(graph, {"x": 1})

    assert (run.status, [finding.kind for finding in run.findings]) == ("stopped", ["dead_end"])
    (warning,) = caplog.messages
    assert "'a'" in warning
    assert "END" in warning
    with pytest.raises(WavetrailError, match=r"stopped.*run\.state\['x'\]"):
        run["x"]


def test_an_edge_to_end_says_that_ending_there_is_meant(go):
    graph = sketch("a b").add_edge("a", "b", lambda s: False).add_edge("a", END, lambda s: True)
    run = go(graph)

    assert (waves(run), run.status, run.findings) == ("a", "completed", [])


def test_current_gives_the_step_and_the_context_which_is_never_recorded(go):
    seen, context = [], {"tenant": "kept-out-of-the-record"}
    run = go(sketch("a>b", b=lambda s: seen.append(current())), context=context)

    (step,) = seen
    assert (step.node, step.wave, step.lap, step.trace_id) == ("b", 2, 1, run.trace_id)
    assert step.context is context
    assert b"kept-out-of-the-record" not in run.to_json()
    with pytest.raises(WavetrailError, match="outside a node"):
        current()


def test_a_join_runs_with_the_other_parents_when_a_router_skips_one(go):
    graph = (
        Graph()
        .add_router("choose", lambda state: ["web", "index"], ["web", "index", "archive"])
        .add_node("merge", lambda state: {"sources": sorted(state)})
    )
    for source in ("web", "index", "archive"):
        graph.add_node(source, lambda state, source=source: {source: True}).add_edge(source, "merge")
    run = go(graph, {})
    assert run.path == [(1, "choose"), (2, "web"), (2, "index"), (3, "merge")]
    assert run["sources"] == ["index", "web"]
