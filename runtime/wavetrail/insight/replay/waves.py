"""The waves that the viewer moves through, with their laps, the laps that fold, and subgraphs' own waves."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any, Final

from wavetrail.insight.coverage import children, tone
from wavetrail.insight.text import safe

if TYPE_CHECKING:
    from wavetrail.insight.walk import Visit
    from wavetrail.record.models import Loop, Snapshot

FOLD_FROM: Final = 3
"""How many like laps it takes to fold, besides the loop's first and last, which never do."""


def waves(snapshot: Snapshot, visits: Sequence[Visit]) -> list[dict[str, Any]]:
    """Each has a `number` and `steps`, and may have a `lap`, `folds` that start at it, and waves `inside` steps."""
    return _waves(None, snapshot.loops, children(visits))


def _waves(parent: Visit | None, loop_runs: list[Loop], inner: dict[Visit | None, list[Visit]]) -> list[dict[str, Any]]:
    by_wave = defaultdict(list)
    for visit in inner[parent]:
        by_wave[visit.step.wave].append(visit)
    numbers = sorted(by_wave)
    columns = [by_wave[number] for number in numbers]
    views: list[dict[str, Any]] = [{"number": n, "steps": [visit.index for visit in by_wave[n]]} for n in numbers]
    for view, column in zip(views, columns, strict=True):
        if inside := {str(v.index): _waves(v, v.step.loops, inner) for v in column if v.step.steps}:
            view["inside"] = inside
    if not (columns and loop_runs):
        return views

    shapes = {loop.head: (at, set(loop.nodes)) for at, loop in enumerate(columns[0][0].graph.loops)}
    looks = [_look(column) for column in columns]
    # Inner loops come later, so a wave ends up marked with its innermost lap, and outer folds are listed first.
    for loop_run in sorted((s for s in loop_runs if s.head in shapes), key=lambda loop_run: shapes[loop_run.head][0]):
        end = len(numbers) if loop_run.last_wave is None else bisect_right(numbers, loop_run.last_wave)
        laps = [range(*ends) for ends in pairwise([*(bisect_left(numbers, wave) for wave in loop_run.waves), end])]
        loop, members = {"head": safe(loop_run.head), "tone": tone([loop_run])}, shapes[loop_run.head][1]
        for number, lap in enumerate(laps, 1):
            for at in lap:
                if any(visit.step.node in members for visit in columns[at]):
                    views[at]["lap"] = {**loop, "number": number, "starts": at == lap.start}
        for look, like in groupby(enumerate(laps[1:-1], 2), key=lambda lap: looks[lap[1].start : lap[1].stop]):
            (number, lap), *rest = like
            if len(rest) + 1 >= FOLD_FROM and look and None not in look:
                fold = {**loop, "from": number, "laps": len(rest) + 1, "period": len(lap)}
                views[lap.start].setdefault("folds", []).append(fold)
    return views


def _look(column: list[Visit]) -> frozenset[str] | None:
    """What makes two waves alike. A wave in which anything went wrong has none, so that it is never hidden."""
    if any(visit.step.status != "ok" or visit.step.errors or visit.step.degraded for visit in column):
        return None
    return frozenset(visit.step.node for visit in column)
