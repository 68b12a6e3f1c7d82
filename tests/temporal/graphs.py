"""The graphs that the tests' workers serve. Nothing in them knows of Temporal.

A node that has to be watched or held uses the folder `state["desk"]`, which every process can see.
"""

import asyncio
import operator
import os
import time
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from tests.support.generated import build, workflow
from tests.support.orders import Order
from tests.support.reference import Reference
from tests.support.servers import eventually
from wavetrail import END, Graph, Limit, Retry, Unchanged, ask, current

KEY = "sk-" + "tide" * 8


class Call(NamedTuple):
    name: str
    pid: str
    key: str


def note(state, name):
    with Path(state["desk"], "calls").open("a") as file:
        file.write(f"{name} {os.getpid()} {current().key}\n")


def calls(desk, name=None):
    file = Path(desk, "calls")
    found = [Call(*line.split()) for line in file.read_text().splitlines()] if file.exists() else []
    return [call for call in found if name in (None, call.name)]


def noted(name):
    return lambda state: note(state, name) or {"log": [name]}


def held(state):
    note(state, "held")
    assert eventually(Path(state["desk"], "go").exists, 120)
    return {"log": ["held"]}


def chain(name, **nodes):
    graph, before = Graph(name, reducers={"log": operator.add}), None
    for node, fn in nodes.items():
        graph.add_node(node, fn)
        if before:
            graph.add_edge(before, node)
        before = node
    return graph


def flaky(state):
    note(state, "flaky")
    if current().attempt < 3:
        state["half done"] = True
        raise ConnectionError("no answer")
    return {"attempt": current().attempt}


def broken(state):
    note(state, "broken")
    if not Path(state["desk"], "go").exists():
        raise ValueError("the tide is out")
    return {"log": ["mended"]}


async def hang(state):
    await asyncio.sleep(120)


def meet(state, item):
    """Ends only once two processes have had an item."""
    note(state, "meet")
    assert eventually(lambda: len({call.pid for call in calls(state["desk"])}) > 1)
    return item * item


def alone(state, item):
    mark = Path(state["desk"], "busy")
    mark.touch(exist_ok=False)
    time.sleep(0.05)
    mark.unlink()
    return item


@dataclass
class Invoice:
    due: date
    price: Decimal


def is_brief(expected):
    return expected.status != "invalid" and len(expected.steps) < 50


def gave_up(state, error):
    return {"log": [type(error).__name__]}


article = (
    Graph("article", reducers={"log": operator.add})
    .add_node("plan", lambda s: {"topic": "海浪 🌊"})
    .add_node("search", lambda s: {"log": ["search"]})
    .add_node("recall", lambda s: {"log": ["recall"]})
    .add_node("write", lambda s: {"draft": s["draft"] + "x"})
    .add_node("publish", lambda s: {"article": s["draft"]})
    .add_edge("plan", "search")
    .add_edge("plan", "recall")
    .add_edge("search", "write")
    .add_edge("recall", "write")
    .add_edge("write", "write", cond=lambda s: len(s["draft"]) < 2)
    .add_edge("write", "publish", cond=lambda s: len(s["draft"]) >= 2)
)
retrying = Graph("retrying").add_node("flaky", flaky, retry=Retry(attempts=3, backoff=0.01))
failing = chain("failing", first=noted("first"), broken=broken)
slow = (
    Graph("slow", reducers={"log": operator.add})
    .add_node("waits", hang, timeout=0.1, fallback=gave_up)
    .add_node("blocks", lambda s: time.sleep(30), timeout=0.1, fallback=gave_up)
)
hanging = chain("hanging", first=noted("first"), hang=hang)
spread = Graph("spread").add_node("meet", meet, each="items", into="squares")
limited = Graph("limited").add_node("alone", alone, each="items", into="done", limit=Limit(concurrency=1))
nested = chain(
    "nested",
    inner=chain("inner", one=lambda s: {"log": ["one"]}, two=lambda s: {"log": ["two"]}),
    made=lambda s: chain("made", three=lambda s: {"log": ["three"]}),
)
stalling = (
    Graph("stalling")
    .add_node("write", lambda s: {"draft": "same", "attempts": s["attempts"] + 1})
    .add_node("escalate", lambda s: {"escalated": True})
    .add_edge("write", "write", cond=lambda s: s["draft"] != "good")
    .set_loop("write", converge=Unchanged(ignore=["attempts"]), exit_to="escalate")
)
asking = chain("asking", assess=noted("assess"), approve=lambda s: {"ok": ask("Refund?")}, pay=noted("pay"))
holding = chain("holding", first=noted("first"), held=held, last=noted("last"))
typed = chain(
    "typed",
    make=lambda s: {"invoice": Invoice(date(2030, 1, 2), Decimal("1.10")), "pair": (1, {2})},
    use=lambda s: {"year": s["invoice"].due.year, "twice": s["invoice"].price * 2, "real": s["api_key"] == KEY},
)
large = chain(
    "large",
    copy=lambda s: {"reversed": s["text"][::-1]},
    check=lambda s: {"same": s["reversed"][::-1] == s["text"]},
)
counting = (
    Graph("counting")
    .add_node("count", lambda s: {"n": s["n"] + 1})
    .add_edge("count", "count", cond=lambda s: s["n"] < s["until"])
    .add_edge("count", END, cond=lambda s: s["n"] >= s["until"])
    .set_loop("count", max_laps=100_000)
)
changed_article = chain("article", plan=lambda s: {"topic": "another"})

SEEDS = [seed for seed in range(40) if is_brief(Reference(workflow(seed)))]
globals().update({f"seed_{seed}": build(workflow(seed), Order(), called=f"seed_{seed}") for seed in SEEDS})

_stalling = (
    Graph("stalling")
    .add_node("try", lambda state: {"ok": state.get("mended", False)})
    .add_edge("try", "try", cond=lambda state: not state["ok"])
    .add_edge("try", END, cond=lambda state: state["ok"])
)
stalls_inside = Graph("stalls_inside").add_node("make", lambda state: _stalling)

patient = (
    Graph("patient")
    .add_node("wait", lambda state: {"go": ask("Ready?", type=bool)})
    .add_edge("wait", "wait", cond=lambda state: not state["go"])
    .add_edge("wait", END, cond=lambda state: state["go"])
)


def chat(state):
    """Calls a model, then a tool whose result no worker could send, and once it is let go, the model again."""
    from langchain_core.tools import tool

    from tests.support.clients import chat_model

    @dataclass
    class Tide:
        port: str

    model = chat_model(SimpleNamespace(url=state["url"]))
    model.invoke("Hi")
    tool("tide", description="The next tide.")(lambda port: Tide(port)).invoke("Cork")
    held(state)
    model.invoke("Hi again")


chatting = Graph("chatting").add_node("chat", chat)

SERVED = [
    f"{__name__}:{name}" for name, value in dict(globals()).items() if isinstance(value, Graph) and value.name == name
]
