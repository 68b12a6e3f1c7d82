"""Works out which steps led to which. If the record does not say, a step follows the whole wave before it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from wavetrail.record.models import Step


@dataclass(slots=True, eq=False)
class StepGroup:
    """A node's steps in one wave: one, or one for each item of a fan-out. Its edges fire once for them all."""

    node: str
    wave: int
    steps: list[int] = field(default_factory=list)
    causes: list[StepGroup] = field(default_factory=list)
    """The groups that led directly to this one, and the same node's previous group. All are in earlier waves."""


def groups_by_wave(steps: Sequence[Step]) -> list[list[StepGroup]]:
    by_wave: dict[int, dict[str, StepGroup]] = defaultdict(dict)
    for position, step in enumerate(steps):
        by_wave[step.wave].setdefault(step.node, StepGroup(step.node, step.wave)).steps.append(position)
    waves = [[*by_wave[wave].values()] for wave in sorted(by_wave)]
    latest: dict[str, StepGroup] = {}
    for before, wave in zip([[], *waves], waves, strict=False):
        for group in wave:
            led = (steps[at] for at in steps[group.steps[0]].after if 0 <= at < len(steps))
            causes = [by_wave[step.wave][step.node] for step in led if step.wave < group.wave] or before
            group.causes = [*dict.fromkeys([*causes, latest[group.node]] if group.node in latest else causes)]
            latest[group.node] = group
    return waves
