"""The laps-by-fields grids for the viewer. A lap lists only the cells that it wrote or that moved."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wavetrail.insight.grid import Grid, LapRow, grids
from wavetrail.insight.text import count, glance, safe
from wavetrail.insight.word_diff import from_the_difference

if TYPE_CHECKING:
    from wavetrail.insight.run_view import RunView

_FITS = 16
"""About how many characters a cell shows."""


def grids_json(run: RunView) -> list[dict[str, Any]]:
    return [*map(_grid, grids(run.scopes.values()))]


def _grid(grid: Grid) -> dict[str, Any]:
    first = grid.rows[0].visits[0]
    return {
        "title": " / ".join([*map(safe, first.nodes[:-1]), grid.loop_run.title]),
        "reason": grid.loop_run.loop.reason,
        "fields": [
            {"name": safe(name), "tested": name in grid.loop_run.condition_reads, "before": _value(first.before, name)}
            for name in grid.fields
        ],
        "laps": [_lap(row, grid.fields) for row in grid.rows],
    }


def _lap(row: LapRow, fields: list[str]) -> dict[str, Any]:
    """One lap as JSON. A cell is `[column, move, step, value]`, with no value if the field stayed the same."""
    cells = [
        [column, move, writer and writer.index, None if move == "same" else _moved_to(row, fields[column])]
        for column, (move, writer) in enumerate(row.cells)
        if move != "untouched"
    ]
    return {"number": row.number, "steps": [visit.index for visit in row.visits], "cells": cells}


def _moved_to(row: LapRow, name: str) -> str:
    if length := row.visits[-1].length_after(name):
        return count(length, "item")
    state = row.visits[-1].field_after(name)
    new = state.get(name)
    if isinstance(new, str) and len(new) > _FITS:
        old = row.visits[0].field_before(name).get(name)
        return glance(from_the_difference(old, new, context=4)[1], 60)
    return _value(state, name)


def _value(state: dict[str, Any], name: str) -> str:
    return glance(state[name], 60) if name in state else "not set"
