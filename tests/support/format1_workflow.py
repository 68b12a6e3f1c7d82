"""The workflow whose runs are kept in tests/durability/format1. Its shape and its values must never change.

It has a loop, a fan-out, a subgraph, a half-filled join, a question, and values that JSON lacks.
"""

import operator
from datetime import date
from decimal import Decimal

from wavetrail import Graph, ask, current

INPUT = {"topic": "tides 潮", "due": date(2030, 1, 2), "sources": ("a", "b"), "drafts": 0, "log": []}


def workflow(on_call=lambda node: None, approve=lambda: ask("Publish?")):
    def told(fn):
        def node(*args):
            on_call(current().node)
            return fn(*args)

        return node

    review = Graph("review")
    review.add_node("price", told(lambda s: {"price": Decimal("1.50"), "log": ["price"]}))
    review.add_node("approve", told(lambda s: {"approved": approve(), "log": ["approve"]}))
    review.add_edge("price", "approve")

    graph = Graph("kept", reducers={"log": operator.add}).set_entry("search", "draft")
    graph.add_node("search", told(lambda s, source: {source}), each="sources", into="found")
    graph.add_node("draft", told(lambda s: {"drafts": s["drafts"] + 1, "log": ["draft"]}))
    graph.add_node("index", told(lambda s: {"index": {1: b"\x00"}, "log": ["index"]}))
    graph.add_node("review", review)
    graph.add_node("publish", told(lambda s: {"summary": f"{s['due']:%Y} {s['price'] * 2} {s['index'][1].hex()}"}))
    graph.add_edge("draft", "draft", cond=lambda s: s["drafts"] < 3)
    for node in ("index", "review"):
        graph.add_edge("draft", node, cond=lambda s: s["drafts"] >= 3).add_edge(node, "publish")
    return graph.add_edge("search", "publish")
