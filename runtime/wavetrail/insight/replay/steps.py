"""What the viewer shows of each step. Empty parts are left out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wavetrail.insight.changes import Change, changes
from wavetrail.insight.text import duration, long, safe, short

if TYPE_CHECKING:
    from wavetrail.insight.walk import Visit
    from wavetrail.record.models import Error, Step, Summary

_WIDTH = 48
"""About how many characters of a value fit across the viewer's inspector."""


def step_view(visit: Visit, column: int) -> dict[str, Any]:
    step = visit.step
    in_loop = any(step.node in loop.nodes for loop in visit.graph.loops)
    made = changes(step.patch, visit.before)
    changed = {change.field for change in made}
    # A step whose wave never finished has an update, but no patch.
    pending = [{"path": name, "kind": "not yet applied", "new": text} for name, text in field_views(step.update or {})]
    parts = {
        "lap": step.lap if in_loop else None,
        "duration": elapsed(step),
        "attempts": step.attempts if step.attempts > 1 else None,
        "errors": [_error(error) for error in step.errors],
        "changes": [_change(change) for change in made] + pending,
        "rewrote": [safe(f) for f in step.writes if f not in changed and step.status == "ok" and not pending],
        "reads": [safe(field) for field in step.reads],
        "edges": step.edges,
    }
    always = {"node": safe(step.node), "wave": step.wave, "column": column, "status": step.status}
    if visit.parent:
        always |= {"name": visit.name, "parent": visit.parent.index}
    return always | {name: part for name, part in parts.items() if part}


def _change(change: Change) -> dict[str, str]:
    view = {"path": change.path, "kind": str(change.kind)}
    values = {"old": change.old, "new": change.new}
    if change.kind == "appended":
        return view | {"new": "\n".join(_text(item) for item in change.new)}
    if change.kind != "changed":
        del values["old" if change.kind == "added" else "new"]
    return view | {side: _text(value) for side, value in values.items()}


def _text(value: Any) -> str:
    """Prose goes without quotes. Short strings keep them, so that `"1"` and `""` are seen as they are."""
    return short(value, 400) if isinstance(value, str) and len(value) <= 16 else long(value, _WIDTH)


def field_views(values: dict[str, Any]) -> list[list[str]]:
    return [[safe(name), _text(value)] for name, value in values.items()]


def _error(error: Error) -> dict[str, str]:
    return {name: safe(error[name], lines=True) for name in ("type", "message", "traceback")}


def elapsed(part: Step | Summary) -> str | None:
    return duration(part.end_ns - part.start_ns) if part.end_ns else None
