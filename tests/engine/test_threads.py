"""Sync nodes share a bounded number of threads in the process, and that bound never deadlocks a run."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.graphs import PATIENCE
from wavetrail import Graph
from wavetrail.engine import threads
from wavetrail.graph.policies import Slots


def test_many_runs_with_sync_nodes_share_the_processs_threads():
    most, inside, crowded, go = threads.MOST_NODE_THREADS + 1, [], threading.Event(), threading.Event()

    def wait(state):
        inside.append(threading.get_ident())
        if len(inside) >= most:
            crowded.set()
        return {"went": go.wait(PATIENCE)}

    async def main():
        graph = Graph().add_node("wait", wait)
        runs = [asyncio.create_task(graph.arun(store="memory")) for _ in range(300)]
        assert await asyncio.to_thread(crowded.wait, PATIENCE)
        await asyncio.sleep(0.05)
        at_once = len(inside)
        go.set()
        return at_once, await asyncio.gather(*runs)

    at_once, runs = asyncio.run(main())

    assert at_once == most
    assert all(run["went"] for run in runs)
    assert sum(bool(run.steps[0].queued_ns) for run in runs) == 300 - most


@pytest.mark.parametrize("start", [Graph.run, lambda graph, state: asyncio.run(graph.arun(state))], ids=["run", "arun"])
def test_nodes_that_hold_every_thread_can_wait_for_runs_on_threads_of_their_own(start, monkeypatch):
    monkeypatch.setattr(threads, "_shared", Slots(2))
    inner = Graph("inner").add_node("double", lambda state, n: 2 * n, each="numbers", into="doubled")
    all_inside = threading.Barrier(3)

    def delegate(state, n):
        all_inside.wait(PATIENCE)
        return pool.submit(start, inner, {"numbers": [n, n + 1]}).result(PATIENCE)["doubled"]

    with ThreadPoolExecutor(3) as pool:
        run = Graph().add_node("delegate", delegate, each="firsts", into="out").run({"firsts": [1, 3, 5]})

    assert run["out"] == [[2, 4], [6, 8], [10, 12]]


def test_a_run_that_took_its_spare_thread_leaves_the_shared_ones_to_later_runs(monkeypatch):
    monkeypatch.setattr(threads, "_shared", shared := Slots(0))
    asyncio.run(Graph().add_node("only", lambda state: None).arun())
    shared.give()
    both_inside = threading.Barrier(2)
    graph = Graph().add_node("meet", lambda state, item: both_inside.wait(PATIENCE), each="items", into="places")

    assert sorted(graph.run({"items": [1, 2]})["places"]) == [0, 1]
