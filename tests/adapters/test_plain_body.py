"""What a `@workflow` does outside its nodes: model calls, errors, the generators that it returns, and sessions."""

import asyncio
import gc
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from tests.support.calls import model_call, user
from tests.support.servers import environment
from tests.support.spans import collected
from tests.support.watching import said
from wavetrail import Graph, WavetrailError, current, load, node, session, workflow
from wavetrail.cli import main
from wavetrail.insight.replay import replay


@node
def first(state):
    state["n"] = 1


@node
def second(state):
    raise ValueError("no good")


def drain(stream):
    async def read():
        return [item async for item in stream]

    return asyncio.run(read())


@node
def llm(messages):
    return {"role": "assistant", "content": f"Reply to {len(messages)}."}


def test_a_nodes_arguments_and_result_are_recorded_as_they_were_at_the_call():
    @workflow
    def chat(messages):
        for text in ("And?", "So?"):
            messages.append(llm(messages))
            messages.append(user(text))
        messages[1]["content"] = "Edited."

    chat([user("Hi.")])

    run = load("last")
    calls = [run.state_at(at)["llm()"] for at, step in enumerate(run.steps) if step.node == "llm"]
    assert [len(call["arguments"]["messages"]) for call in calls] == [1, 3]
    assert [call["result"]["content"] for call in calls] == ["Reply to 1.", "Reply to 3."]
    assert run.state["llm()"] == calls[-1]


def test_arguments_beside_a_state_are_recorded_as_they_were_at_the_call():
    @node
    def take(state, queue):
        return [queue.pop()]

    @workflow
    def work(state):
        take(state, ["a", "b"]).clear()

    work({"n": 0})

    [span] = load("last").steps[0].spans
    assert span.attributes == {"queue": ["a", "b"], "return": ["b"]}


@pytest.mark.parametrize("in_state", [False, True])
def test_a_list_of_messages_that_is_passed_around_is_the_conversation(in_state):
    def chat(messages):
        messages.append(llm(messages))
        messages.append(user("Hi."))
        messages.append(llm(messages))
        return messages

    if in_state:
        workflow(lambda state: chat(state["messages"]) and None)({"messages": [user("Hi.")]})
    else:
        workflow(chat)([user("Hi.")])

    assert said(load("last")) == ["user: Hi.", "assistant: Reply to 1.", "user: Hi.", "assistant: Reply to 3."]


def test_a_list_of_messages_that_the_workflow_makes_itself_is_the_conversation():
    @workflow
    def chat(question):
        messages = [user(question)]
        for _ in range(2):
            messages = [*messages, llm(messages), user("Go on.")]
        return llm(messages)["content"]

    chat("Hi.")

    turns = ["assistant: Reply to 1.", "user: Go on.", "assistant: Reply to 3.", "user: Go on."]
    assert said(load("last")) == ["user: Hi.", *turns, "assistant: Reply to 5."]


def ask(question):
    return model_call([user(question)], "At noon.", tokens=(1000, 100))["content"]


async def ask_in_a_task(question):
    return await asyncio.create_task(asyncio.to_thread(ask, question))


def ask_in_a_pool(question):
    with ThreadPoolExecutor() as pool:
        return pool.submit(ask, question).result()


def ask_in_a_stream(question):
    yield "Wait."
    yield ask(question)


@pytest.mark.parametrize(
    ("body", "finish"), [(ask, str), (ask_in_a_task, asyncio.run), (ask_in_a_pool, str), (ask_in_a_stream, list)]
)
def test_a_workflow_with_no_node_has_calls_a_conversation_and_a_cost(body, finish):
    with collected():
        finish(workflow(body)("High tide?"))
        ask("This is outside the run.")

    run = load("last")
    assert [(call.kind, call.step) for call in run.calls] == [("model", None)]
    assert said(run) == ["user: High tide?", "assistant: At noon."]
    assert (run.usage.input_tokens, run.usage.cost) == (1000, pytest.approx(0.0035))


def test_the_calls_of_a_body_come_back_from_a_trace(tmp_path):
    @workflow
    def mixed():
        ask("Before?")
        node(ask)("Inside?")
        ask("After?")

    with collected() as spans:
        mixed()
    run = load("last")
    (trace := tmp_path / "trace.json").write_text(json.dumps(MessageToDict(encode_spans([*spans]))))
    assert CliRunner().invoke(main, ["import", str(trace), "--store", "other"]).exit_code == 0

    for each in (run, load(run.id, store="other")):
        calls = [(call.node, call.messages[0].text) for call in each.calls]
        assert calls == [(None, "Before?"), ("ask", "Inside?"), (None, "After?")]
        assert each.usage.input_tokens == 3000


def steps(state):
    yield first(state)
    yield second(state)


async def async_steps(state):
    yield first(state)
    yield second(state)


async def awaited_steps(state):
    return async_steps(state)


async def read_awaited(call):
    return [item async for item in await call]


@pytest.mark.parametrize(
    ("body", "read"),
    [
        (lambda state: steps(state), list),
        (lambda state: (step(state) for step in (first, second)), list),
        (lambda state: async_steps(state), drain),
        (awaited_steps, lambda call: asyncio.run(read_awaited(call))),
    ],
)
def test_a_workflow_that_returns_a_generator_lasts_until_that_ends(body, read):
    with pytest.raises(ValueError, match="no good"):
        read(workflow(body)({"n": 0}))

    run = load("last")
    assert (run.status, run.path, run.error.node) == ("failed", [(1, "first"), (2, "second")], "second")


def test_a_failed_generator_with_no_state_ends_at_the_step_that_failed():
    invert = node(lambda n: 1 / n)

    with pytest.raises(ZeroDivisionError):
        list(workflow(lambda: (invert(n) for n in (1, 0)))())

    assert [step.status for step in load("last").steps] == ["ok", "error"]


def test_a_returned_generator_behaves_as_it_did():
    def echo():
        return (yield (yield "ready"))

    items = workflow(lambda: echo())()

    assert (items.__name__, next(items), items.send("a")) == ("echo", "ready", "a")
    with pytest.raises(StopIteration, match="b"):
        items.send("b")
    assert load("last").status == "completed"


def test_a_generator_that_was_already_being_read_is_returned_as_it_is():
    async def two():
        yield 1
        yield 2

    async def read():
        await anext(items := two())
        return workflow(lambda: items)() is items

    next(items := steps({}))
    assert workflow(lambda: items)() is items
    assert asyncio.run(read())


@pytest.mark.parametrize("reads", [0, 1])
def test_a_stream_that_its_client_left_is_cancelled(reads):
    client = [workflow(lambda state: steps(state))({"n": 0})]
    client.append(client)
    for _ in range(reads):
        next(client[0])
    del client
    gc.collect()

    run = load("last")
    assert (run.status, len(run.steps)) == ("cancelled", reads)


HELD_AT_EXIT = """
import wavetrail

@wavetrail.workflow
def count(state):
    while True:
        yield wavetrail.node(lambda state: state["n"] + 1, name="add")(state)

next(held := count({"n": 0}))
"""


def test_a_stream_that_is_held_at_exit_is_cancelled():
    done = subprocess.run([sys.executable, "-c", HELD_AT_EXIT], env=environment(), capture_output=True, text=True)

    run = load("last")
    assert (done.stderr, run.status, [step.status for step in run.steps]) == ("", "cancelled", ["ok"])


@pytest.mark.parametrize("caught", [False, True])
def test_an_error_of_the_body_has_its_traceback_and_blames_no_node(caught):
    @workflow
    def faulty(state):
        first(state)
        try:
            caught and second(state)
        except ValueError:
            first(state)
        return state["missing"]

    with pytest.raises(KeyError):
        faulty({"n": 0})

    alert = replay(load("last").snapshot)["alerts"][0]
    shown = CliRunner().invoke(main, ["show", "last"]).output
    assert alert["step"] is None
    assert 'return state["missing"]' in alert["traceback"]
    assert 'return state["missing"]' in shown
    assert "Error in" not in shown


def test_current_is_the_innermost_step():
    seen = []

    @node
    def look(state):
        seen.append(current())

    @workflow
    def main(state):
        look(state)
        look(state)
        with pytest.raises(WavetrailError, match="outside a node"):
            current()

    main({})
    assert [(each.node, each.wave, each.run_id) for each in seen] == [("look", at, load("last").id) for at in (1, 2)]
    assert seen[0].key != seen[1].key

    Graph("outer").add_node("call", lambda state: workflow(lambda: look({}))()).run({}, context="clients")
    assert (seen[2].node, seen[2].context) == ("look", "clients")


def test_a_session_marks_sync_async_and_streamed_runs_and_those_of_a_pool():
    inner = Graph("inner").add_node("a", lambda state: None)

    def in_a_pool():
        with ThreadPoolExecutor() as pool:
            pool.submit(inner.run, {}).result()

    with session("chat-1", user="ada") as chat:
        workflow(ask)("?")
        asyncio.run(workflow(ask_in_a_task)("?"))
        list(workflow(ask_in_a_stream)("?"))
        workflow(in_a_pool)()

    assert [(run.session, run.user) for run in map(load, chat.run_ids)] == [("chat-1", "ada")] * 5
