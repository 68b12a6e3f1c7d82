"""A run's graph as a picture in plain JSON: where each part lies, and what the run did there.

It holds no markup, so whatever draws it writes names as text. Text is measured for a monospaced font, in
which a Chinese character or an emoji takes two cells. A subgraph, and a stack of many like siblings, is one
node with a picture of its own `inside`. The `tools` that a node ran are a table at the bottom of its box.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from os.path import commonprefix
from typing import Any, Final

from rich.cells import cell_len

from wavetrail.agents.usage import Usage
from wavetrail.insight.coverage import Coverage, EdgeCoverage, NodeCoverage, caption, coverage, tone, with_tools
from wavetrail.insight.diagram_layout import Arrow, Box, Group, NoGraphviz, Point, Size, TooLarge, lay_out
from wavetrail.insight.diagram_tools import fit, tool_table
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import count, dotted, safe
from wavetrail.insight.usage_text import cost_phrase, usage_text
from wavetrail.record.models import Snapshot

_Spent = Mapping[tuple[str, ...], Usage]
"""What `Costs.within_node` gives."""

NAME_CELL: Final = 7.9
"""The width in pixels of one cell of a node's name, which is set at 13 px."""
LABEL_CELL: Final = 6.7
"""The width in pixels of one cell of a label, which is set at 11 px."""
STACK_FROM: Final = 7
"""How many siblings with the same neighbours make a stack."""

View = dict[str, Any]

_TERMINAL: Size = (16, 16)
_GAP = 10
_NARROWEST_LABEL = 4
"""In cells. The view across runs writes a share such as `100%` in the place of an edge's label."""


def diagram(run: Snapshot | RunView) -> View:
    """`width`, `height`, and lists of `nodes`, `edges`, `loops` and `terminals` (the start and the ends).

    The first edges are the graph's own, in order. Those from the start to the entries follow. Of the edges
    between a stack and a neighbour only one has a `path`, and it lists them all in `merged`.
    """
    run = run if isinstance(run, RunView) else RunView(run)
    return _picture(with_tools(coverage(run.snapshot, run.visits), run.tool_uses), [], run.costs.within_node)


def or_blank(draw: Callable[[], View]) -> View:
    """Calls `draw`. If the graph cannot be laid out, returns an empty diagram whose `missing` gives the reason.

    The rest of the page can then still be shown.
    """
    try:
        return draw()
    except (TooLarge, NoGraphviz) as error:
        return {"width": 0, "height": 0, "nodes": [], "edges": [], "loops": [], "terminals": [], "missing": str(error)}


def _picture(found: Coverage, scope: list[str], spent: _Spent) -> View:
    node_stacks = _stacks(found)
    nodes = [_stack(stack, scope, spent) if len(stack) > 1 else _node(stack[0], scope, spent) for stack in node_stacks]
    place = {node.name: at for at, stack in enumerate(node_stacks) for node in stack}
    sizes = [_size(node) for node in nodes]
    terminals: list[View] = []

    def terminal(kind: str, *, reached: bool) -> int:
        terminals.append({"kind": kind, "reached": reached})
        sizes.append(_TERMINAL)
        return len(sizes) - 1

    edges = [_edge(at, tally, scope) for at, tally in enumerate(found.edges)]
    back = {(node, loop.head) for loop in found.loops for node in loop.nodes if node != loop.head}
    drawn: list[tuple[View, Arrow]] = []
    for bundle in _bundles(found, place, node_stacks):
        view = _merged([edges[at] for at in bundle])
        edge, taken = found.edges[view["index"]].edge, view["count"] > 0
        target = terminal("end", reached=taken) if edge.target is None else place[edge.target]
        label = _label_size(view["label"].ljust(_NARROWEST_LABEL), 12, 14) if view["label"] else None
        is_back = (edge.source, edge.target) in back
        drawn.append((view, Arrow(place[edge.source], target, label, is_back, 4 if taken and not is_back else 1)))
    if found.entries:
        began = any(node.visits for node in found.nodes.values())
        start = terminal("start", reached=began)
        for at in dict.fromkeys(place[name] for name in found.entries):
            first = next(iter(nodes[at]["steps"]), None)
            edges.append({"kind": "entry", "scope": scope, "title": "Starts here", "count": int(began), "first": first})
            drawn.append((edges[-1], Arrow(start, at, weight=4)))
    groups = [
        Group(
            frozenset(place[name] for name in loop.nodes if name in place), _label_size(caption(loop.loop_runs), 18, 20)
        )
        for loop in found.loops
    ]

    layout = lay_out(sizes, [arrow for _, arrow in drawn], groups)
    for part, box in zip([*nodes, *terminals], layout.boxes, strict=True):
        part["box"] = box
    texts = [view.get("label", "") for view, _ in drawn]
    for view in edges:
        view["label"] = None
    for (view, arrow), text, route in zip(drawn, texts, layout.routes, strict=True):
        view.update(path=route.path, arrow=route.head, ends=arrow[:2], label=_label(text, route.label))
        if arrow.target < len(nodes) and _covers_badge(nodes[arrow.target]["box"], route.tip):
            nodes[arrow.target]["badge_on_top"] = True
    loops = [
        {"head": safe(loop.head), "scope": scope, "tone": tone(loop.loop_runs)}
        | {"box": at[0], "label": _label(caption(loop.loop_runs), at[1])}
        for loop, at in zip(found.loops, layout.groups, strict=True)
        if at
    ]
    parts = {"nodes": nodes, "edges": edges, "loops": loops, "terminals": terminals}
    return {"width": layout.width, "height": layout.height, **parts}


def _covers_badge(box: Box, tip: Point) -> bool:
    """Whether an arrow ends at the bottom left corner of a box, where its badge would hide the arrowhead."""
    return abs(tip[0] - box["x"]) < 14 and abs(tip[1] - box["y"] - box["height"]) < 12


def _stacks(found: Coverage) -> list[list[NodeCoverage]]:
    """Groups the nodes into boxes. Many plain nodes with the same neighbours share one box, a stack."""
    neighbours: dict[str | None, set[tuple[str, str | None]]] = defaultdict(set)
    for tally in found.edges:
        neighbours[tally.edge.source].add(("to", tally.edge.target))
        neighbours[tally.edge.target].add(("from", tally.edge.source))
    for name in found.entries:
        neighbours[name].add(("from", None))
    heads = {loop.head for loop in found.loops}
    alike = defaultdict(list)
    for name, node in found.nodes.items():
        plain = node.kind == "node" and name not in heads and neighbours[name] and not node.items
        alike[frozenset(neighbours[name]) if plain else name].append(node)
    stacks = {node.name: stack for stack in alike.values() if len(stack) >= STACK_FROM for node in stack}
    node_stacks = ((node, stacks.get(name, [node])) for name, node in found.nodes.items())
    return [stack for node, stack in node_stacks if node is stack[0]]


def _bundles(found: Coverage, place: dict[str, int], node_stacks: list[list[NodeCoverage]]) -> list[list[int]]:
    """Groups the edges' positions by the arrow that draws them. The edges between a stack and a neighbour share one."""
    bundles = defaultdict(list)
    for at, tally in enumerate(found.edges):
        ends = [place[name] if name is not None else None for name in (tally.edge.source, tally.edge.target)]
        stacked = any(end is not None and len(node_stacks[end]) > 1 for end in ends)
        bundles[tuple(ends) if stacked else at].append(at)
    return [*bundles.values()]


def _node(node: NodeCoverage, scope: list[str], spent: _Spent) -> View:
    name, status, runs = safe(node.name), node.status, node.runs
    facts = [count(len(node.visits), "step") if runs else "did not run", "" if status == "ok" else status]
    view: View = {
        "name": name,
        "scope": scope,
        "key": "\n".join([*scope, name]),
        "text": fit(name, 26),
        "kind": node.kind,
        "steps": [visit.index for visit in node.visits],
        "title": f"{name}: {', '.join(filter(None, facts))}",
    }
    extras = {
        "status": status,
        "note": node.note,
        "stacked": node.items > 0,
        "badge": "!" if status == "error" else f"{runs:,}" if runs > 1 else "",
        "tools": (tools := node.tools) and tool_table(tools, LABEL_CELL),
        "inside": node.inside and node.inside.nodes and _picture(node.inside, [*scope, name], spent),
        **_cost(spent.get((*scope, name))),
    }
    if failures := node.failures:
        view["failed"] = failures[0]
    return view | {key: value for key, value in extras.items() if value}


def _cost(usage: Usage | None) -> View:
    return {"cost": cost_phrase(usage), "usage": usage_text(usage)} if usage and usage.model_calls else {}


def _stack(stack: list[NodeCoverage], scope: list[str], spent: _Spent) -> View:
    # The stack's own box lists their tools.
    members = [_node(replace(node, tool_uses=[]), scope, spent) for node in stack]
    names = [member["name"] for member in members]
    ran = sum(bool(node.visits) for node in stack)
    failed = sum(member.get("status") == "error" for member in members)
    shared = commonprefix(names).rstrip("0123456789")  # noqa: RUF071 - names, not paths
    note = count(len(stack), "node") + (f" · {ran:,} ran" if 0 < ran < len(stack) else "")
    note += f" · {failed:,} failed" if failed else ""
    visits = sorted((visit for node in stack for visit in node.visits), key=lambda visit: visit.index)
    name, uses = shared if len(shared) > 1 else names[0], [use for one in stack if one.tools for use in one.tool_uses]
    view = _node(NodeCoverage(f"{name}…", "stack", visits, blamed=failed > 0, tool_uses=uses), scope, {})
    view |= _cost(Usage.total(spent.get((*scope, member), Usage()) for member in names))
    if not failed:
        view.pop("badge", None)
    if ran == 1:  # Name the one member that ran, as after a router with many routes.
        view["text"] = next(member["text"] for member in members if member["steps"])
    key, title = members[0]["key"] + "\n\n", f"{names[0]} to {names[-1]}: {note}"
    return view | {
        "key": key,
        "title": title,
        "note": note,
        "stacked": True,
        "members": names,
        "inside": _grid(members),
    }


def _grid(nodes: list[View]) -> View:
    width, height = max(map(_size, nodes))
    columns = max(2, round(math.sqrt(1.5 * len(nodes) * (height + _GAP) / (width + _GAP))))
    for at, node in enumerate(nodes):
        row, column = divmod(at, columns)
        node["box"] = Box(x=column * (width + _GAP), y=row * (height + _GAP), width=width, height=height)
    size = {"width": columns * (width + _GAP) - _GAP, "height": nodes[-1]["box"]["y"] + height}
    return {**size, "nodes": nodes, "edges": [], "loops": [], "terminals": []}


def _size(node: View) -> Size:
    # A folded stack shows the name of whichever member is selected.
    named = [node, *node["inside"]["nodes"]] if "members" in node else [node]
    note = dotted(node.get("note"), node.get("cost"))
    text = max(cell_len(note) * LABEL_CELL, *(cell_len(one["text"]) * NAME_CELL for one in named))
    padding = 30 + (18 if "inside" in node else 10 if node["kind"] == "router" else 0)
    tools = node.get("tools", {"width": 0, "height": 0})
    return max(84, round(text) + padding, tools["width"]), (46 if note else 32) + tools["height"]


def _edge(index: int, tally: EdgeCoverage, scope: list[str]) -> View:
    edge = tally.edge
    condition = "if stopped" if edge.kind == "exit_to" else safe(edge.label)
    source, target = safe(edge.source), None if edge.target is None else safe(edge.target)
    use = f"taken {count(tally.count, 'time')}" if tally.count else "not taken"
    if tally.refused:
        use += f". It asked for {count(tally.refused, 'more lap')}, but the loop was stopped"
    return {
        "index": index,
        "scope": scope,
        "source": source,
        "target": target,
        "kind": edge.kind,
        "condition": condition,
        "count": tally.count,
        "refused": tally.refused,
        "first": tally.first,
        "title": "\n".join(filter(None, [f"{source} → {target or 'END'}: {use}", condition])),
        "label": dotted(fit(condition, 22), tally.times),
    }


def _merged(edges: list[View]) -> View:
    """Picks the edge to draw for a bundle, the first to fire, and labels it for the whole bundle."""
    if len(edges) == 1:
        return edges[0]
    taken = [edge for edge in edges if edge["count"]]
    drawn = min(taken, key=lambda edge: edge["first"] or 0, default=edges[0])
    label = f"{len(taken):,} of {len(edges):,}" if 0 < len(taken) < len(edges) else ""
    if not label and len({edge["label"] for edge in edges}) == 1:
        label = drawn["label"]
    title = f"{count(len(edges), 'edge')}, {len(taken):,} taken"
    drawn.update(merged=[edge["index"] for edge in edges], label=label, title=title)
    return drawn


def _label_size(text: str, padding: int, height: int) -> Size:
    return round(cell_len(text) * LABEL_CELL) + padding, height


def _label(text: str, box: Box | None) -> View | None:
    return {"text": text, "box": box} if box else None
