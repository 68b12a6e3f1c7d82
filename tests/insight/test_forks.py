"""A fork's record begins in the middle of a run."""

import pytest

from tests.support.command_graphs import essay
from wavetrail import Graph
from wavetrail.insight.compare import compare, summary
from wavetrail.insight.compare.overlay import overlay
from wavetrail.insight.coverage import coverage
from wavetrail.insight.laps import loop_runs
from wavetrail.insight.replay import replay


@pytest.fixture
def parent():
    """`plan`, four laps of `write` and `review`, and `publish`."""
    return essay.run({"word": "a", "length": 4})


def names(found):
    return [(row.a and row.a.name, row.b and row.b.name) for row in found.rows if row.kind != "before_fork"]


@pytest.mark.parametrize("step", range(10))
def test_a_fork_with_no_edit_is_the_same_as_its_parent(parent, step):
    fork = essay.fork(parent.id, step=step)
    found = compare(fork.snapshot, parent.snapshot)
    assert found.same
    assert names(found) == [(str(at - step), str(at)) for at in range(step, 10)]
    assert compare(parent.snapshot, fork.snapshot).same
    assert {node["side"] for node in overlay(found)["nodes"]} == {"both"}
    assert fork.findings == []
    assert [*summary.context(found)] == [f"A is a fork from step {step} of B."]


def test_an_edit_parts_the_paths_in_the_lap_where_it_matters(parent):
    found = compare(essay.fork(parent.id, step=4, edit={"length": 3}).snapshot, parent.snapshot)
    assert summary.headline(found) == "The paths part at `review` in lap 3: A went to `publish`, and B went to `write`."
    assert next(summary.context(found)) == "A is a fork from step 4 of B, with `length` edited."


def test_a_fork_lines_up_with_a_sibling_and_with_a_stranger(parent):
    early, late = (essay.fork(parent.id, step=step).snapshot for step in (2, 5))
    assert names(compare(late, early)) == [(str(at), str(at + 3)) for at in range(5)]
    assert compare(early, late).same
    assert compare(late, essay.run({"word": "a", "length": 4}).snapshot).same


def test_a_fork_that_is_still_going_has_not_parted_by_being_behind(parent):
    fork = essay.fork(parent.id, step=3).snapshot
    going = fork.model_copy(update={"status": "running", "steps": fork.steps[:2]})
    assert summary.headline(compare(going, parent.snapshot)) == "The steps are the same so far."


def test_a_step_that_only_ran_ahead_is_no_divergence(parent):
    run = parent.snapshot
    hasty = run.model_copy(update={"steps": [*run.steps[:-1], run.steps[-1].model_copy(update={"ahead": True})]})
    assert compare(hasty, run.model_copy(update={"steps": run.steps[:-1]})).divergence is None


@pytest.mark.parametrize("step", [3, 4])
def test_a_fork_keeps_its_parents_lap_numbers(parent, step):
    fork = essay.fork(parent.id, step=step).snapshot
    assert [lap.number for lap in loop_runs(fork)[0].laps] == [2, 3, 4]
    assert [wave["lap"]["number"] for wave in replay(fork)["waves"][:-1]] == [one.lap for one in fork.steps[:-1]]


def test_a_forks_path_starts_at_its_first_step(parent):
    assert coverage(essay.fork(parent.id, step=4).snapshot).entries == ["review"]


def test_half_a_lap_is_not_blamed_for_what_the_other_half_writes():
    graph = (
        Graph()
        .add_node("count", lambda state: {"n": state["n"] + 2})
        .add_node("check", lambda state: None)
        .add_edge("count", "check")
        .add_edge("check", "count", cond=lambda state: state["n"] < 100)
        .set_loop("count", max_laps=2)
    )
    fork = graph.fork(graph.run({"n": 0}).id, step=3)
    assert [finding.kind for finding in fork.findings] == ["lap_limit"]


def test_a_reset_at_the_forked_step_is_no_difference_of_input():
    graph = Graph().add_node("a", lambda state: {"n": state["n"] + 2, "laps": state["laps"] + 1})
    graph.add_edge("a", "a", cond=lambda state: state["laps"] < 3).set_loop("a", reset=["n"])
    parent = graph.run({"n": 0, "laps": 0})
    assert compare(graph.fork(parent.id, step=1).snapshot, parent.snapshot).same
