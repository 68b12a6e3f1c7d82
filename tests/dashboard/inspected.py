"""Runs with something to find in their steps, fields and laps, and the viewer on one with no server."""

import json
import operator
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.snapshots import MS, START, shape, snapshot, step
from wavetrail import Graph, viewer
from wavetrail.insight.replay import replay

DRAFTS = [
    (
        "The Moon pulls on the sea, so the water rises twice a day.",
        "月球的引力造成潮汐，海水每天上涨两次，渔民据此安排出海。",
    ),
    (
        "The Moon pulls on the ocean, so the water rises twice a day.",
        "月球的引力造成潮汐，海水每天涨落两次，渔民据此安排出海。",
    ),
]


def essay():
    """`polish` overwrites `summary` unread, and then a loop goes on with only its counter and its log moving."""

    def write(state):
        draft, chinese = DRAFTS[min(state["tries"], 1)]
        return {"draft": draft, "译文": chinese, "tries": state["tries"] + 1}

    return (
        Graph("essay", reducers={"log": operator.add})
        .add_node("summarise", lambda s: {"summary": "Tides follow the Moon, and less so the Sun."})
        .add_node("polish", lambda s: {"summary": "TBD"})
        .add_node("write", write)
        .add_node("review", lambda s: {"ok": "Sun" in s["draft"], "log": [{"verdict": "no Sun", "by": ("a", 1)}]})
        .add_node("publish", lambda s: None)
        .add_edge("summarise", "polish")
        .add_edge("polish", "write")
        .add_edge("write", "review")
        .add_edge("review", "write", cond=lambda s: not s["ok"])
        .add_edge("review", "publish", cond=lambda s: s["ok"])
        .set_loop("write", max_laps=5)
        .run({"tries": 0, "log": [], "topic": "tides"}, store="off")
        .snapshot
    )


def retried_item():
    """An item that was queued, retried and fell back, with a model call in it; and then a subgraph."""

    def span(name, parent, start, end, **parts):
        times = {"start_ns": START + start * MS, "end_ns": START + end * MS}
        return {"name": name, "span_id": name, "parent_id": parent, **times, **parts}

    tokens = {"kind": "model", "model": "small-1", "input_tokens": 1200, "output_tokens": 85}
    spans = [
        span("chat", "agent", 200, 700, **tokens, attributes={"prompt": "Rate this page"}),
        span("agent", "", 100, 900),
        span("lookup", "agent", 700, 850, kind="tool", error="503 from the index"),
    ]
    errors = [{"type": "Busy", "message": f"rate limit {n}", "traceback": f"File fetch.py, line {n}"} for n in (1, 2)]
    trouble = {"queued_ns": 40 * MS, "attempts": 2, "errors": errors, "degraded": "fallback", "spans": spans}
    inner = [step("cut", 1, sets={"text": "short"}), step("sign", 2, sets={"text": "signed"}, reads=["text"])]
    steps = [
        step("fetch", 1, sets={"first": 1}, item=0),
        step("fetch", 1, (0, 1000), {"page": "cached"}, item=1, edges=[0], **trouble),
        step("edit", 2, (1000, 1002), {"text": "signed"}, steps=inner),
    ]
    return snapshot(shape("fetch>edit", edit=shape("cut>sign")), steps, {"text": "long"})


def serve_modules(page):
    """Opens an empty page from which the viewer's files can be imported as they are, with no linking."""
    folder = Path(viewer.__file__).parent

    def answer(route):
        if name := urlsplit(route.request.url).path.removeprefix("/"):
            route.fulfill(path=folder / name, content_type="text/javascript")
        else:
            route.fulfill(
                body=f"<!doctype html><style>{viewer.styles()}</style>", content_type="text/html; charset=utf-8"
            )

    page.route("http://127.0.0.1/**", answer)  # Playwright answers, so nothing is sent.
    page.goto("http://127.0.0.1/")


def mount(page, run, step=0, **state):
    serve_modules(page)
    script = "async shown => (await import('/index.js')).mountViewer(document.body).show(JSON.parse(shown))"
    page.evaluate(script, json.dumps({"replay": replay(run), "step": step, **state}))
