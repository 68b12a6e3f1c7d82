"""What the viewer shows of two runs side by side, as plain JSON. A is the open run. Empty parts are left out."""

from __future__ import annotations

from typing import Any

from wavetrail.insight.compare import Comparison, Row, compare, summary
from wavetrail.insight.compare.overlay import overlay
from wavetrail.insight.compare.values import Difference
from wavetrail.insight.diagram import or_blank
from wavetrail.insight.replay import heading
from wavetrail.insight.text import safe, took
from wavetrail.insight.walk import Visit
from wavetrail.insight.word_diff import revision
from wavetrail.record.models import Snapshot

_MOST_IN_A_STEP = 12
_MOST_IN_A_STATE = 200
_WIDTH = 600


def comparison(a: Snapshot, b: Snapshot) -> dict[str, Any]:
    """Compares two runs for the viewer. `opening` is the row of the first divergence."""
    found = compare(a, b)
    return {
        "a": heading(a),
        "b": heading(b),
        "same": found.same,
        "headline": summary.headline(found),
        "context": list(summary.context(found)),
        "opening": found.divergence,
        "rows": [_row(found, row) for row in found.rows],
        "input": _differences(found.input, _MOST_IN_A_STATE),
        "state": _differences(found.state, _MOST_IN_A_STATE),
        "diagram": or_blank(lambda: overlay(found)),
    }


def _row(found: Comparison, row: Row) -> dict[str, Any]:
    parts = {
        "label": summary.label(row.visit),
        "key": "\n".join(map(safe, row.visit.nodes)),
        "kind": row.kind,
        "a": row.a and _step(row.a),
        "b": row.b and _step(row.b),
        "lap": row.visit.lap,
        "note": summary.note(row),
        "deciding": _differences(summary.deciding(found, row), _MOST_IN_A_STEP),
        "wrote": _differences(row.differences, _MOST_IN_A_STEP),
    }
    return {name: part for name, part in parts.items() if part}


def _step(visit: Visit) -> dict[str, Any]:
    step = visit.step
    return {"index": visit.index, "name": visit.name, "status": step.status, "took": took(step)}


def _differences(differences: list[Difference], most: int) -> dict[str, Any] | None:
    """The first `most` differences, with noise last, and how many `more` there are."""
    if not differences:
        return None
    shown = sorted(differences, key=lambda difference: difference.noise)[:most]
    views = [_difference(one) for one in shown]
    return {"shown": views, "more": len(differences) - len(shown)}


def _difference(difference: Difference) -> dict[str, Any]:
    """One difference as JSON. It has either both `sides`, or the `edits` that turn A's text into B's."""
    a, b = summary.sides(difference, _WIDTH)
    view = {"path": difference.path, "noise": difference.noise}
    prose = isinstance(difference.a, str) and isinstance(difference.b, str) and not difference.noise
    if prose and a and b and (revised := revision(a, b)):
        return view | {"edits": [[*edit] for edit in revised]}
    return view | {"sides": [a, b]}
