"""A comparison as JSON for programs. Values are as they were recorded, and nothing is cut."""

from __future__ import annotations

from typing import Any

from wavetrail.insight.compare import Comparison, summary, targets
from wavetrail.insight.compare.values import ABSENT, Difference
from wavetrail.insight.walk import Visit


def report(found: Comparison) -> dict[str, Any]:
    runs = {"a": found.a, "b": found.b}
    return {
        **{side: {"id": run.id, "name": run.name, "status": run.status} for side, run in runs.items()},
        "same": found.same,
        "summary": [summary.headline(found), *summary.context(found)],
        "divergence": found.divergence,
        "input": _differences(found.input),
        "state": _differences(found.state),
        "rows": [
            {
                "node": row.visit.step.node,
                "kind": row.kind,
                "a": row.a and _step(row.a),
                "b": row.b and _step(row.b),
                "differences": _differences(row.differences),
            }
            for row in found.rows
        ],
    }


def _step(visit: Visit) -> dict[str, Any]:
    step = visit.step
    return {"step": visit.name, "wave": step.wave, "lap": step.lap, "status": step.status, "next": targets(visit)}


def _differences(differences: list[Difference]) -> list[dict[str, Any]]:
    return [
        {"path": one.path, "noise": one.noise}
        | {side: value for side, value in (("a", one.a), ("b", one.b)) if value is not ABSENT}
        for one in differences
    ]
