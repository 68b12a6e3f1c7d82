"""What the viewer puts at the top: gaps in the record, why the run ended early, and the findings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wavetrail.insight.text import failure, safe

if TYPE_CHECKING:
    from wavetrail.insight.run_view import RunView
    from wavetrail.record.models import Snapshot


def alerts_json(run: RunView) -> list[dict[str, Any]]:
    """The run's alerts, most serious first. An alert's `stage` is the tab that shows it best."""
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
    gaps = [_gaps(snapshot)] if snapshot.gaps else []
    if snapshot.error:
        message = failure(snapshot.error.type, snapshot.error.message)
    elif snapshot.status in ("failed", "crashed", "cancelled"):
        message = "The run did not reach its end. This is how far it got."
    else:
        return [*gaps, *found]
    ending = {"tone": "error", "label": snapshot.status.capitalize(), "message": message}
    return [*gaps, {**ending, "step": run.ending_step and run.ending_step.index}, *found]


def _gaps(snapshot: Snapshot) -> dict[str, Any]:
    message = " ".join(safe(gap.message) for gap in snapshot.gaps)
    return {"tone": "warning", "label": "Gaps in the trace", "message": message, "step": None, "whole": True}
