"""A graph's shape, or the path that a run took through it, as a Mermaid flowchart.

Nodes get generated ids, and users' text appears only inside quotes with its punctuation written as
entity codes, so no name or label can be read as Mermaid, Markdown or HTML.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from wavetrail.insight.coverage import (
    Coverage,
    LoopCoverage,
    NodeCoverage,
    caption,
    coverage,
    empty_coverage,
    tone,
    with_tools,
)
from wavetrail.insight.diagram_tools import shortlist
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import dotted, safe
from wavetrail.record.models import Shape, Snapshot

# Markdown reads underscores at the edge of a word, and a list marker at the start of a label.
_MARKUP = re.compile(r"[^\w .,'=·×-]|(?<![^\W_])_|_(?![^\W_])|^[ -]|(?<=\d)\.(?= )|(?<=www)\.|(?<=direction) ")

_MOST_SINGLE_LINES = 12
_STYLES = {
    "ran": "fill:#ebefff,stroke:#3d5be0,color:#1a1f2b",
    "skipped": "fill:none,stroke:#b4bbc7,stroke-dasharray:4 3,color:#747d8e",
    "troubled": "fill:#fff8e9,stroke:#9a5b00,color:#1a1f2b",
    "failed": "fill:#fef0f0,stroke:#c42f3b,color:#c42f3b",
}
_CLASSES = {None: "skipped", "ok": "ran", "running": "ran", "error": "failed"}


def to_mermaid(shape: Shape) -> str:
    """Routers are diamonds, conditional edges are dotted, and a subgraph is a box around its own nodes."""
    return _chart(_statements(empty_coverage(shape), "n", ran=False))


def run_to_mermaid(snapshot: Snapshot) -> str:
    """Edges taken are thick, with their counts, and the others dotted. A loop's head says how the loop ended."""
    styles = [f"classDef {name} {style}" for name, style in _STYLES.items()]
    run = RunView(snapshot)
    return _chart([*_statements(with_tools(coverage(snapshot, run.visits), run.tool_uses), "n", ran=True), *styles])


def _chart(statements: Iterable[str]) -> str:
    return "\n".join(["flowchart TD", *_indented(statements)]) + "\n"


def _statements(found: Coverage, prefix: str, *, ran: bool) -> Iterator[str]:
    ids: dict[str | None, str] = {name: f"{prefix}{at}" for at, name in enumerate(found.nodes)}
    start, ids[None] = f"{prefix}Start", f"{prefix}End"
    loops = {loop.head: loop for loop in found.loops if loop.loop_runs}
    if found.entries:
        yield f'{start}(["START"])'
    for name, node in found.nodes.items():
        label = _text(
            " · ".join([name, *_facts(node, loops.get(name))]), *(_tool_lines(node) if node.inside is None else ())
        )
        if node.inside is not None:
            yield f"subgraph {ids[name]}[{label}]"
            yield from _indented(_statements(node.inside, f"{ids[name]}_", ran=ran))
            yield "end"
        else:
            yield f"{ids[name]}{{{label}}}" if node.kind == "router" else f"{ids[name]}[{label}]"
        if ran:
            stopped = name in loops and tone(loops[name].loop_runs) == "warning" and node.status == "ok"
            yield f"class {ids[name]} {'troubled' if stopped else _CLASSES.get(node.status, 'troubled')}"
    if any(tally.edge.target is None for tally in found.edges):
        yield f'{ids[None]}(["END"])'
    for entry in found.entries:
        yield f"{start} {_arrow(ran=ran, solid=not ran or bool(found.nodes[entry].visits))} {ids[entry]}"
    for tally in found.edges:
        edge = tally.edge
        arrow = _arrow(ran=ran, solid=tally.count > 0 if ran else edge.kind == "always")
        label = dotted(edge.label or ("loop stopped" if edge.kind == "exit_to" else ""), tally.times)
        yield f"{ids[edge.source]} {arrow}{f'|{_text(label)}|' if label else ''} {ids[edge.target]}"


def _facts(node: NodeCoverage, loop: LoopCoverage | None) -> Iterator[str]:
    status = {"error": "failed", "ok": None}.get(node.status or "ok", node.status)
    return filter(
        None, [node.note, caption(loop.loop_runs) if loop else None, None if node.note and node.failures else status]
    )


def _tool_lines(node: NodeCoverage) -> list[str]:
    """A line for each tool, or for each three of a long list, which would make a very tall box."""
    tools = [f"{tool.name} {tool.times}" for tool in shortlist(node.tools)]
    together = 1 if len(tools) <= _MOST_SINGLE_LINES else 3
    return [", ".join(tools[at : at + together]) for at in range(0, len(tools), together)]


def _arrow(*, ran: bool, solid: bool) -> str:
    return ("==>" if ran else "-->") if solid else "-.->"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


def _text(*lines: str) -> str:
    escaped = (_MARKUP.sub(lambda match: f"#{ord(match[0])};", safe(line) or " ") for line in lines)
    return f'"{"<br>".join(escaped)}"'
