"""What `show` and the findings make of real runs with subgraphs, fan-outs, resets and running ahead."""

import operator
import threading
import time

from tests.support.graphs import PATIENCE, failure, nothing, sketch, sync_run
from wavetrail import END, Graph, Limit, Retry, current
from wavetrail.insight.run_view import RunView


def words(result):
    return " ".join(result.stdout.split())


def resetting(write):
    """`peek` is outside the loop, and is listed first in the wave in which lap 2 begins."""
    graph = sketch(
        "start>wait>idle>peek start>write>note", {"notes": operator.add}, peek=nothing, write=write, note=note
    )
    graph.add_edge("note", "write", cond=lambda s: s["draft"] < 30).add_edge(
        "note", END, cond=lambda s: s["draft"] >= 30
    )
    return graph.set_loop("write", reset=["notes"]).run({"notes": []})


def note(state):
    return {"notes": ["n"]}


def test_a_subgraphs_steps_are_listed_under_it_with_each_change_once(wavetrail):
    Graph().add_node("outer", sketch("a>b", b=lambda s: {"x": 1})).run()
    shown = words(wavetrail("show"))

    assert shown.index("outer #0") < shown.index("a #0.0") < shown.index("b #0.1") < shown.index("+ x 1")
    assert shown.count("+ x 1") == 1


def test_a_reset_is_no_write_of_the_step_that_carries_it(wavetrail):
    run = resetting(lambda s: {"draft": 10 * current().lap + len(s["notes"])})
    writes = RunView(run.snapshot).field_named("notes").writes

    assert [step.node for step in run.steps if step.preset] == ["peek", "write"]
    assert run.findings == []
    assert [write.kind for write in writes] == ["input", *["appended", "reset"] * 2, "appended"]
    assert not any(write.overwritten_by for write in writes)
    assert "The loop reset `notes` just before this step." in words(wavetrail("show"))


def test_a_field_that_is_reset_and_added_to_in_one_step_is_recorded_as_it_was():
    graph = sketch("a>a", {"notes": operator.add}, a=lambda s: {"notes": [current().lap]})
    run = graph.set_loop("a", max_laps=3, reset=["notes"]).run({"notes": []})

    assert [run.state_at(step)["notes"] for step in range(3)] == [[1], [2], [3]]


def test_a_dead_end_after_a_fan_out_names_what_its_conditions_read(wavetrail):
    graph = sketch("a b").add_node("f", lambda s, item: item, each="xs", into="ys")
    graph.add_edge("f", "a", cond=lambda s: len(s["ys"]) > 5).add_edge("f", "b", cond=lambda s: not s["ys"])
    (finding,) = graph.run({"xs": [1, 2]}).findings

    assert (finding.step, "conditions on `ys`" in finding.what) == (1, True)
    assert "✗ a" in words(wavetrail("show", "--step", 1))


def test_a_router_says_what_decided_it(wavetrail):
    Graph().add_router("r", lambda s: s["mood"], {"calm": END}).run({"mood": "calm"})

    assert 'decided by mood = "calm"' in words(wavetrail("show", "--step", 0))


def test_a_fallbacks_own_error_is_not_counted_as_an_attempt(wavetrail):
    graph = Graph().add_node("a", lambda s: 1 / 0, retry=Retry(attempts=2, backoff=0), fallback=lambda s, e: int("x"))
    failure(sync_run, graph)
    shown = words(wavetrail("show", "--step", 0))

    assert "Attempt 2 of 2 failed" in shown
    assert "Failed after its fallback was called ValueError" in shown


def test_items_that_queued_behind_each_other_are_all_on_the_critical_path(wavetrail):
    graph = Graph().add_node("f", lambda s, item: time.sleep(0.002), each="xs", limit=Limit(concurrency=1))
    run = graph.run({"xs": [1, 2, 3]})

    assert [bar.critical for bar in RunView(run.snapshot).timing.bars] == [True] * 3
    assert words(wavetrail("show", "--time")).count("in a queue") == 1


def test_a_step_that_ran_ahead_of_a_failure_is_marked_and_its_wave_is_not_counted(wavetrail):
    begun = threading.Event()
    graph = Graph().add_node("slow", lambda s: begun.wait(PATIENCE) / 0, reads=[], writes=[])
    graph.add_node("a", nothing, reads=[], writes=[]).add_node("b", lambda s: begun.set(), reads=[], writes=[])
    failure(sync_run, graph.add_edge("a", "b"))
    shown = words(wavetrail("show"))

    assert "ran ahead" in shown
    assert "3 steps in 1 wave" in shown


def test_a_loop_that_exits_to_end_is_not_told_to_name_an_exit():
    advice = [sketch("a>a").set_loop("a", max_laps=5, exit_to=to).run().findings[0].fix for to in (None, END)]

    assert ["exit_to" in fix for fix in advice] == [True, False]
