"""What the viewer shows of each step. Empty parts are left out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from wavetrail.insight.changes import ValueChange
from wavetrail.insight.replay.states import state_tree, tree_patch, value_text
from wavetrail.insight.step_details import (
    chose,
    deciding,
    error_title,
    exits,
    model_use,
    preset_notes,
    rewritten,
    tested,
    usage,
    wave_starts,
)
from wavetrail.insight.text import duration, glance, safe, took
from wavetrail.insight.walk import by_index
from wavetrail.insight.word_diff import edits
from wavetrail.record.calls import calls

if TYPE_CHECKING:
    from wavetrail.insight.walk import Visit
    from wavetrail.record.models import Error, Shape, Snapshot, Span, Step

_LONGEST_BRIEF = 18
"""Values this short are shown whole, side by side."""


def step_views(snapshot: Snapshot, made: Mapping[Visit, list[ValueChange]], columns: dict[int, int]) -> dict[str, Any]:
    """`steps`, the `input` that their patches apply to, and the lists of `exits` that they share."""
    visits = [*made]
    seen = wave_starts(visits)
    graphs = {id(visit.graph): visit.graph for visit in visits}
    shared: list[list[dict[str, Any]]] = []
    places = {key: _share_exits(graph, shared) for key, graph in graphs.items()}
    looped = {key: {node for loop in graph.loops for node in loop.nodes} for key, graph in graphs.items()}
    views: list[dict[str, Any]] = []
    for visit in by_index(visits):
        step, graph = visit.step, id(visit.graph)
        view = _step(visit, seen[visit.index], made[visit]) | {"column": columns[visit.top.step.wave]}
        if step.node in looped[graph]:
            view["lap"] = step.lap
        if chose(step) and step.node in places[graph]:
            view["exits"] = places[graph][step.node]
        if visit.parent:
            view |= {"name": visit.name, "parent": visit.parent.index}
        views.append(view)
    for visit in visits:
        if visit.parent:
            views[visit.parent.index].setdefault("inner", []).append(visit.index)
    return {"steps": views, "input": state_tree(snapshot.input), "exits": shared}


def _share_exits(graph: Shape, shared: list[list[dict[str, Any]]]) -> dict[str, int]:
    """Adds each node's exits to `shared`, and returns where they are."""
    places = {}
    for node, edges in exits(graph).items():
        places[node] = len(shared)
        shared.append(
            [
                {"edge": at, "target": edge.target and safe(edge.target), "condition": safe(edge.label)}
                for at, edge in edges
            ]
        )
    return places


def _step(visit: Visit, first: Visit, made: list[ValueChange]) -> dict[str, Any]:
    step = visit.step
    # A step whose wave never finished has an update, but no patch.
    pending = [{"path": name, "kind": "not yet applied", "new": text} for name, text in field_views(step.update or {})]
    values = tested(visit, first)
    parts = {
        "duration": took(step),
        "queued": step.queued_ns and duration(step.queued_ns),
        "attempts": step.attempts if step.attempts > 1 else None,
        "degraded": step.degraded,
        "ahead": step.ahead,
        "notes": step.preset and [note.replace("`", "") for note in preset_notes(step)],
        "errors": [_error(error) | {"title": error_title(step, at)} for at, error in enumerate(step.errors, 1)],
        "changes": [_change(change) for change in made] + pending,
        "patch": tree_patch(step.patch),
        "opening": tree_patch(step.opening),
        "back": step.base is not None and visit.position - step.base,
        "rewrote": [*map(safe, rewritten(step, made))],
        "reads": [safe(field) for field in step.reads],
        "tested": [[safe(name), glance(values[name]) if name in values else None] for name in deciding(visit)],
        "edges": step.edges,
        "spans": [_span(call.span, call.depth, step) for call in calls(step.spans)] if step.spans else None,
        "models": model_use(step) if step.spans else None,
    }
    view = {"node": safe(step.node), "wave": step.wave, "status": step.status}
    if step.item is not None:
        view["item"] = step.item
    return view | {name: part for name, part in parts.items() if part}


def _change(change: ValueChange) -> dict[str, Any]:
    """`field` is left out where it is the path, and `edits` stands in for `old` and `new` in a revised text."""
    view: dict[str, Any] = {"path": change.path, "kind": change.kind}
    if change.path != change.field:
        view["field"] = safe(change.field)
    if change.kind == "appended":
        return view | {"new": "\n".join(map(value_text, change.new))}
    if change.kind == "added":
        return view | {"new": value_text(change.new)}
    if change.kind == "removed":
        return view | {"old": value_text(change.old)}
    old, new = value_text(change.old), value_text(change.new)
    comparable = type(change.old) is type(change.new) and isinstance(change.new, str | list | dict)
    if comparable and min(len(old), len(new)) > _LONGEST_BRIEF and (revised := edits(old, new)):
        return view | {"edits": [[*edit] for edit in revised]}
    return view | {"old": old, "new": new}


def _span(span: Span, depth: int, step: Step) -> dict[str, Any]:
    """`bar` is where it starts and how long it is, in percent of the step."""
    whole = max((step.end_ns or span.end_ns) - step.start_ns, 1)
    start, end = (min(max(100 * (at - step.start_ns) / whole, 0), 100) for at in (span.start_ns, span.end_ns))
    return {
        "name": safe(span.name),
        "kind": span.kind,
        "depth": depth,
        "duration": took(span),
        "bar": [round(start, 1), round(end - start, 1)],
        "model": span.model and safe(span.model),
        "usage": usage(span.input_tokens, span.output_tokens),
        "error": span.error and safe(span.error, lines=True),
        "attributes": field_views(span.attributes),
    }


def field_views(values: dict[str, Any]) -> list[list[str]]:
    return [[safe(name), value_text(value)] for name, value in values.items()]


def _error(error: Error) -> dict[str, str]:
    return {name: safe(error[name], lines=True) for name in ("type", "message", "traceback")}
