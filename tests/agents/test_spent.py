"""All that the server billed is in the record once, whatever became of the step that asked."""

import asyncio
import subprocess
import sys
import threading
from contextvars import copy_context
from types import SimpleNamespace

import pytest

import wavetrail
from tests.support import postgres, redis
from tests.support.chat import Reply
from tests.support.clients import chat_model, check_spent, instrumented, method, say
from tests.support.meters import measured
from tests.support.servers import SOURCES, environment, eventually, python
from wavetrail import Graph, Retry, RunFailed, ask, configure, load, runs
from wavetrail.stores import disk
from wavetrail.stores.store import Journal


@pytest.fixture(params=["client", "callbacks", "both"])
def call(request, server, spans):
    """Calls the model, in view of the client's instrumentor, LangChain's callbacks, or both."""
    model = chat_model(server)
    with instrumented(*() if request.param == "callbacks" else ["official"]):
        yield lambda: say(server).content if request.param == "client" else model.invoke("Hi").text


def test_retries_fallbacks_failures_pauses_and_resumes(server, call):
    outcomes = iter([0, 1, 1])
    graph = Graph().add_node(
        "flaky", lambda _: call() + 1, retry=Retry(attempts=3, backoff=0), fallback=lambda *_: {"a": call()}
    )
    graph.add_node("wary", lambda _: {"b": call() and 1 / next(outcomes) and ask("Go on?")})
    graph.add_node("beside", lambda _: {"c": call()}).add_edge("flaky", "wary").add_edge("flaky", "beside")
    with measured() as meter:
        with pytest.raises(RunFailed) as failure:
            graph.run({})
        check_spent(failure.value.run, server)
        check_spent(paused := graph.resume(failure.value.run.id), server)
        run = graph.resume(paused.id, answers={paused.questions[0].id: True})

    check_spent(load(run.id), server)
    assert sum(tokens for (_, side), tokens in meter.tokens().items() if side == "input") == server.billed() == 800


@pytest.fixture
def late(server, call):
    """A node whose first call is answered only after `late.finish()`, long past the node's time limit."""
    answer, asked, done, attempts = threading.Event(), threading.Event(), threading.Event(), []
    server.script = [Reply("Late.", tokens=(700, 7), wait=lambda: asked.set() or answer.wait(120)), *server.script]

    def node(_):
        attempts.append(None)
        if len(attempts) == 1:
            call()
            done.set()
            return None
        return {"reply": call()}

    def finish(*_):
        assert asked.wait(120)
        answer.set()
        assert done.wait(120)

    yield SimpleNamespace(node=node, finish=finish, asked=asked)
    answer.set()


def timed_out(late):
    with pytest.raises(RunFailed, match="timeout") as failure:
        Graph("slow").add_node("slow", late.node, timeout=0.2).run({"api_key": "Zq8x7Lm2Pw9Rt4Vb6"})
    assert late.asked.wait(120)
    return failure.value.run.id


def test_a_call_that_ends_after_its_step_counts(server, late):
    graph = Graph().add_node("slow", late.node, timeout=0.2, fallback=lambda *_: None)
    with measured() as meter:
        run = graph.add_node("wait", late.finish).add_edge("slow", "wait").run({})

    check_spent(run, server)
    assert (run.calls[0].node, meter.tokens()["slow", "input"]) == ("slow", 700)


def test_a_call_that_ends_after_its_run_amends_it(server, late):
    with measured() as meter:
        run_id = timed_out(late)
        late.finish()

    check_spent(run := load(run_id), server)
    assert (run.status, run.calls[0].node, run.calls[0].reply.text) == ("failed", "slow", "Late.")
    assert runs()[0].summary.usage == run.usage
    assert meter.tokens()["slow", "input"] == 700


@pytest.mark.parametrize("call", ["client"], indirect=True)
@pytest.mark.parametrize("store", ["folder", "memory", "postgres", "redis"])
@pytest.mark.parametrize("when", ["before", "during", "after"])
def test_a_late_call_and_a_resume_lose_nothing_of_each_other(server, late, store, when):
    stores = {"postgres": lambda: postgres.shared().database(), "redis": lambda: redis.shared().database()}
    configure(store=stores.get(store, lambda: store)())
    run_id = timed_out(late)
    if when == "before":
        late.finish()
    mended = Graph("slow").add_node("slow", lambda s: (when == "during" and late.finish()) or late.node(s))
    assert mended.resume(run_id)["api_key"] == "Zq8x7Lm2Pw9Rt4Vb6"
    late.finish()

    assert eventually(lambda: load(run_id).usage.input_tokens == server.billed())
    check_spent(run := load(run_id), server)
    assert (run.status, run["reply"], [call.reply.text for call in run.calls]) == (
        "completed",
        "Done.",
        ["Late.", "Done."],
    )


@pytest.mark.parametrize("call", ["client"], indirect=True)
def test_a_late_call_is_added_masked_to_a_run_whose_resume_crashed(server, late):
    server.script[0].text = "The key is Zq8x7Lm2Pw9Rt4Vb6"
    configure(prices={"gpt-4o": {"input": 1000, "output": 0}})
    run_id = timed_out(late)
    program = f"""
        import os, wavetrail
        wavetrail.Graph("slow").add_node("slow", lambda state: os._exit(0)).resume({run_id!r})
    """
    python(program)
    late.finish()

    check_spent(run := load(run_id), server)
    assert (run.status, run.calls[0].reply.text) == ("crashed", "The key is [masked]")
    assert run.usage.cost == pytest.approx(0.7)
    assert Graph("slow").add_node("slow", late.node).resume(run_id).usage.input_tokens == server.billed() == 800


LATE_AT_EXIT = """
import atexit, contextvars, wavetrail
from tests.support.calls import model_call, user
from wavetrail.stores import buffer, open_store

wavetrail.configure()
inside = []
run = wavetrail.Graph().add_node("only", lambda _: inside.append(contextvars.copy_context())).run({})
owner = open_store().take_over(run.id)
inside[0].run(model_call, [user("Hi")])
"""


def test_a_process_waits_at_exit_to_add_a_late_call():
    python(LATE_AT_EXIT + "buffer.PATIENCE = 120; atexit.register(owner.abandon)", PYTHONPATH=SOURCES)

    assert load("last").usage.input_tokens == 100


def test_a_late_call_that_is_lost_at_exit_is_logged():
    assert "could not be added" in python(LATE_AT_EXIT + "buffer.PATIENCE = 0", PYTHONPATH=SOURCES).stderr


def test_a_call_that_outlives_a_watched_run_amends_it(server, late):
    @wavetrail.node
    def impatient(state):
        threading.Thread(target=copy_context().run, args=(late.node, state)).start()
        assert late.asked.wait(120)

    wavetrail.workflow(lambda state: impatient(state))({})
    late.finish()

    assert eventually(lambda: load("last").usage.input_tokens)
    check_spent(load("last"), server)


def test_a_store_that_fails_to_take_a_call_fails_the_run_and_not_the_call(server, call, monkeypatch):
    replies, append = [], Journal.append

    def failing(journal, lines):
        if b'{"span":' in lines:
            raise OSError("disk full")
        append(journal, lines)

    monkeypatch.setattr(Journal, "append", failing)
    graph = Graph().add_node("ask", lambda _: replies.append(call())).add_node("next", lambda _: replies.append("next"))
    with pytest.raises(RunFailed, match="disk full"):
        graph.add_edge("ask", "next").run({}, store="runs")

    assert replies == ["Done."]


def test_a_cancelled_call_has_a_cost_that_is_not_known(server):
    answer, model = threading.Event(), chat_model(server)
    server.script = [Reply("Late.", wait=lambda: answer.wait(120))]

    async def slow(_):
        await model.ainvoke("Hi")

    async def fails(_):
        await asyncio.to_thread(eventually, lambda: server.log)
        raise ValueError

    async def node(state):
        async with asyncio.TaskGroup() as group:
            group.create_task(slow(state))
            group.create_task(fails(state))

    run = Graph().add_node("both", node, fallback=lambda *_: None).run({})
    answer.set()

    assert (run.calls[0].messages[0].text, run.usage.model_calls, run.usage.cost) == ("Hi", 1, None)


KILLED = """
import asyncio, sys, time, types
import wavetrail
from tests.support.clients import instrumented, method, say

server = types.SimpleNamespace(url=sys.argv[1])

def plain(state):
    say(server)
    print(flush=True)
    time.sleep(300)

async def on_a_loop(state):
    await method(server, is_async=True)(model="gpt-4o", messages=[{"role": "user", "content": "Hi"}])
    print(flush=True)
    await asyncio.sleep(300)

wavetrail.configure()
with instrumented("official"):
    wavetrail.Graph("killed").add_node("ask", globals()[sys.argv[2]]).run({}, run_id="killed")
"""


@pytest.mark.parametrize("node", ["plain", "on_a_loop"])
def test_a_call_outlives_a_process_that_is_killed_in_its_step(spans, server, node):
    command = [sys.executable, "-c", KILLED, server.url, node]
    with subprocess.Popen(command, env=environment(PYTHONPATH=SOURCES), stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline()
            assert eventually(lambda: load("killed").calls)
        finally:
            child.kill()
    check_spent(load("killed"), server)

    with instrumented("official"):
        run = Graph("killed").add_node("ask", lambda _: {"reply": say(server).content}).resume("killed")

    check_spent(run, server)
    assert run.usage.model_calls == 2


def test_a_call_is_not_written_on_the_event_loop_if_the_store_is_slow(spans, server, monkeypatch):
    writers, append = [], Journal.append

    def noted(journal, lines):
        if b'{"span":' in lines:
            writers.append(threading.current_thread())
        append(journal, lines)

    async def node(_):
        await method(server, is_async=True)(model="gpt-4o", messages=[{"role": "user", "content": "Hi"}])
        assert await asyncio.to_thread(eventually, lambda: writers)

    monkeypatch.setattr(Journal, "append", noted)
    monkeypatch.setattr(type(disk.speed), "is_in_burst", lambda *_: False)
    with instrumented("official"):
        check_spent(asyncio.run(Graph().add_node("ask", node).arun({})), server)

    assert threading.current_thread() not in writers
