"""A list of runs in a terminal: a line each, with whole ids, so that it can be searched and copied from.

A pipe gets every column whole. A screen that is too narrow drops columns, and puts each user's message under its run.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from rich.text import Text

from wavetrail.cli.views.terminal import Terminal, joined, padded, started, status, styled, tags
from wavetrail.insight.text import took
from wavetrail.insight.usage_text import cost_text
from wavetrail.record.models import Summary

_GAP = "  "
_WIDEST_NAME = 32
_SHORTEST_MESSAGE = 28
_ALWAYS = ("RUN", "STATUS", "NAME", "STARTED", "STEPS", "TOOK")
_NUMBERS = ("STEPS", "TOOK", "COST")


def print_runs(terminal: Terminal, runs: Sequence[Summary], *, total: int) -> None:
    """A run whose `spent` is None could not be read, so its cost is unknown."""
    columns = _columns(runs)
    notes = [(styled(tags(run), "dim"), styled(run.preview or "")) for run in runs]
    has_tags, has_messages = (any(cells) for cells in zip(*notes, strict=True))
    needed = max(label.cell_len + min(said.cell_len, _SHORTEST_MESSAGE) for label, said in notes)

    def spare() -> float:
        """How many cells of a line the columns leave free."""
        used = sum(column[0].cell_len + len(_GAP) for column in columns.values())
        return terminal.width - used if terminal.is_screen else math.inf

    for title in ("SESSION", "USER"):
        if spare() < needed:
            columns.pop(title, None)
    for title in ("STEPS", "TOOK"):
        if "COST" in columns and spare() < -len(_GAP):
            del columns[title]
    is_message_beside = spare() >= needed
    is_tags_beside = is_message_beside or not has_messages or spare() >= max(label.cell_len for label, _ in notes)

    write = terminal.line if terminal.is_screen else terminal.whole
    header, *rows = (_cells(*row) for row in zip(*columns.values(), strict=True))
    titles = ["TAGS"] * (has_tags and is_tags_beside) + ["MESSAGE"] * (has_messages and is_message_beside)
    write(_cells(header, styled(", ".join(titles), "dim")))
    for row, (label, said) in zip(rows, notes, strict=True):
        write(_cells(row, label if is_tags_beside else None, said if is_message_beside else None))
        if below := _cells(None if is_tags_beside else label, None if is_message_beside else said):
            write("  ", styled("└ ", "dim"), below)
    if total > len(runs):
        terminal.line(styled(f"⋯ {total - len(runs):,} older (--limit {total} shows all)", "dim"))


def _columns(runs: Sequence[Summary]) -> dict[str, list[Text]]:
    """Each column's title and cells, padded alike. A column that is empty for these runs is left out."""
    names = [styled(run.name, "bold") for run in runs]
    cells = {
        "RUN": [styled(run.id) for run in runs],
        "STATUS": [status(run.status) for run in runs],
        "NAME": [padded(name, min(name.cell_len, _WIDEST_NAME)) for name in names],
        "STARTED": [styled(started(run)) for run in runs],
        "STEPS": [styled(f"{run.step_count:,}") for run in runs],
        "TOOK": [styled(took(run)) for run in runs],
        "COST": [styled("unknown" if run.spent is None else cost_text(run.usage, short=True)) for run in runs],
        "FORK OF": [styled(run.parent_id or "", "dim") for run in runs],
        "SESSION": [styled(run.session or "", "dim") for run in runs],
        "USER": [styled(run.user or "", "dim") for run in runs],
    }
    return {title: _column(title, column) for title, column in cells.items() if title in _ALWAYS or any(column)}


def _cells(*cells: Text | None) -> Text:
    return styled(_GAP).join(filter(None, cells))


def _column(title: str, cells: list[Text]) -> list[Text]:
    cells = [styled(title, "dim"), *cells]
    width = max(cell.cell_len for cell in cells)
    return [joined(" " * (width - cell.cell_len), cell) if title in _NUMBERS else padded(cell, width) for cell in cells]
