"""A field's history in a terminal. The middle of a long one is folded, but never a value that was lost."""

from __future__ import annotations

from itertools import groupby

from wavetrail.cli.views.changes import print_changes
from wavetrail.cli.views.terminal import Terminal, left_out, sentence, styled
from wavetrail.insight.fields import FieldHistory, FieldWrite
from wavetrail.insight.text import count, listed
from wavetrail.insight.walk import Visit

_ENDS = 10


def print_field(terminal: Terminal, history: FieldHistory, *, full: bool) -> None:
    writes = history.writes
    terminal.line(styled(history.name, "bold"), styled(f"  {history.summary}", "dim"))
    terminal.line()
    middle = set() if full else {write for write in writes[_ENDS:-_ENDS] if not write.lost}
    for folded, stretch in groupby(writes, middle.__contains__):
        if folded:
            terminal.line(left_out(count(len([*stretch]), "more write")))
            continue
        for write in stretch:
            _print_write(terminal, write, full=full)


def _print_write(terminal: Terminal, write: FieldWrite, *, full: bool) -> None:
    if visit := write.visit:
        title = f"before #{visit.name}" if write.kind == "reset" else _title(visit)
        terminal.line(styled(title, "bold"), styled(f" · wave {visit.step.wave:,} · {write.kind}", "dim"))
    else:
        terminal.line(styled("input", "bold"))
    print_changes(terminal, write.changes, indent=2, full=full)
    if write.readers:
        readers = listed([*dict.fromkeys(reader.step.node for reader in write.readers)])
        terminal.paragraph(styled("    read by ", "dim"), sentence(readers))
    if write.overwritten_by:
        note = f"overwritten by {_title(write.overwritten_by)}"
        terminal.line(
            styled(f"  ! {note} before any step read it", "yellow") if write.lost else styled(f"    {note}", "dim")
        )


def _title(visit: Visit) -> str:
    return f"{' / '.join(visit.nodes)} #{visit.name}"
