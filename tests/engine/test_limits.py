"""The run's `concurrency` and `Limit`: never exceeded, never idle, never leaked, and never a deadlock."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.graphs import PATIENCE, async_run, both_ways, failure, nothing, sketch, sync_run
from wavetrail import Graph, Limit, Retry, current


class Crowd:
    """A node that notes how many are inside it at once. The first `meet` wait for each other."""

    def __init__(self, meet=1):
        self.inside = self.most = self.calls = 0
        self._meet, self._met, self._lock = meet, threading.Event(), threading.Lock()

    def node(self, state, item=None):
        with self.counting():
            assert self._met.wait(PATIENCE)
            time.sleep(0.003)

    @contextmanager
    def counting(self):
        with self._lock:
            self.inside, self.calls = self.inside + 1, self.calls + 1
            self.most = max(self.most, self.inside)
            if self.inside >= self._meet:
                self._met.set()
        yield
        with self._lock:
            self.inside -= 1


def items(count):
    return {"items": list(range(count))}


def one(fn, **options):
    return Graph().add_node("n", fn, **options)


def assert_all_free(limit):
    crowd = Crowd(meet=limit.concurrency)
    one(crowd.node, each="items", limit=limit).run(items(limit.concurrency + 2), timeout=PATIENCE)
    assert crowd.most == limit.concurrency


@both_ways
@pytest.mark.parametrize("concurrency", [1, 3])
def test_the_runs_concurrency_holds_across_subgraphs(go, concurrency):
    crowd = Crowd(meet=concurrency)
    graph = one(one(one(crowd.node, each="items"), each="items"), each="items")

    go(graph, items(3), concurrency=concurrency, timeout=PATIENCE)

    assert (crowd.most, crowd.calls) == (concurrency, 27)


def test_a_limit_is_shared_by_nodes_subgraphs_runs_and_threads():
    crowd, limit = Crowd(meet=3), Limit(concurrency=3)
    graph = one(crowd.node, each="items", limit=limit).add_node("sub", one(crowd.node, limit=limit))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda go: go(graph, items(5), timeout=PATIENCE), [sync_run, async_run] * 3))

    assert (crowd.most, crowd.calls) == (3, 36)


@pytest.mark.parametrize("concurrency", [None, 2])
def test_a_rate_spaces_every_attempt_across_runs_and_threads(concurrency):
    starts, limit = [], Limit(per_second=100, concurrency=concurrency)

    def node(state, item):
        starts.append(time.monotonic())
        assert current().attempt == 2

    graph, began = one(node, each="items", limit=limit, retry=Retry(backoff=0)), time.monotonic()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda go: go(graph, items(5), timeout=PATIENCE), [sync_run, async_run]))

    assert len(starts) == 20
    assert all(start - began >= count / 100 for count, start in enumerate(sorted(starts)))


@pytest.mark.parametrize("options", [{"concurrency": 1}, {"per_second": 100}], ids=["concurrency", "rate"])
def test_runs_are_served_in_the_order_they_came(options):
    served = []

    async def node(state):
        served.append(state["n"])
        await asyncio.sleep(0)

    async def main():
        graph = one(node, limit=Limit(**options))
        await asyncio.gather(*(graph.arun({"n": n}) for n in range(12)))

    asyncio.run(main())

    assert served == list(range(12))


@both_ways
def test_a_node_that_waits_for_a_limit_does_not_hold_up_its_sibling(go):
    ran = threading.Event()
    graph = one(lambda s, item: ran.wait(PATIENCE), each="items", into="out", limit=Limit(concurrency=1))

    assert go(graph.add_node("sibling", lambda s: ran.set()), items(3), concurrency=2)["out"] == [True] * 3


@both_ways
@pytest.mark.parametrize("by", ["limit", "run"])
def test_time_in_the_queue_is_recorded_apart_and_is_outside_the_timeout(go, by):
    limit = Limit(concurrency=1) if by == "limit" else None
    graph = one(lambda s: time.sleep(0.4), limit=limit).add_node("second", nothing, limit=limit, timeout=0.3)

    first, second = go(graph, concurrency=1 if by == "run" else 32).steps

    assert first.queued_ns == 0
    assert second.start_ns - second.queued_ns < first.end_ns <= second.start_ns


async def forever(state, item=None):
    await asyncio.Event().wait()


@both_ways
@pytest.mark.parametrize("nested", [False, True], ids=["top", "subgraph"])
@pytest.mark.parametrize("per_second", [None, 50])
@pytest.mark.parametrize("ending", ["error", "node timeout", "run timeout"])
def test_no_slot_is_lost_however_a_run_ends(go, nested, per_second, ending):
    limit = Limit(concurrency=2, per_second=per_second)
    fn = (lambda s, item: 1 / 0) if ending == "error" else forever
    graph = one(fn, each="items", limit=limit, timeout=0.02 if ending == "node timeout" else None)

    failure(go, one(graph, limit=limit) if nested else graph, items(9), timeout=0.05 if "run" in ending else None)

    assert_all_free(limit)


@both_ways
def test_a_thread_that_was_left_behind_keeps_its_slot_until_its_call_returns(go):
    crowd, limit = Crowd(), Limit(concurrency=2)

    def slow(state, item):
        with crowd.counting():
            time.sleep(0.03)

    retry = Retry(attempts=3, backoff=0)
    go(one(slow, each="items", limit=limit, timeout=0.002, retry=retry, fallback=lambda s, error: None), items(4))

    assert_all_free(limit)
    assert (crowd.most, crowd.calls) == (2, 12)


def test_a_thread_keeps_its_slot_after_its_run_has_timed_out():
    crowd, limit, go_on = Crowd(), Limit(concurrency=1), threading.Event()

    def hang(state):
        with crowd.counting():
            go_on.wait(PATIENCE)

    failure(sync_run, one(hang, limit=limit), timeout=0.05)
    threading.Timer(0.05, go_on.set).start()
    one(crowd.node, limit=limit).run()

    assert crowd.most == 1


def test_a_run_that_is_cancelled_in_the_queue_leaves_it():
    limit = Limit(concurrency=1)

    async def main():
        holder, queued, last = (asyncio.create_task(one(fn, limit=limit).arun()) for fn in (forever, forever, nothing))
        await asyncio.sleep(0)
        queued.cancel()
        holder.cancel()
        return await asyncio.wait_for(last, PATIENCE)

    assert asyncio.run(main()).status == "completed"
    assert_all_free(limit)


def test_leaving_a_stream_gives_its_slots_back():
    limit = Limit(concurrency=2)

    events = one(forever, each="items", limit=limit).stream(items(5))
    next(events)
    events.close()

    assert_all_free(limit)


@both_ways
def test_subgraphs_share_a_limit_with_their_own_nodes(go):
    crowd, limit = Crowd(), Limit(concurrency=1)
    graph = one(crowd.node, limit=limit)
    for _ in range(3):
        graph = one(graph, each="items", limit=limit).add_node("plain", crowd.node, limit=limit)

    go(graph, items(2), timeout=PATIENCE)

    assert (crowd.most, crowd.calls) == (1, 15)


@both_ways
def test_a_node_lends_its_slot_to_the_graph_it_returns_and_takes_it_again_to_retry(go):
    crowd, limit, tried = Crowd(), Limit(concurrency=1), set()

    def inner(state):
        crowd.node(state)
        first = current().key not in tried
        tried.add(current().key)
        assert not first

    graph = one(
        lambda s, item: crowd.node(s) or one(inner, limit=limit), each="items", limit=limit, retry=Retry(backoff=0)
    )
    go(graph, items(4), concurrency=3, timeout=PATIENCE)

    assert (crowd.most, crowd.calls) == (1, 16)
    assert_all_free(limit)


def calls(graph, first=lambda: None):
    def node(state, item=None):
        first()
        graph.run(timeout=PATIENCE / 2)

    return node


@both_ways
def test_nested_runs_share_a_limit_with_the_nodes_that_start_them(go):
    crowd, limit = Crowd(), Limit(concurrency=1)
    middle = one(calls(one(crowd.node, limit=limit)), limit=limit)

    go(one(calls(middle), each="items", limit=limit), items(3))

    assert (crowd.most, crowd.calls) == (1, 3)


@both_ways
def test_a_nested_run_under_another_limit_counts_with_everyone_else(go):
    crowd, limit = Crowd(), Limit(concurrency=1)
    graph = one(calls(one(crowd.node, limit=limit)), each="items", limit=Limit(concurrency=3))

    go(graph.add_node("plain", crowd.node, each="items", limit=limit), items(6))

    assert (crowd.most, crowd.calls) == (1, 12)


@both_ways
def test_two_limits_may_be_nested_in_either_order(go):
    a, b, both_hold = Limit(concurrency=1), Limit(concurrency=1), threading.Barrier(2, timeout=PATIENCE).wait
    graph = one(calls(one(nothing, limit=b), both_hold), limit=a)
    graph.add_node("other", calls(one(nothing, limit=a), both_hold), limit=b)

    assert go(graph).status == "completed"


@both_ways
def test_a_node_that_waits_for_the_runs_concurrency_leaves_its_limit_to_nested_runs(go):
    limit = Limit(concurrency=1)
    busy = one(calls(one(nothing, limit=limit), lambda: time.sleep(0.1)), each="items")

    assert go(sketch(busy=busy, waits=one(nothing, limit=limit)), items(2), concurrency=2).status == "completed"


@both_ways
def test_a_run_that_blocks_an_event_loop_does_not_wait_for_the_steps_on_it(go):
    limit = Limit(concurrency=1)

    async def holds(state):
        await asyncio.sleep(0.05)

    async def blocks(state):
        calls(one(nothing, limit=limit))(state)

    assert go(one(holds, limit=limit).add_node("blocks", blocks)).status == "completed"


@pytest.mark.parametrize("given", [{}, {"concurrency": 0}, {"concurrency": 1.5}, {"per_second": 0}])
def test_a_bad_limit_is_refused_by_name(given):
    with pytest.raises(ValueError, match=next(iter(given), "concurrency=, per_second=")):
        Limit(**given)
