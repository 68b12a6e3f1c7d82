"""Cyclic or very deep state breaks neither a run nor what reads its record, at any depth of subgraphs."""

from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from wavetrail import Graph, Repeating, Unchanged, load, node, workflow
from wavetrail.cli import main
from wavetrail.record.journal import MAX_NESTING


@dataclass
class Link:
    next: object


def wrapped(times, wrap):
    value = "plum-tree-4711"
    for _ in range(times):
        value = wrap(value)
    return value


def ring():
    value = {"others": []}
    value["others"].append(Link(value))
    return value


VALUES = {
    "lists": lambda: wrapped(3000, lambda value: [value]),
    "dicts": lambda: wrapped(190, lambda value: {"k": value}),
    "tuples": lambda: wrapped(3000, lambda value: (value,)),
    "objects": lambda: wrapped(3000, Link),
    "number keys": lambda: wrapped(300, lambda value: {1: value}),
    "ring": ring,
}


@pytest.mark.parametrize("depth", [0, MAX_NESTING])
@pytest.mark.parametrize("kind", VALUES)
def test_a_loop_over_it_runs_and_can_be_shown(kind, depth):
    def write(state):  # The key is a secret that is recognised late, so the whole record is gone over again.
        return {"history": [*state["history"], VALUES[kind]()], "api_key": "plum-tree-4711"}

    graph = Graph().add_node("write", write).add_edge("write", "write", cond=lambda state: len(state["history"]) < 2)
    graph.set_loop("write", converge=[Unchanged(), Repeating("history")])
    for _ in range(depth):
        graph = Graph().add_node("inner", graph)
    run = graph.run({"given": VALUES[kind](), "history": []}, tags={"tag": VALUES[kind]()})
    assert len(run["history"]) == len(load(run.id)["history"]) == 2
    for command in ["show", "last"], ["export", "last", "--format", "html"], ["diff", "last", "last"]:
        assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0


@pytest.mark.parametrize("kind", VALUES)
def test_a_watched_workflow_keeps_its_result(kind):
    value = VALUES[kind]()
    store = node(lambda state: state.update(kept=value), name="store")

    @workflow
    def watched(state):
        store(state)
        return state

    assert watched({"given": value})["kept"] is value
    assert [*load("last").state] == ["given", "kept"]


def test_parts_that_are_shared_at_every_level_are_not_written_along_every_path():
    lattice = wrapped(60, lambda value: (value, value))
    run = Graph().add_node("a", lambda state: {"lattice": lattice}).run({})
    assert run.status == "completed"
    assert b'"met before"' in run.to_json()
