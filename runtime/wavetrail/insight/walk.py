"""Every step of a run, at any depth of subgraphs, with where it stands and the states around it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from wavetrail.record.states import States

if TYPE_CHECKING:
    from wavetrail.record.models import Shape, Snapshot, Step


@dataclass(frozen=True, slots=True, eq=False)
class Visit:
    step: Step
    index: int
    """A number for the step. The run's own steps keep their positions, and subgraphs' steps follow them."""
    position: int
    """Where it is in its own list of steps, which is what `Step.after` refers to."""
    parent: Visit | None
    graph: Shape
    """The graph that its node and edges are in."""
    _states: States

    @property
    def before(self) -> dict[str, Any]:
        return self._states.before(self.position)

    @property
    def after(self) -> dict[str, Any]:
        return self._states.before(self.position + 1)

    def field_before(self, name: str) -> dict[str, Any]:
        """`before`, cut down to one field, at a cost that follows that field alone."""
        return self._states.field_before(self.position, name)

    def field_after(self, name: str) -> dict[str, Any]:
        return self._states.field_before(self.position + 1, name)

    def length_after(self, name: str) -> int | None:
        """How many items it left in a field, or None if that is no list."""
        return self._states.length_before(self.position + 1, name)

    @property
    def name(self) -> str:
        """How users name it: `4`, or `4.1` for step 1 of the subgraph that ran in step 4."""
        return f"{self.parent.name}.{self.position}" if self.parent else str(self.position)

    @property
    def nodes(self) -> tuple[str, ...]:
        """Its node, after the subgraph nodes around it."""
        return (*self.parent.nodes, self.step.node) if self.parent else (self.step.node,)

    @property
    def top(self) -> Visit:
        return self.parent.top if self.parent else self


def walk(snapshot: Snapshot) -> list[Visit]:
    """The steps in order, each subgraph's step just before the steps inside it."""
    inner_indexes = count(len(snapshot.steps))

    def visits(steps: Sequence[Step], graph: Shape, states: States, parent: Visit | None) -> Iterator[Visit]:
        for position, step in enumerate(steps):
            visit = Visit(step, next(inner_indexes) if parent else position, position, parent, graph, states)
            yield visit
            if step.steps:
                yield from visits(step.steps, graph.inside(step), states.inside(position), visit)

    return list(visits(snapshot.steps, snapshot.graph, States(snapshot.input, snapshot.steps), None))


def by_index(visits: Iterable[Visit]) -> list[Visit]:
    return sorted(visits, key=attrgetter("index"))
