"""Writes to the terminal for every view, and holds the colours that they share.

Only `Text` is printed, never a string that rich would read as markup, and `styled` is the only way to make one. So
a node's name, a value or an error can never act as markup or as a terminal code.
"""

from __future__ import annotations

import io
import sys
from datetime import datetime
from typing import TextIO

from rich.console import Console
from rich.text import Text

from wavetrail.insight.text import safe, tag
from wavetrail.record.models import Summary

_PIPE_WIDTH = 120
_STATUSES = {
    "completed": ("✓", "green"),
    "stopped": ("■", "yellow"),
    "paused": ("‖", "cyan"),
    "running": ("…", "cyan"),
    "cancelled": ("✗", "yellow"),
    "unknown": ("?", "yellow"),
}


class Terminal:
    def __init__(self, stream: TextIO | None = None) -> None:
        stream = stream or sys.stdout
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a pipe on Windows cannot take arrows
        self._console = Console(file=stream, width=None if stream.isatty() else _PIPE_WIDTH)
        self.width = max(self._console.width, 40)

    def line(self, *parts: Text | str) -> None:
        """One line, cut at the edge of the screen."""
        text = joined(*parts)
        text.rstrip()
        text.truncate(self.width, overflow="ellipsis")
        self.whole(text)

    def whole(self, *parts: Text | str) -> None:
        """One line, never cut or broken, so that it can be copied."""
        text = joined(*parts)
        text.rstrip()
        self._console.print(text, soft_wrap=True)

    def paragraph(self, lead: Text | str, *parts: Text | str) -> None:
        """Text that wraps, with later lines indented as far as `lead` reaches."""
        lead, text = joined(lead), joined(*parts)
        room = max(self.width - lead.cell_len, 20)
        for line in [text] if text.cell_len <= room else text.wrap(self._console, room):
            self.whole(lead, line)
            lead = styled(" " * lead.cell_len)

    def heading(self, title: str, style: str = "") -> None:
        self.line()
        self.line(styled(title, f"bold {style}"))


def styled(text: str, style: str = "") -> Text:
    return Text(safe(text), style)


def joined(*parts: Text | str) -> Text:
    return Text.assemble(*(styled(part) if isinstance(part, str) else part for part in parts))


def padded(text: Text, width: int) -> Text:
    """`text` filled out or cut to `width` columns, where a Chinese character takes two."""
    text = text.copy()
    text.truncate(width, overflow="ellipsis", pad=True)
    return text


def sentence(text: str) -> Text:
    """A sentence with the code between its backticks in colour."""
    line = styled(text)
    line.highlight_regex("`[^`]*`", "cyan")
    return line


def status(name: str) -> Text:
    mark, colour = _STATUSES.get(name, ("✗", "red"))
    return styled(f"{mark} {name}", colour)


def left_out(what: str) -> Text:
    """The line that stands for what is folded, such as "3 more writes"."""
    return styled(f"⋯ {what} (--full shows them)", "dim")


def started(run: Summary) -> str:
    return f"{datetime.fromtimestamp(run.start_ns / 1e9):%Y-%m-%d %H:%M:%S}" if run.start_ns else ""


def tags(run: Summary) -> str:
    return " ".join(tag(key, value) for key, value in run.tags.items())
