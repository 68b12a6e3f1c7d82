"""Each feature at any size, on inputs unlike those of `workloads`, which the engine is tuned on.

A feature takes a size and an empty store. It does its set-up, and returns the work to time with what that must give.
"""

import asyncio
import operator
import random
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from langchain_core.messages import AIMessage, ToolMessage
from pydantic import BaseModel

from benchmarks.harness import expect
from benchmarks.workloads import State, as_async
from wavetrail import END, Graph, Run, ask, current, load, runs

PHRASES = ["Ebbe und Flut", "marée haute", "潮の満ち引き", "see https://example.com/t?p=7", 'say "neap"', "4.2 m\n"]
STATE_STEPS = 20


@dataclass(frozen=True)
class Running:
    """Work that makes a run. Its result and its record must count to `n`, with `steps` spans named "step…"."""

    work: Callable[[], Run]
    store: str
    n: int
    steps: int

    def run(self, folder: Path) -> Run:
        return self.work()

    def check(self, result: Run, spans: Counter[str], folder: Path) -> None:
        expect("result and record", (result["n"], load(result.id, store=self.store)["n"]), (self.n, self.n))
        expect("spans", sum(count for name, count in spans.items() if name.startswith("step")), self.steps)


@dataclass(frozen=True)
class Reading:
    work: Callable[[], Any]
    wanted: Any

    def run(self, folder: Path) -> Any:
        return self.work()

    def check(self, result: Any, spans: Counter[str], folder: Path) -> None:
        expect("result", result, self.wanted)


class Order(BaseModel):
    number: int
    price: Decimal
    placed: datetime
    note: str


class Shop(BaseModel):
    n: int = 0
    orders: Annotated[list[Order], operator.add] = []


@dataclass
class Notebook:
    n: int = 0
    pages: dict[str, State] = field(default_factory=dict)


def text(seed: int) -> str:
    return f"{seed}: " + " ".join(random.Random(seed).choices(PHRASES, k=12))


def order(number: int) -> Order:
    placed = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
    return Order(number=number, price=Decimal(number) / 4, placed=placed, note=PHRASES[number % len(PHRASES)])


def tick(state: State) -> State:
    return {"n": state["n"] + 1, "reading": {"level": state["n"] / 7, "tags": ("tide", state["n"] % 3)}}


def loop(step: Any, laps: int, *, then: str = END, **options: Any) -> Graph:
    def n(state: Any) -> int:
        return state.n if "state" in options else state["n"]

    graph = Graph("wide", **options).add_node("step", step).set_loop("step", max_laps=laps)
    graph.add_edge("step", "step", cond=lambda s: n(s) < laps)
    return graph.add_edge("step", then, cond=lambda s: n(s) >= laps)


def counted(graph: Graph, store: str, n: int, /, steps: int | None = None, **state: Any) -> Running:
    return Running(lambda: graph.run({"n": 0, **state}, store=store), store, n, steps or n)


# More steps


def sync_loop(size: int, store: str) -> Running:
    return counted(loop(tick, size), store, size)


def async_loop(size: int, store: str, step: Any = as_async(tick)) -> Running:  # noqa: B008
    graph = loop(step, size)
    return Running(lambda: asyncio.run(graph.arun({"n": 0}, store=store)), store, size, size)


def sync_nodes_in_arun(size: int, store: str) -> Running:
    return async_loop(size, store, tick)


def speak(state: State) -> State:
    for phrase in PHRASES:
        current().emit(phrase)
    return tick(state)


def stream(size: int, store: str) -> Running:
    graph = loop(speak, size)
    return Running(lambda: deque(graph.stream({"n": 0}, store=store), maxlen=1).pop(), store, size, size)


def astream(size: int, store: str) -> Running:
    graph = loop(as_async(speak), size)

    async def last() -> Run:
        async for event in graph.astream({"n": 0}, store=store):
            latest = event
        return latest

    return Running(lambda: asyncio.run(last()), store, size, size)


def pydantic_state(size: int, store: str) -> Running:
    return counted(loop(lambda s: {"n": s.n + 1, "orders": [order(s.n)]}, size, state=Shop), store, size)


def edits_in_place(size: int, store: str) -> Running:
    def write(state: Notebook) -> None:
        state.pages[f"page {state.n}"] = {"words": PHRASES[:2], "done": False}
        state.n += 1

    return counted(loop(write, size, state=Notebook), store, size)


def message_objects(size: int, store: str) -> Running:
    def answer(state: State) -> State:
        n = len(state["chat"])
        call = {"name": "tide", "args": {"port": n}, "id": f"call {n}"}
        message = ToolMessage(text(n), tool_call_id=f"call {n - 1}") if n % 2 else AIMessage("", tool_calls=[call])
        return {"n": n + 1, "chat": [message]}

    return counted(loop(answer, size, reducers={"chat": operator.add}), store, size, chat=[])


def subgraph_laps(size: int, store: str) -> Running:
    return counted(loop(Graph("inner").add_node("tick", tick), size), store, size)


def resume(size: int, store: str) -> Running:
    graph = loop(tick, size, then="step after").add_node("step after", lambda s: {"approved": ask("Go on?")})
    paused = graph.run({"n": 0}, store=store)
    return Running(lambda: graph.resume(paused.id, answers={paused.questions[0].id: True}, store=store), store, size, 1)


def fork(size: int, store: str) -> Running:
    graph = loop(tick, size)
    parent = graph.run({"n": 0}, store=store)
    return Running(lambda: graph.fork(parent.id, step=size - 1, store=store), store, size, 1)


# More nodes. The graph's check is part of its first run, so it is timed.


def chain(size: int, store: str) -> Running:
    graph, names = Graph("wide"), [f"step {at}" for at in range(size)]
    for name in names:
        graph.add_node(name, tick)
    for source, target in pairwise(names):
        graph.add_edge(source, target)
    return counted(graph, store, size)


def branches(size: int, store: str) -> Running:
    graph = Graph("wide").add_node("join", lambda s: {"n": sum(name.startswith("part") for name in s)})
    for at in range(size):
        graph.add_node(f"step {at}", lambda s, at=at: {f"part {at}": at}).add_edge(f"step {at}", "join")
    return counted(graph, store, size)


def run_ahead(size: int, store: str) -> Running:
    graph = Graph("wide").add_node("join", lambda s: {"n": sum(s[lane] for lane in "abcde")})
    for lane in "abcde":
        names = [f"step {lane}{at}" for at in range(size // 5)]
        for name in names:
            graph.add_node(name, lambda s, lane=lane: {lane: s[lane] + 1}, reads=[lane], writes=[lane])
        for source, target in pairwise([*names, "join"]):
            graph.add_edge(source, target)
    return counted(graph, store, size, **dict.fromkeys("abcde", 0))


# More items


def each(size: int, store: str, step: Any = lambda s, item: {"length": len(item["text"])}) -> Running:
    graph = Graph("wide").add_node("step", step, each="pages", into="found")
    graph.add_node("join", lambda s: {"n": len(s["found"])}).add_edge("step", "join")
    return counted(graph, store, size, pages=[{"text": text(at)} for at in range(size)])


def each_async(size: int, store: str) -> Running:
    async def fetch(state: State, item: State) -> int:
        await asyncio.sleep(0)
        return len(item["text"])

    return each(size, store, fetch)


def each_subgraph(size: int, store: str) -> Running:
    return each(size, store, Graph("inner").add_node("measure", lambda s: {"length": len(s["item"]["text"])}))


# More state, over a fixed number of steps


def models_read(size: int, store: str) -> Running:
    graph = loop(lambda s: {"n": s.orders[s.n].number + 1}, STATE_STEPS, state=Shop)
    return counted(graph, store, STATE_STEPS, orders=[order(at) for at in range(size)])


def nested_edit(size: int, store: str) -> Running:
    def mark(state: State) -> None:
        state["index"][f"page {state['n']}"]["seen"].append(True)
        state["n"] += 1

    index = {f"page {at}": {"text": text(at), "seen": []} for at in range(size)}
    return counted(loop(mark, STATE_STEPS), store, STATE_STEPS, index=index)


def many_fields(size: int, store: str) -> Running:
    graph = loop(lambda s: {**s, "n": s["n"] + 1}, STATE_STEPS)
    return counted(graph, store, STATE_STEPS, **{f"field {at}": [at] for at in range(size)})


# More stored runs


def fill(size: int, store: str) -> list[str]:
    graph = loop(tick, 1)
    return [graph.run({"n": 0}, store=store).id for _ in range(size)]


def listing(size: int, store: str) -> Reading:
    fill(size, store)
    return Reading(lambda: len(runs(store=store, limit=size)), size)


def load_last(size: int, store: str) -> Reading:
    return Reading(lambda: load("last", store=store).id, fill(size, store)[-1])
