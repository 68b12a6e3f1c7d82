"""What a run has besides its steps: its name, tags and session, calls between nodes, and how a stream ends."""

import asyncio
import copy
import gc
import pickle
import subprocess
import sys
import weakref
from typing import Annotated

import pytest
from click.testing import CliRunner
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.pregel._loop import PregelLoop
from langgraph.types import Command, RetryPolicy, Send, interrupt
from typing_extensions import TypedDict

from tests.support.calls import model_call, user
from tests.support.langgraph import Scripted, State, agent, builder, drain, last_run, looping, stalling, watched
from tests.support.servers import ROOT, environment
from tests.support.spans import collected
from wavetrail import Unchanged, current, instrument, load, runs, session
from wavetrail.cli import main

WAYS = {
    "invoke": lambda app, given, config: app.invoke(given, config),
    "ainvoke": lambda app, given, config: asyncio.run(app.ainvoke(given, config)),
    "stream": lambda app, given, config: list(app.stream(given, config)),
    "astream": lambda app, given, config: drain(app.astream(given, config)),
    "batch": lambda app, given, config: app.batch([given, given], config),
    "abatch": lambda app, given, config: asyncio.run(app.abatch([given, given], config)),
    "events": lambda app, given, config: drain(app.astream_events(given, config)),
}


def test_metadata_tags_and_run_id_are_the_runs_tags():
    run_id = "5b0e7c1e-0c57-4c0b-9d5e-0d0b6a1f7a11"
    config = {"metadata": {"plan": "pro", "api_key": "sk-abcdef123456"}, "tags": ["beta"], "run_id": run_id}

    run = watched(builder("a").compile().with_config(tags=["eu"]), config=config, tags={"team": "x"})

    assert "abcdef" not in run.tags["api_key"]
    expected = {"plan": "pro", "beta": True, "eu": True, "run_id": run_id, "team": "x", "api_key": run.tags["api_key"]}
    assert run.tags == expected


@pytest.mark.parametrize("part", ["configurable", "metadata"])
def test_the_thread_is_the_session_and_user_id_the_user(part):
    run = watched(builder("a").compile(), config={part: {"thread_id": 7, "user_id": "ada"}})

    assert (run.session, run.user) == ("7", "ada")
    assert [each.id for each in runs(session="7", user="ada")] == [run.id]


@pytest.mark.parametrize("prefix", ["", "langfuse_"])
def test_the_ids_that_were_set_for_another_tracing_tool_are_the_session_and_the_user(prefix):
    config = {"metadata": {f"{prefix}session_id": "chat", f"{prefix}user_id": "ada"}}
    run = watched(builder("a").compile(), config=config)
    threaded = watched(builder("a").compile(), config=config | {"configurable": {"thread_id": "thread"}})

    assert (run.session, run.user, threaded.session) == ("chat", "ada", "thread")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("given", "expected"), [("chat-1", "chat-1"), (None, "thread-1")])
def test_a_session_block_marks_every_kind_of_call(way, given, expected):
    with session(given, user="ada") as chat:
        WAYS[way](instrument(builder("a").compile()), {"n": 0}, {"configurable": {"thread_id": "thread-1"}})

    assert [(run.session, run.user) for run in map(load, chat.run_ids)] == [(expected, "ada")] * (1 + ("batch" in way))


def test_unnamed_graphs_are_told_apart_and_keep_their_names():
    @tool
    def other(q: str) -> str:
        """Another tool."""

    def names():
        graphs = [builder("a>b"), builder("a>c"), builder("a>b", b=lambda state: None)]
        found = [watched(graph.compile()).name for graph in graphs]
        for graph in (agent(), agent(tools=[other])):
            instrument(graph).invoke({"messages": [user("Hi.")]})
            found.append(load("last").name)
        return found

    found = names()
    assert (len({*found}), found[0][:4], names()) == (5, "a-b-", found)
    assert watched(builder("a").compile(name="mine")).name == "mine"


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
def test_current_tells_a_node_of_its_step(way):
    seen = []

    def work(state):
        seen.append(step := current())
        if step.attempt == 1:
            raise ConnectionError

    graph = builder("a", a=lambda state: Command(goto=[Send("work", {"n": n}) for n in (1, 2)]))
    graph.add_node("work", work, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    WAYS[way](instrument(graph.compile()), {"n": 0}, None)

    assert sorted((step.item["n"], step.attempt) for step in seen) == [(1, 1), (1, 2), (2, 1), (2, 2)]
    assert {(step.node, step.wave, step.run_id) for step in seen} == {("work", 2, last_run().id)}
    assert len({step.key for step in seen}) == 2


def test_current_has_the_context_the_custom_stream_and_a_key_that_outlasts_a_pause():
    def work(state):
        current().emit((current().context, current().key))
        interrupt("Go on?")

    app = instrument(builder("work", work=work).compile(InMemorySaver()))
    options = {"config": {"configurable": {"thread_id": "1"}}, "context": {"db": 1}, "stream_mode": "custom"}

    before, after = ([*app.stream(given, **options)] for given in ({"n": 0}, Command(resume=True)))

    assert (before[0][0], before) == ({"db": 1}, after)


def routed():
    def route(state):
        Scripted().invoke([HumanMessage("Which way?")])
        model_call([user("Sure?")])
        return "answer"

    graph = StateGraph(MessagesState).add_node("answer", lambda state: {"messages": [("ai", "This way.")]})
    return graph.add_conditional_edges(START, route).compile()


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
def test_the_calls_of_a_conditional_entry_edge_are_the_runs_own(way):
    with collected() as spans:
        WAYS[way](instrument(routed(), name="routed"), {"messages": [user("Hi.")]}, None)

    run = last_run()
    assert [(call.name, call.step) for call in run.calls] == [("scripted-1", None), ("gpt-4o", None)]
    assert spans.parents()["chat scripted-1"] == "invoke_workflow routed"
    assert [op["path"] for op in run.steps[0].patch] in (["/messages/1"], ["/messages/-"])
    assert len(run.snapshot.input["messages"]) == 1


def test_a_live_run_has_its_input_although_a_call_came_before_that_was_known():
    seen = []
    graph = StateGraph(MessagesState).add_node("look", lambda state: seen.append(load("last")))
    graph.add_conditional_edges(START, lambda state: Scripted().invoke("Which way?") and "look")

    instrument(graph.compile()).invoke({"messages": [user("Hi.")]})

    assert (seen[0].status, seen[0].snapshot.input) == ("running", last_run().snapshot.input)


def test_the_calls_of_a_subgraphs_entry_edge_are_its_steps():
    with collected():
        instrument(builder("inner", MessagesState, inner=routed()).compile()).invoke({"messages": [user("Hi.")]})

    assert [call.node for call in last_run().calls] == ["inner", "inner"]


def test_a_reducers_calls_are_the_runs_own():
    class Summarised(TypedDict):
        text: Annotated[str, lambda old, new: model_call([user(old + new)])["content"] if old else new]

    with collected():
        run = watched(builder("a", Summarised, a=lambda state: {"text": "b"}).compile(), {"text": "a"})

    assert [(call.messages[0].text, call.step) for call in run.calls] == [("ab", None)]


def test_a_stream_that_only_the_collector_can_free_is_cancelled():
    client = [instrument(builder("a>b>c").compile()).stream({"n": 0})]
    client.append(client)
    next(client[0])
    del client
    gc.collect()

    assert (last_run().status, last_run().path) == ("cancelled", [(1, "a")])


def test_a_stream_that_is_held_at_exit_is_cancelled():
    program = f"""
import sys; sys.path.append({str(ROOT)!r})
from tests.support.langgraph import builder, wavetrail
next(held := wavetrail.instrument(builder("a>b").compile()).stream({{}}))
"""
    done = subprocess.run([sys.executable, "-c", program], env=environment(), capture_output=True, text=True)

    assert (done.stderr, last_run().status, [step.status for step in last_run().steps]) == ("", "cancelled", ["ok"])


def test_a_model_that_holds_the_callbacks_can_be_copied_and_pickled():
    def work(state, config):
        model = Scripted(callbacks=config["callbacks"])
        pickle.loads(pickle.dumps(config["callbacks"].handlers))
        return {"text": copy.deepcopy(model).invoke("When?").content}

    run = watched(builder("work", work=work).compile())

    assert (run.state["text"], [call.node for call in run.calls]) == ("High at noon.", ["work"])


def test_a_call_leaves_no_loop_and_no_dead_proxy_for_the_collector():
    def left():
        return sum(type(each) is weakref.ProxyType or PregelLoop in type(each).__mro__ for each in gc.get_objects())

    app = instrument(builder("a>b").compile())
    gc.collect()
    gc.disable()
    try:
        before = left()
        app.invoke({"n": 0})
        assert left() <= before
    finally:
        gc.enable()


def test_a_parents_loop_is_cut_short_when_its_sub_agent_is_stopped():
    run = watched(looping(stalling().compile(), until=lambda state: False).compile(), converge=Unchanged())

    assert (run.status, [loop.reason for loop in run.loops]) == ("stopped", [None])
    assert "was cut short after 1 lap" in CliRunner().invoke(main, ["show", "last"]).output


def test_a_parent_that_goes_on_after_its_sub_agents_own_stop_exits():
    inner = instrument(stalling().compile(), converge=Unchanged())

    run = watched(looping(inner, until=lambda state: True).compile())

    assert [loop.reason for loop in run.loops] == ["exited"]


def test_an_outer_loop_is_cut_short_when_the_loop_inside_it_is_stopped():
    graph = builder("plan>work", State, plan=lambda state: None, work=lambda state: {"text": "same"})
    graph.add_conditional_edges("work", lambda state: "work", ["work", "plan", END])

    run = watched(graph.compile(), converge=Unchanged())

    assert {loop.head: loop.reason for loop in run.loops} == {"plan": None, "work": "converged"}
