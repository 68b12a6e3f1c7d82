"""Turns a `RunView` into the JSON that the viewer shows. `viewer/types.d.ts` declares its shape.

Values are already text, since a browser would round large integers and cannot tell 1 from 1.0. A step
carries only what it changed, so the size follows the patches and not the state. Steps are named by their
`index` in `insight.walk`.
"""

from __future__ import annotations

from typing import Any

from wavetrail.insight.diagram import diagram, or_blank
from wavetrail.insight.fields import FieldHistory, FieldWrite
from wavetrail.insight.input_parsing import answer_hint
from wavetrail.insight.replay.chat import chat_json
from wavetrail.insight.replay.costs import costs_json
from wavetrail.insight.replay.grids import grids_json
from wavetrail.insight.replay.states import StateTrees, named_texts
from wavetrail.insight.replay.step_json import steps_json
from wavetrail.insight.replay.timeline import timeline_json
from wavetrail.insight.replay.waves import waves_json
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import failure, long, origin, safe, took
from wavetrail.record.models import Snapshot, Summary


def replay(snapshot: Snapshot) -> dict[str, Any]:
    """The viewer's whole input for one run."""
    run, trees = RunView(snapshot), StateTrees()
    alerts, parent = _alerts(run), snapshot.parent
    return {
        "run": {
            **heading(snapshot),
            "trace_id": safe(snapshot.trace_id),
            "duration": took(snapshot) or None,
            "waves": run.wave_count,
            "tags": named_texts(snapshot.tags),
        },
        "alerts": alerts,
        "can": {"resume": snapshot.can_resume, "fork": snapshot.can_fork},
        "questions": [
            {"id": one.id, "label": safe(one.id), "text": long(one.question), "hint": answer_hint(one)}
            for one in snapshot.questions
        ],
        "supplied": [[title, named_texts(values)] for title, values in run.supplied_values],
        "fork": parent and {"parent": parent.id, "origin": origin(parent)},
        "diagram": or_blank(lambda: diagram(run)),
        "waves": waves_json(run),
        "input": trees.state(snapshot.input),
        **steps_json(run, trees),
        "state_messages": trees.messages.entries,
        "fields": [*map(_field, run.fields.values())],
        "grids": grids_json(run),
        "timeline": timeline_json(run),
        "cost": costs_json(run.costs),
        "chat": chat_json(run),
        "opening": _opening_step(run, alerts),
    }


def heading(run: Summary) -> dict[str, Any]:
    """A run's name, status and size, as a list of runs or a comparison shows them."""
    return {
        "id": run.id,
        "name": safe(run.name),
        "status": run.status,
        "start_ms": run.start_ns // 1_000_000,
        "steps": run.step_count,
        "parent": run.parent_id,
        **({"imported": True} if run.imported else {}),
        **chat_labels(run),
    }


def chat_labels(run: Summary) -> dict[str, str]:
    """Those that a run has of its session, its user and the start of the user's message."""
    return {name: safe(run[name]) for name in ("session", "user", "preview") if run[name]}


def _alerts(run: RunView) -> list[dict[str, Any]]:
    """Gaps in the record, why the run ended early, and the findings. `stage` is the tab that shows an alert best."""
    snapshot = run.snapshot
    found: list[dict[str, Any]] = [
        {
            "tone": "warning",
            "label": finding.kind.replace("_", " ").capitalize(),
            "message": finding.what,
            "fix": finding.fix,
            "step": finding.step,
            **({"stage": "Timeline"} if finding.kind == "barrier_wait" else {}),
        }
        for finding in run.findings
    ]
    # A slow node may be as fast as it can be, so a slow branch is a hint and not a finding.
    if not any("stage" in alert for alert in found) and (slow := run.timing.slow_branch()):
        pointer = {"tone": "calm", "label": "Slow branch", "stage": "Timeline"}
        found.append({**pointer, "message": slow[1], "step": slow[0].visit.index})
    if snapshot.error or snapshot.status in ("failed", "crashed", "cancelled"):
        error, step = snapshot.error, run.ending_step and run.ending_step.index
        message = (
            failure(error.type, error.message) if error else "The run did not reach its end. This is how far it got."
        )
        found.insert(0, {"tone": "error", "label": snapshot.status.capitalize(), "message": message, "step": step})
        if error and error.traceback and step is None:  # No step's panel shows it.
            found[0]["traceback"] = safe(error.traceback, lines=True)
    if message := " ".join(safe(gap.message) for gap in snapshot.gaps):
        found.insert(
            0, {"tone": "warning", "label": "Gaps in the trace", "message": message, "step": None, "whole": True}
        )
    return found


def _opening_step(run: RunView, alerts: list[dict[str, Any]]) -> int | None:
    """The step to show first: one that asks a question, else the first alert's, else the last."""
    asking = [v.index for v in run.visits if v.step.status == "paused" and not v.step.steps]
    alerted = [alert["step"] for alert in alerts if alert["step"] is not None]
    last = [visit.index for visit in run.scopes[None].visits[-1:]]
    return next(iter([*(asking if run.snapshot.questions else ()), *alerted, *last]), None)


def _field(history: FieldHistory) -> dict[str, Any]:
    """A field's history. The values are in the steps' changes, and are not repeated here."""
    return {
        "name": safe(history.name),
        "summary": history.summary,
        "count": len(history.writers),
        "lost": sum(write.lost for write in history.writes),
        "writes": [*map(_write, history.writes)],
    }


def _write(write: FieldWrite) -> dict[str, Any]:
    view: dict[str, Any] = {"step": write.visit and write.visit.index, "kind": write.kind}
    if write.readers:
        view["readers"] = [reader.index for reader in write.readers]
    if write.overwritten_by:
        view["by"] = write.overwritten_by.index
    if write.lost:
        view["lost"] = True
    return view
