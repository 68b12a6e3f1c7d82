"""A run's graph as a picture in plain JSON: where each part lies, and what the run did there.

It holds no markup, so whatever draws it writes names as text. Text is measured for a monospaced font, in
which a Chinese character or an emoji takes two cells.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final

from rich.cells import cell_len, set_cell_size

from wavetrail.insight.diagram_layout import Arrow, Box, Group, Size, lay_out
from wavetrail.insight.text import count, safe

if TYPE_CHECKING:
    from wavetrail.record.models import Edge, Loop, Snapshot

NAME_CELL: Final = 7.9
"""The width in pixels of one cell of a node's name, which is set at 13 px."""
LABEL_CELL: Final = 6.7
"""The same for labels, at 11 px."""

_TERMINAL: Size = (16, 16)
_ENDINGS = {"max_laps": "hit max_laps", "fuse": "blew the fuse", None: "unfinished"}


def diagram(snapshot: Snapshot) -> dict[str, Any]:
    """`width`, `height`, and lists of `nodes`, `edges`, `loops` and `terminals` (the start and the ends).

    The first edges are the graph's own, in order. Those from the start to the entries follow.
    """
    graph = snapshot.graph
    nodes = _nodes(snapshot)
    place = {name: at for at, name in enumerate(nodes)}
    sizes = [(max(84, round(cell_len(node["text"]) * NAME_CELL) + 30), 32) for node in nodes.values()]
    terminals: list[dict[str, Any]] = []

    def terminal(kind: str, *, reached: bool) -> int:
        terminals.append({"kind": kind, "reached": reached})
        sizes.append(_TERMINAL)
        return len(sizes) - 1

    edges, arrows = _edges(snapshot), []
    back = {(node, loop.head) for loop in graph.loops for node in loop.nodes if node != loop.head}
    for edge, view in zip(graph.edges, edges, strict=True):
        taken = view["count"] > 0
        target = terminal("end", reached=taken) if edge.target is None else place[edge.target]
        label = _label_size(view["label"], 12, 14) if view["label"] else None
        is_back = (edge.source, edge.target) in back
        arrows.append(Arrow(place[edge.source], target, label, is_back, 4 if taken and not is_back else 1))
    if entries := [name for name in graph.entries if name in place]:
        start = terminal("start", reached=True)
        for name in entries:
            arrows.append(Arrow(start, place[name], weight=4))
            edges.append({"kind": "entry", "title": "The run starts here", "count": 1, "first_wave": 0})

    stays = defaultdict(list)
    for stay in snapshot.loops:
        stays[stay.head].append(stay)
    captions = [_caption(stays[loop.head]) for loop in graph.loops]
    groups = [
        Group(frozenset(place[name] for name in loop.nodes if name in place), _label_size(caption, 18, 20))
        for loop, caption in zip(graph.loops, captions, strict=True)
    ]

    layout = lay_out(sizes, arrows, groups)
    for part, box in zip([*nodes.values(), *terminals], layout.boxes, strict=True):
        part["box"] = box
    for view, route in zip(edges, layout.routes, strict=True):
        view.update(path=route.path, arrow=route.head, label=_label(view.get("label", ""), route.label))
    loops = [
        {
            "head": safe(loop.head),
            "tone": tone(stays[loop.head]),
            "box": at[0],
            "label": _label(caption, at[1]),
        }
        for loop, caption, at in zip(graph.loops, captions, layout.groups, strict=True)
        if at
    ]
    parts = {"nodes": [*nodes.values()], "edges": edges, "loops": loops, "terminals": terminals}
    return {"width": layout.width, "height": layout.height, **parts}


def tone(stays: Sequence[Loop]) -> str:
    """`warning` if a guard had to stop the loop, `idle` if it never ran, and otherwise `calm`."""
    if not stays:
        return "idle"
    return "calm" if all(stay.reason in ("exited", None) for stay in stays) else "warning"


def _nodes(snapshot: Snapshot) -> dict[str, dict[str, Any]]:
    """The graph's nodes by name, and any that only an edge or a step names, as in a watched workflow."""
    kinds = {node.name: node.kind for node in snapshot.graph.nodes}
    ends = [name for edge in snapshot.graph.edges for name in (edge.source, edge.target) if name is not None]
    nodes: dict[str, dict[str, Any]] = {
        name: {"name": safe(name), "text": _fit(name, 26), "kind": kinds.get(name, "node"), "steps": []}
        for name in dict.fromkeys([*kinds, *ends, *(step.node for step in snapshot.steps)])
    }
    for at, step in enumerate(snapshot.steps):
        node = nodes[step.node]
        node["steps"].append(at)
        if node.get("status") != "error":
            node["status"] = step.status
    # A run can fail at a node whose steps all passed, as when a condition on its edge raises.
    if snapshot.error and snapshot.error.node in nodes:
        nodes[snapshot.error.node]["status"] = "error"
    return nodes


def _edges(snapshot: Snapshot) -> list[dict[str, Any]]:
    # A set, since the items of a fan-out are many steps whose edges fire once.
    waves: dict[int, set[int]] = defaultdict(set)
    for step in snapshot.steps:
        for at in step.edges:
            waves[at].add(step.wave)
    # No step takes an `exit_to` edge: the loop does, when it is stopped.
    exits = {(e.source, e.target): at for at, e in enumerate(snapshot.graph.edges) if e.kind == "exit_to"}
    for at in exits.values():
        waves[at] = set()
    for stay in snapshot.loops:
        if (stay.head, stay.exit_to) in exits:
            waves[exits[stay.head, stay.exit_to]].add(stay.last_wave or 0)
    return [_edge(at, edge, waves[at]) for at, edge in enumerate(snapshot.graph.edges)]


def _edge(index: int, edge: Edge, waves: set[int]) -> dict[str, Any]:
    condition = "if stopped" if edge.kind == "exit_to" else safe(edge.label)
    source, target = safe(edge.source), None if edge.target is None else safe(edge.target)
    times = f"×{len(waves):,}" if len(waves) > 1 else ""
    use = f"taken {count(len(waves), 'time')}" if waves else "not taken"
    return {
        "index": index,
        "source": source,
        "target": target,
        "kind": edge.kind,
        "condition": condition,
        "count": len(waves),
        "first_wave": min(waves, default=None),
        "title": "\n".join(filter(None, [f"{source} → {target or 'END'}: {use}", condition])),
        "label": " · ".join(filter(None, [_fit(condition, 22), times])),
    }


def _caption(stays: list[Loop]) -> str:
    """`3 laps · converged`, or for a loop that was entered twice, `2× · 7 laps · exited`."""
    if not stays:
        return "not entered"
    endings = Counter(_ENDINGS.get(stay.reason, str(stay.reason)) for stay in stays)
    entered = [f"{len(stays):,}×"] if len(stays) > 1 else []
    return " · ".join([*entered, count(sum(stay.laps for stay in stays), "lap"), ", ".join(endings)])


def _fit(text: str, cells: int) -> str:
    text = safe(text)
    return text if cell_len(text) <= cells else set_cell_size(text, cells - 1).rstrip() + "…"


def _label_size(text: str, padding: int, height: int) -> Size:
    return round(cell_len(text) * LABEL_CELL) + padding, height


def _label(text: str, box: Box | None) -> dict[str, Any] | None:
    return {"text": text, "box": box} if box else None
