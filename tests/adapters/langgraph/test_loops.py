"""A stall is reported, and is stopped when `converge=` asks for that."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError

import wavetrail
from tests.support.graphs import kinds, loops
from tests.support.langgraph import agent, builder, last_run, looping, question, stalling, watched
from wavetrail import Unchanged


def test_a_healthy_loop_has_its_laps_and_no_finding():
    graph = looping(lambda state: {"text": state.get("text", "") + "ab"}, until=lambda state: len(state["text"]) > 6)
    run = watched(graph.compile(), converge=Unchanged())
    assert (run.status, loops(run), kinds(run)) == ("completed", [("work", 4, "exited")], [])
    assert [step.lap for step in run.steps] == [1, 1, 2, 2, 3, 3, 4, 4]


def test_the_recursion_limit_is_the_fuse():
    with pytest.raises(GraphRecursionError):
        wavetrail.instrument(stalling().compile()).invoke({"n": 0}, {"recursion_limit": 12})
    run = last_run()
    assert (run.status, run.error.type, loops(run)) == ("failed", "GraphRecursionError", [("work", 6, "fuse")])
    assert sorted(kinds(run)) == ["lap_limit", "stalled_loop"]


def test_a_subgraph_blows_its_own_fuse():
    with pytest.raises(GraphRecursionError):
        wavetrail.instrument(builder("sub", sub=stalling().compile()).compile()).invoke({}, {"recursion_limit": 8})
    assert (last_run().error.node, loops(last_run().steps[0])) == ("sub", [("work", 4, "fuse")])


def test_an_agent_that_repeats_a_call_is_told_from_one_that_gets_on():
    (finding,) = watched(agent(*["tides"] * 4), question()).findings
    assert 'repeating the call `search(q="tides")`' in finding.message
    assert kinds(watched(agent("tides", "moon", "wind", "swell"), question())) == []


@pytest.mark.parametrize(
    "call",
    [
        lambda app: app.invoke({"n": 0}),
        lambda app: asyncio.run(app.ainvoke({"n": 0})),
        lambda app: list(app.stream({"n": 0}, stream_mode="values"))[-1],
        lambda app: app.with_config(tags=["copied"]).batch([{"n": 0}])[0],
    ],
)
def test_a_call_whose_loop_is_stopped_returns_its_last_state(call, caplog):
    assert call(wavetrail.instrument(stalling().compile(), converge=Unchanged())) == {"n": 0, "text": "same", "log": []}
    run = last_run()
    assert (run.status, loops(run), kinds(run)) == ("stopped", [("work", 3, "converged")], ["stalled_loop"])
    assert len(run.steps) == 6
    (warning,) = caplog.messages
    assert "work" in warning


def test_other_branches_finish_when_a_loop_is_stopped():
    graph = looping(lambda state: {"text": "same"}, lambda state: False, "a>work>check a>b>c>d>e>f>g>h>i>j")
    run = watched(graph.compile(), converge=Unchanged(watch="text"))
    assert (run.status, loops(run), run.path[-1]) == ("stopped", [("work", 3, "converged")], (10, "j"))


def test_a_stopped_thread_is_left_before_the_loops_head():
    graph, thread = stalling().compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
    run = watched(graph, config=thread, converge=Unchanged())
    assert (graph.get_state(thread).values, graph.get_state(thread).next) == (run.state, ("work",))


def test_nothing_runs_downstream_of_a_subgraph_that_its_parents_detector_stopped():
    run = watched(builder("sub>publish", sub=stalling().compile()).compile(), converge=Unchanged())
    assert (run.status, run.path, loops(run.steps[0])) == ("stopped", [(1, "sub")], [("work", 3, "converged")])


def test_a_subgraph_with_its_own_detector_returns_to_its_parent_whether_or_not_that_is_watched():
    graph = builder("sub>publish", sub=wavetrail.instrument(stalling().compile(), converge=Unchanged())).compile()
    assert graph.invoke({"n": 0})["log"] == watched(graph).state["log"] == ["publish"]


def test_a_function_can_stop_a_repeating_agent():
    def same_answer(before, after):
        return before["messages"][-1].content == after["messages"][-1].content

    run = watched(agent(*["tides"] * 9), question(), converge=same_answer)
    assert (run.status, loops(run)) == ("stopped", [("agent", 2, "converged")])
