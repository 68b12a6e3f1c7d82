"""A run's or an attempt's error in a terminal, with the end of its traceback."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wavetrail.cli.views.terminal import Terminal, styled
from wavetrail.insight.text import count, failure, safe

if TYPE_CHECKING:
    from wavetrail.record.models import Error

_TRACEBACK_LINES = 24


def print_error(terminal: Terminal, title: str, error: Error, *, full: bool) -> None:
    terminal.heading(title, "red")
    for line in failure(error.type, error.message).splitlines():
        terminal.paragraph("  ", styled(line, "red"))
    lines = safe(error.traceback, lines=True).splitlines()
    if not full and len(lines) > _TRACEBACK_LINES:
        left_out = len(lines) - _TRACEBACK_LINES
        lines[:left_out] = [f"⋯ {count(left_out, 'earlier line')} (--full shows them)"]
    if lines:
        terminal.line()
    for line in lines:
        terminal.whole("  ", styled(line, "dim"))
