"""Both paths on one diagram: the union of two graphs, and how often each run used each part of it.

Nodes are matched by name and edges by their ends, so the graphs need not be the same. A subgraph is one node.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from wavetrail.insight.diagram import diagram
from wavetrail.insight.text import count, safe
from wavetrail.record.models import Edge, Node, Shape, Step

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot

_Ends = tuple[str, str | None]


def overlay(a: Snapshot, b: Snapshot) -> dict[str, Any]:
    """A `diagram` whose nodes and edges also have `side`: `a`, `b`, `both` or `neither`."""
    runs = [Counter(step.node for step in run.steps) for run in (a, b)]
    taken = [_taken(run) for run in (a, b)]
    edges = {(edge.source, edge.target): edge for edge in [*a.graph.edges, *b.graph.edges]}
    kinds = {node.name: node.kind for node in [*a.graph.nodes, *b.graph.nodes]}
    names = dict.fromkeys([*kinds, *runs[0], *runs[1]])
    union = Shape(
        nodes=[Node(name=name, kind="router" if kinds.get(name) == "router" else "node") for name in names],
        edges=[Edge(source=e[0], target=e[1], label=_label(taken[0][e], taken[1][e])) for e in edges],
        entries=list(dict.fromkeys([*a.graph.entries, *b.graph.entries])),
        loops=list({loop.head: loop for loop in [*b.graph.loops, *a.graph.loops]}.values()),
    )
    # One made-up step for each edge that was taken, so that the layout keeps the paths straight.
    steps = [Step(node=e[0], wave=1, edges=[at]) for at, e in enumerate(edges) if taken[0][e] or taken[1][e]]
    drawn = diagram(a.model_copy(update={"graph": union, "steps": steps, "loops": [], "error": None}))

    shown = {safe(name): name for name in names}
    failed = {step.node for run in (a, b) for step in run.steps if step.status == "error"}
    for node in drawn["nodes"]:
        name = shown.get(node["name"], "")
        node.update(_use(node["name"], runs[0][name], runs[1][name], "step"), steps=[], failed=name in failed)
    for view, (ends, edge) in zip(drawn["edges"], edges.items(), strict=False):
        title = safe(f"{edge.source} → {edge.target or 'END'}{f' ({edge.label})' if edge.label else ''}")
        view.update(_use(title, taken[0][ends], taken[1][ends], "time"))
    for view, entry in zip(drawn["edges"][len(edges) :], [e for e in union.entries if e in names], strict=False):
        view.update(_use("The start", int(entry in a.graph.entries), int(entry in b.graph.entries), "time"))
    return drawn | {"loops": []}  # The frames would tell of neither run. The counts on the edges tell of both.


def _taken(run: Snapshot) -> Counter[_Ends]:
    edges = run.graph.edges
    # A set, since the items of a fan-out are many steps whose edges fire once.
    fired = {(edges[at].source, edges[at].target, step.wave) for step in run.steps for at in step.edges}
    exits: list[_Ends] = [(stay.head, stay.exit_to) for stay in run.loops if stay.exit_to]
    return Counter([*(edge[:2] for edge in fired), *exits])


def _label(a: int, b: int) -> str:
    if a == b:
        return f"×{a:,}" if a > 1 else ""
    return " ".join(f"{side}×{times:,}" for side, times in (("A", a), ("B", b)) if times)


def _use(name: str, a: int, b: int, noun: str) -> dict[str, Any]:
    side = "both" if a and b else "a" if a else "b" if b else "neither"
    return {"side": side, "title": f"{name}: {count(a, noun)} in A, {b:,} in B"}
