"""Lays out the list of tools in a node's box. Up to eight are one column, and more are two or three."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Final

from rich.cells import cell_len, set_cell_size

from wavetrail.insight.text import count, safe
from wavetrail.insight.tool_use import ToolTally

MOST_TOOLS: Final = 30
"""How many rows a box may have. If there are more tools, the last row stands for the rest."""

_COLUMN_LENGTH = 8
_NAME_CELLS = {1: 32, 2: 26, 3: 20}
"""The most that is shown of a name, by the number of columns."""
_ROW, _GAP, _MARGIN_X, _MARGIN_Y = 17, 24, 14, 6


def fit(text: str, cells: int) -> str:
    """`text`, cut to a width in the cells of a monospaced font."""
    return text if cell_len(text) <= cells else set_cell_size(text, cells - 1).rstrip() + "…"


def shortlist(tools: Sequence[ToolTally]) -> Sequence[ToolTally]:
    """At most `MOST_TOOLS` tallies, which together have every use."""
    if len(tools) <= MOST_TOOLS:
        return tools
    shown, rest = tools[: MOST_TOOLS - 1], tools[MOST_TOOLS - 1 :]
    return [*shown, ToolTally(count(len(rest), "more tool"), [use for tally in rest for use in tally.uses])]


def tool_table(tools: Sequence[ToolTally], cell: float) -> dict[str, Any]:
    """`width`, `height` and `rows`, each with a `box` measured from the table's corner. `cell` is a letter's width."""
    tools = shortlist(tools)
    columns = min(math.ceil(len(tools) / _COLUMN_LENGTH), max(_NAME_CELLS))
    length = math.ceil(len(tools) / columns)
    rows, x = [], _MARGIN_X
    for first in range(0, len(tools), length):
        column = [_row(tally, _NAME_CELLS[columns]) for tally in tools[first : first + length]]
        width = math.ceil(cell * max(cell_len(row["text"]) + 2 + len(row["times"]) for row in column))
        for at, row in enumerate(column):
            rows.append(row | {"box": {"x": x, "y": _MARGIN_Y + at * _ROW, "width": width, "height": _ROW}})
        x += width + _GAP
    return {"width": x - _GAP + _MARGIN_X, "height": length * _ROW + 2 * _MARGIN_Y, "rows": rows}


def _abridged(name: str, cells: int) -> str:
    """A long name without its middle, since tools' names often begin alike, as in `mcp__github__create_issue`."""
    if cell_len(name) <= cells:
        return name
    end = set_cell_size(name[::-1], cells // 2).rstrip()[::-1]
    return fit(name, cells - cell_len(end)) + end


def _row(tally: ToolTally, cells: int) -> dict[str, Any]:
    name, failed = safe(tally.name), [use.visit.index for use in tally.uses if use.failed]
    row = {
        "text": _abridged(name, cells),
        "times": tally.times,
        "title": f"{name}: {count(len(tally.uses), 'call')}" + (f", {len(failed):,} failed" if failed else ""),
        "steps": [*dict.fromkeys(use.visit.index for use in tally.uses)],
    }
    return row | {"failed": failed[0]} if failed else row
