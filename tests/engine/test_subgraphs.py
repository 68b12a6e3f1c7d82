"""Graphs as nodes, whether declared or returned at run time."""

import asyncio
import operator
import sys
import threading
from typing import TypedDict

import jsonpatch
import pytest

from tests.support.graphs import PATIENCE, both_ways, failure, nothing, sketch, waves
from tests.support.spans import collected
from wavetrail import END, Graph, GraphError, Replace, Retry, current, load, runs

NOTES = {"notes": operator.add}

declared_or_returned = pytest.mark.parametrize(
    "as_node", [lambda graph: graph, lambda graph: lambda s: graph], ids=["declared", "returned"]
)


def note(text):
    return lambda s: {"notes": [text]}


def nested(depth, innermost):
    graph = sketch(leaf=innermost)
    for _ in range(depth):
        graph = sketch(sub=graph)
    return graph


def patched(state, steps):
    return jsonpatch.apply_patch(state, [op for step in steps for op in step.patch])


def inner_states(run, position):
    """The recorded states in which a step's subgraph began and ended."""
    step = run.steps[position]
    base = patched(run.snapshot.input, run.steps[: position if step.base is None else step.base])
    first = jsonpatch.apply_patch(base, step.opening)
    return first, patched(first, step.steps)


@both_ways
@declared_or_returned
def test_a_subgraph_is_one_step_with_its_own_steps_inside(go, as_node):
    inner = sketch("x>y", x=lambda s: {"n": s["n"] + 1}, y=lambda s: {"n": s["n"] * 10})

    run = go(sketch("a>sub>b", a=lambda s: {"n": 1}, sub=as_node(inner), b=lambda s: {"seen": s["n"]}))

    assert (waves(run), run["seen"]) == ("a | sub | b", 20)
    step = run.steps[1]
    assert [(each.wave, each.node) for each in step.steps] == [(1, "x"), (2, "y")]
    assert (step.reads, step.writes) == (["n"], ["n"])
    assert [node.name for node in run.snapshot.graph.inside(step).nodes] == ["x", "y"]
    assert inner_states(run, 1) == ({"n": 1}, {"n": 20})


@both_ways
@declared_or_returned
def test_updates_pass_through_the_parents_reducers_once(go, as_node):
    inner = sketch("x>y", x=note("x"), y=lambda s: s["notes"].append(f"y saw {len(s['notes'])}"))

    run = go(sketch(reducers=NOTES, a=note("a"), sub=as_node(inner), b=note("b")), {"notes": ["given"]})

    assert run["notes"] == ["given", "a", "x", "y saw 2", "b"]
    assert inner_states(run, 1) == ({"notes": ["given"]}, {"notes": ["given", "x", "y saw 2"]})
    assert patched(run.snapshot.input, run.steps) == run.state


@both_ways
def test_a_reducer_that_only_the_subgraph_has_gives_the_parent_its_result(go):
    inner = sketch(reducers=NOTES, x=note("x"), y=note("y"))

    assert go(sketch(sub=inner), {"notes": ["given"]})["notes"] == ["given", "x", "y"]


@both_ways
def test_replace_and_del_reach_the_parent(go):
    inner = sketch("x>y>z", x=lambda s: {"notes": Replace(["x"])}, y=note("y"), z=lambda s: s.__delitem__("old"))

    assert go(sketch(reducers=NOTES, sub=inner), {"notes": ["given"], "old": 1}).state == {"notes": ["x", "y"]}


@both_ways
def test_what_a_loop_inside_has_reset_does_not_come_back_outside(go):
    inner = sketch(x=lambda s: {"notes": [current().lap]}).add_edge("x", "x")
    inner.set_loop("x", max_laps=3, reset="notes", converge=None, exit_to=END)

    assert go(sketch(reducers=NOTES, sub=inner), {"notes": [0]})["notes"] == [0, 3]


@both_ways
def test_fields_that_are_passed_through_do_not_conflict_with_a_sibling(go):
    inner = sketch("x>y", x=lambda s: {**s, "mine": 1}, y=lambda s: s)
    graph = sketch(reducers=NOTES, sub=inner, other=lambda s: {"doc": {"v": 2}, "notes": ["other"]})

    run = go(graph, {"doc": {"v": 1}, "notes": ["given"]})

    assert run.state == {"doc": {"v": 2}, "notes": ["given", "other"], "mine": 1}


@both_ways
def test_a_write_inside_conflicts_with_a_siblings(go):
    graph = sketch(sub=sketch(x=lambda s: {"v": 1}), other=lambda s: {"v": 2})

    assert "'sub' and 'other' ran in parallel" in str(failure(go, graph))


class Outer(TypedDict, total=False):
    docs: list
    results: list
    answer: str


class Inner(TypedDict, total=False):
    item: str
    answer: str
    scratch: list


def think(state):
    return {"scratch": sorted(state), "answer": state.get("item", "none").upper()}


@both_ways
def test_a_subgraph_with_a_schema_sees_only_its_fields_and_keeps_its_own(go):
    graph = Graph(state=Outer).add_node("sub", Graph(state=Inner).add_node("think", think))

    run = go(graph, {"docs": ["a"], "answer": ""})

    assert run.state == {"docs": ["a"], "answer": "NONE"}
    assert inner_states(run, 0)[1] == {"answer": "NONE", "scratch": ["answer"]}


@both_ways
def test_into_collects_all_that_an_items_subgraph_wrote(go):
    inner = Graph(state=Inner).add_node("think", think)

    run = go(Graph(state=Outer).add_node("sub", inner, each="docs", into="results"), {"docs": ["a", "b"]})

    results = [{"scratch": ["item"], "answer": "A"}, {"scratch": ["item"], "answer": "B"}]
    assert run.state == {"docs": ["a", "b"], "results": results}
    assert inner_states(run, 1)[0] == {"item": "b"}


@both_ways
def test_fan_outs_nest_on_a_single_slot(go):
    inner = Graph().add_node("cell", lambda s, cell: {"notes": [cell]}, each="item")
    graph = Graph(reducers=NOTES).add_node("row", inner, each="rows")

    run = go(graph, {"rows": [[1, 2], [], [3]]}, concurrency=1)

    assert run.state == {"rows": [[1, 2], [], [3]], "notes": [1, 2, 3]}


@both_ways
@declared_or_returned
def test_a_stop_inside_stops_what_follows_and_spares_other_branches(go, as_node):
    inner = sketch("x>x", x=lambda s: {"draft": "same"}).set_loop("x")

    run = go(sketch("sub>after other>more", sub=as_node(inner)))

    assert (run.status, waves(run), run.state) == ("stopped", "sub other | more", {"draft": "same"})
    assert [loop.reason for loop in run.steps[0].loops] == ["converged"]
    assert [finding.kind for finding in run.findings] == ["stalled_loop"]


@both_ways
@declared_or_returned
def test_a_failure_inside_is_the_nodes_and_drops_its_writes(go, as_node):
    inner = sketch("x>y", x=lambda s: {"half": 1}, y=lambda s: 1 / 0)

    error = failure(go, sketch(sub=as_node(inner)))

    assert "Node 'sub' failed in wave 1, inside its subgraph. Node 'y' raised ZeroDivisionError in wave 2" in str(error)
    assert isinstance(error.__cause__, ZeroDivisionError)
    assert error.run.state == {}
    assert [step.status for step in error.run.steps[0].steps] == ["ok", "error"]


@both_ways
@declared_or_returned
def test_a_retry_runs_the_subgraph_afresh_with_the_same_keys(go, as_node):
    keys = []

    def flaky(state):
        keys.append(current().key)
        if len(keys) == 1:
            raise ConnectionError

    inner = sketch("x>y", x=note("x"), y=flaky)
    run = go(Graph(reducers=NOTES).add_node("sub", as_node(inner), retry=Retry(backoff=0)), {"notes": []})

    assert (run["notes"], run.steps[0].attempts) == (["x"], 2)
    assert [step.status for step in run.steps[0].steps] == ["ok", "ok"]
    assert keys[0] == keys[1]


@both_ways
def test_a_time_limit_cancels_the_nodes_inside_and_a_fallback_stands_in(go):
    async def hang(state):
        await asyncio.sleep(PATIENCE)

    graph = Graph().add_node("sub", nested(2, hang), timeout=0.2, fallback=lambda s, error: {"late": True})

    run = go(graph)

    assert (run.state, run.steps[0].degraded) == ({"late": True}, "fallback")
    assert run.steps[0].steps[0].steps[0].steps[0].status == "cancelled"


def test_a_graph_that_is_returned_after_the_run_has_ended_does_not_run():
    over, ran = threading.Event(), threading.Event()

    def slow(state):
        over.wait(PATIENCE)
        return sketch(x=lambda s: ran.set())

    failure(Graph.run, sketch(slow=slow), timeout=0.05)
    over.set()

    assert not ran.wait(0.3)


@both_ways
@declared_or_returned
def test_sys_exit_inside_cancels_the_run_and_later_runs_work(go, as_node):
    graph = sketch(sub=as_node(sketch(x=lambda s: sys.exit(3))), other=nothing)

    with pytest.raises(SystemExit):
        go(graph, timeout=2)

    assert load("last").status == "cancelled"
    assert go(sketch(sub=sketch(x=nothing), other=nothing), timeout=2).status == "completed"


@both_ways
def test_subgraphs_go_fifty_deep(go):
    go(nested(50, lambda s: {"deep": True}))

    (run,) = runs()
    step, depth = run.steps[0], 0
    while step.steps:
        step, depth = step.steps[0], depth + 1
    assert (depth, step.node, run["deep"], run.findings) == (50, "leaf", True, [])


def test_the_check_refuses_deeper_ones_and_a_graph_inside_itself():
    with pytest.raises(GraphError, match="more than 50 deep"):
        nested(51, nothing).validate()
    graph = Graph()
    with pytest.raises(GraphError, match="contains itself"):
        graph.add_node("again", graph).validate()


@both_ways
def test_a_node_recurses_by_returning_its_own_graph(go):
    def count_down(state):
        if state["n"]:
            state["n"] -= 1
            return graph

    graph = sketch(down=count_down)

    assert go(graph, {"n": 50})["n"] == 0
    error = failure(go, graph, {"n": 51})
    assert "more than 50 deep. Make sure that the recursion ends" in str(error)
    assert len(str(error)) < 500
    assert error.run.status == "failed"


@both_ways
def test_a_returned_graph_is_checked(go):
    error = failure(go, sketch(plan=lambda s: Graph("made").add_node("x", nothing).add_edge("x", "typo")))

    assert isinstance(error.__cause__, GraphError)
    assert "'typo', which is not a node" in str(error)


@both_ways
@declared_or_returned
def test_spans_nest_as_the_graphs_do(go, as_node):
    with collected() as spans:

        def leaf(state):
            spans.tracer.start_span("call").end()

        go(sketch(sub=as_node(sketch(mid=as_node(sketch(leaf=leaf)))), other=nothing))

    top = "invoke_workflow g"
    assert spans.parents() == {top: None, "sub": top, "other": top, "mid": "sub", "leaf": "mid", "call": "leaf"}


def test_a_lone_sync_node_inside_runs_on_the_callers_thread():
    assert nested(3, lambda s: {"on": threading.get_ident()}).run()["on"] == threading.get_ident()


def test_a_loop_around_a_stopped_subgraph_was_cut_short_and_did_not_exit():
    inner = sketch("a>a", a=nothing).set_loop("a")
    outer = Graph().add_node("lead", nothing).add_node("expert", inner).add_edge("lead", "expert")

    run = outer.add_edge("expert", "lead").set_loop("lead", max_laps=3).run({})

    assert (run.status, [(loop.head, loop.reason) for loop in run.loops]) == ("stopped", [("lead", None)])
