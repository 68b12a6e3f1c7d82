"""Two runs in a terminal: the first divergence in words, then the steps aligned, with long stretches folded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from wavetrail.cli.views.terminal import Terminal, joined, left_out, padded, sentence, started, status, styled
from wavetrail.insight.compare import Comparison, Row, significant, summary
from wavetrail.insight.compare.values import ABSENT, Difference
from wavetrail.insight.text import count, dotted, long, took

_MOST_DIFFERENCES = 4
_MOST_IN_A_STATE = 10
_MOST_ROWS = 40
_MARKS = {
    "same": ("=", "dim"),
    "values": ("~", "yellow"),
    "only_a": ("A", "blue"),
    "only_b": ("B", "magenta"),
    "before_fork": ("·", "dim"),
}
_FOLDED = {
    "same": "the same",
    "values": "with other values",
    "only_a": "only in A",
    "only_b": "only in B",
    "before_fork": "before the fork",
}


def print_comparison(terminal: Terminal, found: Comparison, *, full: bool) -> None:
    for side, run in (("only_a", found.a), ("only_b", found.b)):
        facts = dotted(count(len(run.steps), "step"), took(run), started(run), run.id)
        name = styled(run.name, "bold")
        terminal.line(styled(*_MARKS[side]), "  ", name, "  ", status(run.status), "  ", styled(facts, "dim"))
    terminal.line()
    headline = sentence(summary.headline(found))
    headline.stylize("bold")
    terminal.paragraph("", headline)
    for line in summary.context(found):
        terminal.paragraph("  ", sentence(line))
    _print_state(terminal, "Input", found.input, full)
    if full or found.divergence is not None:
        terminal.heading("Steps")
        _print_rows(terminal, found, full)
    _print_state(terminal, "Last state", found.state, full)


def _print_state(terminal: Terminal, title: str, differences: list[Difference], full: bool) -> None:
    if shown := differences if full else significant(differences):
        terminal.heading(title)
        _print_differences(terminal, shown, indent=2, most=None if full else _MOST_IN_A_STATE)


def _print_rows(terminal: Terminal, found: Comparison, full: bool) -> None:
    rows = found.rows
    shown = set(range(len(rows))) if full else _worth_showing(found)
    width = 2 + max((len(visit.name) for at in shown for visit in (rows[at].a, rows[at].b) if visit), default=1)
    indent = 2 * width + 4
    terminal.line(styled(f"  {'A':<{width}}B", "dim"))
    for is_shown, stretch in groupby(range(len(rows)), shown.__contains__):
        if not is_shown:
            kinds = Counter(_FOLDED.get(rows[at].kind, "on another path") for at in stretch)
            told = ", ".join(f"{count(number, 'step')} {how}" for how, number in kinds.items())
            terminal.line(" " * (indent - 2), styled(f"⋯ {told}", "dim"))
            continue
        for at in stretch:
            _print_row(terminal, rows[at], width, first=at == found.divergence)
            most = None if full else _MOST_DIFFERENCES
            _print_differences(
                terminal, summary.deciding(found, rows[at]), indent=indent, most=most, verb="decided by "
            )
            wrote = rows[at].differences
            _print_differences(terminal, wrote if full else significant(wrote), indent=indent, most=most)


def _worth_showing(found: Comparison) -> set[int]:
    """The rows to show: the first differences, and as far as there is room, both ends of each stretch of alike rows."""
    ends: list[int] = []
    for _, group in groupby(range(len(found.rows)), lambda at: found.rows[at].kind):
        stretch = list(group)
        ends += stretch if len(stretch) <= 5 else [*stretch[:2], *stretch[-2:]]
    nearest = sorted(ends, key=lambda at: abs(at - (found.divergence or 0)))[:_MOST_ROWS]
    return {at for at in (*nearest, *ends[-1:], found.first_value, found.first_path) if at is not None}


def _print_row(terminal: Terminal, row: Row, width: int, *, first: bool) -> None:
    names = [padded(styled(f"#{visit.name}" if visit else "", "dim"), width) for visit in (row.a, row.b)]
    lap = styled(f"  lap {row.visit.lap}" if row.visit.lap else "", "dim")
    lead = joined(styled("▶ " if first else "  ", "bold"), *names, styled(*_MARKS.get(row.kind, ("≠", "red"))), " ")
    name = styled(summary.label(row.visit), "dim" if row.kind in ("same", "before_fork") else "bold")
    failed = styled("  ✗ failed" if row.kind != "outcome" and row.visit.step.status == "error" else "", "red")
    terminal.paragraph(lead, name, lap, failed, "  ", sentence(summary.note(row) if row.a and row.b else ""))


def _print_differences(
    terminal: Terminal, differences: Sequence[Difference], *, indent: int, most: int | None, verb: str = ""
) -> None:
    shown, margin = differences[:most], " " * indent
    room = max(terminal.width - indent - 6, 20)
    marks = [styled(*_MARKS[side]) for side in ("only_a", "only_b")]
    for one in shown:
        path = joined(margin, styled(verb, "dim"), styled(one.path, "cyan"))
        path += styled("  (an id, a time or a token count)" if one.noise else "", "dim")
        a, b = (styled(text) if text else styled("nothing", "dim italic") for text in summary.sides(one, room))
        if (line := joined(path, "  ", marks[0], " ", a, "  ", marks[1], " ", b)).cell_len <= terminal.width:
            terminal.line(line)
            continue
        terminal.line(path)
        for mark, brief, value in zip(marks, (a, b), (one.a, one.b), strict=True):
            if most is not None or value is ABSENT:
                terminal.line(margin, "  ", mark, " ", brief)
                continue
            for number, text in enumerate(long(value, room).split("\n")):
                terminal.paragraph(joined(margin, "  ", " " if number else mark, " "), text)
    if hidden := len(differences) - len(shown):
        terminal.line(margin, left_out(f"{hidden:,} more"))
