"""A run's path in few words: a line for each wave, and one for each loop, with its repeated laps folded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from wavetrail.insight.scopes import RunScope
from wavetrail.insight.text import count, safe
from wavetrail.insight.walk import Visit

if TYPE_CHECKING:
    from wavetrail.insight.run_view import RunView

_LONGEST_CYCLE = 16


class Stretch(NamedTuple):
    """A wave or a whole loop."""

    first: int
    last: int
    """With `first`, the positions of its steps."""
    text: str
    """`a + b` ran side by side, `a*3` is a fan-out, `a{…}` a subgraph, and `(a → b) x4` four laps alike."""


def folded_path(view: RunView) -> list[Stretch]:
    scope = view.scopes[None]
    loop_at: dict[int, int] = {}  # For each wave in a loop, the position of the outermost loop in `scope.loop_runs`.
    for at, loop_run in enumerate(scope.loop_runs):
        if loop_run.laps:
            first, last = (scope.visits[step].step.wave for step in (loop_run.laps[0].steps[0], loop_run.last_step))
            if first not in loop_at or last not in loop_at:
                loop_at |= dict.fromkeys(range(first, last + 1), at)
    stretches = []
    for (in_loop, at), numbers in groupby(scope.waves, lambda wave: (wave in loop_at, loop_at.get(wave, wave))):
        waves = [scope.waves[number] for number in numbers]
        text = _folded([_wave(view, wave) for wave in waves])
        if in_loop:
            loop = scope.loop_runs[at].loop
            text = f"loop of {count(loop.laps, 'lap')}, {loop.reason or 'not finished'}: {text}"
        positions = [visit.position for wave in waves for visit in wave]
        stretches.append(Stretch(min(positions), max(positions), text))
    return stretches


def _wave(view: RunView, visits: Sequence[Visit]) -> str:
    steps = Counter(_step(view, visit) for visit in visits)
    return " + ".join(step if number == 1 else f"{step}*{number}" for step, number in steps.items())


def _step(view: RunView, visit: Visit) -> str:
    step = visit.step
    inside = f"{{{_subgraph(view, view.scopes[visit])}}}" if visit in view.scopes else ""
    return safe(step.node) + inside + ("" if step.status == "ok" else f" [{step.status}]")


def _subgraph(view: RunView, scope: RunScope) -> str:
    return _folded([_wave(view, wave) for wave in scope.waves.values()])


def _folded(waves: list[str]) -> str:
    """Joins the waves with arrows, and writes a cycle that repeats only once, with its count."""
    parts, at = [], 0
    while at < len(waves):
        repeats = ((_repeats(waves, at, length), length) for length in range(1, _LONGEST_CYCLE + 1))
        times, length = max(repeats, key=lambda found: (found[0] > 1) * found[0] * found[1])
        cycle = " → ".join(waves[at : at + length])
        parts.append(f"({cycle}) x{times:,}" if times > 1 else cycle)
        at += times * length
    return " → ".join(parts)


def _repeats(waves: list[str], start: int, length: int) -> int:
    """How many times in a row the `length` waves from `start` on ran."""
    cycle, times = waves[start : start + length], 1
    while waves[start + times * length : start + (times + 1) * length] == cycle:
        times += 1
    return times
