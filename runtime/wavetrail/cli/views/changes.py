"""A step's changes in a terminal: a line for each, or two where old and new text need the room."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from wavetrail.cli.views.messages import passages
from wavetrail.cli.views.terminal import Terminal, joined, left_out, padded, styled
from wavetrail.insight.changes import ValueChange
from wavetrail.insight.text import count, long, safe, short
from wavetrail.insight.word_diff import TextEdit, from_the_difference
from wavetrail.record.messages import message_in

_MOST_CHANGES = 10
_MOST_ITEMS = 3
_CONTEXT = 60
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


def marked_lines(revised: list[TextEdit], *, full: bool) -> Iterator[Text]:
    """A revised text, marked as `git diff --word-diff` does, so that it reads in a pipe."""
    line = joined()
    for same, old, new in revised:
        if not full and len(same) > 3 * _CONTEXT:
            same = f"{same[:_CONTEXT]} ⋯ {same[-_CONTEXT:]}"
        for text, style in [(same, ""), (old and f"[-{old}-]", "red"), (new and f"{{+{new}+}}", "green")]:
            *ended, rest = text.split("\n")
            for part in ended:
                yield line.append_text(styled(part, style))
                line = joined()
            line.append_text(styled(rest, style))
    yield line


def _brief(change: ValueChange, room: int) -> Iterator[Text]:
    match change.kind:
        case "added" if _ends_in_messages(change.new):
            yield from _last_messages(change.new, room)
        case "changed" if _ends_in_messages(change.new) and isinstance(change.old, list):
            yield styled(f"{count(len(change.old), 'item')} → {len(change.new):,}", "dim")
            yield from _last_messages(change.new, room)
        case "added":
            yield styled(short(change.new, room))
        case "removed":
            yield styled(short(change.old, room), "dim")
        case "appended":
            yield from (styled(short(item, room)) for item in change.new[:_MOST_ITEMS])
            if len(change.new) > _MOST_ITEMS:
                yield styled(f"⋯ {count(len(change.new) - _MOST_ITEMS, 'more item')}", "dim")
        case "changed":
            raw = short(change.old, room) == short(change.new, room)  # Two messages may differ only in their notes.
            old, new = short(change.old, room, raw=raw), short(change.new, room, raw=raw)
            if cell_len(f"{old} → {new}") <= room:
                yield joined(styled(f"{old} → ", "dim"), new)
            else:
                old, new = (short(value, room - 2, raw=raw) for value in from_the_difference(change.old, change.new))
                yield styled(f"  {old}", "dim")
                yield joined(styled("→ ", "dim"), new)


def _ends_in_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(message_in, value[-_MOST_ITEMS:]))


def _last_messages(history: list[Any], room: int) -> Iterator[Text]:
    """The end of a chat's history, since that is what a step is about to answer."""
    if earlier := len(history[:-_MOST_ITEMS]):
        yield styled(f"⋯ {count(earlier, 'earlier message')}", "dim")
    yield from (styled(short(message, room)) for message in history[-_MOST_ITEMS:])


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
    if _ends_in_messages(value):
        return [line for item in value for line in _lines(item, room)]
    if message := message_in(value):
        said = [f"  {line}" for text, _ in passages(message, room - 2) for line in text.split("\n")]
        return [f"{safe(message.name or message.role)}:", *said]
    return (long(value, room) or '""').split("\n")
