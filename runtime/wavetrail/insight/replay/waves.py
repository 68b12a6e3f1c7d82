"""The waves that the viewer moves through, with their laps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wavetrail.insight import laps
from wavetrail.insight.diagram import tone
from wavetrail.insight.text import safe

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot


def waves(snapshot: Snapshot, stays: Sequence[laps.Stay]) -> list[dict[str, Any]]:
    steps = defaultdict(list)
    for at, step in enumerate(snapshot.steps):
        steps[step.wave].append(at)
    listed: dict[int, dict[str, Any]] = {wave: {"number": wave, "steps": steps[wave]} for wave in sorted(steps)}
    for stay in stays:  # Inner loops come later, so a wave ends up marked with its innermost lap.
        loop = {"head": safe(stay.loop.head), "tone": tone([stay.loop])}
        for lap in stay.laps:
            for at in lap.steps:
                wave = snapshot.steps[at].wave
                starts = wave == snapshot.steps[lap.steps[0]].wave
                listed[wave]["lap"] = {**loop, "number": lap.number, "starts": starts}
    return [*listed.values()]
