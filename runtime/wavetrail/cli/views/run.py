"""One run in a terminal. What went wrong comes last, because that is what stays on the screen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wavetrail.cli.views.changes import print_values
from wavetrail.cli.views.error import print_error
from wavetrail.cli.views.questions import print_next_command, print_questions
from wavetrail.cli.views.step_list import print_steps
from wavetrail.cli.views.terminal import Terminal, sentence, started, status, styled, tags
from wavetrail.insight.findings import Finding
from wavetrail.insight.questions import origin
from wavetrail.insight.text import count, took

if TYPE_CHECKING:
    from wavetrail.insight.run_view import RunView
    from wavetrail.insight.walk import Visit
    from wavetrail.record.models import Error, Snapshot


def print_run(terminal: Terminal, view: RunView, *, full: bool, code: Sequence[str] = ()) -> None:
    """Prints a whole run. `code` has the options that name its graph, for the command that is suggested at the end."""
    run, found = view.snapshot, view.findings
    _print_header(terminal, run)
    for title, values in [("Input", run.input), *view.supplied_values]:
        print_values(terminal, title, values, full=full)
    if run.steps:
        terminal.heading("Wave  Step")
        print_steps(terminal, view, full=full)
    if found:
        terminal.heading("Findings", "yellow")
        for finding in found:
            print_finding(terminal, finding)
    if run.error:
        _print_failure(terminal, view.ending_step, run.error, full=full)
    print_questions(terminal, view.questions)
    terminal.line()
    terminal.paragraph("", status(run.status), " ", _ending(view))
    print_next_command(terminal, run, code)


def _print_header(terminal: Terminal, run: Snapshot) -> None:
    terminal.line(styled(run.name, "bold"), "  ", status(run.status))
    facts = {"run": run.id, "trace": run.trace_id, "started": started(run), "tags": tags(run)}
    for label, fact in facts.items():
        if fact:
            terminal.paragraph(styled(f"  {label:<9}", "dim"), fact)
    if run.parent:
        terminal.paragraph(styled("  fork of  ", "dim"), sentence(origin(run.parent)))
    if run.imported:
        terminal.paragraph(styled("  imported ", "dim"), "from its trace")
    print_gaps(terminal, run)


def print_gaps(terminal: Terminal, run: Snapshot) -> None:
    for gap in run.gaps:
        terminal.paragraph(styled("  gap      ", "yellow"), sentence(gap.message))


def print_finding(terminal: Terminal, finding: Finding) -> None:
    link = "" if finding.step is None else f"  see #{finding.step_name}"
    terminal.line("  ", styled(finding.kind, "yellow"), styled(link, "dim"))
    terminal.paragraph("    ", sentence(finding.what))
    terminal.paragraph(styled("    Fix: ", "dim"), sentence(finding.fix))


def _print_failure(terminal: Terminal, visit: Visit | None, error: Error, *, full: bool) -> None:
    place = error.node
    if visit and visit.step.status == "error":
        place = f"{visit.step.node} (#{visit.name}, wave {visit.step.wave:,})"
    print_error(terminal, f"Error in {place}" if place else "Error", error, full=full)


def _ending(view: RunView) -> str:
    run, found = view.snapshot, view.findings
    size = f"{count(len(run.steps), 'step')} in {count(view.wave_count, 'wave')}"
    verdict = count(len(found), "finding") if found else "no findings" + " in what is known" * bool(run.gaps)
    return " ".join(f"· {part}" for part in (size, took(run), verdict) if part)
