"""Burr with its local tracker and, if it is traced, its OpenTelemetry bridge. Version 0.43 has no usage telemetry."""

import asyncio
import json
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

from burr.core import Application, ApplicationBuilder, Condition, GraphBuilder, action, default
from burr.core import State as BurrState
from burr.integrations.opentelemetry import OpenTelemetryBridge
from burr.tracking import LocalTrackingClient

from benchmarks.workloads import LOG, State, Workload, as_async


class Burr:
    def __init__(self, work: Workload, *, is_async: bool, is_traced: bool = True) -> None:
        def step(state: BurrState[Any]) -> BurrState[Any]:
            updates = work.step(state)
            if LOG in updates:
                state = state.append(**{LOG: updates.pop(LOG)[0]})
            return state.update(**updates)

        self.work, self.is_async = work, is_async
        node = action(reads=work.reads, writes=work.writes)(as_async(step) if is_async else step)
        edges = [(source, target, default) for source, target in pairwise(work.nodes)]
        if work.laps > 1:
            # A function, because Burr's `expr` evaluates its text on every call and is slower.
            again = Condition.lmda(lambda state: state["n"] < work.laps, ["n"])
            edges.insert(0, (work.nodes[0], work.nodes[0], again))
        actions = dict.fromkeys(work.nodes, node)
        self.graph = GraphBuilder().with_actions(**actions).with_transitions(*edges).build()
        self.hooks = [OpenTelemetryBridge()] if is_traced else []

    def application(self, folder: Path) -> Application[Any]:
        """An application holds one run's state and log, so each run needs its own."""
        return (
            ApplicationBuilder()
            .with_graph(self.graph)
            .with_state(**self.work.input)
            .with_entrypoint(self.work.nodes[0])
            .with_tracker(LocalTrackingClient("bench", storage_dir=str(folder)))
            .with_hooks(*self.hooks)
            .build()
        )

    def run(self, folder: Path) -> list[State]:
        if self.is_async:
            return asyncio.run(self.arun(folder))
        last = [self.work.nodes[-1]]
        return [self.application(folder).run(halt_after=last)[2].get_all() for _ in range(self.work.runs)]

    async def arun(self, folder: Path) -> list[State]:
        last, runs = [self.work.nodes[-1]], range(self.work.runs)
        return [(await self.application(folder).arun(halt_after=last))[2].get_all() for _ in runs]

    def check(self, result: list[State], spans: Counter[str] | None, folder: Path) -> None:
        records = [replay(log) for log in folder.rglob(LocalTrackingClient.LOG_FILENAME)]
        self.work.check("Burr", [own_fields(state) for state in result], spans, records)


def own_fields(state: State) -> State:
    return {name: value for name, value in state.items() if not name.startswith("__")}


def replay(log: Path) -> tuple[list[str], State]:
    path, state = [], {}
    with log.open("rb") as lines:
        for entry in map(json.loads, lines):
            if entry["type"] == "end_entry":
                path.append(entry["action"])
                state = entry["state"]
    return path, own_fields(state)
