"""Prints a run's open questions, and the command that resumes or compares it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wavetrail.cli.options import command_line
from wavetrail.cli.views.terminal import Terminal, styled
from wavetrail.insight.input_parsing import PLACEHOLDER
from wavetrail.insight.questions import QuestionView
from wavetrail.insight.text import long

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot


def print_questions(terminal: Terminal, questions: Sequence[QuestionView]) -> None:
    """Prints the questions whole, since a person is about to approve what they say."""
    if questions:
        terminal.heading("Questions", "cyan")
    for one in questions:
        terminal.whole("  ", styled(one.id, "cyan"))
        for line in long(one.question, terminal.width - 4).split("\n"):
            terminal.paragraph("    ", line)
        if one.hint:
            terminal.paragraph("    ", styled(one.hint, "dim"))


def print_next_command(terminal: Terminal, run: Snapshot, code: Sequence[str]) -> None:
    """Prints the command that resumes or compares the run. `code` has the options that name its graph, if known."""
    if run.can_resume:
        answers = [word for one in run.questions for word in ("--answer", f"{one.id}={PLACEHOLDER}")]
        label, words = "To go on", ["resume", run.id, *(code or ["--graph", "MODULE:NAME"]), *answers]
    elif run.parent:
        label, words = "To compare", ["diff", run.id, run.parent.id]
    else:
        return
    terminal.whole(styled(f"{label}: ", "dim"), styled(command_line(*words), "cyan"))
