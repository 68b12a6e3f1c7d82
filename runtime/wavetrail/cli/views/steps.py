"""A run's steps in a terminal, wave by wave, with each lap marked.

The middle of a long loop or of a wide wave is folded into one line that says what it holds. A step that
failed, or that a finding points to, is never folded.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from wavetrail.cli.views.changes import print_changes
from wavetrail.cli.views.terminal import Terminal, joined, sentence, styled, took
from wavetrail.insight.changes import Change, changes
from wavetrail.insight.text import count, duration, listed
from wavetrail.record import patches

if TYPE_CHECKING:
    from rich.text import Text

    from wavetrail.insight.laps import Stay
    from wavetrail.record.models import Shape, Snapshot, Step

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


def print_steps(
    terminal: Terminal, run: Snapshot, stays: Sequence[Stay], *, keep: Collection[int | None], full: bool
) -> None:
    folded = set() if full else _folded(run.steps, stays, keep)
    lap_starts: dict[int, list[str]] = defaultdict(list)
    loop_ends: dict[int, list[Stay]] = defaultdict(list)
    for stay in stays:
        loop_ends[stay.last_step].insert(0, stay)
        for lap in stay.laps:
            lap_starts[lap.steps[0]].append(f"{stay.title}, lap {lap.number:,} of {stay.loop.laps:,}")

    wave = None
    replay = enumerate(patches.states(run.input, run.steps))
    for is_folded, stretch in groupby(replay, lambda entry: entry[0] in folded):
        if is_folded:
            _print_fold(terminal, [step for _, (step, _, _) in stretch])
            continue
        for position, (step, before, _) in stretch:
            for title in lap_starts.get(position, ()):
                terminal.line(" " * _INDENT, styled(f"↻ {title}", "magenta"))
            gutter = "" if step.wave == wave else str(step.wave)
            wave = step.wave
            _print_title(terminal, gutter, position, step, run.graph)
            _print_effects(terminal, step, before, full=full)
            for stay in loop_ends.get(position, ()):
                _print_loop_end(terminal, stay)


def _folded(steps: Sequence[Step], stays: Sequence[Stay], keep: Collection[int | None]) -> set[int]:
    return {
        position
        for group in _foldable(steps, stays)
        if not any(at in keep or steps[at].status != "ok" for at in group)
        for position in group
    }


def _foldable(steps: Sequence[Step], stays: Sequence[Stay]) -> Iterator[list[int]]:
    """Groups of steps that are folded whole or not at all."""
    for stay in stays:
        if len(stay.laps) > _MOST_LAPS:
            yield from (lap.steps for lap in stay.laps[2:-2])
    for _, group in groupby(range(len(steps)), lambda at: steps[at].wave):
        if len(wave := list(group)) > _WIDEST_WAVE:
            yield from ([at] for at in wave[4:-2])


def _print_fold(terminal: Terminal, steps: list[Step]) -> None:
    first, last = steps[0].wave, steps[-1].wave
    waves = f"wave {first:,}" if first == last else f"waves {first:,} to {last:,}"
    fields = [*dict.fromkeys(field for step in steps for field in patches.fields(step.patch))]
    summary = f"{count(len(steps), 'more step')} in {waves} changed {listed(fields) or 'nothing'}"
    terminal.paragraph(styled("   ⋯  ", "dim"), sentence(summary), styled(" (--full shows them)", "dim"))


def step_title(step: Step, name: str, *place: str) -> Text:
    """A step's node, the name that `--step` takes, and what is notable about how it ran."""
    facts = [
        f"#{name}",
        *place,
        took(step),
        f"queued {duration(step.queued_ns)}" if step.queued_ns else "",
        count(step.attempts, "attempt") if step.attempts > 1 else "",
        f"used its {step.degraded}" if step.degraded else "",
        step.status if step.status not in ("ok", "error") else "",
    ]
    node = step.node if step.item is None else f"{step.node}[{step.item}]"
    return joined(
        styled(node, "bold red" if step.status == "error" else "bold"),
        styled("  " + " · ".join(filter(None, facts)), "dim"),
    )


def _print_title(terminal: Terminal, gutter: str, position: int, step: Step, shape: Shape) -> None:
    title = joined(styled(f"{gutter:>4}  ", "dim"), step_title(step, str(position)))
    # An edge that is always taken is no news.
    for edge in (shape.edges[at] for at in step.edges):
        if edge.kind in ("condition", "route"):
            title += styled(f"  → {'END' if edge.target is None else edge.target}", "blue")
            title += styled(f" ({edge.label})" if edge.label else "", "dim")
    terminal.line(title)


def _print_effects(terminal: Terminal, step: Step, before: dict[str, Any], *, full: bool) -> None:
    indent = _INDENT + 2
    made = changes(step.patch, before)
    print_changes(terminal, made, indent=indent, full=full)
    if step.update:
        terminal.line(" " * indent, styled("returned this, but its wave did not finish:", "dim"))
        pending = [Change(field, field, "added", new=value) for field, value in step.update.items()]
        print_changes(terminal, pending, indent=indent, full=full, signs=False)
    elif step.status == "ok" and not made:
        rewritten = f": wrote the same {listed(step.writes)} again" if step.writes else ""
        terminal.line(" " * indent, styled(f"= no change{rewritten}", "dim"))
    for error in step.errors:
        headline = error.message.partition("\n")[0]
        terminal.line(" " * indent, styled(f"✗ {error.type}: {headline}", "red"))


def _print_loop_end(terminal: Terminal, stay: Stay) -> None:
    loop = stay.loop
    if loop.reason is not None:
        ending, style = _ENDINGS[loop.reason]
        onward = f" → {loop.exit_to}" if loop.exit_to else ""
        line = f"↳ {stay.title} {ending} after {count(loop.laps, 'lap')}{onward}"
        terminal.line(" " * _INDENT, styled(line, style))
