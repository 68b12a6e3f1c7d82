"""A run's steps in a terminal, wave by wave, with each lap marked and each subgraph's steps indented.

The middle of a long loop or of a wide wave is folded into one line that says what it holds. A step that
failed, or that a finding points to, is never folded.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.text import Text

from wavetrail.cli.views.call import print_call_line
from wavetrail.cli.views.changes import as_changes, print_changes
from wavetrail.cli.views.terminal import Terminal, joined, left_out, sentence, styled
from wavetrail.insight.calls import Call
from wavetrail.insight.laps import LoopRunView
from wavetrail.insight.run_view import RunView
from wavetrail.insight.scopes import RunScope
from wavetrail.insight.step_details import StepView
from wavetrail.insight.text import count, dotted, listed, took
from wavetrail.insight.walk import Visit
from wavetrail.record import patches
from wavetrail.record.messages import messages_in

_MOST_LAPS = 6
_WIDEST_WAVE = 12
_MOST_CALLS = 4
_INDENT = 6
_ENDINGS = {
    "exited": ("exited", "magenta"),
    "converged": ("was stopped as converged", "yellow"),
    "oscillating": ("was stopped as oscillating", "yellow"),
    "max_laps": ("was stopped by max_laps", "yellow"),
    None: ("was cut short", "yellow"),
    "fuse": ("blew the fuse", "red"),
}


def print_steps(terminal: Terminal, run: RunView, *, full: bool) -> None:
    kept = {finding.step for finding in run.findings}  # By `Visit.index`, the steps that must not be folded.
    for visit in reversed(run.visits):
        if visit.index in kept or visit.step.status != "ok":
            kept |= {visit.index, (visit.parent or visit).index}
    calls: dict[Visit | None, list[Call]] = defaultdict(list)
    for call in run.calls:
        calls[call.visit].append(call)

    def print_scope(scope: RunScope, margin: str) -> None:
        groups = [] if full else _foldable(scope)
        folded = {at for group in groups if kept.isdisjoint(scope.visits[at].index for at in group) for at in group}
        lap_starts: dict[int, list[str]] = defaultdict(list)
        loop_ends: dict[int, list[LoopRunView]] = defaultdict(list)
        for loop_run in scope.loop_runs:
            loop_ends[loop_run.last_step].insert(0, loop_run)
            for lap in loop_run.laps:
                lap_starts[lap.steps[0]].append(f"{loop_run.title}, lap {lap.number:,} of {loop_run.loop.laps:,}")

        wave, indent = None, margin + " " * _INDENT
        for is_folded, stretch in groupby(scope.visits, lambda visit: visit.position in folded):
            if is_folded:
                _print_fold(terminal, [*stretch], calls, margin)
                continue
            for visit in stretch:
                for title in lap_starts.get(visit.position, ()):
                    terminal.line(indent, styled(f"↻ {title}", "magenta"))
                gutter = "" if visit.step.wave == wave else str(visit.step.wave)
                wave, view = visit.step.wave, run.step(visit)
                _print_title(terminal, f"{margin}{gutter:>4}", view, calls[visit])
                if view.inner:
                    print_scope(run.scopes[visit], indent[1:])
                _print_calls(terminal, _unspoken(view, calls[visit]), indent + "  ", full=full)
                _print_effects(terminal, view, indent + "  ", full=full)
                for loop_run in loop_ends.get(visit.position, ()):
                    _print_loop_end(terminal, loop_run, indent, is_stopped=run.snapshot.status == "stopped")

    print_scope(run.scopes[None], margin="")


def print_outside_calls(terminal: Terminal, run: RunView, *, full: bool) -> None:
    """Prints the calls that a workflow made in its own body."""
    if calls := [call for call in run.calls if call.visit is None]:
        terminal.heading("Calls outside any step")
        _print_calls(terminal, calls, "  ", full=full)


def _unspoken(view: StepView, calls: Sequence[Call]) -> list[Call]:
    """The calls that need a line: those that failed, and those with content if the step wrote no message itself."""
    has_spoken = bool(calls) and any(messages_in(change.new) for change in view.changes)
    return [call for call in calls if call.error or (not has_spoken and (call.reply or call.arguments is not None))]


def _print_calls(terminal: Terminal, calls: Sequence[Call], indent: str, *, full: bool) -> None:
    """Prints a line for each call. Of too many, those that failed are chosen first."""
    shown = calls if full else sorted(calls, key=lambda call: not call.error)[:_MOST_CALLS]
    for call in sorted(shown, key=lambda call: call.number):
        print_call_line(terminal, call, indent)
    if hidden := len(calls) - len(shown):
        terminal.line(indent, left_out(count(hidden, "more call")))


def _call_numbers(calls: Sequence[Call]) -> str:
    """`call 3` or `calls 3-5`, as `--call` takes them, or only a count if other steps' calls came between them."""
    if len(calls) <= 1:
        return f"call {calls[0].number}" if calls else ""
    first, last = calls[0].number, calls[-1].number
    return f"calls {first}-{last}" if last - first + 1 == len(calls) else count(len(calls), "call")


def _foldable(scope: RunScope) -> Iterator[list[int]]:
    """Yields groups of step positions. Each group is folded whole or not at all."""
    for loop_run in scope.loop_runs:
        if len(loop_run.laps) > _MOST_LAPS:
            yield from (lap.steps for lap in loop_run.laps[2:-2])
    for wave in scope.waves.values():
        if len(wave) > _WIDEST_WAVE:
            yield from ([visit.position] for visit in wave[4:-2])


def _print_fold(terminal: Terminal, visits: list[Visit], calls: dict[Visit | None, list[Call]], margin: str) -> None:
    steps = [visit.step for visit in visits]
    first, last = steps[0].wave, steps[-1].wave
    waves = f"wave {first:,}" if first == last else f"waves {first:,} to {last:,}"
    fields = [*dict.fromkeys(field for step in steps for field in patches.fields(step.patch))]
    summary = f"{count(len(steps), 'more step')} in {waves} changed {listed(fields) or 'nothing'}"
    counts = {"retried": sum(s.attempts > 1 for s in steps), "degraded": sum(bool(s.degraded) for s in steps)}
    counts["with a failed call"] = sum(any(call.error for call in calls[visit]) for visit in visits)
    summary += "".join(f", {number:,} {label}" for label, number in counts.items() if number)
    terminal.paragraph(styled(f"{margin}   ⋯  ", "dim"), sentence(summary), styled(" (--full shows them)", "dim"))


def step_title(view: StepView, *place: str) -> Text:
    """A step's node, the name that `--step` takes, and what is notable about how it ran."""
    step = view.step
    facts = [
        f"#{view.visit.name}",
        *place,
        took(step),
        view.delays,
        f"used its {step.degraded}" if step.degraded else "",
        "ran ahead" if step.ahead else "",
        step.status if step.status not in ("ok", "error") else "",
    ]
    node = step.node if step.item is None else f"{step.node}[{step.item}]"
    return joined(
        styled(node, "bold red" if step.status == "error" else "bold"),
        styled(f"  {dotted(*facts)}", "dim"),
    )


def _print_title(terminal: Terminal, gutter: str, view: StepView, calls: Sequence[Call]) -> None:
    title = joined(styled(f"{gutter}  ", "dim"), step_title(view, _call_numbers(calls)))
    # Unconditional edges are left out, since they are always taken.
    for edge in (view.visit.graph.edges[at] for at in view.step.edges):
        if edge.kind in ("condition", "route"):
            target = "END" if edge.target is None else edge.target
            title += styled(f"  → {target}", "blue")
            title += styled(f" ({edge.label})" if edge.label not in ("", target) else "", "dim")
    terminal.line(title)


def _print_effects(terminal: Terminal, view: StepView, indent: str, *, full: bool) -> None:
    """Prints a step's changes and errors. For a subgraph, it leaves out those that the steps inside it showed."""
    step = view.step
    shown = {field for inner in step.steps for field in patches.fields(inner.patch)}
    made = [change for change in view.changes if change.field not in shown]
    for note in view.notes:
        terminal.line(indent, styled(f"↺ {note}", "magenta"))
    print_changes(terminal, made, indent=len(indent), full=full)
    if step.update:
        terminal.line(indent, styled("returned this, but its wave did not finish:", "dim"))
        print_changes(terminal, as_changes(step.update), indent=len(indent), full=full, signs=False)
    elif step.status == "ok" and not (made or step.steps or view.is_router):
        rewritten = f": wrote the same {listed(step.writes)} again" if step.writes else ""
        terminal.line(indent, styled(f"= no change{rewritten}", "dim"))
    told = {str(inner.errors[-1]) for inner in step.steps if inner.status == "error"}
    errors = [error for error in step.errors if str(error) not in told or step.attempts > 1]
    for headline, alike in groupby(errors, lambda error: str(error).partition("\n")[0]):
        times = f" ({len(same):,} times)" if len(same := [*alike]) > 1 else ""
        terminal.line(
            indent, styled(f"✗ {headline}", "red" if step.status == "error" else "yellow"), styled(times, "dim")
        )


def _print_loop_end(terminal: Terminal, loop_run: LoopRunView, indent: str, *, is_stopped: bool) -> None:
    loop = loop_run.loop
    if loop.reason is not None or is_stopped:
        ending, style = _ENDINGS[loop.reason]
        onward = f" → {loop.exit_to}" if loop.exit_to else ""
        line = f"↳ {loop_run.title} {ending} after {count(loop.laps, 'lap')}{onward}"
        terminal.line(indent, styled(line, style))
