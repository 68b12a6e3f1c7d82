"""Whether time and memory grow in step with the job: each feature at one size and at ten times that. And start-up."""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import features
from benchmarks.harness import Side, measure, table, verdict
from benchmarks.tracing import application_provider
from tests.support import redis

SCALE = 10
Store = Callable[[], AbstractContextManager[str]]
folder: Store = partial(tempfile.TemporaryDirectory, prefix="wavetrail-bench-")


def in_redis() -> AbstractContextManager[str]:
    return nullcontext(redis.shared().database())


class Case(NamedTuple):
    title: str
    feature: Callable[[int, str], Side]
    size: int
    unit: str
    store: Store = folder


CASES = [
    Case("`run`", features.sync_loop, 50, "steps"),
    Case("`arun`", features.async_loop, 50, "steps"),
    Case("`arun`, sync nodes", features.sync_nodes_in_arun, 50, "steps"),
    Case("`stream`, 6 emits a step", features.stream, 20, "steps"),
    Case("`astream`, 6 emits a step", features.astream, 20, "steps"),
    Case("Pydantic state that gains a model", features.pydantic_state, 20, "steps"),
    Case("Dataclass state that gains a key in place", features.edits_in_place, 30, "steps"),
    Case("Message objects, read and appended", features.message_objects, 40, "steps"),
    Case("A subgraph in a loop", features.subgraph_laps, 20, "laps"),
    Case("The memory store", features.sync_loop, 50, "steps", partial(nullcontext, "memory")),
    Case("The Redis store", features.sync_loop, 50, "steps", in_redis),
    Case("`resume` at the last step", features.resume, 50, "steps"),
    Case("`fork` at the last step", features.fork, 50, "steps"),
    Case("A chain", features.chain, 50, "nodes"),
    Case("Parallel branches and a join", features.branches, 50, "nodes"),
    Case("Five chains that run ahead", features.run_ahead, 40, "nodes"),
    Case("`each`, sync", features.each, 40, "items"),
    Case("`each`, async", features.each_async, 40, "items"),
    Case("`each`, a subgraph", features.each_subgraph, 20, "items"),
    Case("20 steps that read a list of models", features.models_read, 100, "models"),
    Case("20 steps that edit one nested entry", features.nested_edit, 50, "entries"),
    Case("20 steps that return the whole state", features.many_fields, 30, "fields"),
    Case("`runs()`, a folder", features.listing, 30, "runs"),
    Case("`runs()`, Redis", features.listing, 30, "runs", in_redis),
    Case('`load("last")`, a folder', features.load_last, 30, "runs"),
]
STARTS = [
    ("`import wavetrail`", ["-c", "import wavetrail"], 0.3),
    ("`from wavetrail import Graph`", ["-c", "from wavetrail import Graph"], 0.3),
    ("`wavetrail list`, 100 runs", ["-m", "wavetrail", "list"], 0.5),
]


def seconds(case: Case, size: int) -> float:
    with case.store() as store:
        return measure(case.feature(size, store), time.process_time).seconds


def peak_bytes(case: Case, size: int) -> int:
    """In a pass of its own, since tracing allocations slows the work several times over."""
    with case.store() as store:
        side = case.feature(size, store)
        tracemalloc.start()
        try:
            side.run(Path(store))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def growth(case: Case, rounds: int) -> list[str]:
    small, large = case.size, case.size * SCALE
    # The small size is brief and comes first, so it gets more rounds: the first pays for imports and connections.
    before = min(seconds(case, small) for _ in range(rounds + 2)) / small
    after = min(seconds(case, large) for _ in range(rounds)) / large
    low, high = peak_bytes(case, small), peak_bytes(case, large)
    times = [f"{before * 1e6:,.0f}", f"{after * 1e6:,.0f}", f"{after / before:.1f}×"]
    return [case.title, f"{small} {case.unit}", *times, f"{high / 1e6:.1f}", f"{high / low / SCALE:.1f}×"]


def start_up(rounds: int) -> str:
    def once(arguments: list[str]) -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=here, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began

    rows = []
    with folder() as here:
        features.fill(100, f"{here}/.wavetrail")
        for title, arguments, target in STARTS:
            best = min(once(arguments) for _ in range(rounds + 2))
            rows.append([title, f"{best:.2f}", f"{target}, {verdict(best < target)}"])
    return table(["A new process", "Seconds", "Target"], rows)


def main(rounds: int) -> Iterator[str]:
    application_provider()
    header = ["Feature", "Size", "CPU µs each", "At 10×", "Growth", "Peak MB at 10×", "Growth"]
    yield table(header, [growth(case, rounds) for case in CASES])
    yield start_up(rounds)
