"""Read a flow's graph from its definition.

Methods listen to events. Each method sends its own name when it ends, and a router also sends the label that it
returns. A condition is an event's name, or `{"and": [...]}` or `{"or": [...]}` of conditions.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from wavetrail.adapters.inferred_graph import BETWEEN_LABELS


def shape_of(methods: Mapping[str, Any]) -> dict[str, Any]:
    """A flow's `record.models.Shape`. Routes that a router does not declare are added later, as they are taken."""
    heard = {name: events_of(method) for name, method in methods.items()}
    listened_to = {event for events in heard.values() for event in events}
    edges: list[dict[str, Any]] = []
    for source, method in methods.items():
        labels = method.emit or (method.human_feedback and method.human_feedback.emit) or ()
        for target, events in heard.items():
            if source in events:
                edges.append({"source": source, "target": target})
            elif routes := [label for label in labels if label in events]:
                edges.append({"source": source, "target": target, **_route(routes)})
        if endings := [label for label in labels if label not in listened_to]:
            edges.append({"source": source, "target": None, **_route(endings)})
    starts = [name for name, method in methods.items() if method.start]
    return {
        "nodes": [{"name": name, "kind": "router" if method.router else "node"} for name, method in methods.items()],
        "edges": edges,
        "entries": [name for name in starts if methods[name].start is True] or starts,
    }


def _route(labels: Collection[str]) -> dict[str, str]:
    return {"kind": "route", "label": BETWEEN_LABELS.join(labels)}


def events_of(method: Any) -> list[str]:
    """The events that a method listens to, or is started again by."""
    conditions = [each for each in (method.listen, method.start) if isinstance(each, str | dict)]
    return [event for condition in conditions for event in _events_in(condition)]


def _events_in(condition: Any) -> list[str]:
    if isinstance(condition, str):
        return [condition]
    return [event for branches in condition.values() for branch in branches for event in _events_in(branch)]


def satisfying(condition: Any, events: Collection[str]) -> list[str]:
    """The events among `events` that make a condition hold. An `and_` that is only partly met contributes none."""
    if isinstance(condition, str):
        return [condition] if condition in events else []
    ((operator, branches),) = condition.items()
    found = [satisfying(branch, events) for branch in branches]
    return [event for each in found for event in each] if operator == "or" or all(found) else []
