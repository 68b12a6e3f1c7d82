"""What a node costs on Temporal beside a bare activity, and how waiting nodes scale with the number of workers.

The Temporal server, PostgreSQL and every worker are processes on this one machine.
"""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from temporalio.client import Client

import wavetrail
from benchmarks.harness import compare, expect, table, verdict, versions
from benchmarks.sides import temporal as served
from tests.support import postgres, temporal
from wavetrail.temporal import Temporal

TARGET = 1.3
SLOTS = 10
ITEMS = 80


@dataclass
class Bare:
    client: Client

    def run(self, folder: Path) -> Any:
        return asyncio.run(
            self.client.execute_workflow(served.Counting.run, {"n": 0}, id=uuid4().hex, task_queue="bare")
        )

    def check(self, result: Any, spans: Counter[str], folder: Path) -> None:
        expect("state", result, {"n": served.STEPS})


@dataclass
class Node:
    executor: Temporal
    store: str

    def run(self, folder: Path) -> Any:
        return served.counting.run({"n": 0}, executor=self.executor, store=self.store)

    def check(self, result: Any, spans: Counter[str], folder: Path) -> None:
        stored = wavetrail.load(result.id, store=self.store)
        expect("record", (stored["n"], len(stored.steps)), (served.STEPS, served.STEPS))


def cost(pool: temporal.Workers, store: str, rounds: int) -> str:
    with temporal.working([sys.executable, "-m", served.__name__, pool.address, "bare"], "bare", 1):
        sides = {"bare": Bare(asyncio.run(Client.connect(pool.address))), "node": Node(pool.executor, store)}
        bare, node = (each.seconds * 1000 / served.STEPS for each in compare(sides, rounds).values())
    cells = [f"{bare:.1f}", f"{node:.1f}", f"{node / bare:.2f}×", f"{TARGET}×, {verdict(node / bare <= TARGET)}"]
    return table(["ms a step", "Bare activity", "Node", "Ratio", "Target"], [[f"A {served.STEPS}-step loop", *cells]])


def throughput(pool: temporal.Workers, store: str) -> str:
    """One round each, since the waits set the time."""
    rates, items = {}, [*range(ITEMS)]
    for count in (1, 2, 4):
        pool.add(count - len(pool.processes))
        began = time.perf_counter()
        run = served.waiting.run({"items": items}, concurrency=ITEMS, executor=pool.executor, store=store)
        rates[count] = ITEMS / (time.perf_counter() - began)
        expect("items", run["done"], items)
    rows = [
        [str(count), f"{rate:.1f}", f"{count * SLOTS / served.WAIT_SECONDS:.0f}", f"{rate / rates[1]:.1f}×"]
        for count, rate in rates.items()
    ]
    return table(["Workers", "Nodes a second", "At best", "Over one worker"], rows)


def main(rounds: int) -> Iterator[str]:
    store = postgres.shared().database()
    graphs = f"{served.__name__}:counting", f"{served.__name__}:waiting"
    yield f"{versions('temporalio')}, with Temporal's development server."
    with temporal.workers(*graphs, store=store, count=1, options=[f"--concurrency={SLOTS}"]) as pool:
        yield cost(pool, store, rounds)
        yield throughput(pool, store)
