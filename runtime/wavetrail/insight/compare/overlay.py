"""Both paths on one diagram: the union of two graphs, and how often each run used each part of it.

Nodes are matched by name and edges by their ends, at every depth, so the graphs need not be the same.
"""

from __future__ import annotations

from collections import Counter

from wavetrail.insight.compare import Comparison
from wavetrail.insight.compare.alignment import with_inherited_loops
from wavetrail.insight.coverage import Coverage, coverage, empty_coverage, tone
from wavetrail.insight.diagram import View, diagram
from wavetrail.insight.text import count, safe
from wavetrail.record.models import Edge, LoopShape, Node, Shape, Step

_Ends = tuple[str, str | None]
_Coverages = list[Coverage]
"""The coverage of run A, and that of run B."""


def overlay(found: Comparison) -> View:
    """A `diagram` whose nodes and edges also have `side` (`a`, `b`, `both` or `neither`), and loops a `caption`."""
    in_b = sorted((row.b for row in found.rows if row.b), key=lambda visit: visit.index)
    before_fork = [row.visit for row in found.rows if row.kind == "before_fork"]
    coverages = [
        coverage(with_inherited_loops(run, other), visits, before_fork if run.parent_id == other.id else ())
        for run, other, visits in ((found.a, found.b, [r.a for r in found.rows if r.a]), (found.b, found.a, in_b))
    ]
    union, taken = _union(coverages), _taken(coverages[0]) + _taken(coverages[1])
    # One made-up step for each edge that was taken, so that the layout keeps the paths straight.
    steps = [Step(node=e.source, wave=1, edges=[at]) for at, e in enumerate(union.edges) if taken[e.source, e.target]]
    drawn = diagram(
        found.a.model_copy(update={"graph": union, "steps": steps, "loops": [], "error": None, "parent": None})
    )
    _mark(drawn, union, coverages)
    return drawn


def _union(coverages: _Coverages) -> Shape:
    a, b = map(_taken, coverages)
    nodes = {name: node for one in coverages for name, node in one.nodes.items()}
    return Shape(
        nodes=[
            Node(name=name, kind="subgraph", graph=_union(inside))
            if any(one.nodes for one in inside)
            else Node(name=name, kind="router" if nodes[name].kind == "router" else "node")
            for name, inside in ((name, _inside(coverages, name)) for name in nodes)
        ],
        edges=[Edge(source=ends[0], target=ends[1], label=_times(a[ends], b[ends])) for ends in {**a, **b}],
        entries=list(dict.fromkeys(name for one in coverages for name in one.entries)),
        loops=[*{p.head: LoopShape(head=p.head, nodes=p.nodes) for one in coverages for p in one.loops}.values()],
    )


def _mark(drawn: View, union: Shape, coverages: _Coverages) -> None:
    nodes = {safe(node.name): node for node in union.nodes}

    def mark_node(view: View) -> None:
        names = [nodes[member].name for member in view.get("members", [view["name"]])]
        ran = [[one.nodes[name] for name in names if name in one.nodes] for one in coverages]
        failed = [side for side, own in zip("AB", ran, strict=True) if any(node.status == "error" for node in own)]
        view.update(_use(view["name"], [sum(len(node.visits) for node in own) for own in ran], "step"))
        view.update(steps=[], status="error" if failed else None, badge=f"{' '.join(failed)} !" if failed else "")
        if "members" in view:
            view["note"] = count(len(names), "node")
            for member in view["inside"]["nodes"]:
                mark_node(member)
        elif graph := nodes[view["name"]].graph:
            _mark(view["inside"], graph, _inside(coverages, names[0]))
        inner = view["inside"]["nodes"] if "inside" in view else []
        if view["side"] == "both" and not failed and any(n["side"] in ("a", "b") or n["badge"] == "≠" for n in inner):
            view["badge"] = "≠"  # Folding would hide that the paths differ in here.

    for view in drawn["nodes"]:
        mark_node(view)
    taken = [_taken(one) for one in coverages]
    for view in drawn["edges"]:
        if view["kind"] == "entry":
            entered = drawn["nodes"][view["ends"][1]]
            names = {nodes[member].name for member in entered.get("members", [entered["name"]])}
            view.update(_use("The start", [len(names.intersection(one.entries)) for one in coverages], "time"))
            continue
        edges = [union.edges[at] for at in view.get("merged", [view["index"]])]
        name = count(len(edges), "edge") if len(edges) > 1 else f"{view['source']} → {view['target'] or 'END'}"
        view.update(_use(name, [sum(own[e.source, e.target] for e in edges) for own in taken], "time"))
    for view in drawn["loops"]:
        loop_runs = [
            [s for loop in one.loops if safe(loop.head) == view["head"] for s in loop.loop_runs] for one in coverages
        ]
        a, b = (sum(loop_run.laps for loop_run in own) for own in loop_runs)
        view.update(
            tone=tone([*loop_runs[0], *loop_runs[1]]), caption=count(a, "lap") if a == b else f"laps A {a:,}, B {b:,}"
        )


def _inside(coverages: _Coverages, name: str) -> _Coverages:
    return [(name in one.nodes and one.nodes[name].inside) or empty_coverage(Shape()) for one in coverages]


def _taken(found: Coverage) -> Counter[_Ends]:
    """How often each edge was taken, by its two ends. Edges that were not taken are listed with 0."""
    taken: Counter[_Ends] = Counter()
    for tally in found.edges:
        taken[tally.edge.source, tally.edge.target] += tally.count
    return taken


def _times(a: int, b: int) -> str:
    if a == b:
        return f"×{a:,}" if a > 1 else ""
    return " ".join(f"{side}×{times:,}" for side, times in (("A", a), ("B", b)) if times)


def _use(name: str, counts: list[int], noun: str) -> View:
    a, b = counts
    side = "both" if a and b else "a" if a else "b" if b else "neither"
    return {"side": side, "title": f"{name}: {count(a, noun)} in A, {b:,} in B"}
