"""`Retry` and `fallback`: each attempt starts clean, and each failure is on the record."""

import asyncio
import operator

import pytest

from tests.support.graphs import both_ways, failure
from tests.support.spans import collected
from wavetrail import Graph, Retry, current

AT_ONCE = Retry(attempts=3, backoff=0)


def as_async(fn):
    async def node(*given):
        await asyncio.sleep(0)
        return fn(*given)

    return node


both_kinds = pytest.mark.parametrize("kind", [lambda fn: fn, as_async], ids=["sync", "async"])


def down(*given):
    raise ConnectionError(f"down {current().attempt}")


def third_time(state):
    return {"attempt": 3} if current().attempt == 3 else down()


@both_ways
@both_kinds
def test_a_node_is_tried_until_it_succeeds_and_each_failure_is_recorded(go, kind):
    with collected() as spans:
        run = go(Graph().add_node("a", kind(third_time), retry=Retry(backoff=0.001)))

    [step], [span] = run.steps, [span for span in spans if span.name == "a"]
    assert (run["attempt"], step.status, step.attempts, step.degraded) == (3, "ok", 3, None)
    assert [error.message for error in step.errors] == ["down 1", "down 2"]
    assert (span.attributes["wavetrail.attempts"], len(span.events), span.status.is_ok) == (3, 2, True)


@both_ways
def test_the_last_attempts_error_fails_the_run(go):
    error = failure(go, Graph().add_node("a", down, retry=AT_ONCE))

    assert "after 3 attempts: down 3" in str(error)
    assert (type(error.__cause__), len(error.run.steps[0].errors)) == (ConnectionError, 3)


@pytest.mark.parametrize(
    ("on", "attempts"),
    [(OSError, 3), (KeyError, 1), ([KeyError, OSError], 3), (lambda error: str(error) == "down 1", 2)],
)
def test_on_chooses_what_is_retried(on, attempts):
    graph = Graph().add_node("a", down, retry=Retry(backoff=0, on=on))

    assert failure(Graph.run, graph).run.steps[0].attempts == attempts


def test_a_broken_rule_is_not_retried_and_nor_is_a_condition():
    undeclared = Graph().add_node("a", lambda s: {"y": 1}, writes="x", retry=AT_ONCE)
    condition = Graph().add_node("a", lambda s: None, retry=AT_ONCE).add_node("b", down).add_edge("a", "b", down)

    assert [failure(Graph.run, graph).run.steps[0].attempts for graph in (undeclared, condition)] == [1, 1]


def test_the_wait_doubles_with_jitter_up_to_a_minute():
    retry = Retry(attempts=5000, backoff=2)

    for attempt, least in [(1, 2), (2, 4), (3, 8), (4999, 60)]:
        waits = {retry.wait_after(attempt, OSError()) for _ in range(20)}
        assert len(waits) > 1
        assert least <= min(waits) <= max(waits) <= least * 1.5


@pytest.mark.parametrize("given", [{"attempts": 0}, {"backoff": -1}, {"on": int}, {"on": "x"}, {"on": as_async(bool)}])
def test_a_bad_retry_is_refused_by_name(given):
    with pytest.raises((TypeError, ValueError), match=next(iter(given))):
        Retry(**given)


@both_ways
@both_kinds
def test_edits_reach_neither_the_next_attempt_nor_the_fallback(go, kind):
    seen = []

    def edits(state, item):
        seen.append((list(state["deep"]["list"]), "new" in state, list(item)))
        state["deep"]["list"].append(1)
        state["new"] = item.append(1)
        down()

    graph = Graph().add_node(
        "a", kind(edits), each="items", retry=AT_ONCE, fallback=lambda s, error: {"saw": s["deep"]["list"]}
    )
    state = {"deep": {"list": []}, "items": [[]]}

    assert go(graph, state).state == state | {"saw": []}
    assert seen == [([], False, [])] * 3


@both_ways
def test_the_key_is_the_same_for_each_attempt_and_differs_by_item_lap_subgraph_and_run(go):
    keys = {1: [], 2: []}

    def note(state, item):
        keys[current().attempt].append(current().key)
        return {} if current().attempt == 2 else down()

    inner = Graph().add_node("n", note, each="items", retry=AT_ONCE).add_edge("n", "n")
    inner.set_loop("n", max_laps=2, converge=None)
    graph = Graph().add_node("a", inner).add_node("b", inner)
    for _ in range(2):
        go(graph, {"items": [0, 0]})

    assert sorted(keys[1]) == sorted(keys[2])
    assert len(set(keys[1])) == 16


@both_ways
def test_a_subgraph_is_retried_whole_with_the_same_keys_and_its_updates_count_once(go):
    keys = []
    inner = Graph().add_node("note", lambda s: keys.append(current().key) or {"log": ["noted"]})
    inner.add_node("flaky", lambda s: down() if len(keys) < 2 else None).add_edge("note", "flaky")

    run = go(Graph(reducers={"log": operator.add}).add_node("sub", inner, retry=AT_ONCE), {"log": []})

    assert (run["log"], keys[0], run.steps[0].attempts) == (["noted"], keys[1], 2)


@both_ways
@both_kinds
@pytest.mark.parametrize("fallback_kind", [lambda fn: fn, as_async], ids=["sync", "async"])
def test_a_fallback_stands_in_after_the_last_attempt(go, kind, fallback_kind):
    graph = Graph().add_node("a", kind(down), retry=AT_ONCE, fallback=fallback_kind(lambda s, e: {"why": str(e)}))
    graph.add_node("b", lambda s: {"went_on": True}).add_edge("a", "b", lambda s: s["why"])

    run = go(graph)

    assert run.state == {"why": "down 3", "went_on": True}
    assert (run.steps[0].degraded, len(run.steps[0].errors)) == ("fallback", 3)
    assert [finding.kind for finding in run.findings] == ["degraded"]


@both_ways
def test_a_fallback_stands_in_for_one_item(go):
    graph = Graph().add_node("a", lambda s, n: 6 // n, each="ns", into="out", fallback=lambda s, e: current().item)

    assert go(graph, {"ns": [2, 0, 3]})["out"] == [3, 0, 2]


@both_ways
def test_a_fallback_that_fails_is_named_and_both_errors_are_kept(go):
    error = failure(go, Graph().add_node("a", down, fallback=lambda s, e: 1 / 0))

    assert "The fallback of node 'a' raised ZeroDivisionError" in str(error)
    assert [each.type for each in error.run.steps[0].errors] == ["ConnectionError", "ZeroDivisionError"]


@both_ways
@pytest.mark.parametrize("timeout", [None, 10])
def test_an_exception_that_is_falsy_is_still_a_failure(go, timeout):
    class Problems(Exception):
        def __len__(self):
            return 0

    def fails(state):
        raise Problems

    graph = Graph().add_node("a", fails, timeout=timeout, fallback=lambda s, error: {"by": type(error).__name__})

    assert go(graph)["by"] == "Problems"


@both_ways
def test_a_task_group_whose_child_fails_is_a_failure_like_any_other(go):
    async def child():
        raise ValueError("no")

    async def fan(state):
        async with asyncio.TaskGroup() as group:
            group.create_task(child())

    failed = failure(go, Graph().add_node("fan", fan, retry=Retry(attempts=2, backoff=0)))

    assert (type(failed.__cause__), failed.run.steps[0].attempts) == (ExceptionGroup, 2)
