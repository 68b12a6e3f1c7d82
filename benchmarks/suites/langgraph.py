"""What watching adds to a LangGraph node, with Wavetrail and with OpenInference. In CPU time, over all threads."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, StateGraph, add_messages

import wavetrail
from benchmarks.harness import compare, expect, table, versions
from benchmarks.sides.langgraph import openinference
from benchmarks.sides.wavetrail import replay
from benchmarks.workloads import REPLIES, as_async
from wavetrail import settings
from wavetrail.stores.buffer import buffer_for


class State(TypedDict):
    n: int
    messages: Annotated[list, add_messages]


@dataclass(frozen=True)
class Work:
    """`runs` runs of `length` steps: a chain of nodes, or one node that a conditional edge repeats."""

    title: str
    length: int
    runs: int
    history: int = 0
    loop: bool = False
    is_async: bool = False

    @property
    def path(self) -> list[str]:
        return [f"node{0 if self.loop else at}" for at in range(self.length)]

    def node(self, state: State) -> dict[str, Any]:
        n = state["n"]
        return {"n": n + 1, "messages": [AIMessage(REPLIES[n % len(REPLIES)])]} if self.history else {"n": n + 1}

    def compile(self) -> Any:
        builder, nodes = StateGraph(State), list(dict.fromkeys(self.path))
        native = as_async if self.is_async else lambda fn: fn  # Under `ainvoke`, a sync function pays for a thread.
        for node in nodes:
            builder.add_node(node, native(self.node))
        for source, target in pairwise([START, *nodes]):
            builder.add_edge(source, target)
        if self.loop:
            builder.add_conditional_edges(nodes[0], native(lambda state: nodes[0] if state["n"] < self.length else END))
        return builder.compile()


WORKS = [
    Work("Small state, runs of 3 nodes", 3, runs=100),
    Work("Small state, a chain of 20 nodes", 20, runs=15),
    Work("Small state, a loop of 100 laps", 100, runs=3, loop=True),
    Work("300 messages, runs of 3 nodes", 3, runs=10, history=300),
    Work("300 messages, a chain of 20 nodes", 20, runs=2, history=300),
    Work("300 messages, a loop of 20 laps", 20, runs=2, history=300, loop=True),
]
WORKS += [replace(work, title=f"{work.title}, async", is_async=True) for work in WORKS]
CHATS = [Work(f"A chat of {laps:,} messages", laps, runs=1, history=1, loop=True) for laps in (500, 5_000)]


class Bare:
    def __init__(self, work: Work) -> None:
        self.work, self.app = work, work.compile()
        self.history = [(HumanMessage, AIMessage)[at % 2](REPLIES[at], id=str(at)) for at in range(work.history)]

    def run(self, folder: Path) -> list[State]:
        given = {"n": 0, "messages": self.history}, {"recursion_limit": self.work.length + 1}

        async def arun() -> list[State]:
            return [await self.app.ainvoke(*given) for _ in range(self.work.runs)]

        return asyncio.run(arun()) if self.work.is_async else [self.app.invoke(*given) for _ in range(self.work.runs)]

    def check(self, result: list[State], spans: Counter[str], folder: Path) -> None:
        work = self.work
        expect("results", [_outcome(state) for state in result], [self.outcome] * work.runs)
        traced = Counter({name: count for name, count in spans.items() if name in work.path})
        expect("spans", traced, Counter() if type(self) is Bare else Counter(work.path * work.runs))

    @property
    def outcome(self) -> tuple[int, int]:
        return self.work.length, self.work.history and self.work.history + self.work.length


class OpenInference(Bare):
    def run(self, folder: Path) -> list[State]:
        with openinference():
            return super().run(folder)


class Wavetrail(Bare):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self.app = wavetrail.instrument(self.app)

    def run(self, folder: Path) -> list[State]:
        settings.update(store=folder)
        result = super().run(folder)
        buffer_for(str(folder)).wait_for_writes()  # The background thread's work counts too.
        return result

    def check(self, result: list[State], spans: Counter[str], folder: Path) -> None:
        super().check(result, spans, folder)
        records = [replay(json.loads(file.read_bytes())) for file in folder.glob("runs/*.json")]
        found = [(path, _outcome(state)) for path, state in records]
        expect("records", found, [(self.work.path, self.outcome)] * self.work.runs)


def _outcome(state: Any) -> tuple[int, int]:
    return state["n"], len(state["messages"])


def added_micros(work: Work, rounds: int) -> tuple[float, float, float]:
    """A bare node's CPU microseconds, what OpenInference adds to them, and what Wavetrail adds."""
    costs = compare({side.__name__: side(work) for side in (Bare, OpenInference, Wavetrail)}, rounds, time.process_time)
    bare, theirs, ours = (cost.seconds / (work.length * work.runs) * 1e6 for cost in costs.values())
    return bare, theirs - bare, ours - bare


def main(rounds: int) -> Iterator[str]:
    yield f"{versions('langgraph', 'openinference-instrumentation-langchain')}."
    rows = []
    for work in WORKS:
        bare, theirs, ours = added_micros(work, rounds)
        rows.append([work.title, *(f"{cost:,.0f}" for cost in (bare, theirs, ours)), f"{ours / theirs:.2f}"])
    yield table(["CPU µs a node", "LangGraph", "OpenInference adds", "Wavetrail adds", "Ratio"], rows)
    rows = []
    for work in CHATS:  # OpenInference writes the whole chat into every span, so it is left out.
        costs = compare({side.__name__: side(work) for side in (Bare, Wavetrail)}, rounds, time.process_time)
        bare, ours = (cost.seconds / work.length * 1e6 for cost in costs.values())
        rows.append([work.title, f"{bare:,.0f}", f"{ours:,.0f}", f"{ours / bare:.1f}"])
    yield table(["CPU µs a node", "LangGraph", "With Wavetrail", "Times as much"], rows)
