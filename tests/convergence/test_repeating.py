"""`Repeating` stops the loops that the `idle_loop` finding says it will, and none that get on."""

import operator
from dataclasses import dataclass
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ToolMessage

from tests.support import langgraph
from tests.support.graphs import loops, sketch
from wavetrail import END, Repeating, current, laps, load, node, workflow

LAPS = 8


@dataclass
class Message:
    content: str
    id: object
    tool_calls: list


class Plain:
    def __init__(self, **members):
        vars(self).update(members)


def as_dicts(args, answer):
    call = {"id": uuid4().hex, "type": "function", "function": {"name": "search", "arguments": str(args)}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": answer},
    ]


def as_dataclasses(args, answer):
    return [Message("", uuid4(), [{"name": "search", "args": args, "id": uuid4()}]), Message(answer, uuid4(), [])]


def as_langchain(args, answer):
    call, tokens = {"name": "search", "args": args, "id": uuid4().hex}, current().lap
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    reply = AIMessage("", id=uuid4().hex, tool_calls=[call], usage_metadata=usage, response_metadata={"n": tokens})
    return [reply, ToolMessage(answer, tool_call_id=call["id"], id=uuid4().hex)]


def as_plain_objects(args, answer):
    return [Plain(id=uuid4().hex, calls=[Plain(id=uuid4().hex, args=args)]), Plain(id=uuid4().hex, content=answer)]


def talk(gain, converge, reducer=operator.add, start=None, max_laps=LAPS):
    """A loop that adds `gain(lap)` to its messages, and counts its laps."""
    graph = sketch("a>a", {"messages": reducer}, a=lambda s: {"messages": gain(current().lap), "n": current().lap})
    graph.set_loop("a", max_laps=max_laps, converge=converge, exit_to=END)
    return graph.run({"messages": [] if start is None else start, "n": 0}, store="memory")


def is_advised(run):
    return any('converge=Repeating("messages")' in finding.fix for finding in run.findings)


@pytest.mark.parametrize("form", [as_dicts, as_dataclasses, as_langchain, as_plain_objects])
@pytest.mark.parametrize(
    ("turn", "stopped_at"),
    [
        (lambda lap: ({"q": "tides"}, "Nothing."), 3),
        (lambda lap: ({"q": lap % 2}, "Nothing."), 4),
        (lambda lap: ({"q": lap // 2}, "Nothing."), None),
        (lambda lap: ({"id": f"order-{lap}"}, "Done."), None),
        (lambda lap: ({"q": "status"}, f"{lap}0% done"), None),
    ],
    ids=["same call", "two calls in turn", "one retry each", "an id as argument", "new answers"],
)
def test_the_detector_and_the_finding_agree(form, turn, stopped_at):
    def gain(lap):
        return form(*turn(lap))

    ending = ("a", stopped_at, "converged") if stopped_at else ("a", LAPS, "max_laps")
    assert loops(talk(gain, Repeating("messages"))) == [ending]
    # The record does not look inside a plain object, so no finding can.
    assert is_advised(talk(gain, None)) == (bool(stopped_at) and form is not as_plain_objects)


@settings(deadline=None, max_examples=30, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(["", "a", "b", "ab"]), min_size=5, max_size=7))
def test_whatever_the_laps_add_the_advice_stops_the_loop(script):
    def gain(lap):
        return [{"id": uuid4().hex, "content": word} for word in script[lap - 1]]

    assume(is_advised(talk(gain, None, max_laps=len(script))))
    (loop,) = talk(gain, Repeating("messages"), max_laps=len(script)).loops

    assert loop.reason == "converged"


@pytest.mark.parametrize(
    ("reducer", "start"),
    [
        (lambda old, new: (*old, *new), ()),
        (lambda old, new: new + old, ["question"]),
        (lambda old, new: {"turns": old["turns"] + new}, {"turns": []}),
        (lambda old, new: [old[0], *(old[1:] + new)[-4:]], ["system prompt"]),
    ],
    ids=["tuple", "newest first", "nested", "trimmed"],
)
def test_a_history_may_be_kept_in_other_ways(reducer, start):
    def ending(query):
        return loops(talk(lambda lap: as_dicts(query(lap), "Nothing."), Repeating("messages"), reducer, start))

    assert ending(lambda lap: "tides") == [("a", 3, "converged")]
    assert ending(lambda lap: f"page {lap}") == [("a", LAPS, "max_laps")]


@pytest.mark.parametrize(
    "gain",
    [lambda lap: [], lambda lap: [{"id": f"doc{lap}"}], lambda lap: [{"args": {"error": KeyError(lap)}}]],
    ids=["nothing", "only an id", "what cannot be compared"],
)
def test_these_are_no_repeats(gain):
    assert loops(talk(gain, Repeating("messages"))) == [("a", LAPS, "max_laps")]


def test_patience_allows_more_repeats():
    assert loops(talk(lambda lap: ["again"], Repeating("messages", patience=4))) == [("a", 5, "converged")]


@pytest.mark.parametrize(("queries", "stopped_at"), [(["tides"] * 8, 3), (["tides", "moon"] * 4, 4)])
def test_the_advice_stops_a_langgraph_agent(queries, stopped_at):
    assert is_advised(langgraph.watched(langgraph.agent(*queries), langgraph.question()))

    run = langgraph.watched(langgraph.agent(*queries), langgraph.question(), converge=Repeating("messages"))

    assert (run.status, loops(run)) == ("stopped", [("agent", stopped_at, "converged")])
    assert "it kept repeating the call `search(" in run.findings[0].message


def test_a_langgraph_agent_that_gets_on_is_left_to_finish():
    agent = langgraph.agent("tides", "moon", "moon", "wind", "swell")
    run = langgraph.watched(agent, langgraph.question(), converge=Repeating("messages"))

    assert run["messages"][-1].content == "High at noon."


def test_it_stops_a_hand_written_loop():
    @node
    def search(state):
        state["messages"] += as_dicts("tides", "Nothing.")

    @workflow
    def main(state):
        for _ in laps(state, max_laps=LAPS, converge=Repeating("messages")):
            search(state)

    main({"messages": []})

    assert loops(load("last")) == [("search", 3, "converged")]
