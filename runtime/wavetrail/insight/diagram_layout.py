"""Places boxes, arrows and groups on a plane, with Graphviz.

Graphviz is given only sizes and positions in lists, never text, so nothing that a user named can be read
as DOT, and the layout does not depend on the fonts installed. Measures are pixels from the top left.
"""

from __future__ import annotations

import json
import math
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final, NamedTuple, TypedDict

from wavetrail.errors import WavetrailError
from wavetrail.walks import depth_first

Size = tuple[int, int]
Point = tuple[float, float]

_GRAPHVIZ = threading.Lock()  # It keeps global state, and the dashboard serves each tab on its own thread.
_POINTS_PER_INCH = 72
_MANY_ARROWS = 150
_MANY_BENDS = 600

LIMITS: Final = {"nodes": 5_000, "edges": 10_000, "loops": 200, "rows for its edges to cross": 10_000}
"""The most that one picture may have. Graphviz cannot be stopped once it has begun, and past these slows sharply."""


class TooLarge(WavetrailError):
    """A graph is past one of the `LIMITS`."""


class NoGraphviz(WavetrailError):
    """The extra that lays out diagrams is not installed."""


class Box(TypedDict):
    x: float
    y: float
    width: float
    height: float


class Arrow(NamedTuple):
    source: int
    target: int
    label: Size | None = None
    back: bool = False
    """Whether the arrow runs against the flow, as one that starts a new lap does."""
    weight: int = 1
    """Heavier arrows are kept shorter and straighter."""


class Group(NamedTuple):
    members: frozenset[int]
    label: Size


class Route(NamedTuple):
    path: str
    """SVG path data for the line."""
    head: str
    """SVG path data for the arrowhead."""
    label: Box | None
    tip: Point


@dataclass(frozen=True, slots=True)
class DiagramLayout:
    width: float
    height: float
    boxes: list[Box]
    routes: list[Route]
    groups: list[tuple[Box, Box] | None]
    """Each group's frame and label, or None for one that could not be framed."""


def lay_out(boxes: list[Size], arrows: list[Arrow], groups: list[Group]) -> DiagramLayout:
    """Lays out a diagram. In `groups`, a group must come before the groups inside it."""
    bends = _bends(len(boxes), arrows)
    for (what, most), found in zip(LIMITS.items(), (len(boxes), len(arrows), len(groups), bends), strict=True):
        if found > most:
            raise TooLarge(
                f"The graph is too large to draw: it has {found:,} {what}, and a diagram may have {most:,}. "
                "Split it into subgraphs. The steps can still be read in the replay, or with `wavetrail show`."
            )
    drawn = _run_dot(_dot(boxes, arrows, groups, straight=bends > _MANY_BENDS))
    _, _, width, height = _numbers(drawn.get("bb", "0,0,0,0"))
    parts = {part["id"]: part for part in (*drawn.get("objects", ()), *drawn.get("edges", ()))}

    def point(text: str) -> Point:
        x, y = _numbers(text)
        return x, round(height - y, 1)

    def around(centre: str, size: Size) -> Box:
        x, y = point(centre)
        return Box(x=x - size[0] / 2, y=y - size[1] / 2, width=size[0], height=size[1])

    placed = [around(parts[f"b{at}"]["pos"], size) for at, size in enumerate(boxes)]

    def route(arrow: Arrow, part: dict[str, Any]) -> Route:
        # Graphviz gives the arrow's tip first, as "e,x,y" or "s,x,y", and then the control points.
        tip, *controls = part["pos"].split()
        line = [point(text) for text in (reversed(controls) if tip[0] == "s" else controls)]
        label = around(part["lp"], arrow.label) if arrow.label else None
        return Route(f"M{_path(line[:1])}C{_path(line[1:])}", _head(line[-1], point(tip[2:])), label, point(tip[2:]))

    def frame(group: Group, part: dict[str, Any]) -> tuple[Box, Box] | None:
        if "lp" not in part:
            return None
        left, bottom, right, top = _numbers(part["bb"])
        box = Box(x=left, y=height - top, width=right - left, height=top - bottom)
        label = around(part["lp"], group.label)
        # Arrows leave downwards from the lowest member, so the label takes the corner farther from it.
        last = max((placed[member] for member in group.members), key=lambda member: member["y"])
        if last["x"] + last["width"] / 2 < (left + right) / 2:
            label["x"] = right - (label["x"] - left) - label["width"]
        return box, label

    return DiagramLayout(
        width,
        height,
        placed,
        [route(arrow, parts[f"a{at}"]) for at, arrow in enumerate(arrows)],
        [frame(group, parts.get(f"g{at}", {})) for at, group in enumerate(groups)],
    )


def _bends(boxes: int, arrows: list[Arrow]) -> int:
    """Estimates how many rows the arrows cross in all, which is what Graphviz's running time depends on."""
    below: list[list[int]] = [[] for _ in range(boxes)]
    for arrow in arrows:
        upper, lower = (arrow.target, arrow.source) if arrow.back else (arrow.source, arrow.target)
        below[upper].append(lower)
    # Graphviz breaks cycles by a depth-first walk, so an arrow to a box that is placed already adds no row.
    unplaced, rows = depth_first(range(boxes), below.__getitem__), [0] * boxes
    while unplaced:
        box, _ = unplaced.popitem()
        for lower in unplaced.keys() & below[box]:
            rows[lower] = max(rows[lower], rows[box] + 1)
    return sum(max(abs(rows[arrow.source] - rows[arrow.target]) - 1, 0) for arrow in arrows)


def _dot(boxes: list[Size], arrows: list[Arrow], groups: list[Group], *, straight: bool) -> str:
    lines = ["digraph {", "graph [ranksep=0.3 nodesep=0.3]", 'node [shape=box fixedsize=true label=""]']
    lines.append("edge [arrowsize=0.7]")
    if len(arrows) > _MANY_ARROWS:  # A rougher layout, since the best one can take minutes.
        lines.append("graph [nslimit=2 nslimit1=2 mclimit=0.2]")
    if straight:  # Curves round the boxes take longer still.
        lines.append("graph [splines=line]")
    for at, (width, height) in enumerate(boxes):
        inches = f"width={width / _POINTS_PER_INCH:.3f} height={height / _POINTS_PER_INCH:.3f}"
        lines.append(f"b{at} [id=b{at} {inches}]")
    lines += _clusters(list(enumerate(groups)))
    # Graphviz puts a rank between any two once one arrow has a label. Without labels, ask for the same gaps.
    unlabelled = "" if any(arrow.label for arrow in arrows) else "minlen=2"
    for at, arrow in enumerate(arrows):
        ends = f"b{arrow.target} -> b{arrow.source}" if arrow.back else f"b{arrow.source} -> b{arrow.target}"
        options = f"label={_blank(arrow.label)}" if arrow.label else unlabelled
        direction = "back" if arrow.back else "forward"
        lines.append(f"{ends} [id=a{at} dir={direction} weight={arrow.weight} {options}]")
    return "\n".join([*lines, "}"])


def _clusters(groups: list[tuple[int, Group]]) -> list[str]:
    lines: list[str] = []
    while groups:
        (at, group), *rest = groups
        inner = [other for other in rest if other[1].members <= group.members]
        groups = [other for other in rest if other[1].members.isdisjoint(group.members)]
        options = f"id=g{at} margin=12 labeljust=l labelloc=b label={_blank(group.label)}"
        lines.append(f"subgraph cluster{at} {{ graph [{options}]")
        lines += [*_clusters(inner), *(f"b{member}" for member in sorted(group.members)), "}"]
    return lines


def _blank(size: Size) -> str:
    """An empty label that holds the room for one that is drawn later."""
    return f'<<TABLE FIXEDSIZE="TRUE" WIDTH="{size[0]}" HEIGHT="{size[1]}"><TR><TD></TD></TR></TABLE>>'


def graphviz() -> Any:
    """The module `pygraphviz`. Raises `NoGraphviz` if it is not installed."""
    try:
        import pygraphviz
    except ImportError as error:
        raise NoGraphviz('Diagrams need the dashboard extra: pip install "wavetrail[dashboard]"') from error
    return pygraphviz


@lru_cache(maxsize=32)
def _run_dot(source: str) -> dict[str, Any]:
    with _GRAPHVIZ:
        drawn: dict[str, Any] = json.loads(graphviz().AGraph(string=source).draw(format="json0", prog="dot"))
    return drawn


def _numbers(text: str) -> list[float]:
    return [round(float(number), 1) for number in text.split(",")]


def _path(points: list[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _head(base: Point, tip: Point) -> str:
    angle = math.atan2(tip[1] - base[1], tip[0] - base[0])
    corners = [(tip[0] - 9.5 * math.cos(angle + turn), tip[1] - 9.5 * math.sin(angle + turn)) for turn in (-0.43, 0.43)]
    return f"M{_path([tip, *corners])}Z"
