"""Plain Python is recorded truly, and behaves as it did."""

import asyncio
import gc
import inspect
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pytest

from tests.support.spans import collected
from wavetrail import WavetrailError, instrument, laps, load, node, runs, workflow
from wavetrail.adapters.plain.body import Body


def changed(run):
    return [(step.wave, step.node, [op["path"] for op in step.patch]) for step in run.steps]


@node
def edit(s):
    s["a"] = 1


@node
def update(s):
    return {"b": 2}


@node
def whole(s):
    return {**s, "c": 3}


def test_each_way_to_change_the_state_goes_to_the_step_that_made_it():
    @workflow
    def main(s):
        edit(s)
        s.update(update(s))
        s["mine"] = 0
        return whole(s)

    assert main({"x": 0}) == load("last").state
    assert changed(load("last")) == [
        (1, "edit", ["/a"]),
        (2, "update", ["/b"]),
        (3, "(before whole)", ["/mine"]),
        (4, "whole", ["/c"]),
    ]


def test_gathered_nodes_share_a_wave_and_keep_their_own_edits():
    @node
    async def write(s, field):
        await asyncio.sleep(0)
        s[field] = 1
        await asyncio.sleep(0)

    @workflow
    async def main(s):
        await asyncio.gather(write(s, "p"), write(s, "q"))
        edit(s)

    asyncio.run(main({}))
    assert changed(load("last")) == [(1, "write", ["/p"]), (1, "write", ["/q"]), (2, "edit", ["/a"])]


def test_two_workflows_that_share_a_pool_and_a_state_keep_their_own_steps():
    both, state = threading.Barrier(2), {}

    def main(s, name):
        both.wait()
        list(pool.map(node(lambda s: None, name=name), [s] * 3))
        pool.submit(node(lambda s: None, name="last"), s).result()

    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(2) as callers:
        list(callers.map(lambda name: workflow(main, name=name)(state, name), "xy"))

    for name in "xy":
        assert load(runs(name=name)[0].id).path == [(1, name)] * 3 + [(2, "last")]


def test_generators_and_methods_keep_their_kind_and_nested_nodes_are_a_subgraph():
    @dataclass
    class Agent:
        @node
        def talk(self, s):
            s["heard"] = yield 1
            edit(s)
            yield 2

        @node
        async def stream(self, s):
            yield 3
            s["z"] = 1

    @workflow
    async def main(s):
        talk = Agent().talk(s)
        for item in [next(talk), talk.send("hi"), *talk, *[item async for item in Agent().stream(s)]]:
            yield item

    async def read():
        return [item async for item in main({})]

    with collected() as spans:
        assert asyncio.run(read()) == [1, 2, 3]
    assert inspect.isgeneratorfunction(Agent.talk)
    assert str(inspect.signature(Agent().stream)) == "(s)"
    assert changed(load("last")) == [(1, "talk", ["/heard", "/a"]), (2, "stream", ["/z"])]
    assert spans.parents()["edit"] == "talk"


@pytest.mark.parametrize(
    ("lap", "expected"),
    [
        (edit, ("edit", 3, "converged")),
        (lambda s: s.update(a=1), ("(lap)", 3, "converged")),
        (lambda s: s.update(n=s["n"] + 1), ("(lap)", 5, "max_laps")),
    ],
)
def test_laps_ends_a_loop_with_or_without_nodes(lap, expected):
    @workflow
    def main(s):
        for _ in laps(s, max_laps=5):
            lap(s)

    main(state := {"n": 0})
    run = load("last")
    assert [(loop.head, loop.laps, loop.reason) for loop in run.loops] == [expected]
    assert (run.status, run.state) == ("stopped", state)
    assert run.findings


def test_laps_follows_a_state_that_is_replaced():
    grow = node(lambda s: {"n": min(s["n"] + 1, 4)}, name="grow")

    @workflow
    def main(s):
        for _ in laps(s):
            s = {**s, **grow(s)}
        return whole(s)

    assert main({"n": 0, "x": 0})["n"] == 4
    run = load("last")
    assert (run.status, run.loops[0].laps, run.loops[0].exit_to) == ("completed", 6, "whole")
    assert {step.node for step in run.steps} == {"grow", "whole"}


def test_a_node_called_for_each_item_is_no_stall_but_one_that_repeats_is():
    search = node(lambda query: query * 2, name="search")
    main = workflow(lambda s, queries: [search(query) for query in queries], name="main")

    main({}, "abcde")
    assert load("last").findings == []
    main({}, "aaaaa")
    assert [finding.kind for finding in load("last").findings] == ["stalled_loop"]


def test_without_a_state_arguments_and_results_are_recorded():
    double = node(node(lambda x: x * 2, name="double"))
    assert workflow(lambda x: double(x))(2) == double(2) == 4

    run = load("last")
    assert run.state == {"x": 2, "double()": {"arguments": {"x": 2}, "result": 4}, "result": 4}
    assert run.path == [(1, "double")]


def test_an_exception_passes_through_and_fails_the_run():
    with pytest.raises(KeyError):
        workflow(lambda s: node(lambda s: s["no"], name="bad")(s))({})
    assert (load("last").status, load("last").error.node) == ("failed", "bad")


def test_errors_that_the_workflow_caught_are_neither_kept_nor_blamed():
    class Refused(Exception):
        pass

    @node
    def bad(s):
        raise Refused

    @workflow
    def main(s):
        raised = weakref.WeakSet()
        for _ in range(5):
            try:
                bad(s)
            except Refused as error:
                raised.add(error)
        gc.collect()
        raise ValueError(len(raised))

    with pytest.raises(ValueError, match=r"^[01]$"):
        main({})
    assert (load("last").error.type, load("last").error.node) == ("ValueError", None)


def test_threads_that_edit_one_state_at_once_are_given_the_fields_that_their_code_names():
    both = threading.Barrier(2)

    @node
    def left(s):
        both.wait()
        s["l"] = 1
        both.wait()

    @node
    def right(s):
        both.wait()
        s["r"] = 1
        both.wait()

    @workflow
    def main(s):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda work: work(s), [left, right]))

    main({})
    assert sorted(changed(load("last"))) == [(1, "left", ["/l"]), (1, "right", ["/r"])]


def test_parallel_nodes_are_each_given_the_items_that_the_workflow_adds_from_their_results():
    @node
    async def find(s, word):
        return {"found": [word]}

    @workflow
    async def main(s):
        for each in await asyncio.gather(find(s, "p"), find(s, "q")):
            s["found"] += each["found"]

    asyncio.run(main({"found": []}))
    assert [[op["value"] for op in step.patch] for step in load("last").steps] == [["p"], ["q"]]


def test_an_async_generator_is_thrown_into_and_closed_as_before():
    @node
    async def stream(s):
        try:
            with suppress(KeyError):
                yield 1
            yield 2
        finally:
            s["closed"] = True

    @workflow
    async def main(s):
        items = stream(s)
        heard = [await anext(items), await items.athrow(KeyError())]
        await items.aclose()
        return heard

    assert asyncio.run(main({})) == [1, 2]
    assert [(step.status, step.writes) for step in load("last").steps] == [("ok", ["closed"])]


def test_a_generator_that_raises_after_its_first_item_is_a_failed_step():
    @node
    def stream(s):
        yield 1
        raise KeyError("no more")

    with pytest.raises(KeyError):
        workflow(lambda s: list(stream(s)))({})
    run = load("last")
    assert (run.error.node, [step.status for step in run.steps]) == ("stream", ["error"])


@pytest.mark.parametrize("method", ["begin", "end", "close"])
def test_a_fault_in_the_adapter_breaks_nothing(monkeypatch, method):
    monkeypatch.setattr(Body, method, lambda *_: 1 / 0)
    assert workflow(lambda s: whole(s))({}) == {"c": 3}


def test_what_cannot_be_watched_is_refused_with_what_can():
    with pytest.raises(WavetrailError, match=r"(?s)LangGraph.*CrewAI.*@wavetrail.workflow"):
        instrument(object())
    with pytest.raises(TypeError, match="lambda"):
        laps("text")


def test_a_dict_that_grows_gives_each_step_its_own_entries():
    @node
    def note(s, key):
        s["notes"][key] = [key]

    @workflow
    def main(s):
        note(s, "a")
        s["notes"]["b"] = node(lambda: 1, name="fetch")()
        s["notes"]["a"].append("edited")
        note(s, "c")

    main(state := {"notes": {"old": 0}})
    run = load("last")
    assert run.state == state
    assert [(name, sorted(paths)) for _, name, paths in changed(run) if paths] == [
        ("note", ["/notes/a"]),
        ("(before note)", ["/notes/a/-", "/notes/b"]),
        ("note", ["/notes/c"]),
    ]
