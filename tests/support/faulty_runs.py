"""Runs with known faults, for the tests of findings and of time."""

import time

from tests.support.snapshots import MS, START, shape, step
from wavetrail import END, Graph, RunFailed


def span(name, ms, tokens=(None, None), parent="step"):
    times = {"start_ns": START + ms[0] * MS, "end_ns": START + ms[1] * MS}
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
    return {"name": name, "span_id": name, "parent_id": parent, **times, **usage}


def two_branches(scale=1, **summarise):
    """`summarise` needs only `fetch`, but waits 900 ms for `crawl`. Without that, the run takes 1,100 of 1,900."""
    return shape("plan>fetch>summarise>report plan>crawl>report"), [
        step(node, wave, (start * scale, end * scale), {f"{node}_done": True}, after=after, **parts)
        for node, wave, start, end, after, parts in [
            ("plan", 1, 0, 50, [], {}),
            ("fetch", 2, 50, 150, [0], {}),
            ("crawl", 2, 50, 1050, [0], {}),
            ("summarise", 3, 1050, 1850, [1], summarise),
            ("report", 4, 1850, 1900, [2, 3], {}),
        ]
    ]


def three_faults(store=None):
    """An idle loop, and then a slow branch and a quick one that both write `summary`."""

    def crawl(state):
        time.sleep(0.4)
        return {"summary": "来自网页的摘要"}

    graph = (
        Graph("briefing")
        .add_node("generate", lambda s: {"draft": "Too long.", "attempts": s["attempts"] + 1})
        .add_node("validate", lambda s: {"ok": False})
        .add_node("lookup", lambda s: {"summary": "From the index."})
        .add_node("crawl", crawl)
        .add_edge("generate", "validate")
        .add_edge("validate", "generate", cond=lambda s: not s["ok"] and s["attempts"] < 6)
        .add_edge("validate", "lookup", cond=lambda s: s["ok"] or s["attempts"] >= 6)
        .add_edge("validate", "crawl", cond=lambda s: s["ok"] or s["attempts"] >= 6)
        .add_edge("lookup", END)
    )
    try:
        return graph.run({"attempts": 0}, store=store)
    except RunFailed as failure:
        return failure.run
