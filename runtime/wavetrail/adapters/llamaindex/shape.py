"""The graph that a workflow's signatures declare: an edge wherever one step may emit what another accepts."""

from __future__ import annotations

from typing import Any

from workflows import Workflow
from workflows._event_matching import is_subclass, step_accepts_type
from workflows.events import StopEvent


def shape_of(workflow: Workflow) -> dict[str, Any]:
    """A workflow's `record.models.Shape`. Edges through a person or an error handler are added when they are taken."""
    steps = workflow._step_configs()

    def takers(event: Any) -> list[str]:
        return [
            name
            for name, step in steps.items()
            if step_accepts_type(event, step.accepted_events, allow_subclasses=step.accept_event_subclasses)
        ]

    entries = takers(workflow.start_event_class)
    edges = []
    for name, step in steps.items():
        events = [event for event in step.return_types if event is not type(None)]
        carried: dict[str | None, list[str]] = {}
        for event in events:
            for target in [None] if is_subclass(event, StopEvent) else takers(event):
                carried.setdefault(target, []).append(event.__name__)
        kind = "route" if len(events) > 1 else "always"
        edges += [{"source": name, "target": to, "kind": kind, "label": ", ".join(by)} for to, by in carried.items()]
    return {"nodes": [{"name": name} for name in steps], "edges": edges, "entries": entries}
