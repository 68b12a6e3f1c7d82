"""`stream`, `astream` and `current().emit`."""

import asyncio
import contextvars
import json
import sys
import threading
import time
from contextlib import aclosing, closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.graphs import PATIENCE, nothing, sketch
from tests.support.servers import python
from tests.support.spans import collected
from wavetrail import Graph, Retry, RunFailed, current, load


def sync_stream(graph, state=None, **options):
    with closing(graph.stream(state, **options)) as events:
        yield from events


def async_stream(graph, state=None, **options):
    events = graph.astream(state, **options)

    async def take():
        return await anext(events, None)

    async def leave():
        await events.aclose()

    with asyncio.Runner() as runner:
        try:
            while event := runner.run(take()):
                yield event
        finally:
            runner.run(leave())


both_ways = pytest.mark.parametrize("stream", [sync_stream, async_stream], ids=["stream", "astream"])


def speak(state):
    for token in ("high", "tide"):
        current().emit(token)
    return {"text": "high tide"}


async def hang(state):
    current().emit("waiting")
    await asyncio.sleep(PATIENCE)


def until_emit(events):
    return next(event for event in events if event.kind == "emit")


@both_ways
def test_steps_start_emit_and_end_and_the_run_comes_last(stream):
    *events, run = stream(sketch("speak>done", speak=speak))

    assert [(event.kind, event.node, event.wave, event.data, event.status) for event in events] == [
        ("start", "speak", 1, None, "running"),
        ("emit", "speak", 1, "high", "running"),
        ("emit", "speak", 1, "tide", "running"),
        ("end", "speak", 1, {"text": "high tide"}, "ok"),
        ("start", "done", 2, None, "running"),
        ("end", "done", 2, {}, "ok"),
    ]
    assert (run.kind, run["text"]) == ("run", "high tide")


def test_emit_does_nothing_when_nobody_streams():
    assert sketch(speak=speak).run()["text"] == "high tide"


@both_ways
def test_an_event_shares_nothing_with_the_run(stream):
    def grow(state):
        current().emit(words := ["a"])
        words.append("b")
        return {"words": words}

    seen = []
    for event in stream(sketch("grow>done", grow=grow)):
        if event.kind == "emit":
            seen = event.data
        elif (event.kind, event.node) == ("end", "grow"):
            event.data["words"].clear()

    assert (seen, event["words"]) == (["a"], ["a", "b"])


@both_ways
def test_events_inside_subgraphs_say_where_they_are_and_for_which_item(stream):
    inner = sketch(mid=sketch(say=lambda s: current().emit(s["item"])))

    events = stream(Graph().add_node("sub", inner, each="docs"), {"docs": ["a", "b"]})

    emitted = {(event.inside, event.node, event.item, event.data) for event in events if event.kind == "emit"}
    assert emitted == {(("sub", "mid"), "say", 0, "a"), (("sub", "mid"), "say", 1, "b")}


@both_ways
def test_tokens_of_a_failed_attempt_can_be_told_from_the_next(stream):
    def flaky(state):
        current().emit("token")
        if current().attempt == 1:
            raise ConnectionError

    events = stream(Graph().add_node("flaky", flaky, retry=Retry(backoff=0)))

    assert [event.attempt for event in events if event.kind == "emit"] == [1, 2]


@both_ways
def test_an_attempt_that_timed_out_is_not_heard_in_the_next(stream):
    second, spoken = threading.Event(), threading.Event()

    def slow_at_first(state):
        if current().attempt == 1:
            second.wait(PATIENCE)
            try:
                current().emit("stale")
            finally:
                spoken.set()
        else:
            second.set()
            spoken.wait(PATIENCE)
            current().emit("fresh")

    events = stream(Graph().add_node("ask", slow_at_first, timeout=0.3, retry=Retry(backoff=0)))

    assert [event.data for event in events if event.kind == "emit"] == ["fresh"]


@both_ways
@pytest.mark.parametrize(("node", "status"), [(lambda s: 1 / 0, "error"), (hang, "cancelled")])
def test_a_failure_is_raised_after_every_step_has_ended(stream, node, status):
    events = stream(sketch(bad=node), timeout=0.3)

    assert next(event.status for event in events if event.kind == "end") == status
    with pytest.raises(RunFailed):
        next(events)


@both_ways
def test_sys_exit_in_a_node_reaches_the_consumer(stream):
    with pytest.raises(SystemExit):
        list(stream(sketch(a=lambda s: sys.exit(3))))

    assert load("last").status == "cancelled"


@both_ways
def test_the_next_wave_waits_for_a_slow_consumer(stream):
    started = threading.Event()
    events = stream(sketch("a>b", b=lambda s: started.set()))

    assert [next(events).kind, next(events).kind] == ["start", "end"]
    assert not started.wait(0.1)
    assert list(events)[-1].status == "completed"
    assert started.is_set()


@both_ways
def test_a_slow_consumer_loses_nothing(stream):
    said = threading.Event()

    def chatter(state):
        for n in range(2_000):
            current().emit(n)
        said.set()

    events = stream(sketch(chatter=chatter))
    next(events)

    assert said.wait(PATIENCE)
    assert [event.data for event in events if event.kind == "emit"] == list(range(2_000))


@both_ways
def test_leaving_cancels_every_descendant_and_ends_every_span(stream):
    cleaned = threading.Event()

    async def careful(state):
        try:
            await hang(state)
        finally:
            current().emit("goodbye")
            cleaned.set()

    with collected() as spans, closing(stream(sketch("a>sub>never", sub=sketch(x=careful)))) as events:
        until_emit(events)

    run = load("last")
    assert cleaned.is_set()
    assert (run.status, [step.status for step in run.steps]) == ("cancelled", ["ok", "cancelled"])
    assert {span.name for span in spans} == {"invoke_workflow g", "a", "sub", "x"}


@both_ways
def test_a_sync_node_stops_at_its_next_emit_once_the_consumer_has_left(stream):
    left, over, went_on = threading.Event(), threading.Event(), []

    def talk(state):
        try:
            current().emit("first")
            left.wait(PATIENCE)
            with suppress(Exception):
                current().emit("second")
            went_on.append(True)
        finally:
            over.set()

    with closing(stream(sketch(talk=talk))) as events:
        until_emit(events)
    left.set()

    assert over.wait(PATIENCE)
    assert not went_on


def test_break_is_enough_to_leave():
    for event in sketch(hang=hang).stream():
        if event.kind == "emit":
            break

    assert load("last").status == "cancelled"


def test_cancelling_the_consumers_task_cancels_the_run():
    async def main():
        heard = asyncio.Event()

        async def consume():
            async with aclosing(sketch(hang=hang).astream()) as events:
                async for _ in events:
                    heard.set()

        task = asyncio.create_task(consume())
        await heard.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), asyncio.all_tasks() - {asyncio.current_task()}

    assert asyncio.run(main()) == (True, set())
    assert load("last").status == "cancelled"


@pytest.mark.parametrize(
    "consumer",
    [
        "events = graph.stream(); next(events)",
        "async def main():\n global events\n events = graph.astream(); await anext(events)\nasyncio.run(main())",
    ],
    ids=["stream", "astream"],
)
def test_a_process_that_exits_mid_stream_leaves_a_cancelled_run(consumer):
    graph = "graph = Graph().add_node('hang', lambda s: time.sleep(600))"

    done = python(f"import asyncio, time\nfrom wavetrail import Graph\n{graph}\n{consumer}")

    assert (done.stderr, load("last").status) == ("", "cancelled")


@both_ways
def test_nodes_see_the_consumers_context(stream):
    user = contextvars.ContextVar("user")
    user.set("ada")

    assert list(stream(sketch(a=lambda s: {"user": user.get()})))[-1]["user"] == "ada"


def test_a_node_can_stream_another_graph_and_pass_its_tokens_on():
    async def relay(state):
        for event in sketch(speak=speak, other=nothing).stream():
            if event.kind == "emit":
                current().emit(event.data)

    assert [event.data for event in sketch(relay=relay).stream() if event.kind == "emit"] == ["high", "tide"]


@contextmanager
def served(graph):
    """The lines of a response whose handler streams `graph`, and an event for when that handler has returned."""
    handled = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            with suppress(ConnectionError), closing(graph.stream()) as events:
                for event in events:
                    if event.kind == "emit":
                        self.wfile.write(json.dumps(event.data).encode() + b"\n")
            handled.set()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with closing(HTTPConnection(*server.server_address, timeout=PATIENCE)) as client:
            client.request("GET", "/")
            with client.getresponse() as response:
                yield map(json.loads, response), handled


def test_a_web_server_passes_each_token_on_while_the_node_runs():
    received = threading.Semaphore(0)

    def answer(state):
        for token in ("high", "tide"):
            current().emit(token)
            assert received.acquire(timeout=PATIENCE)

    with served(sketch(answer=answer)) as (lines, _):
        assert [received.release() or token for token in lines] == ["high", "tide"]

    assert load("last").status == "completed"


def test_a_client_that_hangs_up_cancels_the_run():
    def endless(state):
        while True:
            current().emit("token")
            time.sleep(0.005)

    with served(sketch(endless=endless)) as (lines, handled):
        assert next(lines) == "token"

    assert handled.wait(PATIENCE)
    assert load("last").status == "cancelled"
