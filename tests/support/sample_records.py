"""Real records that between them use every part of the format, and ways to damage one."""

import asyncio
import copy
import operator
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from opentelemetry import trace

from wavetrail import END, Graph, Retry, RunFailed, ask, configure, current


@dataclass
class Source:
    url: str
    seen: date


INPUT = {"topic": "潮汐, café", "log": [], "tries": 0, "pages": [1, 2], "api_key": "plum-tree-4711"}


def fetch(state, page):
    if page == 2 and current().attempt == 1:
        raise ConnectionError("Try again.")
    return {"source": Source(f"page/{page}", date(2026, 5, 17)), "rank": (page, 0.5), "kinds": {"a"}}


def write(state):
    usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 3}
    with trace.get_tracer(__name__).start_as_current_span("chat", attributes=usage):
        return {"draft": "Tides rise.", "tries": state["tries"] + 1, "log": [{"role": "ai", "content": "Again."}]}


def sign(state):
    if current().context == "fail":
        raise ValueError("The pen is dry.")
    if isinstance(current().context, list):  # The journal as a crash would leave it.
        current().context.append(next(Path(".wavetrail/live").glob("*.jsonl")).read_bytes())
    return {"signed": ask("Sign?") if current().context == "ask" else True}


async def notify(state):
    await asyncio.sleep(0)
    return {"log": ["notified"]}


closing = Graph("closing").add_node("file", lambda state: {"filed": True}).add_node("sign", sign)
closing.add_edge("file", "sign")
graph = (
    Graph("report", reducers={"log": operator.add})
    .add_node("fetch", fetch, each="pages", into="found", retry=Retry(attempts=2, backoff=0))
    .add_node("plan", lambda state: Graph("planning").add_node("outline", lambda state: {"outline": ["a", "b"]}))
    .add_node("write", write)
    .add_router("judge", lambda state: "unsure", {"again": "write", "done": END}, default="again")
    .add_node("notify", notify, reads=[], writes=["log"])
    .add_node("close", closing)
    .add_node("rate", lambda state: 1 / 0, fallback=lambda state, error: {"score": 0.25})
    .add_edge("fetch", "write")
    .add_edge("plan", "write", cond=lambda state: bool(state["outline"]))
    .add_edge("write", "judge")
    .add_edge("rate", "notify")
    .add_edge("rate", "close")
    .set_loop("write", max_laps=3, exit_to="rate", reset=["outline"])
    .set_entry("fetch", "plan")
)


def record():
    """Fills the default store with `completed`, `failed`, `paused`, `edited` and `fork`, and leaves a `journal`."""
    configure()
    journals = []
    graph.run(INPUT, run_id="completed", context=journals, tags={"team": "tides"})
    for run_id, context in ("failed", "fail"), ("paused", "ask"), ("edited", "fail"):
        with suppress(RunFailed):
            graph.run(INPUT, run_id=run_id, context=context)
    graph.resume("edited", edit={"topic": "moon"}, context="ask")
    graph.fork("completed", step=5, edit={"api_key": "fig-tree-0815"}, run_id="fork", context="ask")
    Path("journal").write_bytes(journals[0])


def record_apart():
    program = "from tests.support.sample_records import record; record()"
    subprocess.run([sys.executable, "-c", program], env={"PYTHONPATH": str(Path(__file__).parents[2])}, check=True)


ODD = [
    *(None, True, 0, -1, 1, 2, 99, 10**9, 2**63 - 1, 2**64 - 1, -(2**63), 0.5, 1e308),
    *("", " ", "x" * 300, "\x1b[2J\0<b>[/red]\n", "/", "/a/0/-", "../..", "²"),
    *([], {}, [None], [[]], [{}], [-1], [0, 0], [10**9], ["gone"], {"gone": None}),
    *({"$type": tag} for tag in ("object", "dict", "cut", "live", "str", "enum", "ndarray", [], None)),
    *({"$type": tag, "$value": 7, "$class": 7} for tag in ("object", "dict", "tuple", "bytes", "float", "date")),
]


def places(document):
    """Every (container, key) in a JSON value."""
    found, waiting = [], [document]
    for container in waiting:
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            found.append((container, key))
            if isinstance(container[key], dict | list):
                waiting.append(container[key])
    return found


def mutate(document, rng):
    """Change one thing in place, most often into what the format allows there, and say what it was."""
    by_name = {}
    for container, key in places(document):
        by_name.setdefault(key if isinstance(key, str) else type(container[key]).__name__, []).append((container, key))
    # By name, so that a part which occurs once is met as often as one that every step has.
    name = rng.choice(sorted(by_name))
    container, key = rng.choice(by_name[name])
    old, roll = container[key], rng.random()
    if roll < 0.15:
        del container[key]
        return f"{name} deleted"
    if roll < 0.35:
        other, at = rng.choice(by_name[name])
        new = other[at]
    elif roll < 0.55 and isinstance(old, list) and old:
        new = rng.choice([old[::-1], old[1:], old[:-1], old * 2, [*old, rng.choice(old)]])
    elif roll < 0.55 and type(old) is int:
        new = old + rng.choice([-2, -1, 1, 2])
    elif roll < 0.85:
        new = rng.choice([odd for odd in ODD if type(odd) is type(old)])
    else:
        new = rng.choice(ODD)
    container[key] = copy.deepcopy(new)
    return f"{name}: {old!r:.60} -> {new!r:.60}"
