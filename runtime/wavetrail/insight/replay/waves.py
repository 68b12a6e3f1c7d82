"""The waves that the viewer moves through, with their laps, the laps that fold, and subgraphs' own waves."""

from __future__ import annotations

from itertools import groupby, pairwise
from typing import Any, Final

from wavetrail.insight.coverage import tone
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import safe
from wavetrail.insight.walk import Visit

FOLD_FROM: Final = 3
"""How many alike laps in a row are folded into one column. A loop's first and last laps never fold."""


def waves_json(run: RunView, owner: Visit | None = None) -> list[dict[str, Any]]:
    """The waves of the run, or of the subgraph that ran in the step `owner`."""
    scope = run.scopes[owner]
    waves: list[dict[str, Any]] = []
    for number, visits in scope.waves.items():
        waves.append({"number": number, "steps": [visit.index for visit in visits]})
        if inside := {str(visit.index): waves_json(run, visit) for visit in visits if visit in run.scopes}:
            waves[-1]["inside"] = inside

    column_of = {number: column for column, number in enumerate(scope.waves)}
    signatures = [*map(_signature, scope.waves.values())]
    # Inner loops come later, so a wave ends up marked with its innermost lap, and outer folds are listed first.
    for loop_run in scope.loop_runs:
        loop = {"head": safe(loop_run.loop.head), "tone": tone([loop_run.loop])}
        starts = []
        for lap in loop_run.laps:
            columns = [column_of[scope.run.steps[at].wave] for at in lap.steps]
            starts.append(columns[0])
            for column in columns:
                waves[column]["lap"] = {**loop, "number": lap.number, "starts": column == columns[0]}
        middle = zip(loop_run.laps[1:-1], pairwise(starts[1:]), strict=True)
        for signature, alike in groupby(middle, key=lambda entry: signatures[slice(*entry[1])]):
            (first, (start, stop)), *rest = alike
            if len(rest) + 1 >= FOLD_FROM and signature and None not in signature:
                fold = {**loop, "from": first.number, "laps": len(rest) + 1, "period": stop - start}
                waves[start].setdefault("folds", []).append(fold)
    return waves


def _signature(column: list[Visit]) -> frozenset[str] | None:
    """The nodes of a wave, by which waves are compared. None if anything went wrong, so that it is never folded."""
    if any(visit.step.status != "ok" or visit.step.errors or visit.step.degraded for visit in column):
        return None
    return frozenset(visit.step.node for visit in column)
