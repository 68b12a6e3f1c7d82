"""What a step costs when it is committed to PostgreSQL, beside LangGraph's checkpointer; and resuming a long run.

Both sides use one throwaway server with its defaults, and wait for each step's commit before the next step starts.
"""

import asyncio
import operator
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict
from uuid import uuid4

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

import wavetrail
from benchmarks.harness import Side, compare, expect, table, versions
from benchmarks.workloads import REPLIES, as_async
from tests.support.postgres import running, sql
from tests.support.servers import eventually

LONG_RUN = 10_000


class State(TypedDict):
    n: int
    log: Annotated[list, operator.add]


@dataclass(frozen=True)
class Work:
    """`runs` runs of a node that repeats `steps` times. If `is_async`, the runs go at once on one event loop."""

    title: str
    steps: int
    runs: int = 1
    appends: bool = False
    is_async: bool = False

    def step(self, state: State) -> dict[str, Any]:
        n = state["n"]
        return {"n": n + 1, "log": [REPLIES[n]]} if self.appends else {"n": n + 1}

    @property
    def node(self) -> Any:
        return as_async(self.step) if self.is_async else self.step

    @property
    def results(self) -> list[State]:
        return [{"n": self.steps, "log": list(REPLIES[: self.steps]) if self.appends else []}] * self.runs


WORKS = [
    Work("`run()`, 50 runs of 3 steps", 3, runs=50),
    Work("`run()`, a 300-step loop, tiny state", 300),
    Work("`run()`, 200 steps, each appending 1 KB", 200, appends=True),
    Work("`arun()`, a 300-step loop, tiny state", 300, is_async=True),
    Work("`arun()`, 50 runs of 10 steps at once", 10, runs=50, is_async=True),
]


class Commits:
    """The floor: one small committed INSERT for each step."""

    def __init__(self, work: Work, session: psycopg.Connection[Any]) -> None:
        self.count, self.session = work.steps * work.runs, session

    def run(self, folder: Path) -> int:
        return sum(self.session.execute("INSERT INTO floor VALUES (%s)", [n]).rowcount for n in range(self.count))

    def check(self, result: int, spans: Counter[str], folder: Path) -> None:
        expect("rows", result, self.count)


class LangGraph:
    """Its connections are opened before the clock starts, as Wavetrail's are after the first round."""

    def __init__(self, work: Work, saver: Any, runner: asyncio.Runner) -> None:
        async def route_async(state: State) -> str:
            return route(state)

        def route(state: State) -> str:
            return "step" if state["n"] < work.steps else END

        builder = StateGraph(State).add_node("step", work.node).add_edge(START, "step")
        builder.add_conditional_edges("step", route_async if work.is_async else route)
        self.work, self.app, self.runner = work, builder.compile(checkpointer=saver), runner

    def run(self, folder: Path) -> list[Any]:
        limit = self.work.steps + 1
        threads = [
            {"configurable": {"thread_id": uuid4().hex}, "recursion_limit": limit} for _ in range(self.work.runs)
        ]
        invoke = self.app.ainvoke if self.work.is_async else self.app.invoke
        calls = [invoke({"n": 0, "log": []}, thread, durability="sync") for thread in threads]
        if self.work.is_async:
            self.runner.run(together(calls))
        return threads

    def check(self, result: list[Any], spans: Counter[str], folder: Path) -> None:
        if self.work.is_async:
            stored = self.runner.run(together([self.app.aget_state(thread) for thread in result]))
        else:
            stored = [self.app.get_state(thread) for thread in result]
        expect("checkpoints", [state.values for state in stored], self.work.results)


class Wavetrail:
    def __init__(self, work: Work, url: str, runner: asyncio.Runner) -> None:
        self.work, self.url, self.runner, self.graph = work, url, runner, loop(work)

    def run(self, folder: Path) -> list[Any]:
        invoke = self.graph.arun if self.work.is_async else self.graph.run
        calls = [invoke({"n": 0, "log": []}, store=self.url) for _ in range(self.work.runs)]
        return self.runner.run(together(calls)) if self.work.is_async else calls

    def check(self, result: list[Any], spans: Counter[str], folder: Path) -> None:
        expect("records", [wavetrail.load(run.id, store=self.url).state for run in result], self.work.results)
        expect("spans", spans["step"], self.work.steps * self.work.runs)


def loop(work: Work, node: Any = None) -> wavetrail.Graph:
    return (
        wavetrail.Graph("bench", reducers={"log": operator.add})
        .add_node("step", node or work.node)
        .add_edge("step", "step", cond=lambda state: state["n"] < work.steps)
        .add_edge("step", wavetrail.END, cond=lambda state: state["n"] >= work.steps)
        .set_loop("step", max_laps=work.steps)
    )


async def together(calls: list[Any]) -> list[Any]:
    return await asyncio.gather(*calls)


def steps(url: str, rounds: int) -> str:
    rows, opened = [], AsyncExitStack()

    async def pooled_saver() -> AsyncPostgresSaver:
        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        pool = await opened.enter_async_context(AsyncConnectionPool(url, kwargs=options, open=False))
        await pool.wait()
        return AsyncPostgresSaver(pool)

    with (
        asyncio.Runner() as runner,
        PostgresSaver.from_conn_string(url) as saver,
        psycopg.connect(url, autocommit=True) as session,
    ):
        saver.setup()
        session.execute("CREATE TABLE floor (n integer)")
        async_saver = runner.run(pooled_saver())
        for work in WORKS:
            sides: dict[str, Side] = {
                "floor": Commits(work, session),
                "langgraph": LangGraph(work, async_saver if work.is_async else saver, runner),
                "wavetrail": Wavetrail(work, url, runner),
            }
            micros = [cost.seconds / (work.steps * work.runs) * 1e6 for cost in compare(sides, rounds).values()]
            rows.append([work.title, *(f"{each:,.0f}" for each in micros), f"{micros[2] / micros[1]:.2f}"])
        runner.run(opened.aclose())
    return table(["µs a step", "Bare commit", "LangGraph", "Wavetrail", "Ratio"], rows)


def resume(store: str, rounds: int) -> list[str]:
    """A run's process dies in the step after `LONG_RUN`. The best times to run that step again, and to return."""
    work = Work("", LONG_RUN + 1)
    reached, times = [], []

    def dies(state: State) -> dict[str, Any]:
        return os._exit(0) if state["n"] == LONG_RUN else work.step(state)

    def lives(state: State) -> dict[str, Any]:
        reached.append(time.perf_counter())
        return work.step(state)

    for _ in range(rounds):
        run_id = uuid4().hex
        if (child := os.fork()) == 0:
            try:
                loop(work, dies).run({"n": 0, "log": []}, store=store, run_id=run_id)
            finally:
                os._exit(1)
        expect("exit status", os.waitpid(child, 0)[1], 0)
        eventually(lambda: not wavetrail.runs(status="running", store=store))
        reached.clear()
        start = time.perf_counter()
        run = loop(work, lives).resume(run_id, store=store)
        times.append((time.perf_counter() - start, reached[0] - start))
        expect("resumed run", ([run.state], len(run.steps), len(reached)), (work.results, work.steps, 1))
    return [f"{seconds:.2f} s" for seconds in reversed(min(times))]


def main(rounds: int) -> Iterator[str]:
    with running() as server, tempfile.TemporaryDirectory(prefix="wavetrail-bench-") as folder:
        url = server.database()
        settings = ", ".join(f"{name} {sql(url, f'SHOW {name}')[0][0]}" for name in ("fsync", "synchronous_commit"))
        packages = versions("langgraph", "langgraph-checkpoint-postgres")
        yield f"PostgreSQL {sql(url, 'SHOW server_version')[0][0]}, {settings}; {packages}."
        yield steps(url, rounds)
        rows = [[title, *resume(store, rounds)] for title, store in (("Folder", folder), ("PostgreSQL", url))]
        yield table([f"Resuming {LONG_RUN:,} steps", "Next node starts", "`resume` returns"], rows)
