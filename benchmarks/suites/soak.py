"""Whether a process that makes many runs of every kind keeps its memory, threads and open files flat."""

import asyncio
import gc
import operator
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.harness import expect, table
from benchmarks.tracing import application_provider
from wavetrail import Graph, Retry, RunFailed, ask, current, laps, node, settings, workflow

State = dict[str, Any]


class Reading(NamedTuple):
    runs: int
    resident_bytes: int
    blocks: int
    """What Python has allocated. It shows a leak of one object a run, which resident memory hides for long."""
    threads: int
    files: int


def write(state: State) -> State:
    current().emit("token")
    return {"drafts": state["drafts"] + 1}


async def fetch(state: State) -> State:
    await asyncio.sleep(0)
    return {"found": [state["topic"]]}


def refuse(state: State) -> State:
    raise ConnectionError(f"{state['api_key']} was refused")


LOOP = Graph("loop").add_node("write", write).add_edge("write", "write", cond=lambda state: state["drafts"] < 2)
ASYNC = Graph("async").add_node("fetch", fetch, timeout=60).add_node("write", write).add_edge("fetch", "write")
PARALLEL = (
    Graph("parallel", reducers={"found": operator.add})
    .add_node("fetch", fetch)
    .add_node("look up", lambda state: {"found": ["index"]})
    .add_node("inner", Graph("inner").add_node("write", write))
)
FAILING = Graph("failing").add_node("refuse", refuse, retry=Retry(attempts=2, backoff=0))
ASKING = Graph("asking").add_node("approve", lambda state: {"approved": ask(f"Publish {state['topic']}?")})


@node
def rewrite(state: State) -> None:
    state["drafts"] += 1


@workflow
def watched(state: State) -> State:
    for _ in laps(state, max_laps=5):
        rewrite(state)
        if state["drafts"] == 2:
            break
    return state


def failed(state: State) -> str | None:
    try:
        FAILING.run(state)
    except RunFailed as failure:
        return failure.run.status
    return None


def left_early(state: State) -> str:
    with closing(LOOP.stream(state)) as events:
        return next(events).kind


def resumed(state: State) -> bool:
    paused = ASKING.run(state)
    return ASKING.resume(paused.id, answers={paused.questions[0].id: True})["approved"]


KINDS: dict[str, tuple[Callable[[State], Any], Any]] = {
    "sync": (lambda state: LOOP.run(state)["drafts"], 2),
    "async": (lambda state: asyncio.run(ASYNC.arun(state))["drafts"], 1),
    "parallel": (lambda state: len(PARALLEL.run(state)["found"]), 2),
    "failing": (failed, "failed"),
    "streamed": (lambda state: [*LOOP.stream(state)][-1]["drafts"], 2),
    "streamed and left": (left_early, "start"),
    "paused and resumed": (resumed, True),
    "watched": (lambda state: watched(state)["drafts"], 2),
}
"""How each kind of run is made, and what it must give."""


def soak(runs: int, readings: int) -> Iterator[Reading]:
    """Make the runs, traced and stored in a folder, and stop at even intervals to measure the process."""
    tracing = application_provider()
    process, turns, batch = psutil.Process(), zip(count(), cycle(KINDS.items())), runs // readings
    for done in range(batch, runs + 1, batch):
        folder = Path(tempfile.mkdtemp(prefix="wavetrail-soak-"))
        settings.update(store=folder)
        for number, (kind, (run, wanted)) in islice(turns, batch):
            # No two runs have the same values, keys or secret, so that a cache of any of them would show.
            state = {"drafts": 0, "found": [], "topic": f"tide {number}", "api_key": os.urandom(12).hex()}
            state["seen"] = {f"page {number}.{part}": True for part in range(16)}
            expect(f"result of a {kind} run", run(state), wanted)
        tracing.flush()
        gc.collect()
        yield Reading(
            done, process.memory_info().rss, sys.getallocatedblocks(), threading.active_count(), process.num_fds()
        )
        shutil.rmtree(folder)


def main(rounds: int) -> Iterator[str]:
    """Each round is 25,000 more runs in the same process."""
    yield f"In turn: {', '.join(KINDS)}."
    rows = [
        [f"{at.runs:,}", f"{at.resident_bytes / 1e6:.1f}", f"{at.blocks:,}", str(at.threads), str(at.files)]
        for at in soak(25_000 * rounds, readings=5)
    ]
    yield table(["Runs", "Resident MB", "Python's blocks", "Threads", "Open files"], rows)
