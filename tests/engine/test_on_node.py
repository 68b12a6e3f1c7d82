"""The hook that is told of each step."""

import asyncio

from tests.support.graphs import both_ways, failure, sketch

pytestmark = both_ways


def test_the_hook_gets_each_step_in_order_with_the_states_around_it(go):
    calls = []
    graph = sketch("a>b a>c", a=lambda s: {"a": 1}, b=lambda s: {"b": 1}, c=lambda s: {"c": 1})
    go(graph, on_node=lambda *call: calls.append(call))

    assert calls == [
        (1, "a", {}, {"a": 1}),
        (2, "b", {"a": 1}, {"a": 1, "b": 1}),
        (2, "c", {"a": 1, "b": 1}, {"a": 1, "b": 1, "c": 1}),
    ]


def test_an_async_hook_is_awaited_before_the_next_wave(go):
    told = []

    async def hook(wave, name, before, after):
        await asyncio.sleep(0)
        told.append(name)

    assert go(sketch("a>b", b=lambda s: {"told": told}), on_node=hook)["told"] == ["a"]


def test_states_that_the_hook_keeps_do_not_change_later(go):
    kept = []
    graph = sketch("a>b", a=lambda s: s["log"].append("a"), b=lambda s: s["log"].append("b"))
    run = go(graph, {"log": []}, on_node=lambda wave, name, before, after: kept.append(after))
    run["log"].clear()

    assert kept == [{"log": ["a"]}, {"log": ["a", "b"]}]


def test_the_hook_cannot_edit_the_run(go):
    graph = sketch("a>b", b=lambda s: {"saw": len(s["log"])})
    run = go(graph, {"log": []}, on_node=lambda wave, name, before, after: after["log"].append("hook"))

    assert run.state == {"log": [], "saw": 0}


def test_a_hook_that_raises_gets_one_warning_and_the_run_goes_on(go, caplog):
    run = go(sketch("a>b"), on_node=lambda *call: 1 / 0)

    assert run.status == "completed"
    (warning,) = caplog.messages
    assert "on_node raised ZeroDivisionError" in warning


def test_the_hook_hears_of_a_failed_nodes_siblings_but_not_of_it(go):
    told = []
    failure(go, sketch("good", bad=lambda s: 1 / 0), on_node=lambda wave, name, *states: told.append(name))

    assert told == ["good"]
