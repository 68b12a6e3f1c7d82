"""Wavetrail with its defaults on: spans, diffs, isolation, masking, convergence and the folder store."""

import asyncio
import json
import operator
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import jsonpatch

from benchmarks.harness import expect
from benchmarks.workloads import LOG, State, Workload, as_async
from wavetrail import Graph


class Wavetrail:
    def __init__(self, work: Workload, *, is_async: bool) -> None:
        self.work, self.is_async = work, is_async
        self.graph = graph = Graph("bench", reducers={LOG: operator.add} if LOG in work.writes else {})
        step = as_async(work.step) if is_async else work.step
        for node in work.nodes:
            graph.add_node(node, for_item(work, is_async=is_async) if work.each else step, each=work.each)
        if work.laps > 1:
            head, last = work.nodes
            graph.add_edge(head, head, cond=lambda state: state["n"] < work.laps)
            graph.add_edge(head, last, cond=lambda state: state["n"] >= work.laps)
            graph.set_loop(head, max_laps=work.laps)
        else:
            for source, target in pairwise(work.nodes):
                graph.add_edge(source, target)
        graph.validate()

    def run(self, folder: Path) -> list[State]:
        if self.is_async:
            return asyncio.run(self.arun(folder))
        return [self.graph.run(self.work.input, store=folder).state for _ in range(self.work.runs)]

    async def arun(self, folder: Path) -> list[State]:
        return [(await self.graph.arun(self.work.input, store=folder)).state for _ in range(self.work.runs)]

    def check(self, result: list[State], spans: Counter[str] | None, folder: Path) -> None:
        work = self.work
        snapshots = [json.loads(file.read_bytes()) for file in folder.glob("runs/*.json")]
        work.check("Wavetrail", result, spans, [replay(snapshot) for snapshot in snapshots])
        expect("statuses", {snapshot["status"] for snapshot in snapshots}, {"completed"})


def for_item(work: Workload, *, is_async: bool) -> Callable[[State, Any], Any]:
    def in_thread(state: State, item: Any) -> State:
        return work.step({"item": item})

    async def in_task(state: State, item: Any) -> State:
        return work.step({"item": item})

    return in_task if is_async else in_thread


def replay(snapshot: State) -> tuple[list[str], State]:
    patch = [op for step in snapshot["steps"] for op in step["patch"]]
    return [step["node"] for step in snapshot["steps"]], jsonpatch.apply_patch(snapshot["input"], patch)
