"""`session` marks runs, and `runs` finds them again."""

import asyncio

import pytest

from tests.support.calls import model_call, user
from wavetrail import Graph, WavetrailError, ask, load, runs, session, workflow

graph = Graph().add_node("only", lambda _: None)


def test_runs_inside_a_session_are_marked_and_listed():
    with session("chat-1", user=42, tags={"plan": "pro", "a": 1}) as chat:
        first = graph.run({}, tags={"a": 2})
        second = asyncio.run(graph.arun({}))
        *_, third = graph.stream({})
        workflow(lambda: None)()
    outside = graph.run({})

    assert chat.run_ids[:3] == [first.id, second.id, third.id]
    assert [run.id for run in runs(session="chat-1")] == [run.id for run in runs(user=42)] == chat.run_ids[::-1]
    assert (load(first.id).session, first.user, first.tags) == ("chat-1", "42", {"plan": "pro", "a": 2})
    assert (outside.session, outside.user, len(chat.run_ids)) == (None, None, 4)


def test_an_inner_block_keeps_what_it_leaves_out():
    with session(user="ana") as outer, session(tags={"a": 1}) as inner:
        run = graph.run({})

    assert (run.session, run.user, outer.run_ids, inner.run_ids) == (outer.id, "ana", [run.id], [run.id])


def test_a_resumed_run_keeps_its_session():
    asking = Graph().add_node("only", lambda _: {"ok": ask("Go on?")})
    with session("chat-1", user="ana"):
        paused = asking.run({})
    run = asking.resume(paused.id, answers={paused.questions[0].id: True})

    assert (run.session, run.user) == ("chat-1", "ana")


def test_a_span_names_the_session_unless_the_block_does(spans):
    talking = Graph().add_node("only", lambda _: {"a": model_call([user("Hi")], **{"gen_ai.conversation.id": "c7"})})
    alone = talking.run({})
    with session(user="ana"):
        unnamed = talking.run({})
    with session("mine"):
        named = talking.run({})

    assert [load(run.id).session for run in (alone, unnamed, named)] == ["c7", "c7", "mine"]


def test_a_run_is_found_by_its_spans_session_while_it_is_going(spans):
    going = Graph().add_node("talk", lambda _: {"a": model_call([user("Hi")], **{"gen_ai.conversation.id": "c7"})})
    going.add_node("look", lambda _: {"seen": [(run.status, run.usage.input_tokens) for run in runs(session="c7")]})

    assert going.add_edge("talk", "look").run({})["seen"] == [("running", 100)]


@pytest.mark.parametrize("given", [{"id": ""}, {"user": ["ana"]}, {"tags": ["beta"]}])
def test_nonsense_is_refused(given):
    with pytest.raises(WavetrailError, match="A session's"), session(**given):
        pass
