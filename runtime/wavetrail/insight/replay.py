"""Everything that the viewer shows of one run, as plain JSON.

Values are already text, since a browser would round large integers and cannot tell 1 from 1.0. A step
carries only what it changed, so the size follows the patches and not the state. Empty parts of a step are
left out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wavetrail.insight import laps
from wavetrail.insight.changes import Change, changes
from wavetrail.insight.diagram import diagram, tone
from wavetrail.insight.findings import findings
from wavetrail.insight.text import duration, failure, long, safe, short
from wavetrail.record import patches

if TYPE_CHECKING:
    from wavetrail.record.models import Error, Snapshot, Step, Summary

_WIDTH = 48
"""About how many characters of a value fit across the viewer's inspector."""


def replay(snapshot: Snapshot) -> dict[str, Any]:
    """`run`, `alerts`, `diagram`, `waves`, `steps`, and `opening`, the step to show first."""
    stays = laps.stays(snapshot)
    waves = _waves(snapshot, stays)
    columns = {wave["number"]: column for column, wave in enumerate(waves)}
    looping = {node for loop in snapshot.graph.loops for node in loop.nodes}
    alerts = _alerts(snapshot, stays)
    last = len(snapshot.steps) - 1 if snapshot.steps else None
    return {
        "run": {
            **heading(snapshot),
            "trace_id": safe(snapshot.trace_id),
            "duration": _elapsed(snapshot),
            "tags": _fields(snapshot.tags),
            "input": _fields(snapshot.input),
            "state": _fields(snapshot.state),
        },
        "alerts": alerts,
        "diagram": diagram(snapshot),
        "waves": waves,
        "steps": [
            _step(step, before, columns[step.wave], in_loop=step.node in looping)
            for step, before, _ in patches.states(snapshot.input, snapshot.steps)
        ],
        "opening": next((alert["step"] for alert in alerts if alert["step"] is not None), last),
    }


def heading(run: Summary) -> dict[str, Any]:
    """What a list of runs shows of one."""
    return {
        "id": run.id,
        "name": safe(run.name),
        "status": run.status,
        "start_ms": run.start_ns // 1_000_000,
        "steps": run.step_count,
    }


def _alerts(snapshot: Snapshot, stays: Sequence[laps.Stay]) -> list[dict[str, Any]]:
    """Why the run ended early, if it did, and then its findings."""
    alerts = [
        {
            "tone": "warning",
            "label": finding.kind.replace("_", " ").capitalize(),
            "message": finding.what,
            "fix": finding.fix,
            "step": finding.step,
        }
        for finding in findings(snapshot, stays)
    ]
    if snapshot.error:
        message = failure(snapshot.error.type, snapshot.error.message)
    elif snapshot.status in ("failed", "crashed", "cancelled"):
        message = "The run did not reach its end. This is how far it got."
    else:
        return alerts
    ending = {"tone": "error", "label": snapshot.status.capitalize(), "message": message}
    return [{**ending, "step": _last_word(snapshot)}, *alerts]


def _last_word(snapshot: Snapshot) -> int | None:
    """The step that shows best where a run ended: the blamed node's, else one that did not finish."""
    blamed = snapshot.error.node if snapshot.error else None
    ranks = [(step.node == blamed, step.status == "error", step.status != "ok") for step in snapshot.steps]
    return max(reversed(range(len(ranks))), key=ranks.__getitem__, default=None)


def _waves(snapshot: Snapshot, stays: Sequence[laps.Stay]) -> list[dict[str, Any]]:
    steps = defaultdict(list)
    for at, step in enumerate(snapshot.steps):
        steps[step.wave].append(at)
    waves: dict[int, dict[str, Any]] = {wave: {"number": wave, "steps": steps[wave]} for wave in sorted(steps)}
    for stay in stays:  # Inner loops come later, so a wave ends up marked with its innermost lap.
        loop = {"head": safe(stay.loop.head), "tone": tone([stay.loop])}
        for lap in stay.laps:
            for at in lap.steps:
                wave = snapshot.steps[at].wave
                starts = wave == snapshot.steps[lap.steps[0]].wave
                waves[wave]["lap"] = {**loop, "number": lap.number, "starts": starts}
    return [*waves.values()]


def _step(step: Step, before: dict[str, Any], column: int, *, in_loop: bool) -> dict[str, Any]:
    made = changes(step.patch, before)
    changed = {change.field for change in made}
    # A step whose wave never finished has an update, but no patch.
    pending = [{"path": name, "kind": "not yet applied", "new": text} for name, text in _fields(step.update or {})]
    parts = {
        "lap": step.lap if in_loop else None,
        "duration": _elapsed(step),
        "attempts": step.attempts if step.attempts > 1 else None,
        "errors": [_error(error) for error in step.errors],
        "changes": [_change(change) for change in made] + pending,
        "rewrote": [safe(f) for f in step.writes if f not in changed and step.status == "ok" and not pending],
        "reads": [safe(field) for field in step.reads],
        "edges": step.edges,
    }
    always = {"node": safe(step.node), "wave": step.wave, "column": column, "status": step.status}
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


def _fields(values: dict[str, Any]) -> list[list[str]]:
    return [[safe(name), _text(value)] for name, value in values.items()]


def _error(error: Error) -> dict[str, str]:
    return {name: safe(error[name], lines=True) for name in ("type", "message", "traceback")}


def _elapsed(part: Step | Summary) -> str | None:
    return duration(part.end_ns - part.start_ns) if part.end_ns else None
