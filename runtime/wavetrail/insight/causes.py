"""Which steps led to which. Where a record does not say, a step follows the whole wave before it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wavetrail.record.models import Step


@dataclass(slots=True, eq=False)
class Turn:
    """A node's steps in one wave: one, or one for each item of a fan-out. Its edges fire once for them all."""

    node: str
    wave: int
    steps: list[int] = field(default_factory=list)
    causes: list[Turn] = field(default_factory=list)
    """The turns that led directly to it, with the node's own last one. All are in earlier waves."""


def turns_by_wave(steps: Sequence[Step]) -> list[list[Turn]]:
    by_wave: dict[int, dict[str, Turn]] = defaultdict(dict)
    for position, step in enumerate(steps):
        by_wave[step.wave].setdefault(step.node, Turn(step.node, step.wave)).steps.append(position)
    waves = [[*by_wave[wave].values()] for wave in sorted(by_wave)]
    latest: dict[str, Turn] = {}
    for before, wave in zip([[], *waves], waves, strict=False):
        for turn in wave:
            led = (steps[at] for at in steps[turn.steps[0]].after if 0 <= at < len(steps))
            causes = [by_wave[step.wave][step.node] for step in led if step.wave < turn.wave] or before
            turn.causes = [*dict.fromkeys([*causes, latest[turn.node]] if turn.node in latest else causes)]
            latest[turn.node] = turn
    return waves
