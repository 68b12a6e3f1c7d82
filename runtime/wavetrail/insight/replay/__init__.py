"""Everything that the viewer shows of one run, as plain JSON. Each part has a module of its own.

Values are already text, since a browser would round large integers and cannot tell 1 from 1.0. A step
carries only what it changed, so the size follows the patches and not the state. Steps are named by their
`index` in `insight.walk`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wavetrail.insight import laps
from wavetrail.insight.changes import every_change
from wavetrail.insight.diagram import diagram, or_blank
from wavetrail.insight.replay.alerts import alerts
from wavetrail.insight.replay.fields import field_histories
from wavetrail.insight.replay.grids import grid_views
from wavetrail.insight.replay.questions import questions
from wavetrail.insight.replay.step_json import field_views, step_views
from wavetrail.insight.replay.timeline import timeline
from wavetrail.insight.replay.waves import waves
from wavetrail.insight.text import safe, took
from wavetrail.insight.timing import timing
from wavetrail.insight.walk import walk

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot, Summary


def replay(snapshot: Snapshot) -> dict[str, Any]:
    """The viewer's whole input. `opening` is the step to show first."""
    visits, loop_runs = walk(snapshot), laps.loop_runs(snapshot)
    made, times = every_change(visits), timing(snapshot, visits)
    in_order, at_top = waves(snapshot, visits), alerts(snapshot, loop_runs, times)
    columns = {wave["number"]: column for column, wave in enumerate(in_order)}
    last = len(snapshot.steps) - 1 if snapshot.steps else None
    asking = [visit.index for visit in visits if visit.step.status == "paused" and not visit.step.steps]
    alerted = [alert["step"] for alert in at_top if alert["step"] is not None]
    return {
        "run": {
            **heading(snapshot),
            "trace_id": safe(snapshot.trace_id),
            "duration": took(snapshot) or None,
            "tags": field_views(snapshot.tags),
        },
        "alerts": at_top,
        "people": questions(snapshot),
        "diagram": or_blank(lambda: diagram(snapshot, visits)),
        "waves": in_order,
        **step_views(snapshot, made, columns),
        "fields": field_histories(snapshot, made),
        "grids": grid_views(snapshot, visits, loop_runs),
        "timeline": timeline(times),
        "opening": [*(asking if snapshot.questions else ()), *alerted, last][0],
    }


def heading(run: Summary) -> dict[str, Any]:
    """What a list of runs shows of one."""
    return {
        "id": run.id,
        "name": safe(run.name),
        "status": run.status,
        "start_ms": run.start_ns // 1_000_000,
        "steps": run.step_count,
        "parent": run.parent_id,
        **({"imported": True} if run.imported else {}),
    }
