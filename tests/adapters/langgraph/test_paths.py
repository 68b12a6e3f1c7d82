"""Waves, edges, retries, caches, pauses and subgraphs."""

import asyncio
from typing import Literal

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import EmptyInputError, GraphRecursionError
from langgraph.func import entrypoint, task
from langgraph.graph import END
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt

import wavetrail
from tests.support.graphs import kinds
from tests.support.langgraph import builder, edges_taken, fails, last_run, looping, watched

THREAD = {"configurable": {"thread_id": "t1"}}
RETRY = {"retry_policy": RetryPolicy(initial_interval=0, jitter=False, retry_on=OSError)}


def asks(state):
    return {"text": interrupt("Send it?")}


def flaky(failures):
    left = [OSError(f"down {n}") for n in range(failures)]

    def node(state):
        if left:
            raise left.pop(0)
        return {"n": 1}

    return node


def test_waves_are_supersteps_and_a_join_follows_all_its_branches():
    graph = builder("a>b>c a>d").add_node("e", lambda state: None).add_edge(["c", "d"], "e").add_edge("e", END)
    run = watched(graph.compile(name="report"), tags={"team": "x"})
    assert (run.name, run.status, run.summary.source, run.tags) == ("report", "completed", "langgraph", {"team": "x"})
    assert run.path == [(1, "a"), (2, "b"), (2, "d"), (3, "c"), (4, "e")]
    assert sorted(run.steps[-1].after) == [2, 3]
    assert [edges_taken(run, step) for step in run.steps] == [["b", "d"], ["c"], ["e"], ["e"], [None]]
    assert kinds(run) == []


def test_a_deferred_node_follows_all_that_triggered_it():
    run = watched(builder("a>z a>b>c>z", z=(lambda state: None, {"defer": True})).compile())
    assert (run.path[-1], run.steps[-1].after) == ((4, "z"), [0, 2])


def test_routes_are_drawn_with_their_labels_whether_or_not_they_are_taken():
    run = watched(looping(lambda state: {"n": 1}, until=lambda state: True).compile())
    assert [(edge.source, edge.target, edge.kind, edge.label) for edge in run.snapshot.graph.edges] == [
        ("work", "check", "always", ""),
        ("check", "work", "route", "again"),
        ("check", None, "route", "done"),
    ]


def test_commands_give_edges_and_loops_that_were_never_declared():
    def a(state) -> Command[Literal["b"]]:
        return Command(goto="b", update={"n": state["n"] + 1})

    graph = builder("a", a=a).add_node("b", lambda state: Command(goto="a" if state["n"] < 3 else END))
    run = watched(graph.compile())
    assert [edges_taken(run, step) for step in run.steps[:2]] == [["b"], ["a"]]
    assert [(loop.head, loop.laps, loop.reason) for loop in run.loops] == [("a", 3, "exited")]


def test_a_failure_names_its_node_and_leads_with_the_users_frame():
    with pytest.raises(ValueError, match="no good"):
        wavetrail.instrument(builder("a>b>c", b=fails).compile()).invoke({"n": 0})
    run = last_run()
    assert (run.status, run.error.node, [step.status for step in run.steps]) == ("failed", "b", ["ok", "error"])
    for error in (run.error, *run.steps[1].errors):
        assert error.traceback.splitlines()[1].endswith("in fails")


def test_a_call_that_fails_before_any_node_is_a_failed_run():
    with pytest.raises(EmptyInputError):
        wavetrail.instrument(builder("a").compile()).invoke(None)
    assert (last_run().status, last_run().steps) == ("failed", [])


def test_retries_are_the_attempts_of_one_step():
    (step,) = watched(builder("a", a=(flaky(2), RETRY)).compile()).steps
    assert (step.status, step.attempts) == ("ok", 3)
    assert [error.message for error in step.errors] == ["down 0", "down 1"]


def test_a_step_that_runs_out_of_attempts_has_each_error_once():
    with pytest.raises(OSError, match="down 2"):
        asyncio.run(wavetrail.instrument(builder("a", a=(flaky(9), RETRY)).compile()).ainvoke({"n": 0}))
    (step,) = last_run().steps
    assert (step.status, step.attempts, len(step.errors)) == ("error", 3, 3)


def test_an_error_handler_is_a_step_after_the_one_that_failed():
    options = {"error_handler": lambda state: Command(update={"text": "mended"}, goto="b")}
    run = watched(builder("a", a=(fails, options)).add_node("b", lambda state: None).compile())
    assert run.status == "completed"
    assert [(step.status, step.writes, step.after) for step in run.steps] == [
        ("error", [], []),
        ("ok", ["text"], [0]),
        ("ok", [], [1]),
    ]


def test_a_node_whose_error_was_handled_is_not_blamed_for_a_later_failure():
    graph = builder("a", a=(fails, {"error_handler": lambda state: Command(goto="b")}))
    graph.add_node("b", lambda state: None).add_edge("b", "b")
    with pytest.raises(GraphRecursionError):
        wavetrail.instrument(graph.compile()).invoke({"n": 0}, {"recursion_limit": 5})
    assert (last_run().error.type, last_run().error.node) == ("GraphRecursionError", None)


def test_a_cached_node_is_a_step_with_its_patch_and_no_attempt():
    graph = builder("a>b", a=(lambda state: {"n": 7}, {"cache_policy": CachePolicy()})).compile(cache=InMemoryCache())
    first, second = watched(graph), watched(graph)
    assert [step.attempts for step in first.steps + second.steps] == [1, 1, 0, 1]
    assert (second.steps[0].patch, second.steps[1].after) == (first.steps[0].patch, [0])


def test_an_interrupt_is_a_pause_and_the_answer_starts_the_threads_next_run():
    graph = builder("a>ask>z a>b", ask=asks).compile(checkpointer=InMemorySaver())
    paused = watched(graph, config=THREAD)
    assert (paused.status, paused.error, paused.tags) == ("paused", None, {"thread_id": "t1"})
    assert [step.status for step in paused.steps] == ["ok", "paused", "ok"]
    assert [(q.id, q.question) for q in paused.questions] == [(graph.get_state(THREAD).interrupts[0].id, "Send it?")]
    resumed = watched(graph, Command(resume="yes"), THREAD)
    assert (resumed.status, resumed.path) == ("completed", [(1, "ask"), (1, "b"), (2, "z")])
    assert [step.attempts for step in resumed.steps] == [1, 0, 1]
    assert resumed.state == graph.get_state(THREAD).values


@pytest.mark.parametrize("breakpoint", [{"interrupt_before": ["c"]}, {"interrupt_after": ["b"]}])
def test_a_breakpoint_is_a_pause(breakpoint):
    run = watched(builder("a>b>c").compile(checkpointer=InMemorySaver(), **breakpoint), config=THREAD)
    assert (run.status, run.path, edges_taken(run, run.steps[1])) == ("paused", [(1, "a"), (2, "b")], ["c"])


def test_a_reader_who_leaves_the_stream_at_a_question_has_paused_the_run():
    app = wavetrail.instrument(builder("a>ask", ask=asks).compile(checkpointer=InMemorySaver()))
    assert any("__interrupt__" in update for update in app.stream({"n": 0}, THREAD))
    assert last_run().status == "paused"


def test_a_reader_who_leaves_the_stream_early_has_cancelled_the_run():
    assert any("a" in update for update in wavetrail.instrument(builder("a>b").compile()).stream({"n": 0}))
    assert (last_run().status, last_run().path) == ("cancelled", [(1, "a")])


def test_a_cancelled_call_is_a_cancelled_run():
    async def main():
        async def hangs(state):
            call.cancel()
            await asyncio.Event().wait()

        call = asyncio.create_task(wavetrail.instrument(builder("a>b", b=hangs).compile()).ainvoke({"n": 0}))
        await asyncio.wait([call])

    asyncio.run(main())
    assert (last_run().status, [step.status for step in last_run().steps]) == ("cancelled", ["ok", "cancelled"])


def test_a_threads_next_turn_begins_with_its_history_and_at_wave_one():
    graph = builder("a").compile(checkpointer=InMemorySaver())
    watched(graph, config=THREAD)
    run = watched(graph, {"log": ["again"]}, THREAD)
    assert (run.snapshot.input["log"], run.path) == (["a", "again"], [(1, "a")])


@pytest.mark.parametrize(
    "as_node", [lambda inner: inner, wavetrail.instrument, lambda inner: lambda state: inner.invoke(state)]
)
def test_a_subgraph_is_the_inside_of_its_step(as_node):
    run = watched(builder("a>sub>z", sub=as_node(builder("x>y").compile())).compile())
    assert [(step.wave, step.node, step.patch[0]["value"]) for step in run.steps[1].steps] == [
        (1, "x", "x"),
        (2, "y", "y"),
    ]
    assert len(wavetrail.runs()) == 1


def test_parallel_subgraphs_keep_their_own_steps():
    graph = builder("a>b a>c", b=builder("x").compile(), c=builder("y>z").compile()).compile()
    asyncio.run(wavetrail.instrument(graph).ainvoke({"log": []}))
    assert [[inner.node for inner in step.steps] for step in last_run().steps] == [[], ["x"], ["y", "z"]]


def test_a_watched_graph_inside_one_that_is_not_is_a_run_of_its_own():
    builder("a>sub", sub=wavetrail.instrument(builder("x>y").compile(), name="inner")).compile().invoke({"n": 0})
    assert [(run.name, run.path) for run in wavetrail.runs()] == [("inner", [(1, "x"), (2, "y")])]


def test_a_second_graph_that_one_node_calls_is_a_run_in_the_same_trace():
    first, second = builder("x").compile(), builder("y").compile(name="second")
    graph = builder("a", a=lambda state: second.invoke(first.invoke(state))).compile()
    wavetrail.instrument(graph, name="outer").invoke({"n": 0})
    (outer,), (other,) = wavetrail.runs(name="outer"), wavetrail.runs(name="second")
    assert (outer.steps[0].steps[0].node, other.path) == ("x", [(1, "y")])
    assert (other.trace_id, other.tags) == (outer.trace_id, {"parent_run": outer.id})


def test_a_retried_subgraph_shows_its_last_attempt():
    run = watched(builder("sub", sub=(builder("x", x=flaky(1)).compile(), RETRY)).compile())
    assert (run.steps[0].attempts, [step.status for step in run.steps[0].steps]) == (2, ["ok"])
    assert len(wavetrail.runs()) == 1


def test_a_command_to_the_parent_is_no_error():
    inner = builder("x", x=lambda state: Command(graph=Command.PARENT, goto="z", update={"n": 5})).compile()
    run = watched(builder("sub", sub=inner).add_node("z", lambda state: None).compile())
    assert (run.path, run.steps[0].writes, run.steps[0].steps[0].status) == ([(1, "sub"), (2, "z")], ["n"], "ok")


def test_a_subgraphs_pause_is_its_steps_and_the_runs():
    graph = builder("sub", sub=builder("x>ask", ask=asks).compile()).compile(checkpointer=InMemorySaver())
    run = watched(graph, config=THREAD)
    assert [step.status for step in (run, run.steps[0], *run.steps[0].steps)] == ["paused", "paused", "ok", "paused"]
    assert [question.question for question in run.questions] == ["Send it?"]


def test_an_entrypoint_is_one_step_and_its_tasks_are_spans():
    @task
    def double(n):
        return 2 * n

    @entrypoint()
    def total(numbers):
        return sum(future.result() for future in [double(n) for n in numbers])

    assert wavetrail.instrument(total).invoke([1, 2]) == 6
    run = last_run()
    assert (run.path, run.state) == ([(1, "total")], {"input": [1, 2], "output": 6})
    assert [span.name for span in run.steps[0].spans] == ["task double"] * 2
