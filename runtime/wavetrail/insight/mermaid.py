"""A graph's shape as a Mermaid flowchart.

Nodes get generated ids, and users' text appears only inside quotes with its punctuation written as
entity codes, so no name or label can be read as Mermaid, Markdown or HTML.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wavetrail.insight.text import safe

if TYPE_CHECKING:
    from wavetrail.record.models import Shape

# Markdown reads underscores at the edge of a word, and a list marker at the start of a label.
_MARKUP = re.compile(r"[^\w .,'=-]|(?<![^\W_])_|_(?![^\W_])|^[ -]|(?<=\d)\.(?= )|(?<=www)\.|(?<=direction) ")


def to_mermaid(shape: Shape) -> str:
    """Routers are diamonds, conditional edges are dotted, and a subgraph is a box around its own nodes."""
    return "\n".join(["flowchart TD", *_indented(_statements(shape, "n"))]) + "\n"


def _statements(shape: Shape, prefix: str) -> Iterator[str]:
    ids: dict[str | None, str] = {node.name: f"{prefix}{at}" for at, node in enumerate(shape.nodes)}
    start, ids[None] = f"{prefix}Start", f"{prefix}End"
    if shape.entries:
        yield f'{start}(["START"])'
    for node in shape.nodes:
        if node.graph is not None:
            yield f"subgraph {ids[node.name]}[{_text(node.name)}]"
            yield from _indented(_statements(node.graph, f"{ids[node.name]}_"))
            yield "end"
        elif node.kind == "router":
            yield f"{ids[node.name]}{{{_text(node.name)}}}"
        else:
            yield f"{ids[node.name]}[{_text(node.name)}]"
    if any(edge.target is None for edge in shape.edges):
        yield f'{ids[None]}(["END"])'
    for entry in shape.entries:
        yield f"{start} --> {ids[entry]}"
    for edge in shape.edges:
        arrow = "-->" if edge.kind == "always" else "-.->"
        label = edge.label or ("loop stopped" if edge.kind == "exit_to" else "")
        yield f"{ids[edge.source]} {arrow}{f'|{_text(label)}|' if label else ''} {ids[edge.target]}"


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


def _text(text: str) -> str:
    return '"' + _MARKUP.sub(lambda match: f"#{ord(match[0])};", safe(text) or " ") + '"'
