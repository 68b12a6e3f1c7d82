"""One run in a terminal. What went wrong comes last, because that is what stays on the screen."""

from __future__ import annotations

from collections.abc import Sequence

from wavetrail.cli.options import command_line
from wavetrail.cli.views.changes import print_values
from wavetrail.cli.views.step_list import print_outside_calls, print_steps
from wavetrail.cli.views.terminal import Terminal, left_out, sentence, started, status, styled, tags
from wavetrail.insight.findings import Finding
from wavetrail.insight.input_parsing import PLACEHOLDER, answer_hint
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import count, failure, long, origin, safe, took
from wavetrail.insight.usage_text import cost_phrase, cost_text, tokens_text, unpriced_text
from wavetrail.record.models import Error, Question, Snapshot

_TRACEBACK_LINES = 24


def print_run(terminal: Terminal, view: RunView, *, full: bool, code: Sequence[str] = ()) -> None:
    """Prints a whole run. `code` has the options that name its graph, for the command that is suggested at the end."""
    run = view.snapshot
    print_header(terminal, run)
    for title, values in [("Input", run.input), *view.supplied_values]:
        print_values(terminal, title, values, full=full)
    if run.steps:
        terminal.heading("Wave  Step")
        print_steps(terminal, view, full=full)
    print_outside_calls(terminal, view, full=full)
    print_ending(terminal, view, full=full, code=code)


def print_ending(terminal: Terminal, view: RunView, *, full: bool, code: Sequence[str] = ()) -> None:
    """Prints how the run ended: its findings, its error, its questions, and the command that goes on from there."""
    run, found = view.snapshot, view.findings
    if found:
        terminal.heading("Findings", "yellow")
        for finding in found:
            print_finding(terminal, finding)
    if run.error:
        place, visit = run.error.node, view.ending_step
        if visit and visit.step.status == "error":
            place = f"{visit.step.node} (#{visit.name}, wave {visit.step.wave:,})"
        print_error(terminal, f"Error in {place}" if place else "Error", run.error, full=full)
    _print_questions(terminal, run.questions)
    terminal.line()
    terminal.paragraph("", status(run.status), " ", _ending(view))
    _print_next_command(terminal, run, code)


def print_header(terminal: Terminal, run: Snapshot) -> None:
    terminal.line(styled(run.name, "bold"), "  ", status(run.status))
    facts = {"run": run.id, "trace": run.trace_id, "started": started(run), "tags": tags(run)}
    usage = run.usage
    facts |= {"session": run.session or "", "user": run.user or "", "tokens": tokens_text(usage)}
    if usage.model_calls:
        why = unpriced_text(usage)
        facts["cost"] = (
            f"{cost_text(usage)}. {why}" if why else f"{cost_text(usage)} for {count(usage.model_calls, 'model call')}"
        )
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


def print_error(terminal: Terminal, title: str, error: Error, *, full: bool) -> None:
    """Prints a run's or an attempt's error, with the end of its traceback."""
    terminal.heading(title, "red")
    for line in failure(error.type, error.message).splitlines():
        terminal.paragraph("  ", styled(line, "red"))
    if lines := safe(error.traceback, lines=True).splitlines():
        terminal.line()
    if hidden := 0 if full else len(lines[:-_TRACEBACK_LINES]):
        terminal.whole("  ", left_out(count(hidden, "earlier line")))
    for line in lines[hidden:]:
        terminal.whole("  ", styled(line, "dim"))


def _print_questions(terminal: Terminal, questions: Sequence[Question]) -> None:
    """Prints the questions whole, since a person is about to approve what they say."""
    if questions:
        terminal.heading("Questions", "cyan")
    for one in questions:
        terminal.whole("  ", styled(one.id, "cyan"))
        for line in long(one.question, terminal.width - 4).split("\n"):
            terminal.paragraph("    ", line)
        if hint := answer_hint(one):
            terminal.paragraph("    ", styled(hint, "dim"))


def _print_next_command(terminal: Terminal, run: Snapshot, code: Sequence[str]) -> None:
    """Prints the command that resumes or compares the run. `code` has the options that name its graph, if known."""
    if run.can_resume:
        answers = [word for one in run.questions for word in ("--answer", f"{one.id}={PLACEHOLDER}")]
        label, words = "To go on", ["resume", run.id, *(code or ["--graph", "MODULE:NAME"]), *answers]
    elif run.parent:
        label, words = "To compare", ["diff", run.id, run.parent.id]
    else:
        return
    terminal.whole(styled(f"{label}: ", "dim"), styled(command_line(*words), "cyan"))


def _ending(view: RunView) -> str:
    run, found = view.snapshot, view.findings
    size = f"{count(len(run.steps), 'step')} in {count(view.wave_count, 'wave')}"
    verdict = count(len(found), "finding") if found else "no findings" + " in what is known" * bool(run.gaps)
    return " ".join(f"· {part}" for part in (size, took(run), cost_phrase(run.usage), verdict) if part)
