"""What a resumed run takes from its unfinished wave: the results of finished steps, answers, errors and edits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from wavetrail.engine.addresses import ItemId
from wavetrail.engine.edits import EditedWave
from wavetrail.engine.tasks import Outcome, Task
from wavetrail.errors import RuleError
from wavetrail.record.events import Json, StepFacts
from wavetrail.record.masking import MASK
from wavetrail.record.scalars import clean
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Reducer, Write

_CARRIED = ("start_ns", "attempts", "errors", "degraded", "answered", "queued_ns")


def as_result(outcome: Outcome, address: str, reducers: Mapping[str, Reducer]) -> Json:
    """The fields that a `record.models.Result` adds to a finished step's entry, apart from its update."""
    routes = [[edge.target and clean(edge.target), edge.route and clean(edge.route)] for edge in outcome.taken]
    return {
        "address": address,
        "reads": [*map(clean, outcome.reads)],
        "condition_reads": [*map(clean, outcome.condition_reads)],
        "sets": [clean(w.field) for w in outcome.writes if not w.fed and (w.added or w.field in reducers)],
        "removes": [clean(write.field) for write in outcome.writes if write.value is MISSING],
        "routes": routes if outcome.decided else None,
    }


@dataclass(slots=True)
class PendingResult:
    """The result of a step that had finished, in a wave that had not."""

    result: Json
    """A `record.models.Result`."""
    update: dict[str, Any]
    """The real values of the result's update."""

    def facts(self) -> StepFacts:
        """What the step's new entry keeps from its old one."""
        return cast(StepFacts, {name: self.result[name] for name in _CARRIED if name in self.result})

    def outcome(self, task: Task, reducers: Mapping[str, Reducer]) -> Outcome:
        """The outcome that the step had. Raises `RuleError` if it took an edge that the graph has lost since."""
        result, node = self.result, task.planned.node
        writes = [
            Write(name, value, name == node.into or (name in reducers and name not in result["sets"]))
            for name, value in self.update.items()
        ]
        edges = {(e.target and clean(e.target), e.route and clean(e.route)): e for e in task.planned.edges}
        routes = [tuple(route) for route in result["routes"] or ()]
        to = {target: edge for (target, route), edge in edges.items() if route is not None}
        edges |= {(target, route): to[target] for target, route in routes if target in to and MASK.search(route or "")}
        if gone := [target or "END" for target, route in routes if (target, route) not in edges]:
            raise RuleError(
                f"it had taken the edge {node.name} → {gone[0]}, which the graph no longer has. Put it back."
            )
        return Outcome(
            result["reads"],
            [*writes, *(Write(name, MISSING) for name in result["removes"] if name in task.state.values)],
            result["condition_reads"],
            [edges[route] for route in routes],
            decided=result["routes"] is not None,
            end_ns=result["end_ns"],
            facts={"answered": True} if result.get("answered") else {},
            before_edit=result.get("before_edit"),
        )


@dataclass(slots=True)
class Pending:
    """All that a resumed or forked run knows besides its state. A new run has none of it."""

    results: dict[str, PendingResult] = field(default_factory=dict)
    """The finished steps' results, by the steps' addresses."""
    errors: dict[tuple[int, str, ItemId], list[Json]] = field(default_factory=dict)
    """The earlier errors of the run's own steps, by wave, node and item."""
    answers: dict[str, Any] = field(default_factory=dict)
    unsettled: list[Json] = field(default_factory=list)
    """The steps that the record had beyond the settled ones."""
    edited: EditedWave | None = None
