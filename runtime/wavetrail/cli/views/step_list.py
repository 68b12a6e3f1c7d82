"""A run's steps in a terminal, wave by wave, with each lap marked and each subgraph's steps indented.

The middle of a long loop or of a wide wave is folded into one line that says what it holds. A step that
failed, or that a finding points to, is never folded.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from wavetrail.cli.views.changes import as_changes, print_changes
from wavetrail.cli.views.terminal import Terminal, joined, sentence, styled
from wavetrail.insight.changes import changes_of
from wavetrail.insight.laps import LoopRunView, loop_runs
from wavetrail.insight.scopes import RunScope, scopes
from wavetrail.insight.step_details import is_router, preset_notes
from wavetrail.insight.text import count, dotted, duration, listed, took
from wavetrail.insight.walk import Visit, by_index, walk
from wavetrail.record import patches

if TYPE_CHECKING:
    from rich.text import Text

    from wavetrail.record.models import Snapshot, Step

_MOST_LAPS = 6
_WIDEST_WAVE = 12
_INDENT = 6
_ENDINGS = {
    "exited": ("exited", "magenta"),
    "converged": ("was stopped as converged", "yellow"),
    "oscillating": ("was stopped as oscillating", "yellow"),
    "max_laps": ("was stopped by max_laps", "yellow"),
    "fuse": ("blew the fuse", "red"),
}


def print_steps(terminal: Terminal, run: Snapshot, *, keep: Collection[int | None], full: bool) -> None:
    """`keep` has the `Visit.index` of the steps that must not be folded."""
    visits = walk(run)
    kept: set[int] = set()
    for visit in reversed(visits):
        if visit.index in keep or visit.index in kept or visit.step.status != "ok":
            kept |= {visit.index, (visit.parent or visit).index}
    top, *inner = scopes(run, visits)
    inside = {scope.owner.index: scope for scope in inner if scope.owner}
    _Listing(terminal, by_index(visits), inside, kept, full).print_scope(top, margin="")


@dataclass(frozen=True, slots=True)
class _Listing:
    terminal: Terminal
    visits: Sequence[Visit]
    inside: Mapping[int, RunScope]
    kept: Collection[int]
    full: bool

    def print_scope(self, scope: RunScope, margin: str) -> None:
        terminal, loops = self.terminal, loop_runs(scope.run)
        visits = [self.visits[index] for index in scope.indexes]
        keep = {visit.position for visit in visits if visit.index in self.kept}
        folded = set() if self.full else _folded(scope.run.steps, loops, keep)
        lap_starts: dict[int, list[str]] = defaultdict(list)
        loop_ends: dict[int, list[LoopRunView]] = defaultdict(list)
        for loop_run in loops:
            loop_ends[loop_run.last_step].insert(0, loop_run)
            for lap in loop_run.laps:
                lap_starts[lap.steps[0]].append(f"{loop_run.title}, lap {lap.number:,} of {loop_run.loop.laps:,}")

        wave, indent = None, margin + " " * _INDENT
        for is_folded, stretch in groupby(visits, lambda visit: visit.position in folded):
            if is_folded:
                _print_fold(terminal, [visit.step for visit in stretch], margin)
                continue
            for visit in stretch:
                for title in lap_starts.get(visit.position, ()):
                    terminal.line(indent, styled(f"↻ {title}", "magenta"))
                gutter = "" if visit.step.wave == wave else str(visit.step.wave)
                wave = visit.step.wave
                _print_title(terminal, f"{margin}{gutter:>4}", visit)
                if visit.index in self.inside:
                    self.print_scope(self.inside[visit.index], indent[1:])
                _print_effects(terminal, visit, indent + "  ", full=self.full)
                for loop_run in loop_ends.get(visit.position, ()):
                    _print_loop_end(terminal, loop_run, indent)


def _folded(steps: Sequence[Step], loop_runs: Sequence[LoopRunView], keep: Collection[int]) -> set[int]:
    return {
        position for group in _foldable(steps, loop_runs) if not any(at in keep for at in group) for position in group
    }


def _foldable(steps: Sequence[Step], loop_runs: Sequence[LoopRunView]) -> Iterator[list[int]]:
    """Groups of steps that are folded whole or not at all."""
    for loop_run in loop_runs:
        if len(loop_run.laps) > _MOST_LAPS:
            yield from (lap.steps for lap in loop_run.laps[2:-2])
    for _, group in groupby(range(len(steps)), lambda at: steps[at].wave):
        if len(wave := list(group)) > _WIDEST_WAVE:
            yield from ([at] for at in wave[4:-2])


def _print_fold(terminal: Terminal, steps: list[Step], margin: str) -> None:
    first, last = steps[0].wave, steps[-1].wave
    waves = f"wave {first:,}" if first == last else f"waves {first:,} to {last:,}"
    fields = [*dict.fromkeys(field for step in steps for field in patches.fields(step.patch))]
    summary = f"{count(len(steps), 'more step')} in {waves} changed {listed(fields) or 'nothing'}"
    troubles = {"retried": sum(s.attempts > 1 for s in steps), "degraded": sum(bool(s.degraded) for s in steps)}
    summary += "".join(f", {number:,} {trouble}" for trouble, number in troubles.items() if number)
    terminal.paragraph(styled(f"{margin}   ⋯  ", "dim"), sentence(summary), styled(" (--full shows them)", "dim"))


def step_title(step: Step, name: str, *place: str) -> Text:
    """A step's node, the name that `--step` takes, and what is notable about how it ran."""
    facts = [
        f"#{name}",
        *place,
        took(step),
        f"queued {duration(step.queued_ns)}" if step.queued_ns else "",
        count(step.attempts, "attempt") if step.attempts > 1 else "",
        f"used its {step.degraded}" if step.degraded else "",
        "ran ahead" if step.ahead else "",
        step.status if step.status not in ("ok", "error") else "",
    ]
    node = step.node if step.item is None else f"{step.node}[{step.item}]"
    return joined(
        styled(node, "bold red" if step.status == "error" else "bold"),
        styled(f"  {dotted(*facts)}", "dim"),
    )


def _print_title(terminal: Terminal, gutter: str, visit: Visit) -> None:
    title = joined(styled(f"{gutter}  ", "dim"), step_title(visit.step, visit.name))
    # An edge that is always taken is no news.
    for edge in (visit.graph.edges[at] for at in visit.step.edges):
        if edge.kind in ("condition", "route"):
            target = "END" if edge.target is None else edge.target
            title += styled(f"  → {target}", "blue")
            title += styled(f" ({edge.label})" if edge.label not in ("", target) else "", "dim")
    terminal.line(title)


def _print_effects(terminal: Terminal, visit: Visit, indent: str, *, full: bool) -> None:
    """Of a subgraph's step, only what the steps inside it have not shown."""
    step = visit.step
    shown = {field for inner in step.steps for field in patches.fields(inner.patch)}
    made = [change for change in changes_of(visit) if change.field not in shown]
    for note in preset_notes(step):
        terminal.line(indent, styled(f"↺ {note}", "magenta"))
    print_changes(terminal, made, indent=len(indent), full=full)
    if step.update:
        terminal.line(indent, styled("returned this, but its wave did not finish:", "dim"))
        print_changes(terminal, as_changes(step.update), indent=len(indent), full=full, signs=False)
    elif step.status == "ok" and not (made or step.steps or is_router(visit)):
        rewritten = f": wrote the same {listed(step.writes)} again" if step.writes else ""
        terminal.line(indent, styled(f"= no change{rewritten}", "dim"))
    told = {str(inner.errors[-1]) for inner in step.steps if inner.status == "error"}
    errors = [error for error in step.errors if str(error) not in told or step.attempts > 1]
    for headline, alike in groupby(errors, lambda error: str(error).partition("\n")[0]):
        times = f" ({len(same):,} times)" if len(same := [*alike]) > 1 else ""
        terminal.line(
            indent, styled(f"✗ {headline}", "red" if step.status == "error" else "yellow"), styled(times, "dim")
        )


def _print_loop_end(terminal: Terminal, loop_run: LoopRunView, indent: str) -> None:
    loop = loop_run.loop
    if loop.reason is not None:
        ending, style = _ENDINGS[loop.reason]
        onward = f" → {loop.exit_to}" if loop.exit_to else ""
        line = f"↳ {loop_run.title} {ending} after {count(loop.laps, 'lap')}{onward}"
        terminal.line(indent, styled(line, style))
