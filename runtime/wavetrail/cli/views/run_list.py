"""A list of runs in a terminal: a line each, with whole ids, so that it can be searched and copied from."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text

from wavetrail.cli.views.terminal import Terminal, joined, padded, started, status, styled, tags
from wavetrail.insight.text import took
from wavetrail.record.models import Summary

_WIDEST_NAME = 32


def print_runs(terminal: Terminal, runs: Sequence[Summary], *, total: int) -> None:
    names = [styled(run.name, "bold") for run in runs]
    columns = [
        _column("RUN", [styled(run.id) for run in runs]),
        _column("STATUS", [status(run.status) for run in runs]),
        _column("NAME", [padded(name, min(name.cell_len, _WIDEST_NAME)) for name in names]),
        _column("STARTED", [styled(started(run)) for run in runs]),
        _column("STEPS", [styled(f"{run.step_count:,}") for run in runs], right=True),
        _column("TOOK", [styled(took(run)) for run in runs], right=True),
    ]
    if any(run.parent_id for run in runs):
        columns.append(_column("FORK OF", [styled(run.parent_id or "", "dim") for run in runs]))
    if any(run.tags for run in runs):
        columns.append(_column("TAGS", [styled(tags(run), "dim") for run in runs]))
    for cells in zip(*columns, strict=True):
        terminal.line(styled("  ").join(cells))
    if total > len(runs):
        terminal.line(styled(f"⋯ {total - len(runs):,} older (--limit {total} shows all)", "dim"))


def _column(title: str, cells: list[Text], *, right: bool = False) -> list[Text]:
    cells = [styled(title, "dim"), *cells]
    width = max(cell.cell_len for cell in cells)
    return [joined(" " * (width - cell.cell_len), cell) if right else padded(cell, width) for cell in cells]
