"""A step's changes in a terminal: a line for each, or two where old and new text need the room."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from wavetrail.cli.views.terminal import Terminal, joined, left_out, padded, styled
from wavetrail.insight.changes import ValueChange
from wavetrail.insight.text import count, long, short
from wavetrail.insight.word_diff import from_the_difference

_MOST_CHANGES = 10
_MOST_ITEMS = 3
_WIDEST_PATH = 28
_SIGNS = {
    "added": ("+", "green"),
    "appended": ("+", "green"),
    "removed": ("-", "red"),
    "changed": ("~", "yellow"),
}


def print_changes(
    terminal: Terminal, changes: Sequence[ValueChange], *, indent: int, full: bool, signs: bool = True
) -> None:
    shown = changes if full else changes[:_MOST_CHANGES]
    paths = [styled(change.path + ("[+]" if change.kind == "appended" else "")) for change in shown]
    path_width = max((path.cell_len for path in paths), default=0)
    path_width = path_width if full else min(path_width, _WIDEST_PATH)
    for change, path in zip(shown, paths, strict=True):
        sign = styled(*_SIGNS[change.kind]) if signs else " "
        lead = joined(" " * indent, sign, " ", padded(path, path_width), "  ")
        room = max(terminal.width - lead.cell_len, 20)
        for line in _whole(change, room) if full else _brief(change, room):
            (terminal.paragraph if full else terminal.line)(lead, line)
            lead = styled(" " * lead.cell_len)
    if hidden := len(changes) - len(shown):
        terminal.line(" " * indent, left_out(f"{hidden:,} more"))


def print_values(terminal: Terminal, title: str, values: dict[str, Any] | None, *, full: bool) -> None:
    """Named values under a heading, if there are any."""
    if values:
        terminal.heading(title)
        print_changes(terminal, as_changes(values), indent=0, full=full, signs=False)


def as_changes(values: dict[str, Any]) -> list[ValueChange]:
    return [ValueChange(name, name, "added", new=value) for name, value in values.items()]


def _brief(change: ValueChange, room: int) -> Iterator[Text]:
    match change.kind:
        case "added":
            yield styled(short(change.new, room))
        case "removed":
            yield styled(short(change.old, room), "dim")
        case "appended":
            yield from (styled(short(item, room)) for item in change.new[:_MOST_ITEMS])
            if len(change.new) > _MOST_ITEMS:
                yield styled(f"⋯ {count(len(change.new) - _MOST_ITEMS, 'more item')}", "dim")
        case "changed":
            old, new = short(change.old, room), short(change.new, room)
            if cell_len(f"{old} → {new}") <= room:
                yield joined(styled(f"{old} → ", "dim"), new)
            else:
                old, new = (short(value, room - 2) for value in from_the_difference(change.old, change.new))
                yield styled(f"  {old}", "dim")
                yield joined(styled("→ ", "dim"), new)


def _whole(change: ValueChange, room: int) -> Iterator[Text]:
    if change.kind in ("removed", "changed"):
        yield from (styled(line, "dim") for line in _lines(change.old, room))
    if change.kind == "changed":
        first, *rest = _lines(change.new, room - 2)
        yield joined(styled("→ ", "dim"), first)
        yield from (styled(f"  {line}") for line in rest)
    elif change.kind != "removed":
        for value in change.new if change.kind == "appended" else [change.new]:
            yield from map(styled, _lines(value, room))


def _lines(value: Any, room: int) -> list[str]:
    return (long(value, room) or '""').split("\n")
