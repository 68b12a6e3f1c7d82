"""The viewer's timeline. Times are microseconds from the start of the run, and empty parts are left out."""

from __future__ import annotations

from typing import Any

from wavetrail.insight.spans import NestedSpan
from wavetrail.insight.text import safe
from wavetrail.insight.timing import NodeTime, Timing
from wavetrail.insight.timing.schedule import Bar


def timeline_json(times: Timing) -> dict[str, Any] | None:
    """The timeline as JSON, or None for a run with no steps or no times."""
    if not times.bars or not times.duration:
        return None
    rows = {node.nodes: row for row, node in enumerate(times.nodes)}
    return {
        "duration": times.duration / 1000,
        "queued": times.queued / 1000,
        "between": times.between / 1000,
        "tokens": [*times.tokens],
        "nodes": [_node(node) | {"share": times.share(node.critical) if node.critical else ""} for node in times.nodes],
        "bars": [_bar(bar, rows[bar.visit.nodes], times.origin) for bar in times.bars],
    }


def _node(node: NodeTime) -> dict[str, Any]:
    times = {"running": node.running / 1000, "waiting": node.waiting / 1000}
    return {"title": node.title, "tokens": [*node.tokens], **times}


def _bar(bar: Bar, row: int, origin: int) -> dict[str, Any]:
    view: dict[str, Any] = {"step": bar.visit.index, "node": row, "start": bar.start // 1000, "end": bar.end // 1000}
    if bar.critical:
        view["critical"] = True
    for wait in bar.waits:
        if wait.blocker:
            view["barrier"] = {"start": wait.start // 1000, "end": wait.end // 1000, "for": wait.blocker.visit.index}
        else:
            view["queue"] = wait.length // 1000
    if bar.calls:
        view |= {"tokens": [*bar.tokens], "spans": [_span(call, origin) for call in bar.calls]}
    return view


def _span(call: NestedSpan, origin: int) -> dict[str, Any]:
    span = call.span
    times = {"start": (span.start_ns - origin) // 1000, "end": (span.end_ns - origin) // 1000}
    parts = {"depth": call.depth, "tokens": any(call.tokens) and [*call.tokens], "failed": span.error is not None}
    return {"name": safe(span.name), **times} | {name: part for name, part in parts.items() if part}
