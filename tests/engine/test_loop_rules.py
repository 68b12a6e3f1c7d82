"""`reset`, `poll_interval`, and the rules of loops inside loops."""

import asyncio
import operator
import time
from itertools import pairwise

import pytest

from tests.support.graphs import both_ways, failure, loops, sketch
from wavetrail import END, GraphError, Plateau, Repeating, Unchanged, current


def watching(seen, field, update):
    def node(state):
        seen.append(state.get(field, "absent"))
        return update(current().lap)

    return node


@both_ways
@pytest.mark.parametrize("reducers", [None, {"notes": operator.add}], ids=["plain", "with a reducer"])
@pytest.mark.parametrize("entered_with", [["given"], "absent"])
def test_each_lap_finds_a_reset_field_as_the_loop_was_entered(go, reducers, entered_with):
    seen = []
    graph = sketch("a>b>a", reducers, a=watching(seen, "notes", lambda lap: {"notes": [lap], "n": lap}))
    graph.set_loop("a", max_laps=3, reset="notes", exit_to=END)
    run = go(graph, {} if entered_with == "absent" else {"notes": entered_with})

    assert seen == [entered_with] * 3
    assert run["notes"][-1] == 3
    assert run.state_at(len(run.steps) - 1) == run.state


def test_a_reset_is_recorded_with_the_step_that_follows_it():
    graph = sketch("a>b>a", b=lambda s: {"error": "bad", "n": current().lap}).set_entry("a")
    run = graph.set_loop("a", max_laps=2, reset=["error"], exit_to=END).run({"error": None})

    assert [(list(step.preset), step.patch) for step in run.steps if step.node == "a"] == [
        ([], []),
        (["error"], [{"op": "replace", "path": "/error", "value": None}]),
    ]


@pytest.mark.parametrize(
    ("gain", "converge", "ending"),
    [
        (lambda lap: ["same"], Unchanged(), (3, "converged")),
        (lambda lap: [lap], Unchanged(), (6, "max_laps")),
        (lambda lap: [lap], Repeating("notes"), (6, "max_laps")),
    ],
)
def test_detectors_judge_what_a_lap_left_before_it_is_reset(gain, converge, ending):
    graph = sketch("a>a", {"notes": operator.add}, a=lambda s: {"notes": gain(current().lap)})
    run = graph.set_loop("a", max_laps=6, reset="notes", converge=converge, exit_to=END).run({"notes": []})

    assert loops(run) == [("a", *ending)]


def polling(ready_in, **rules):
    graph = sketch(check=lambda s: {"ready": current().lap >= ready_in}).set_loop("check", **rules)
    return graph.add_edge("check", "check", cond=lambda s: not s["ready"]).add_edge("check", END, lambda s: s["ready"])


@both_ways
def test_a_poller_sleeps_between_laps_and_may_stand_still(go):
    starts = []
    run = go(polling(5, poll_interval=0.02, max_laps=9), on_node=lambda *_: starts.append(time.monotonic()))

    assert (loops(run), run.findings) == ([("check", 5, "exited")], [])
    assert min(later - earlier for earlier, later in pairwise(starts)) >= 0.019


@pytest.mark.parametrize(("ready_in", "reason"), [(1, "exited"), (2, "max_laps")])
def test_a_poller_sleeps_neither_before_its_first_lap_nor_after_its_last(ready_in, reason):
    run = polling(ready_in, poll_interval=3600, max_laps=1).run(timeout=10)

    assert loops(run) == [("check", 1, reason)]


def test_a_poller_takes_a_detector_that_it_is_given():
    assert loops(polling(9, poll_interval=0, max_laps=9, converge=Unchanged()).run()) == [("check", 3, "converged")]


@both_ways
def test_the_runs_timeout_cuts_a_pollers_sleep_short(go):
    assert loops(failure(go, polling(9, poll_interval=3600, max_laps=9), timeout=0.2).run)[0][0] == "check"


def test_a_sleeping_poller_leaves_the_event_loop_free_and_can_be_cancelled():
    async def main():
        polled = asyncio.Event()
        task = asyncio.create_task(polling(9, poll_interval=3600, max_laps=9).arun(on_node=lambda *_: polled.set()))
        await polled.wait()
        await asyncio.sleep(0.01)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())


@pytest.mark.parametrize(
    ("rules", "fault"),
    [
        ({"poll_interval": 1}, "max_laps"),
        ({"poll_interval": -1, "max_laps": 2}, "poll_interval"),
        ({"poll_interval": "2s", "max_laps": 2}, "poll_interval"),
    ],
)
def test_a_poller_needs_a_bound_and_a_number_of_seconds(rules, fault):
    with pytest.raises(GraphError, match=fault):
        polling(1, **rules).validate()


def nested(outer, inner, **rules):
    graph = sketch("outer>inner>inner review>outer", outer=outer, inner=inner).set_entry("outer")
    return graph.set_loop("outer", max_laps=2, exit_to=END).set_loop("inner", exit_to="review", **rules)


@both_ways
def test_an_inner_loop_resets_to_its_latest_entry(go):
    seen = []
    inner = watching(seen, "draft", lambda lap: {"draft": f"edit {lap}"})
    go(nested(lambda s: {"draft": f"plan {current().lap}"}, inner, max_laps=2, reset="draft"))

    assert seen == ["plan 1", "plan 1", "plan 2", "plan 2"]


def test_an_inner_detector_forgets_the_stay_before():
    graph = nested(lambda s: None, lambda s: {"score": min(current().lap, 3)}, converge=Plateau("score"))

    assert sorted(loops(graph.run())) == [("inner", 5, "converged")] * 2 + [("outer", 2, "max_laps")]


def test_an_outer_function_is_given_whole_outer_laps():
    pairs = []
    graph = nested(lambda s: None, lambda s: {"n": s["n"] + 1}, max_laps=3)
    graph.set_loop("outer", converge=lambda before, after: pairs.append((before["n"], after["n"]))).run({"n": 0})

    assert pairs == [(0, 3), (3, 6)]
