"""Writes to the terminal for every view, and holds the colours that they share.

No string reaches rich that it would read as markup, and all text goes through `safe`, in `styled` or in
`Terminal.block`. So a node's name, a value, a message or an error can never act as markup or as a terminal code.
"""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TextIO

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from wavetrail.insight.text import count, safe, tag
from wavetrail.record.models import Summary

_PIPE_WIDTH = 120
_LEAD = re.compile(r" *(?:[-*→] |[0-9]+[.)] )?")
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
        self.is_screen = stream.isatty()
        self._console = Console(file=stream, width=None if self.is_screen else _PIPE_WIDTH)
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
        self._write([*text.render(self._console), Segment.line()])

    def paragraph(self, lead: Text | str, *parts: Text | str) -> None:
        """Text that wraps, with later lines indented as far as `lead` reaches."""
        lead, text = joined(lead), joined(*parts)
        room = max(self.width - lead.cell_len, 20)
        for line in [text] if text.cell_len <= room else text.wrap(self._console, room):
            self.whole(lead, line)
            lead = styled(" " * lead.cell_len)

    def block(
        self, margin: str, passages: Iterable[tuple[str, str]], *, label: str = "", most_lines: int | None = None
    ) -> None:
        """Texts of many lines, each with its style, wrapped behind `margin`. `label` stands in the first margin."""
        room, dim = self.room(margin), Style.parse("dim")
        lines = [
            Segment(line, Style.parse(style))
            for text, style in passages
            for whole in safe(text, lines=True).strip("\n").split("\n")
            for line in self._wrapped(whole.rstrip(), room)
        ]
        if most_lines and len(lines) > most_lines + 1:
            lines[most_lines:] = [Segment(left_out(count(len(lines) - most_lines, "more line")).plain, dim)]
        segments = []
        for at, line in enumerate(lines):
            lead = label.ljust(len(margin)) if label and at == 0 else margin
            segments += [Segment(lead if line.text else lead.rstrip(), dim), line, Segment.line()]
        self._write(segments)

    def room(self, margin: str) -> int:
        """How many columns are left for text behind `margin`."""
        return max(self.width - len(margin), 20)

    def _wrapped(self, line: str, room: int) -> Iterator[str]:
        """`line` broken between words. Its later parts stand under its text, past any indent or bullet."""
        lead = _LEAD.match(line, endpos=room // 2)[0]  # type: ignore[index]  # The pattern matches any text.
        for part in self._broken(line[len(lead) :], room - len(lead)):
            yield (lead + part).rstrip()
            lead = " " * len(lead)

    def _broken(self, text: str, room: int) -> Iterator[str]:
        if not text.isascii():  # A character may take two columns, or none. rich knows, but is far slower.
            yield from (part.plain for part in Text(text).wrap(self._console, room))
            return
        start = 0
        while len(text) - start > room:
            space = text.rfind(" ", start + 1, start + room + 1)
            yield text[start : start + room if space < 0 else space]
            start = start + room if space < 0 else space + 1
        yield text[start:]

    def _write(self, segments: list[Segment]) -> None:
        self._console.print(Segments(segments), crop=False)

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
