"""A node that declares its reads does not wait for a slow stranger, and does wait for whatever could change them.

Each graph has a node named "slow", which stays unfinished until all else has come to rest.
"""

import asyncio
import operator
import threading
from itertools import pairwise

import pytest

from wavetrail import END, Graph, RunFailed

TURNS_TO_COME_TO_REST = 300  # of the event loop. Nodes are async and the store is in memory, so no thread has a say.


class Race:
    def __init__(self, **options):
        self.graph = Graph(**options)
        self.calls = []
        self.early = None
        """The nodes that had been called by the time that "slow" finished."""

    def function(self, name, fn=None):
        async def call(state, *item):
            if name == "slow":
                for _ in range(TURNS_TO_COME_TO_REST):
                    await asyncio.sleep(0)
                self.early = self.calls[:] if self.early is None else self.early
            else:
                self.calls.append(name)
            return fn(state, *item) if fn else None

        return call

    def node(self, name, fn=None, reads=(), writes=(), **options):
        call = self.function(name, fn)
        if "routes" in options:
            self.graph.add_router(name, call, reads=reads, **options)
        else:
            self.graph.add_node(name, call, reads=reads, writes=writes, **options)
        return self

    def chain(self, *names):
        for source, target in pairwise(names):
            self.graph.add_edge(source, target)
        return self

    def run(self, entries=("slow", "quick"), **options):
        state = {"x": 0, "y": 0, "log": [], "items": [1, 2]}
        return asyncio.run(self.graph.set_entry(*entries).arun(state, store="memory", **options))


def set_x(state):
    return {"x": 1}


def copy_x(state):
    return {"y": state["x"]}


def count_y(state):
    return {"y": state["y"] + 1}


def broken(state):
    raise ValueError("broken")


def beside_slow(**options):
    return Race(**options).node("slow", set_x, writes=["x"]).node("quick")


def test_a_chain_runs_past_a_slow_stranger_and_keeps_its_waves():
    race = beside_slow().node("second", count_y, ["y"], ["y"]).node("third", count_y, ["y"], ["y"])
    run = race.node("after").chain("quick", "second", "third").chain("slow", "after").run()
    assert race.early == ["quick", "second", "third"]
    assert run.path == [(1, "slow"), (1, "quick"), (2, "second"), (2, "after"), (3, "third")]
    assert (run["x"], run["y"]) == (1, 2)


@pytest.mark.parametrize("how", ["run", "arun"])
def test_sync_chains_each_get_past_the_slow_nodes_of_the_others(how):
    all_slow_at_once = threading.Barrier(4, timeout=10)
    graph = Graph()

    def step(field, is_slow):
        def count(state):
            if is_slow:
                all_slow_at_once.wait()
            return {field: state[field] + 1}

        return count

    for slow_at, field in enumerate("abcd"):
        for at in range(4):
            graph.add_node(f"{field}{at}", step(field, at == slow_at), reads=[field], writes=[field])
            if at:
                graph.add_edge(f"{field}{at - 1}", f"{field}{at}")
    state = dict.fromkeys("abcd", 0)
    run = graph.run(state) if how == "run" else asyncio.run(graph.arun(state))
    assert run.path == [(at + 1, f"{field}{at}") for at in range(4) for field in "abcd"]
    assert run.state == dict.fromkeys("abcd", 4)


@pytest.mark.parametrize(
    ("writes", "reads"), [(["x"], ["x"]), (None, ["x"]), (["x"], None)], ids=["declared", "any write", "any read"]
)
def test_a_node_waits_for_a_stranger_that_may_write_what_it_reads(writes, reads):
    race = Race().node("slow", set_x, writes=writes).node("quick").node("reader", copy_x, reads, ["y"])
    run = race.chain("quick", "reader").run()
    assert (race.early, run["y"]) == (["quick"], 1)


def test_a_node_waits_for_a_writer_that_is_due_before_it_and_has_not_started():
    race = Race().node("slow").node("quick").node("writer", set_x, writes=["x"]).node("second")
    run = race.node("reader", copy_x, ["x"], ["y"]).chain("slow", "writer").chain("quick", "second", "reader").run()
    assert (race.early, run["y"]) == (["quick", "second"], 1)


@pytest.mark.parametrize("between", [[], ["between"]], ids=["its own wave", "a later wave"])
def test_a_node_does_not_wait_for_a_writer_that_cannot_come_before_it(between):
    race = Race().node("slow").node("quick").node("writer", set_x, writes=["x"]).node("reader", copy_x, ["x"], ["y"])
    for name in between:
        race.node(name)
    run = race.chain("slow", *between, "writer").chain("quick", "reader").run()
    assert (race.early, run["y"]) == (["quick", "reader"], 0)


def test_a_node_does_not_see_what_a_later_wave_wrote_ahead_of_it():
    race = Race().node("slow").node("quick").node("second").node("writer", set_x, writes=["x"])
    run = race.node("reader", copy_x, ["x"], ["y"]).chain("slow", "reader").chain("quick", "second", "writer").run()
    assert (race.early, run["x"], run["y"]) == (["quick", "second", "writer"], 1, 0)


def test_updates_made_ahead_reach_a_reducer_in_the_order_of_their_waves():
    race = Race(reducers={"log": operator.add})
    for name in ("slow", "quick", "after", "second"):
        race.node(name, lambda state, name=name: {"log": [name]}, writes=["log"])
    run = race.chain("slow", "after").chain("quick", "second").run()
    assert (race.early, run["log"]) == (["quick", "second"], ["slow", "quick", "after", "second"])


def test_a_node_that_waited_for_one_stranger_starts_without_waiting_for_the_next():
    written = asyncio.Event()

    async def writer(state):
        await written.wait()
        return {"x": 1}

    race = Race().node("slow", reads=None).node("quick").node("second", lambda state: written.set())
    race.graph.add_node("writer", writer, writes=["x"])
    race.node("reader", copy_x, ["x"], ["y"]).chain("writer", "slow").chain("quick", "second", "reader")
    run = race.run(entries=["writer", "quick"])
    assert (race.early, run["y"]) == (["quick", "second", "reader"], 1)


def test_a_join_waits_for_a_slow_branch_but_not_for_a_stranger():
    race = beside_slow().node("left").node("right").node("near").node("far")
    race.chain("quick", "left", "right", "near", "far").chain("quick", "near").chain("slow", "far").run()
    assert race.early == ["quick", "left", "right", "near"]


def test_a_node_that_joins_any_waits_for_its_slow_ancestor_and_runs_for_each_trigger():
    race = beside_slow().node("after").node("first", join="any")
    run = race.chain("quick", "first").chain("slow", "after", "first").run()
    assert race.early == ["quick"]
    assert [wave for wave, node in run.path if node == "first"] == [2, 3]


def test_a_router_ahead_starts_only_the_route_that_it_chose():
    race = beside_slow().node("pick", lambda state: "left", routes=["left", "right"]).node("left").node("right")
    race.chain("quick", "pick").run()
    assert race.early == race.calls == ["quick", "pick", "left"]


def test_a_fan_out_runs_ahead_and_so_does_the_reader_of_its_results():
    summed = threading.Event()

    def add_up(state):
        summed.set()
        return {"y": sum(state["twice"])}

    race = Race().node("quick").node("sum", add_up, ["twice"], ["y"]).chain("quick", "map", "sum")
    race.node("map", lambda state, item: item * 2, ["items"], ["twice"], each="items", into="twice")
    race.graph.add_node("slow", lambda state: {"overtaken": summed.wait(10)}, writes=["overtaken"])
    run = race.run()
    assert (run["overtaken"], run["y"]) == (True, 6)


def test_a_condition_on_a_field_that_a_stranger_writes_sees_the_strangers_value():
    race = beside_slow().node("second", writes=["x"]).node("third").chain("quick", "second")
    race.graph.add_edge("second", "third", cond=lambda state: state["x"] == 1)
    assert (3, "third") in race.run().path


def counting_loop(race, until, **rules):
    race.node("count", count_y, ["y"], ["y"]).node("done").chain("quick", "count")
    race.graph.add_edge("count", "count", cond=lambda state: state["y"] < until)
    race.graph.add_edge("count", "done", cond=lambda state: state["y"] >= until).set_loop("count", **rules)
    return race


def test_a_loop_goes_round_and_exits_beside_a_slow_stranger():
    race = counting_loop(beside_slow(), until=3)
    run = race.run()
    assert race.early == ["quick", "count", "count", "count", "done"]
    assert [(loop.laps, loop.reason) for loop in run.loops] == [(3, "exited")]


def test_a_loop_ahead_stops_at_its_lap_limit():
    race = counting_loop(beside_slow(), until=99, max_laps=2, exit_to="done")
    race.run()
    assert race.early == race.calls == ["quick", "count", "count", "done"]


@pytest.mark.parametrize(("max_waves", "laps"), [(None, 100), (4, 3)])
def test_nothing_runs_ahead_past_the_fuse(max_waves, laps):
    race = counting_loop(beside_slow(), until=999)
    with pytest.raises(RunFailed):
        race.run(max_waves=max_waves)
    assert race.calls.count("count") == laps


def test_inside_a_loop_a_branch_runs_ahead_but_the_next_lap_waits():
    race = beside_slow().node("head").node("second", count_y, ["y"], ["y"])
    race.chain("head", "slow", END).chain("head", "quick", "second", "head").chain("slow", "head")
    race.graph.set_loop("head", max_laps=2, exit_to=END)
    run = race.run(entries=["head"])
    assert (race.early, run["y"]) == (["head", "quick", "second"], 2)


def test_inside_a_loop_a_branch_goes_on_after_another_has_gone_back_to_the_head():
    race = beside_slow().node("head").node("back").node("second").node("third")
    race.chain("head", "slow", "head").chain("head", "back", "head").chain("head", "quick", "second", "third", "head")
    race.graph.set_loop("head", max_laps=2, exit_to=END)
    race.run(entries=["head"])
    assert race.early == ["head", "quick", "back", "second", "third"]


def test_a_lap_does_not_run_ahead_of_an_ancestor_whose_stop_would_cut_it_off():
    race = Race().node("before").node("quick").node("head", join="any").node("body")
    inner = Graph().add_node("slow", race.function("slow")).add_edge("slow", "slow").set_loop("slow", max_laps=1)
    race.graph.add_node("inner", inner, writes=[])
    race.chain("before", "inner", "head").chain("quick", "head", "body", "head").graph.set_loop("head", max_laps=1)
    assert race.run(entries=["before", "quick"]).status == "stopped"
    assert race.calls == ["before", "quick", "head"]


def test_a_node_waits_for_a_strangers_loop_that_may_reset_what_it_reads():
    race = Race().node("head", set_x, writes=["x"]).node("slow").node("reader", copy_x, ["x"], ["y"])
    race.node("quick").node("second").chain("head", "slow", "head").chain("quick", "second", "reader")
    race.graph.set_loop("head", max_laps=2, reset=["x"], exit_to=END)
    run = race.run(entries=["head", "quick"])
    assert (race.early, run["y"]) == (["head", "quick", "second"], 0)


def test_a_step_that_ran_ahead_of_a_failure_is_recorded_and_not_applied():
    race = Race().node("slow", broken).node("quick").node("second", count_y, ["y"], ["y"]).chain("quick", "second")
    with pytest.raises(RunFailed) as failure:
        race.run()
    run = failure.value.run
    assert (run.path, run.state["y"]) == ([(1, "slow"), (1, "quick")], 0)
    assert [(step.node, step.wave) for step in run.steps if step.ahead] == [("second", 2)]


def test_a_failure_ahead_fails_the_run_only_in_its_own_wave():
    race = beside_slow().node("second", broken).node("after").node("last")
    with pytest.raises(RunFailed) as failure:
        race.chain("quick", "second").chain("slow", "after", "last").run()
    assert race.early == ["quick", "second"]
    assert failure.value.run.path == [(1, "slow"), (1, "quick"), (2, "second"), (2, "after")]
    assert "last" not in race.calls


def test_nothing_starts_ahead_once_the_run_is_bound_to_fail():
    race = beside_slow().node("broken", broken).node("second").node("third").chain("quick", "second", "third")
    with pytest.raises(RunFailed):
        race.run(entries=["slow", "broken", "quick"])
    assert "third" not in race.calls


def test_nothing_starts_beyond_the_wave_of_a_step_that_failed_ahead():
    race = beside_slow().node("broken", broken).node("second").node("third")
    with pytest.raises(RunFailed):
        race.chain("quick", "broken").chain("quick", "second", "third").run()
    assert race.calls == ["quick", "broken", "second"]
