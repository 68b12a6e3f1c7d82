"""Laps, and the guards that end a loop."""

import pytest

from tests.support.graphs import both_ways, failure, loops, sketch, waves
from wavetrail import END, GraphError, current

pytestmark = both_ways


def count(state):
    return {"n": state.get("n", 0) + 1}


def retrying(work, paths=""):
    """`work` and `check` go round until the state is `ok`, and then `done` runs."""
    graph = sketch(f"work>check done {paths}", work=work)
    graph.add_edge("check", "work", cond=lambda s: not s.get("ok"))
    return graph.add_edge("check", "done", cond=lambda s: s.get("ok"))


def test_a_loop_that_leaves_by_its_own_edge_on_its_last_lap_has_exited(go):
    run = go(retrying(lambda s: {"ok": current().lap == 2}).set_loop("work", max_laps=2))

    assert (run.status, loops(run)) == ("completed", [("work", 2, "exited")])
    assert [step.lap for step in run.steps] == [1, 1, 2, 2, 1]


def test_a_stopped_loop_takes_no_false_edge_and_other_branches_finish(go, caplog):
    run = go(retrying(count, "a>b>c>d>e>f").set_entry("work", "a").set_loop("work", max_laps=2))

    assert (run.status, loops(run)) == ("stopped", [("work", 2, "max_laps")])
    assert waves(run) == "work a | check b | work c | check d | e | f"
    (warning,) = caplog.messages
    assert all(part in warning for part in ("work ⇄ check", "max_laps", "exit_to="))


@pytest.mark.parametrize(("work", "laps", "reason"), [(count, 4, "max_laps"), (lambda s: {"n": 1}, 3, "converged")])
def test_a_stopped_loop_goes_to_exit_to_and_the_run_completes(go, caplog, work, laps, reason):
    run = go(retrying(work, "escalate").set_loop("work", max_laps=4, exit_to="escalate"))

    assert (run.status, loops(run), caplog.messages) == ("completed", [("work", laps, reason)], [])
    assert run.path[-1] == (2 * laps + 1, "escalate")


def test_exit_to_is_not_taken_by_a_loop_that_exits(go):
    graph = retrying(lambda s: {"ok": True}, "escalate").set_loop("work", exit_to="escalate")

    assert waves(go(graph)) == "work | check | done"


def test_the_fuse_names_the_loop_its_conditions_fields_and_the_way_past_it(go):
    error = failure(go, retrying(count))

    assert loops(error.run) == [("work", 100, "fuse")]
    assert all(part in str(error) for part in ("work ⇄ check", "'ok'", "max_laps=", "max_waves="))


def test_max_laps_or_max_waves_takes_the_place_of_the_fuse(go):
    graph = retrying(lambda s: count(s) | {"ok": s.get("n") == 109})

    assert go(graph, max_waves=221)["n"] == 110
    assert "max_waves of 220, with 'done' still to run" in str(failure(go, graph, max_waves=220))
    assert go(graph.set_loop("work", max_laps=110))["n"] == 110


def test_a_long_chain_is_no_loop_and_blows_no_fuse(go):
    assert len(go(sketch(">".join(f"n{i}" for i in range(100)))).path) == 100


def test_a_lap_drains_before_the_next_begins(go):
    graph = sketch("a>a a>b>c>a", a=count).set_loop("a", max_laps=2, exit_to=END)

    assert waves(go(graph)) == "a | b | c | a | b | c"


def test_an_inner_loop_counts_afresh_on_each_entry(go):
    graph = sketch("outer>inner>inner tail>outer", inner=count).set_entry("outer")
    graph.set_loop("inner", max_laps=3, exit_to="tail").set_loop("outer", max_laps=2, exit_to=END)

    assert loops(go(graph)) == [("outer", 2, "max_laps"), ("inner", 3, "max_laps"), ("inner", 3, "max_laps")]


def test_a_busy_neighbour_does_not_hide_a_stalled_loop(go):
    graph = sketch("idle>idle busy>busy", busy=count).set_entry("idle", "busy")
    graph.set_loop("idle", max_laps=6).set_loop("busy", max_laps=6)

    assert sorted(loops(go(graph))) == [("busy", 6, "max_laps"), ("idle", 2, "converged")]


def test_a_second_set_loop_never_drops_the_first_ones_bound_in_silence(go):
    graph = sketch("a>a", a=count).set_loop("a", max_laps=3).set_loop("a", exit_to=END)
    try:
        outcome = loops(go(graph))
    except GraphError:
        outcome = "refused"

    assert outcome in ([("a", 3, "max_laps")], "refused")
