"""The workflow whose runs are kept in tests/durability/released. Its shape and its values must never change.

It has a loop, a fan-out, a subgraph, a question, a secret and typed values.
"""

import operator
from dataclasses import dataclass
from decimal import Decimal

from wavetrail import Graph, ask, current

KEY = "sk-fixture-4fQ9xT2mVb7LpW3cZr8N"


@dataclass
class Order:
    number: int
    total: Decimal


INPUT = {"api_key": KEY, "order": Order(7, Decimal("19.90")), "parts": ["hull", "mast", "jib"], "drafts": 0, "log": []}


def workflow(on_call=lambda node: None, approve=lambda: ask("Ship it?")):
    def node(update):
        def call(*arguments):
            on_call(name := current().node)
            return update(*arguments) if name == "measure" else update(*arguments) | {"log": [name]}

        return call

    review = Graph("review").add_node("double", node(lambda s: {"order": Order(7, s["order"].total * 2)}))
    review.add_node("approve", node(lambda s: {"approved": approve()})).add_edge("double", "approve")

    graph = Graph("released", reducers={"log": operator.add})
    graph.add_node("draft", node(lambda s: {"drafts": s["drafts"] + 1}))
    graph.add_node("measure", node(lambda s, part: len(part)), each="parts", into="lengths")
    graph.add_node("review", review)
    graph.add_node("ship", node(lambda s: {"signed": s["api_key"] == KEY, "paid": s["order"].total}))
    graph.add_edge("draft", "draft", cond=lambda s: s["drafts"] < 3)
    graph.add_edge("draft", "measure", cond=lambda s: s["drafts"] >= 3)
    return graph.add_edge("measure", "review").add_edge("review", "ship")
