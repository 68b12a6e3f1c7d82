"""One step in a terminal, in depth."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from wavetrail.agents.usage import Usage
from wavetrail.cli.views.call import print_step_calls
from wavetrail.cli.views.changes import as_changes, marked_lines, print_changes, print_values
from wavetrail.cli.views.run import print_error
from wavetrail.cli.views.step_list import step_title
from wavetrail.cli.views.terminal import Terminal, styled
from wavetrail.insight.calls import Call
from wavetrail.insight.changes import ValueChange
from wavetrail.insight.step_details import StepView
from wavetrail.insight.text import dotted, glance, safe, took
from wavetrail.insight.usage_text import usage_text
from wavetrail.insight.word_diff import TextEdit, revision


def print_step(terminal: Terminal, view: StepView, calls: Sequence[Call], *, full: bool) -> None:
    """`calls` are those of the step, and of the steps inside it."""
    visit, step = view.visit, view.step
    inside = f"in {' / '.join(visit.nodes[:-1])}" if visit.parent else ""
    title = step_title(view, inside, f"wave {step.wave:,}", f"lap {visit.lap:,}" if visit.lap else "")
    terminal.paragraph("", title, styled(f"  {usage_text(Usage.total(call.usage for call in calls))}", "dim"))
    _print_changes(terminal, view, full=full)
    print_values(terminal, "Returned, but its wave did not finish", step.update, full=full)
    if step.reads:
        terminal.heading("Read")
        terminal.paragraph("  ", ", ".join(step.reads))
    _print_exits(terminal, view)
    if view.inner:
        terminal.heading("Steps inside")
    for inner in view.inner:
        terminal.line("  ", step_title(inner))
    print_step_calls(terminal, calls, full=full)
    if full or not {span.span_id for span in step.spans} <= {call.span["span_id"] for call in calls}:
        _print_spans(terminal, view, full=full)
    print_values(terminal, "State before", visit.before, full=full)
    print_values(terminal, "State after", visit.after if view.changes else None, full=full)
    for attempt, error in view.errors:
        print_error(terminal, attempt or "Error", error, full=full)


def _print_changes(terminal: Terminal, view: StepView, *, full: bool) -> None:
    terminal.heading("Changes")
    for note in view.notes:
        terminal.paragraph("  ", styled(f"↺ {note}", "magenta"))
    for (revised, is_text), alike in groupby(view.changes, lambda change: (_revision(change), change.extends_text)):
        if revised is None:
            print_changes(terminal, [*alike], indent=2, full=full or is_text)
            continue
        for change in alike:
            terminal.line("  ", styled("~ ", "yellow"), change.path)
            for line in marked_lines(revised, full=full):
                terminal.paragraph("    ", line)
    same = view.rewritten
    if same or not view.changes:
        terminal.paragraph("  ", styled(f"= written again, unchanged: {', '.join(same)}" if same else "= none", "dim"))


def _revision(change: ValueChange) -> list[TextEdit] | None:
    texts = [safe(side, lines=True) for side in (change.old, change.new) if isinstance(side, str)]
    return revision(*texts) if len(texts) == 2 else None


def _print_exits(terminal: Terminal, view: StepView) -> None:
    if view.exits:
        terminal.heading("Next")
    for position, edge in view.exits.items():
        taken = position in view.step.edges
        way = styled(f"✓ {edge.target or 'END'}", "blue") if taken else styled(f"✗ {edge.target or 'END'}", "dim")
        terminal.line("  ", way, styled(f"  {edge.label}", "dim"))
    if view.tested:
        values = ", ".join(f"{name} = {glance(value)}" for name, value in view.tested.items())
        terminal.paragraph(styled("  decided by ", "dim"), values)


def _print_spans(terminal: Terminal, view: StepView, *, full: bool) -> None:
    if view.step.spans:
        terminal.heading("Spans inside")
    for nested in view.spans:
        span, indent = nested.span, 2 * nested.depth + 2
        facts = dotted(took(span), span.model, usage_text(nested.usage, calls=False))
        error = styled(f"  ✗ {span.error}" if span.error else "", "red")
        terminal.paragraph(" " * indent, span.name, styled(f"  {facts}", "dim"), error)
        if full:
            print_changes(terminal, as_changes(span.attributes), indent=indent, full=True, signs=False)
