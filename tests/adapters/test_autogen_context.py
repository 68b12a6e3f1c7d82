"""What an AutoGen flow's run has besides its steps: its conversation, its session, and the calls between turns."""

import asyncio

from autogen_agentchat.conditions import FunctionalTermination
from autogen_agentchat.teams import RoundRobinGroupChat

from tests.support.autogen_flows import Says, diamond, flow, review, searcher
from tests.support.calls import model_call, user
from tests.support.spans import collected
from tests.support.watching import said
from wavetrail import current, instrument, load, session, workflow


def run(team, task="Go."):
    asyncio.run(instrument(team).run(task=task))
    return load("last")


def test_the_thread_is_the_conversation_with_each_speakers_name():
    conversation = run(review()).conversation

    assert [message.role for message in conversation] == ["user", *["assistant"] * 7]
    assert [message.text for message in conversation] == [
        "Go.",
        "one",
        "no",
        "two",
        "no",
        "three",
        "APPROVE",
        "publish spoke",
    ]
    assert [message.name for message in conversation[1:3]] == ["writer", "critic"]


def test_a_second_run_begins_with_the_first_ones_thread():
    async def main():
        team = instrument(flow(["a"]))
        await team.run(task="First.")
        await team.run(task="Second.")

    asyncio.run(main())
    assert said(load("last")) == ["user: First.", "assistant: a spoke", "user: Second.", "assistant: a spoke"]


def test_tool_calls_and_their_results_are_in_the_conversation_once():
    parts = [part for message in run(flow([searcher(["tides"])])).conversation for part in message.parts]

    assert [part["arguments"] for part in parts if part["type"] == "tool_call"] == [{"q": "tides"}]
    assert [part["response"] for part in parts if part["type"] == "tool_call_response"] == ["no results"]


def test_any_other_teams_result_is_the_conversation_of_the_workflow_that_returns_it():
    @workflow
    async def chat():
        return await RoundRobinGroupChat([Says("a"), Says("b")], max_turns=3).run(task="Go.")

    asyncio.run(chat())
    assert said(load("last")) == ["user: Go.", "assistant: a spoke", "assistant: b spoke", "assistant: a spoke"]


def test_current_works_in_an_agents_turn():
    async def look(token):
        return f"{current().node} {current().wave}"

    assert said(run(flow(["a", Says("b", look)], "ab")))[-1] == "assistant: b 2"


def test_the_calls_of_conditions_are_the_runs_own_and_the_runtimes_spans_are_not():
    def judge(question, verdict):
        return lambda _: bool(model_call([user(question)])) and verdict

    edge = "a", "b", {"condition": judge("Go on?", True)}
    with collected():
        done = run(flow(["a", "b"], edge, termination_condition=FunctionalTermination(judge("Stop?", False))))

    assert {(call.messages[0].text, call.step) for call in done.calls} == {("Go on?", None), ("Stop?", None)}
    assert {span.kind for span in done.snapshot.spans} == {"model"}


def test_a_session_marks_plain_and_streamed_runs():
    async def main():
        await instrument(diamond()).run(task="Go.")
        return [item async for item in instrument(diamond()).run_stream(task="Go.")]

    with session("chat-1", user="ada") as chat:
        asyncio.run(main())

    assert [(each.session, each.user) for each in map(load, chat.run_ids)] == [("chat-1", "ada")] * 2
