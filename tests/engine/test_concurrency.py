"""Threads and event loops. Nodes meet at barriers, which they can pass only if they really run at once."""

import asyncio
import gc
import operator
import sqlite3
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import ContextVar

import pytest

from tests.support.graphs import PATIENCE, async_run, both_ways, sketch, waves
from wavetrail import Graph, Retry

USER = ContextVar("user")


def meeting(barrier):
    def node(state):
        barrier.wait(PATIENCE)
        return {"met": 1}

    return node


async def double(state):
    await asyncio.sleep(0)
    return {"x": state["x"] * 2}


@both_ways
def test_thirty_two_sync_nodes_run_at_once(go):
    node = meeting(threading.Barrier(32))

    assert go(sketch(reducers={"met": operator.add}, **{f"n{i}": node for i in range(32)}))["met"] == 32


@both_ways
def test_sync_and_async_nodes_run_at_once(go):
    on_loop, on_threads = asyncio.Barrier(2), meeting(threading.Barrier(3))

    async def node(state):
        await asyncio.wait_for(on_loop.wait(), PATIENCE)
        return await asyncio.to_thread(on_threads, state)

    assert go(sketch(reducers={"met": operator.add}, a=node, b=node, c=on_threads))["met"] == 3


@both_ways
def test_concurrency_bounds_the_steps_in_flight(go):
    running, peaks, pair = [], [], asyncio.Barrier(2)

    async def node(state):
        running.append(1)
        await asyncio.wait_for(pair.wait(), PATIENCE)
        peaks.append(len(running))
        running.pop()

    go(sketch(**dict.fromkeys("abcdef", node)), concurrency=2)

    assert (len(peaks), max(peaks)) == (6, 2)


@both_ways
def test_updates_are_applied_in_the_order_added_whichever_finishes_first(go):
    third_began = threading.Event()
    graph = sketch(
        reducers={"log": operator.add},
        a=lambda s: third_began.wait(PATIENCE) and {"log": ["a"]},
        b=lambda s: {"log": ["b"]},
        c=lambda s: third_began.set() or {"log": ["c"]},
    )
    run = go(graph, concurrency=2)

    assert (waves(run), run["log"]) == ("a b c", ["a", "b", "c"])


@both_ways
def test_nodes_see_the_callers_context_variables_and_cannot_change_them(go):
    async def later(state):
        return {"async": USER.get()}

    token = USER.set("ada")
    run = go(sketch("a>b a>c", a=lambda s: USER.set("eve") and None, b=lambda s: {"sync": USER.get()}, c=later))

    assert (run.state, USER.get()) == ({"sync": "ada", "async": "ada"}, "ada")
    USER.reset(token)


@both_ways
def test_one_graph_serves_many_runs_at_once(go):
    graph = sketch("meet>double", meet=meeting(threading.Barrier(4)), double=double)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda x: go(graph, {"x": x})["x"], range(4))) == [0, 2, 4, 6]


@both_ways
@pytest.mark.parametrize("is_async", [False, True], ids=["sync node", "async node"])
def test_a_node_can_run_another_graph(go, is_async):
    def outer(state):
        return sketch(double=double).run(state).state

    async def async_outer(state):
        return outer(state)

    assert go(sketch(outer=async_outer if is_async else outer), {"x": 2}, timeout=PATIENCE)["x"] == 4


def test_a_lone_sync_node_can_use_the_callers_sqlite_connection():
    with closing(sqlite3.connect(":memory:")) as db:
        graph = sketch("double>query", double=double, query=lambda s: {"row": s["db"].execute("select 7").fetchone()})

        assert graph.run({"db": db, "x": 1})["row"] == (7,)


def test_run_works_where_an_event_loop_is_running():
    async def notebook_cell():
        return sketch("a>b a>c", b=double).run({"x": 1})

    assert asyncio.run(notebook_cell())["x"] == 2


def test_an_async_connection_outlives_the_run_that_opened_it():
    async def echo(reader, writer):
        async for line in reader:
            writer.write(line)
        writer.close()

    async def connect(state):
        server = await asyncio.start_server(echo, "127.0.0.1", 0)
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        return {"server": server, "reader": reader, "writer": writer}

    async def call(state):
        state["writer"].write(b"hello\n")
        return {"reply": await state["reader"].readline()}

    async def hang_up(state):
        state["writer"].close()
        state["server"].close()

    client = sketch(connect=connect).run().state
    replies = [sketch(call=call).run(client, timeout=PATIENCE)["reply"] for _ in range(3)]
    sketch(hang_up=hang_up).run(client)

    assert replies == [b"hello\n"] * 3


def test_under_arun_async_nodes_use_the_callers_thread_and_sync_nodes_never_do():
    async def on_loop(state):
        return {"async": threading.get_ident()}

    run = async_run(sketch("a>b", a=on_loop, b=lambda s: {"sync": threading.get_ident()}))

    assert run["async"] == threading.get_ident() != run["sync"]


def test_a_graph_whose_nodes_refer_to_it_is_freed():
    class Agent:
        def __init__(self):
            self.graph = Graph().add_node("think", self.think, retry=Retry(attempts=2))

        def think(self, state):
            return {"thought": True}

    agent = Agent()
    assert agent.graph.run()["thought"]
    agent = weakref.ref(agent)
    gc.collect()

    assert agent() is None
