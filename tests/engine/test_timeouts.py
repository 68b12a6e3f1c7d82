"""A node's time limit, and how far a time limit or a cancellation reaches."""

import asyncio
import threading

import pytest

from tests.support.graphs import PATIENCE, both_ways, failure, sketch
from wavetrail import Graph, Retry, current

SHORT = 0.2


async def forever(state):
    await asyncio.Event().wait()


class Stuck:
    """An async node that waits to be cancelled, and needs the event loop to clean up."""

    def __init__(self):
        self.began, self.cleaned = threading.Event(), threading.Event()

    async def node(self, state):
        self.began.set()
        try:
            await forever(state)
        finally:
            await asyncio.sleep(0.02)
            self.cleaned.set()


def cancel_once(began, graph):
    async def main():
        task = asyncio.create_task(graph.arun())
        await asyncio.to_thread(began.wait, PATIENCE)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())


@both_ways
def test_an_async_node_is_cancelled_at_its_time_limit(go):
    stuck = Stuck()

    error = failure(go, Graph().add_node("a", stuck.node, timeout=0.05))

    assert all(part in str(error) for part in ("'a'", "timeout of 0.05 s"))
    assert (type(error.__cause__), stuck.cleaned.is_set()) == (TimeoutError, True)


@both_ways
def test_a_nodes_own_timeout_error_keeps_its_message(go):
    def gives_up(state):
        raise TimeoutError("the server is slow")

    assert "the server is slow" in str(failure(go, Graph().add_node("a", gives_up, timeout=PATIENCE)))


@both_ways
def test_a_result_that_comes_after_a_swallowed_cancellation_is_discarded(go):
    async def stubborn(state):
        try:
            await forever(state)
        except asyncio.CancelledError:
            return {"late": True}

    assert go(Graph().add_node("a", stubborn, timeout=0.02, fallback=lambda s, e: None)).state == {}


def overtaken(**options):
    """A graph whose first attempt wakes up and writes while its successor is running."""
    overtook, wrote, attempts = threading.Event(), threading.Event(), []

    def second(state, error=None):
        overtook.set()
        wrote.wait(PATIENCE)
        current().emit("in time")
        return {"saw": list(state["notes"])}

    def node(state):
        if current().attempt > 1:
            return second(state)
        notes = state["notes"]
        overtook.wait(PATIENCE)
        notes.append("late")
        state["late"] = True
        attempts.append(current().attempt)
        current().emit("late")
        wrote.set()
        return {"saw": "late"}

    return Graph().add_node("a", node, timeout=SHORT, fallback=second, **options), attempts


successors = pytest.mark.parametrize("retry", [Retry(backoff=0), None], ids=["retry", "fallback"])


@both_ways
@successors
def test_a_sync_nodes_late_writes_are_discarded(go, retry):
    graph, attempts = overtaken(retry=retry)

    run = go(graph, {"notes": []})

    assert (run.state, attempts) == ({"notes": [], "saw": []}, [1])
    assert run.steps[0].errors[0].type == "TimeoutError"


@successors
def test_what_a_sync_node_emits_late_is_discarded(retry):
    events = overtaken(retry=retry)[0].stream({"notes": []})

    assert [event.data for event in events if event.kind == "emit"] == ["in time"]


def in_subgraphs(node):
    return sketch("sibling", middle=sketch("sibling", inner=sketch(leaf=node)))


def in_nested_arun(node):
    async def calls(state):
        await sketch(leaf=node).arun()

    return calls


DESCENDANTS = {
    "subgraphs": in_subgraphs,
    "returned graph": lambda node: lambda s: sketch(leaf=node),
    "returned coroutine": lambda node: lambda s: node(s),
    "nested arun": in_nested_arun,
}
descendants = pytest.mark.parametrize("wrap", DESCENDANTS.values(), ids=DESCENDANTS)


@both_ways
@descendants
@pytest.mark.parametrize("limited", ["node", "run"])
def test_a_time_limit_cancels_every_descendant_and_lets_it_clean_up(go, wrap, limited):
    stuck, limit = Stuck(), {limited: SHORT}
    graph = Graph().add_node("a", wrap(stuck.node), timeout=limit.get("node"))

    error = failure(go, graph, timeout=limit.get("run"))

    assert (type(error.__cause__), stuck.cleaned.is_set()) == (TimeoutError, True)


@descendants
def test_cancelling_reaches_every_descendant(wrap):
    stuck = Stuck()

    cancel_once(stuck.began, sketch(a=wrap(stuck.node)))

    assert stuck.cleaned.is_set()


@both_ways
@pytest.mark.parametrize("limited", ["node", "run"])
def test_a_time_limit_reaches_runs_that_a_sync_node_has_started(go, limited):
    stuck, limit = Stuck(), {limited: SHORT}
    middle = sketch(calls=lambda s: sketch(leaf=stuck.node).run().state)
    graph = Graph().add_node("a", lambda s: middle.run().state, timeout=limit.get("node"))

    failure(go, graph, timeout=limit.get("run"))

    assert stuck.cleaned.wait(PATIENCE)


@pytest.mark.parametrize("nest", [lambda graph: graph, lambda graph: sketch(sub=graph)], ids=["top", "subgraph"])
def test_a_cancelled_node_whose_clean_up_raises_is_neither_retried_nor_stood_in_for(nest):
    began, calls = threading.Event(), []

    async def node(state):
        calls.append("node")
        if not began.is_set():
            began.set()
            try:
                await forever(state)
            finally:
                raise ConnectionError("could not close")

    graph = Graph().add_node("a", node, retry=Retry(backoff=0), fallback=lambda s, e: calls.append("fallback"))
    cancel_once(began, nest(graph))

    assert calls == ["node"]


@both_ways
@pytest.mark.parametrize("then", ["graph", "coroutine", "condition", "retry"])
def test_a_thread_that_was_left_behind_starts_nothing_more(go, then):
    over, started = threading.Event(), threading.Event()

    async def more(state):
        started.set()

    def late(state):
        if over.is_set():
            started.set()
        over.wait(PATIENCE)
        if then == "retry":
            raise ConnectionError
        return sketch(more=more) if then == "graph" else more(state) if then == "coroutine" else None

    graph = Graph().add_node("a", late, retry=Retry(backoff=0)).add_node("b", more)
    failure(go, graph.add_edge("a", "b", lambda s: started.set()), timeout=0.1)
    over.set()

    assert not started.wait(0.1)


@both_ways
def test_the_runs_time_limit_cuts_a_backoff_short(go):
    graph = Graph().add_node("a", lambda s: 1 / 0, retry=Retry(backoff=60))

    [step] = failure(go, graph, timeout=SHORT).run.steps

    assert (step.status, [error.type for error in step.errors]) == ("cancelled", ["ZeroDivisionError"])
