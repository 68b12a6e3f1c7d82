"""A run's edits, answers and open questions in a terminal, and the command that goes on with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wavetrail.cli.options import command_line
from wavetrail.cli.views.changes import print_values
from wavetrail.cli.views.terminal import Terminal, styled
from wavetrail.insight.input_parsing import PLACEHOLDER
from wavetrail.insight.questions import accepts, edits
from wavetrail.insight.text import long

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot


def print_given(terminal: Terminal, run: Snapshot, *, full: bool) -> None:
    for title, values in [*edits(run), ("Answers", run.answers)]:
        print_values(terminal, title, values, full=full)


def print_questions(terminal: Terminal, run: Snapshot) -> None:
    """They are never cut, since a person is about to approve what they say."""
    if run.questions:
        terminal.heading("Questions", "cyan")
    for one in run.questions:
        terminal.whole("  ", styled(one.id, "cyan"))
        for line in long(one.question, terminal.width - 4).split("\n"):
            terminal.paragraph("    ", line)
        if fitting := accepts(one):
            terminal.paragraph("    ", styled(fitting, "dim"))


def print_next_command(terminal: Terminal, run: Snapshot, code: Sequence[str]) -> None:
    """`code` has the options that name the graph, if they are known."""
    if run.can_resume:
        answers = [word for one in run.questions for word in ("--answer", f"{one.id}={PLACEHOLDER}")]
        label, words = "To go on", ["resume", run.id, *(code or ["--graph", "MODULE:NAME"]), *answers]
    elif run.parent:
        label, words = "To compare", ["diff", run.id, run.parent.id]
    else:
        return
    terminal.whole(styled(f"{label}: ", "dim"), styled(command_line(*words), "cyan"))
