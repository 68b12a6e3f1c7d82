"""How long each command that reads runs takes, from a cold start, and how that grows with ten times the input."""

import operator
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import expect, table
from wavetrail import Graph

WAVETRAIL = Path(sys.executable).with_name("wavetrail")
SIZES = (100, 1000)


def chat(steps: int) -> Graph:
    return (
        Graph("chat", reducers={"messages": operator.add})
        .add_node("answer", lambda s: {"messages": [f"{s['topic']} {s['turn']}"], "turn": s["turn"] + 1})
        .add_edge("answer", "answer", cond=lambda s: s["turn"] < steps)
        .set_loop("answer", max_laps=steps)
    )


def fill(store: Path, size: int) -> None:
    """`size` runs, of which the last two, `tides` and `winds`, have `size` steps."""
    short, long = chat(3), chat(size)
    for _ in range(size - 2):
        short.run({"messages": [], "turn": 0, "topic": "rain"}, store=store)
    for topic in ("tides", "winds"):
        long.run({"messages": [], "turn": 0, "topic": topic}, store=store, run_id=topic)


def seconds(store: Path, command: str, wanted: str) -> float:
    began = time.perf_counter()
    done = subprocess.run([WAVETRAIL, "--store", store, *command.split()], cwd=store, capture_output=True, check=True)
    taken = time.perf_counter() - began
    expect(f"{wanted!r} from wavetrail {command}", wanted in done.stdout.decode(), True)
    return taken


def main(rounds: int) -> Iterator[str]:
    commands = {
        "--help": "dashboard",
        "list": "winds",
        "show last": "winds",
        "show last --json": "winds 99",
        "diff tides winds": "topic",
        "export last --format html": "winds 99",
    }
    with tempfile.TemporaryDirectory(prefix="wavetrail-bench-") as folder:
        stores = [Path(folder, str(size)) for size in SIZES]
        for store, size in zip(stores, SIZES, strict=True):
            fill(store, size)
        rows = [
            [command, *(f"{min(seconds(store, command, wanted) for _ in range(rounds)):.2f} s" for store in stores)]
            for command, wanted in commands.items()
        ]
    yield table(["wavetrail", *(f"{size:,} runs, {size:,} steps" for size in SIZES)], rows)
