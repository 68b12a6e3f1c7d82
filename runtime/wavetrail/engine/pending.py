"""What a run that goes on takes from its unfinished wave: the steps that had finished, and the others' errors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wavetrail.engine import addresses
from wavetrail.engine.addresses import ItemId
from wavetrail.engine.scheduler import Outcome, Task
from wavetrail.errors import RuleError
from wavetrail.record.masking import MASK
from wavetrail.record.scalars import clean
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Write

if TYPE_CHECKING:
    from wavetrail.engine.edits import EditedWave
    from wavetrail.engine.resume.history import Json
    from wavetrail.engine.steps import Step
    from wavetrail.state.writes import Reducer

_CARRIED = ("span_id", "start_ns", "attempts", "errors", "spans", "degraded", "answered", "queued_ns")


def describe(step: Step) -> dict[str, Any]:
    """What makes a finished step's entry a `record.models.Result`, apart from its update."""
    outcome = step.outcome
    is_set = [w.field for w in outcome.writes if not w.fed and (w.added or w.field in step.frame.reducers)]
    routes = [[edge.target and clean(edge.target), edge.route and clean(edge.route)] for edge in outcome.taken]
    return {
        "address": address(step.frame.parent, step.task, step.item_id, attempts=True),
        "end_ns": step.end_ns,
        "reads": [*map(clean, outcome.reads)],
        "condition_reads": [*map(clean, outcome.condition_reads)],
        "sets": [*map(clean, is_set)],
        "removes": [clean(write.field) for write in outcome.writes if write.value is MISSING],
        "routes": routes if outcome.decided and step.index is None else None,
    }


def address(parent: Step | None, task: Task, item: ItemId, *, attempts: bool = False) -> str:
    """What tells a step from every other of its run, and is the same when it runs again.

    With `attempts` it also tells apart the attempts of the subgraphs around it, whose results must not be mixed.
    """
    outer = address(parent.frame.parent, parent.task, parent.item_id, attempts=attempts) if parent else ""
    again = f"#{parent.attempt}" if attempts and parent and parent.attempt > 1 else ""
    return outer + again + addresses.part(task.wave, item, task.place.node.name)


@dataclass(slots=True)
class Finished:
    result: Json
    update: dict[str, Any]
    """The result's, restored."""

    def parts(self) -> dict[str, Any]:
        return {name: self.result[name] for name in _CARRIED if name in self.result}

    def outcome(self, task: Task, reducers: Mapping[str, Reducer]) -> Outcome:
        result, node = self.result, task.place.node
        writes = [
            Write(name, value, name == node.into or (name in reducers and name not in result["sets"]))
            for name, value in self.update.items()
        ]
        edges = {
            (edge.target and clean(edge.target), edge.route and clean(edge.route)): edge for edge in task.place.edges
        }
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
        )


@dataclass(slots=True)
class Kept:
    finished: dict[str, Finished] = field(default_factory=dict)
    """By address."""
    errors: dict[tuple[int, str, ItemId], list[Json]] = field(default_factory=dict)
    """Of the run's own steps, by wave, node and item."""
    answers: dict[str, Any] = field(default_factory=dict)
    unsettled: list[Json] = field(default_factory=list)
    """The steps that the record had beyond the settled ones."""
    edited: EditedWave | None = None
