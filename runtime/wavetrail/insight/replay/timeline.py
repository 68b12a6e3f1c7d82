"""The viewer's timeline. Times are microseconds from the start of the run, and empty parts are left out."""

from __future__ import annotations

from typing import Any

from wavetrail.agents.usage import Usage
from wavetrail.insight.costs import node_path, node_title
from wavetrail.insight.replay.costs import usage_if_any, usage_json
from wavetrail.insight.run_view import RunView
from wavetrail.insight.spans import NestedSpan, span_of
from wavetrail.insight.text import safe
from wavetrail.insight.timing import NodeTime
from wavetrail.insight.timing.schedule import Bar


def timeline_json(run: RunView) -> dict[str, Any] | None:
    """The timeline as JSON, or None for a run with no steps or no times."""
    times, costs = run.timing, run.costs
    if not times.bars or not times.duration:
        return None
    rows = {node.nodes: row for row, node in enumerate(times.nodes)}
    return {
        "duration": times.duration / 1000,
        "queued": times.queued / 1000,
        "between": times.between / 1000,
        "nodes": [_node(node, run) for node in times.nodes],
        "bars": [
            _bar(bar, rows[bar.visit.nodes], times.origin) | usage_if_any(costs.by_step.get(bar.visit))
            for bar in times.bars
        ],
        "stepless": [
            {"name": node_title(path), "usage": usage_json(usage), "spans": _stepless_spans(run, path)}
            for path, usage in costs.stepless.items()
        ],
    }


def _node(node: NodeTime, run: RunView) -> dict[str, Any]:
    times = {"running": node.running / 1000, "waiting": node.waiting / 1000}
    share = run.timing.share(node.critical) if node.critical else ""
    usage = Usage.total(filter(None, (run.costs.by_step.get(bar.visit) for bar in node.bars)))
    return {"title": node.title, "share": share, **times, **usage_if_any(usage)}


def _stepless_spans(run: RunView, path: tuple[str, ...]) -> list[dict[str, Any]]:
    calls = [call for call in run.calls if not call.visit and node_path(call) == path]
    return [_span(span_of(call), run.timing.origin) for call in calls]


def _bar(bar: Bar, row: int, origin: int) -> dict[str, Any]:
    view: dict[str, Any] = {"step": bar.visit.index, "node": row, "start": bar.start // 1000, "end": bar.end // 1000}
    if bar.critical:
        view["critical"] = True
    for wait in bar.waits:
        if wait.blocker:
            view["barrier"] = {"start": wait.start // 1000, "end": wait.end // 1000, "for": wait.blocker.visit.index}
        else:
            view["queue"] = wait.length // 1000
    if bar.spans:
        view["spans"] = [_span(span, origin) for span in bar.spans]
    return view


def _span(nested: NestedSpan, origin: int) -> dict[str, Any]:
    span = nested.span
    times = {"start": (span.start_ns - origin) // 1000, "end": (span.end_ns - origin) // 1000}
    parts = {"depth": nested.depth, "failed": span.error is not None, **usage_if_any(nested.usage)}
    return {"name": safe(span.name), **times} | {name: part for name, part in parts.items() if part}
