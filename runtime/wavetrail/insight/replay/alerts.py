"""What the viewer puts at the top: gaps, why a run ended early, its questions and its findings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wavetrail.insight import laps
from wavetrail.insight.findings import findings
from wavetrail.insight.text import failure, safe

if TYPE_CHECKING:
    from wavetrail.insight.timing import Timing
    from wavetrail.record.models import Snapshot


def alerts(snapshot: Snapshot, loop_runs: Sequence[laps.LoopRunView], times: Timing) -> list[dict[str, Any]]:
    """Why the run ended early, if it did, and then its findings. `stage` is the tab that shows one best."""
    found: list[dict[str, Any]] = [
        {
            "tone": "warning",
            "label": finding.kind.replace("_", " ").capitalize(),
            "message": finding.what,
            "fix": finding.fix,
            "step": finding.step,
            **({"stage": "Timeline"} if finding.kind == "barrier_wait" else {}),
        }
        for finding in findings(snapshot, loop_runs)
    ]
    # A slow node may be as fast as it can be, so this is a pointer and no finding.
    if not any("stage" in alert for alert in found) and (slow := times.slow_branch()):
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
    return [*gaps, {**ending, "step": _ending_step(snapshot)}, *found]


def _gaps(snapshot: Snapshot) -> dict[str, Any]:
    message = " ".join(safe(gap.message) for gap in snapshot.gaps)
    return {"tone": "warning", "label": "Gaps in the trace", "message": message, "step": None, "whole": True}


def _ending_step(snapshot: Snapshot) -> int | None:
    """The step that shows best where a run ended: the blamed node's, else one that did not finish."""
    blamed = snapshot.error.node if snapshot.error else None
    ranks = [(step.node == blamed, step.status == "error", step.status != "ok") for step in snapshot.steps]
    return max(reversed(range(len(ranks))), key=ranks.__getitem__, default=None)
