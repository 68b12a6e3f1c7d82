"""Turns each `StepView` into JSON for the viewer. Empty parts are left out."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

from wavetrail.insight.replay.changes import changes_json, pending_json
from wavetrail.insight.replay.states import StateTrees, named_texts
from wavetrail.insight.run_view import RunView
from wavetrail.insight.spans import NestedSpan
from wavetrail.insight.step_details import StepView
from wavetrail.insight.text import glance, safe, took
from wavetrail.insight.usage_text import usage_text
from wavetrail.record.models import Edge, Error, Step


def steps_json(run: RunView, trees: StateTrees) -> dict[str, Any]:
    """The `steps`, and the lists of `exits` that they refer to by position, since a node's steps share one."""
    steps: list[dict[str, Any]] = []
    exits: list[list[dict[str, Any]]] = []
    positions: dict[int, int] = {}
    for view in map(run.step, sorted(run.visits, key=attrgetter("index"))):
        steps.append(_step(trees, view))
        if edges := view.exits:
            steps[-1]["exits"] = position = positions.setdefault(id(edges), len(exits))
            if position == len(exits):
                exits.append([_exit(at, edge) for at, edge in edges.items()])
    return {"steps": steps, "exits": exits}


def _exit(position: int, edge: Edge) -> dict[str, Any]:
    return {"edge": position, "target": edge.target and safe(edge.target), "condition": safe(edge.label)}


def _step(trees: StateTrees, view: StepView) -> dict[str, Any]:
    visit, step, tested = view.visit, view.step, view.tested
    opening, _ = trees.patch(step.opening, lambda _: visit.opened)
    patch, edits = trees.patch(step.patch, visit.field_after, visit.field_before)
    optional = {
        "lap": visit.lap,
        "duration": took(step),
        "delays": view.delays,
        "degraded": step.degraded,
        "ahead": step.ahead,
        "notes": view.notes,
        "errors": [_error(error) | {"title": title} for title, error in view.errors],
        "changes": changes_json(view.changes, edits, trees.messages) + pending_json(step.update or {}, trees.messages),
        "patch": patch,
        "opening": opening,
        "back": step.base is not None and visit.position - step.base,
        "rewrote": [*map(safe, view.rewritten)],
        "reads": [*map(safe, step.reads)],
        "tested": [[safe(name), glance(tested[name], 60) if name in tested else None] for name in view.deciding_fields],
        "edges": step.edges,
        "spans": [_span(span, step) for span in view.spans],
        "before_rerun": [_span(call, step) for call in view.calls_before_rerun],
        "models": view.model_use,
        "inner": [inner.visit.index for inner in view.inner],
    }
    found = {"node": safe(step.node), "wave": step.wave, "status": step.status}
    if step.item is not None:
        found["item"] = step.item
    if visit.parent:
        found |= {"name": visit.name, "parent": visit.parent.index}
    return found | {name: part for name, part in optional.items() if part}


def _span(nested: NestedSpan, step: Step) -> dict[str, Any]:
    """One span as JSON. `bar` is its start and its length, in percent of the step's duration."""
    span, depth, call = nested
    whole = max((step.end_ns or span.end_ns) - step.start_ns, 1)
    start, end = (min(max(100 * (at - step.start_ns) / whole, 0), 100) for at in (span.start_ns, span.end_ns))
    return {
        "name": safe(span.name),
        "kind": span.kind,
        "depth": depth,
        "duration": took(span),
        "bar": [round(start, 1), round(end - start, 1)],
        "model": span.model and safe(span.model),
        "usage": usage_text(call.usage, calls=False) if call else "",
        "call": call and call.number,
        "error": span.error and safe(span.error, lines=True),
        "attributes": named_texts(span.attributes),
    }


def _error(error: Error) -> dict[str, str]:
    return {name: safe(error[name], lines=True) for name in ("type", "message", "traceback")}
