"""The graph check: each fault is found before a node runs, and comes with its fix."""

from typing import TypedDict

import pytest

from tests.support.graphs import both_ways, nothing, sketch, waves
from wavetrail import END, Graph, GraphError, Unchanged, runs


async def async_pair(first, second):
    return False


class State(TypedDict):
    draft: str


def node(fn=nothing, state=None, **options):
    return Graph(state=state).add_node("a", fn, **options)


FAULTS = {
    "a number for retry": (node(retry=3), "Retry(attempts=3)"),
    "a number for limit": (node(limit=3), "Limit(concurrency=4)"),
    "no time": (node(timeout=0), "seconds above 0"),
    "a fallback without the error": (node(fallback=nothing), "fn(state, error)"),
    "an unknown join": (node(join="first"), "'all' or 'any'"),
    "each without an item": (node(each="xs"), "fn(state, item)"),
    "a list for each": (node(each=["xs"]), "name of one field"),
    "into without each": (node(into="xs"), "there is no each="),
    "a number for reads": (node(reads=3), "names of fields"),
    "a read that the schema lacks": (node(state=State, reads="darft"), "Did you mean 'draft'?"),
    "a write that the schema lacks": (node(state=State, writes="x"), "'a' writes 'x', which State does not have"),
    "a reset that the schema lacks": (node(state=State).add_edge("a", "a").set_loop("a", reset="x"), "reset="),
    "endless polling": (sketch("a>a").set_loop("a", poll_interval=1), "needs max_laps"),
    "no nodes": (Graph(), "add_node"),
    "a name used twice": (sketch("a").add_node("a", nothing), "Two nodes are named 'a'"),
    "a name that is no text": (sketch("a").add_node(nothing, nothing), "add_node('name', fn)"),
    "a misspelt target": (sketch("a>write").add_edge("a", "wirte"), "Did you mean 'write'?"),
    "an unknown source": (sketch("a").add_edge("zzz", END), "'zzz', which is not a node"),
    "END as text": (sketch("a").add_edge("a", "END"), "wavetrail.END"),
    "a list of sources": (sketch("a b c").add_edge(["a", "b"], "c"), "one edge for each branch"),
    "an unknown entry": (sketch("a").set_entry("zzz"), "set_entry names 'zzz'"),
    "a list of entries": (sketch("a").set_entry(["a"]), "set_entry('a', 'b')"),
    "an unreachable node": (sketch("a b").set_entry("a"), "'b' cannot be reached"),
    "a node that is no function": (sketch(a={"x": 1}), "of type dict"),
    "a node without a parameter": (sketch(a=lambda: None), "fn(state)"),
    "a condition that is no function": (sketch("a").add_edge("a", END, cond=True), "condition on a → END"),
    "a reducer of one value": (sketch("a", {"x": len}), "reducer of 'x'"),
    "an async reducer": (sketch("a", {"x": async_pair}), "reducer of 'x'"),
    "an endless loop": (sketch("a>b>a"), "set_loop('a', max_laps="),
    "an endless loop with a way out": (sketch("a>b>a").add_edge("b", END, cond=bool), "can never end"),
    "set_loop with no loop": (sketch("a>b").set_loop("a"), "no loop"),
    "set_loop off the head": (sketch("a>b>a").set_loop("a").set_loop("b"), "Write set_loop('a')"),
    "no laps": (sketch("a>a").set_loop("a", max_laps=0), "1 or more"),
    "an unknown exit_to": (sketch("a>a").set_loop("a", exit_to="zzz"), "exit_to of the loop at 'a' names 'zzz'"),
    "a list for exit_to": (sketch("a>a").set_loop("a", exit_to=["b"]), "exit_to"),
    "exit_to inside the loop": (sketch("a>b>a").set_loop("a", exit_to="b"), "leads back into that loop"),
    "a detector's class": (sketch("a>a").set_loop("a", converge=Unchanged), "Unchanged()"),
    "converge of one state": (sketch("a>a").set_loop("a", converge=lambda s: True), "converge="),
    "an async converge": (sketch("a>a").set_loop("a", converge=async_pair), "converge="),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_reported_with_its_fix(fault):
    graph, told = FAULTS[fault]
    with pytest.raises(GraphError) as caught:
        graph.validate()

    assert told in str(caught.value)


@both_ways
def test_one_error_lists_every_fault_before_any_node_runs(go):
    ran = []
    graph = sketch("a>b>a island", a=ran.append).set_entry("a").add_edge("a", "zzz")
    with pytest.raises(GraphError) as caught:
        go(graph)

    assert len(caught.value.faults) == 3
    assert all(fault in str(caught.value) for fault in caught.value.faults)
    assert ran == runs() == []


def test_a_chain_longer_than_the_recursion_limit_is_checked():
    graph = sketch(">".join(f"n{i}" for i in range(3000)))

    assert graph.validate() is graph


def test_the_entries_are_the_nodes_that_no_edge_enters():
    assert waves(sketch("last a>last b>last").run()) == "a b | last"


def test_if_edges_enter_every_node_the_first_added_is_the_entry():
    assert waves(sketch("b a>b").add_edge("b", "a", cond=lambda s: False).run()) == "b"


def test_a_graph_can_be_changed_after_it_has_run():
    graph = sketch("a")
    graph.run()

    assert waves(graph.add_node("b", nothing).add_edge("a", "b").run()) == "a | b"


def test_a_read_that_nothing_can_supply_is_found_before_the_run():
    graph = node(reads="topic", writes=[]).add_node("b", nothing, writes="topic").add_edge("a", "b")
    with pytest.raises(GraphError, match=r"'a' reads 'topic'.*Did you mean 'topci'"):
        graph.run({"topci": 1})

    assert runs() == []
    assert graph.run({"topic": 1}).status == "completed"


@pytest.mark.parametrize("writes", [None, "topic"])
def test_an_earlier_node_may_supply_a_read(writes):
    graph = node(writes=writes).add_node("b", nothing, reads="topic").add_edge("a", "b")

    assert graph.run().status == "completed"
