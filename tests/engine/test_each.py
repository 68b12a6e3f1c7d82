"""`each` and `into`: a step for every item of a list."""

import asyncio
import operator
import threading
import tracemalloc

import pytest

from tests.support.graphs import PATIENCE, both_ways, failure, nothing, sketch, waves
from wavetrail import END, Graph, Retry, current


def double(state, item):
    return item * 2


def fan_out(fn=double, *, into="out", reducers=None, **options):
    return Graph(reducers=reducers).add_node("work", fn, each="items", into=into, **options)


@both_ways
def test_each_item_is_a_step_of_one_wave_and_the_edges_fire_once(go):
    graph = fan_out().add_node("total", lambda s: {"total": sum(s["out"])}).add_edge("work", "total")

    run = go(graph, {"items": [1, 2, 3]})

    assert (run["out"], run["total"]) == ([2, 4, 6], 12)
    assert waves(run) == "work work work | total"
    assert [(step.item, step.edges) for step in run.steps] == [(0, []), (1, []), (2, [0]), (None, [])]
    assert run.steps[-1].after == [2]
    assert run.state_at(1)["out"] == [2, 4]


@both_ways
def test_results_keep_the_order_of_the_items_whichever_finishes_first(go):
    finished = [threading.Event() for _ in range(4)]

    def last_first(state, item):
        assert item == 3 or finished[item + 1].wait(PATIENCE)
        finished[item].set()
        return item

    assert go(fan_out(last_first), {"items": [0, 1, 2, 3]})["out"] == [0, 1, 2, 3]


@both_ways
def test_with_no_items_the_list_is_emptied_and_the_edges_still_fire(go):
    graph = fan_out().add_node("next", nothing).add_edge("work", "next", cond=lambda s: s["out"] == [])

    run = go(graph, {"items": [], "out": ["stale"]})

    assert waves(run) == "work | next"
    assert (run["out"], run.steps[0].item) == ([], None)


@both_ways
def test_into_starts_afresh_unless_it_has_a_reducer(go):
    state = {"items": [1, 2], "out": [0]}

    assert go(fan_out(), state)["out"] == [2, 4]
    assert go(fan_out(reducers={"out": operator.add}), state)["out"] == [0, 2, 4]
    assert go(fan_out(into="items"), state)["items"] == [2, 4]


@both_ways
def test_into_keeps_lists_dicts_and_none_as_single_values(go):
    items = [[1, 2], {"a": 1}, None, []]

    assert go(fan_out(lambda s, item: item), {"items": items})["out"] == items


@both_ways
def test_an_items_edits_reach_neither_the_list_nor_another_item(go):
    def edit(state, item):
        item.append("edited")
        return [item, current().item]

    shared = ["given"]
    run = go(fan_out(edit), {"items": [shared, shared]})

    assert run["items"] == [["given"], ["given"]]
    assert run["out"] == [[["given", "edited"], ["given"]]] * 2


@both_ways
def test_without_into_items_return_updates(go):
    graph = fan_out(lambda s, item: {"sum": item, "seen": True}, into=None, reducers={"sum": operator.add})

    assert go(graph, {"items": (1, 2, 3)}).state == {"items": (1, 2, 3), "sum": 6, "seen": True}


@both_ways
def test_items_that_disagree_on_a_field_are_told_about_into(go):
    error = failure(go, fan_out(lambda s, item: {"best": item}, into=None), {"items": [1, 2]})

    assert "The items of 'work' ran in parallel and wrote different values to 'best'" in str(error)
    assert "into=" in str(error)


@both_ways
def test_into_conflicts_with_a_sibling_that_writes_the_same_field(go):
    error = failure(go, fan_out().add_node("other", lambda s: {"out": ["mine"]}), {"items": [1, 2]})

    assert "'work' and 'other' ran in parallel" in str(error)


@both_ways
def test_the_next_node_follows_from_every_item_and_may_overwrite_any(go):
    graph = fan_out(lambda s, item: {item: "draft"}, into=None)
    graph.add_node("edit", lambda s: {"a": "final"}).add_edge("work", "edit")

    assert go(graph, {"items": ["a", "b"]})["a"] == "final"


@both_ways
@pytest.mark.parametrize(
    ("state", "found"),
    [
        ({"items": "abc"}, "holds a str"),
        ({"items": {"a": 1}}, "holds a dict"),
        ({"items": {"a", "b"}}, "holds a set"),
        ({"items": None}, "holds a NoneType"),
    ],
)
def test_each_refuses_what_is_not_items_in_an_order(go, state, found):
    assert f"each= names 'items', which {found}" in str(failure(go, fan_out(), state))


@both_ways
def test_after_an_item_fails_no_more_start(go):
    error = failure(go, fan_out(lambda s, item: 1 / item), {"items": [1, 0, 2, 3]}, concurrency=1)

    assert "Node 'work' (item 1) raised ZeroDivisionError" in str(error)
    assert [step.status for step in error.run.steps] == ["ok", "error"]
    assert error.run.state["out"] == [1]


@both_ways
@pytest.mark.parametrize("stale", [["stale"], None])
def test_when_the_first_item_fails_the_others_are_not_added_to_an_old_result(go, stale):
    error = failure(go, fan_out(lambda s, item: 4 / item), {"items": [0, 1, 2], "out": stale})

    assert [step.status for step in error.run.steps] == ["error", "ok", "ok"]
    assert error.run.state["out"] == [4, 2]


@both_ways
def test_each_item_has_its_own_retries_key_and_fallback(go):
    keys = {}

    def flaky(state, item):
        keys.setdefault(item, set()).add(current().key)
        if current().attempt < item:
            raise ConnectionError
        return item

    graph = fan_out(flaky, retry=Retry(attempts=2, backoff=0), fallback=lambda s, error: -current().item)
    run = go(graph, {"items": [1, 2, 3]})

    assert run["out"] == [1, 2, -3]
    assert [(step.attempts, step.degraded) for step in run.steps] == [(1, None), (2, None), (2, "fallback")]
    assert [len(each) for each in keys.values()] == [1, 1, 1]
    assert len(set.union(*keys.values())) == 3


@both_ways
def test_a_condition_is_tested_once_on_all_the_results(go):
    seen = []

    async def enough(state):
        seen.append(list(state["out"]))
        return True

    run = go(fan_out().add_edge("work", END, cond=enough), {"items": [1, 2, 3]})

    assert seen == [[2, 4, 6]]
    assert [step.condition_reads for step in run.steps] == [[], [], ["out"]]


@both_ways
def test_a_condition_that_raises_is_named(go):
    error = failure(go, fan_out().add_edge("work", END, cond=lambda s: s["nope"]), {"items": [1, 2]})

    assert "The condition on work → END raised KeyError" in str(error)


@both_ways
def test_a_fan_out_can_loop(go):
    graph = fan_out(into="items").add_edge("work", "work", cond=lambda s: sum(s["items"]) < 20)

    run = go(graph, {"items": [1, 2]})

    assert run["items"] == [8, 16]
    assert [step.lap for step in run.steps] == [1, 1, 2, 2, 3, 3]


@both_ways
def test_async_items_run_at_once_up_to_the_runs_concurrency(go):
    running, most = set(), []

    async def work(state, item):
        running.add(item)
        await asyncio.sleep(0.01)
        most.append(len(running))
        running.remove(item)

    go(fan_out(work), {"items": list(range(12))}, concurrency=4)

    assert 1 < max(most) <= 4


@both_ways
def test_five_thousand_items_take_few_threads(go):
    before, threads = threading.active_count(), []

    def work(state, item):
        threads.append(threading.active_count())
        return item

    run = go(fan_out(work), {"items": list(range(5_000))}, concurrency=8)

    assert run["out"] == list(range(5_000))
    assert max(threads) <= before + 2 * 8  # A thread that has reported its step may not be idle yet.
    assert len(run.to_json()) < 5_000 * 500


@pytest.mark.parametrize("inside", [False, True], ids=["condition", "subgraph"])
def test_a_growing_list_is_not_kept_once_for_each_item(inside):
    graph = fan_out(reducers={"out": operator.add})
    graph = sketch(reducers={"out": operator.add}, sub=graph) if inside else graph.add_edge("work", END, cond=bool)
    state = {"items": list(range(500)), "out": [0] * 30_000}

    tracemalloc.start()
    try:
        graph.run(state)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 40e6  # A version of the list for each item would take 120 MB.


@both_ways
def test_join_any_runs_on_every_trigger_and_its_runs_are_in_sequence(go):
    graph = sketch("a>b")
    graph.add_node("c", nothing).add_node("log", lambda s: {"n": s["n"] + 1}, join="any")
    graph.add_edge("b", "log").add_edge("c", "log")

    run = go(graph, {"n": 0})

    assert waves(run) == "a c | b log | log"
    assert run["n"] == 2


@both_ways
def test_join_any_runs_once_for_the_triggers_of_one_wave(go):
    graph = sketch(a=nothing, b=nothing).add_node("log", nothing, join="any")

    run = go(graph.add_edge("a", "log").add_edge("b", "log"))

    assert waves(run) == "a b | log"
    assert run.steps[-1].after == [0, 1]
