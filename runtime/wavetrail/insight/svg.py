"""The path that a run took, as one SVG file with no script, link or font in it.

Nothing in a file can unfold, so each subgraph that ran, and each stack whose members fared differently, is
drawn again below under its name. Colours are attributes, which every SVG reader knows. The tree is built
with ElementTree, so users' text stays text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from rich.cells import cell_len

from wavetrail.insight.diagram import NAME_CELL, View, diagram
from wavetrail.insight.text import clip, count, dotted, safe
from wavetrail.record.models import Snapshot

_INK, _MUTED, _FAINT, _PAPER = "#1a1f2b", "#5a6375", "#b4bbc7", "#ffffff"
_CALM, _WARNING, _BAD = ("#3d5be0", "#ebefff"), ("#9a5b00", "#fff8e9"), ("#c42f3b", "#fef0f0")
_TONES = {"calm": _CALM, "warning": _WARNING, "idle": (_MUTED, "#f5f6f8")}
_STATUSES = {None: (_FAINT, _PAPER), "ok": (_CALM[0], _PAPER), "running": _CALM, "error": _BAD}
_FONT = 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", "Noto Sans CJK SC", monospace'
_DASHES = "4 3"
_MARGIN, _HEADING = 24, 36
_NOT_XML = re.compile("[\ufffe\uffff]")  # `safe` has dealt with the other characters that XML forbids.


def to_svg(snapshot: Snapshot) -> str:
    title = f"{clip(safe(snapshot.name), 60)} · {snapshot.status} · {count(len(snapshot.steps), 'step')}"
    sections = [*_sections(title, diagram(snapshot))]
    width = 2 * _MARGIN + max(max(part["width"], cell_len(name) * NAME_CELL) for name, part in sections)
    root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": _FONT, "text-anchor": "middle"})
    SubElement(root, "title").text = title
    _add(root, "rect", width="100%", height="100%", fill=_PAPER)
    top: float = _MARGIN
    for name, part in sections:
        _text(root, name, width / 2, top + 8, size=13, font_weight=700)
        _draw(_add(root, "g", transform=f"translate({(width - part['width']) / 2:.1f} {top + _HEADING:.1f})"), part)
        top += _HEADING + part["height"] + 1.5 * _MARGIN
    root.attrib |= {"width": f"{width:.0f}", "height": f"{top:.0f}", "viewBox": f"0 0 {width:.0f} {top:.0f}"}
    return _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode")) + "\n"


def _sections(title: str, picture: View) -> Iterator[tuple[str, View]]:
    yield title, picture
    for node in picture["nodes"]:
        if "inside" in node and node["steps"]:
            alike = "members" in node and len({member.get("status") for member in node["inside"]["nodes"]}) == 1
            if not alike:
                name = " / ".join(clip(name, 30) for name in [*node["scope"], node["name"]])
                yield from _sections(f"Inside {name}", node["inside"])


def _draw(parent: Element, picture: View) -> None:
    for loop in picture["loops"]:
        ink, paper = _TONES[loop["tone"]]
        _add(parent, "rect", **loop["box"], rx=14, fill=paper, fill_opacity=0.7, stroke=ink, stroke_opacity=0.4)
    for edge in sorted((edge for edge in picture["edges"] if "path" in edge), key=lambda edge: edge["count"]):
        _edge(_titled(parent, "edge", edge["title"]), edge)
    for terminal in picture["terminals"]:
        (x, y), ink = _centre(terminal["box"]), _CALM[0] if terminal["reached"] else _FAINT
        _add(parent, "circle", cx=x, cy=y, r=4, fill=ink)
        if terminal["kind"] == "end":
            _add(parent, "circle", cx=x, cy=y, r=7, fill="none", stroke=ink, stroke_width=1.5)
    for loop in picture["loops"]:
        ink, box = _TONES[loop["tone"]][0], loop["label"]["box"]
        _add(parent, "rect", **box, rx=10, fill=_PAPER, stroke=ink, stroke_opacity=0.4)
        _text(parent, loop["label"]["text"], *_centre(box), fill=ink, font_weight=600)
    for node in picture["nodes"]:
        _node(_titled(parent, "node", node["title"]), node)


def _edge(group: Element, edge: View) -> None:
    ink = _CALM[0] if edge["count"] else _FAINT
    line = {"stroke_width": 2.2} if edge["count"] else {"stroke_width": 1.2, "stroke_dasharray": _DASHES}
    _add(group, "path", d=edge["path"], fill="none", stroke=ink, **line)
    _add(group, "path", d=edge["arrow"], fill=ink)
    if label := edge["label"]:
        fill = _WARNING[0] if edge.get("refused") else _INK if edge["count"] else _MUTED
        _text(group, label["text"], *_centre(label["box"]), fill=fill)


def _node(group: Element, node: View) -> None:
    box, tools = node["box"], node.get("tools")
    head = box | {"height": box["height"] - tools["height"]} if tools else box
    x, y = _centre(head)
    ink, paper = _STATUSES.get(node.get("status"), _WARNING)
    look = {"fill": paper, "stroke": ink, "stroke_width": 1.3, "stroke_dasharray": "none" if node["steps"] else _DASHES}
    for by in (7, 3.5) if node.get("stacked") else ():
        _add(group, "rect", **box, rx=8, transform=f"translate({by} {by})", **look)
    if node["kind"] == "router":
        half, side = box["height"] / 2, box["width"] - 24
        _add(group, "path", d=f"M{box['x']},{box['y'] + half}l12,{-half}h{side}l12,{half}l-12,{half}h{-side}Z", **look)
    else:
        _add(group, "rect", **box, rx=8, **look)
    if node["kind"] == "subgraph":
        _add(group, "path", d=f"M{box['x'] + 8},{box['y']}v{box['height']}m{box['width'] - 16},0V{box['y']}", **look)
    note = dotted(node.get("note"), node.get("cost"))
    _text(group, node["text"], x, y - 7 if note else y, size=13, fill=_INK if node["steps"] else _MUTED)
    if note:
        _text(group, note, x, y + 10, fill=_MUTED)
    if tools:
        top, inset = head["y"] + head["height"], 12 if node["kind"] in ("router", "subgraph") else 0
        _add(group, "path", d=f"M{box['x'] + inset},{top}h{box['width'] - 2 * inset}", stroke=ink, stroke_opacity=0.35)
        table = _add(group, "g", transform=f"translate({x - tools['width'] / 2:.1f} {top:.1f})")
        for row in tools["rows"]:
            _tool(_titled(table, "tool", row["title"]), row)
    if badge := node.get("badge"):
        x, y, width = (
            box["x"] + 2,
            box["y"] + (1 if "badge_on_top" in node else box["height"] - 1),
            max(17, len(badge) * 6.5 + 9),
        )
        _add(group, "rect", x=x - width / 2, y=y - 8.5, width=width, height=17, rx=8.5, fill=_PAPER, stroke=ink)
        _text(group, badge, x, y, size=10, fill=ink, font_weight=700)


def _tool(group: Element, row: View) -> None:
    box, y, failed = row["box"], _centre(row["box"])[1], "failed" in row
    _text(group, row["text"], box["x"], y, fill=_BAD[0] if failed else _INK, text_anchor="start")
    _text(group, row["times"], box["x"] + box["width"], y, fill=_BAD[0] if failed else _MUTED, text_anchor="end")


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    texts = {name: f"{value:g}" if isinstance(value, float) else str(value) for name, value in attributes.items()}
    return SubElement(parent, tag, {name.replace("_", "-"): text for name, text in texts.items()})


def _titled(parent: Element, kind: str, title: str) -> Element:
    group = SubElement(parent, "g", {"class": kind})
    SubElement(group, "title").text = title
    return group


def _text(parent: Element, text: str, x: float, y: float, *, size: int = 11, fill: str = _INK, **more: object) -> None:
    _add(parent, "text", x=x, y=y + size * 0.35, font_size=size, fill=fill, **more).text = text


def _centre(box: View) -> tuple[float, float]:
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
