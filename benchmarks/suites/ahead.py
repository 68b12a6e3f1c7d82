"""Four parallel chains, each with one slow node at a different place: the time taken over the critical path."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph

from benchmarks.harness import Side, compare, expect, table, versions
from benchmarks.sides.wavetrail import replay
from wavetrail import Graph

SLOW, QUICK = 1.0, 0.05
CHAINS = {field: [f"{field}{at}" for at in range(4)] for field in "abcd"}
SLOW_NODES = {chain[at] for at, chain in enumerate(CHAINS.values())}
CRITICAL_PATH = SLOW + 3 * QUICK
INPUT: Any = dict.fromkeys(CHAINS, 0)
RESULT = dict.fromkeys(CHAINS, 4)


class State(TypedDict):
    a: int
    b: int
    c: int
    d: int


def work(name: str, field: str, is_async: bool) -> Callable[..., Any]:
    seconds = SLOW if name in SLOW_NODES else QUICK

    def in_thread(state: Any) -> dict[str, int]:
        time.sleep(seconds)
        return {field: state[field] + 1}

    async def in_task(state: Any) -> dict[str, int]:
        await asyncio.sleep(seconds)
        return {field: state[field] + 1}

    return in_task if is_async else in_thread


class LangGraph:
    def __init__(self, *, is_async: bool) -> None:
        builder = StateGraph(State)
        for field, chain in CHAINS.items():
            for name in chain:
                builder.add_node(name, work(name, field, is_async))
            for source, target in pairwise([START, *chain]):
                builder.add_edge(source, target)
        self.app, self.is_async = builder.compile(), is_async

    def run(self, folder: Path) -> Any:
        return asyncio.run(self.app.ainvoke(INPUT)) if self.is_async else self.app.invoke(INPUT)

    def check(self, result: Any, spans: Counter[str], folder: Path) -> None:
        expect("result from LangGraph", result, RESULT)


class Wavetrail:
    def __init__(self, *, is_async: bool, declared: bool) -> None:
        self.graph, self.is_async = Graph("chains"), is_async
        for field, chain in CHAINS.items():
            fields = [field] if declared else None
            for name in chain:
                self.graph.add_node(name, work(name, field, is_async), reads=fields, writes=fields)
            for source, target in pairwise(chain):
                self.graph.add_edge(source, target)
        self.graph.validate()

    def run(self, folder: Path) -> Any:
        if self.is_async:
            return asyncio.run(self.graph.arun(INPUT, store=folder))
        return self.graph.run(INPUT, store=folder)

    def check(self, result: Any, spans: Counter[str], folder: Path) -> None:
        path = [(at + 1, chain[at]) for at in range(4) for chain in CHAINS.values()]
        names = [name for _, name in path]
        expect("result from Wavetrail", (result.path, result.state), (path, RESULT))
        expect("spans", [spans[name] for name in names], [1] * len(names))
        expect("records", [replay(json.loads(f.read_bytes())) for f in folder.glob("runs/*.json")], [(names, RESULT)])


def main(rounds: int) -> Iterator[str]:
    yield f"{versions('langgraph')}; critical path {CRITICAL_PATH:.2f} s."
    rows = []
    for title, is_async in (("Sync nodes", False), ("Async nodes", True)):
        sides: dict[str, Side] = {
            "langgraph": LangGraph(is_async=is_async),
            "undeclared": Wavetrail(is_async=is_async, declared=False),
            "declared": Wavetrail(is_async=is_async, declared=True),
        }
        rows.append([title, *(f"{cost.seconds / CRITICAL_PATH:.3f}×" for cost in compare(sides, rounds).values())])
    yield table(["Time ÷ critical path", "LangGraph", "Wavetrail, undeclared", "Wavetrail, declared"], rows)
