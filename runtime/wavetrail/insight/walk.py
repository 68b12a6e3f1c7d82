"""Lists every step of a run, at any depth of subgraphs, with its place in the run and the states around it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from wavetrail.record.models import Shape, Snapshot, Step
from wavetrail.record.states import States


@dataclass(frozen=True, slots=True, eq=False)
class Visit:
    """A recorded step together with its place in the run."""

    step: Step
    index: int
    """A number for the step. The run's own steps keep their positions, and subgraphs' steps follow them."""
    position: int
    """The position among the steps of the same graph, which is what `Step.after` refers to."""
    parent: Visit | None
    graph: Shape
    """The graph or subgraph that holds the step's node."""
    lap: int | None
    """The step's lap, or None if its node is in no loop."""
    _states: States

    @property
    def before(self) -> dict[str, Any]:
        return self._states.before(self.position)

    @property
    def after(self) -> dict[str, Any]:
        return self._states.before(self.position + 1)

    @property
    def opened(self) -> dict[str, Any]:
        """The state that the step's subgraph began with."""
        return self._states.inside(self.position).before(0)

    def field_before(self, name: str) -> dict[str, Any]:
        """The state before the step with only the field `name`. This avoids rebuilding the other fields."""
        return self._states.field_before(self.position, name)

    def field_after(self, name: str) -> dict[str, Any]:
        return self._states.field_before(self.position + 1, name)

    def length_after(self, name: str) -> int | None:
        """The length of the field after the step, or None if the field is not a list."""
        return self._states.length_before(self.position + 1, name)

    @property
    def name(self) -> str:
        """The name that users give the step: `4`, or `4.1` for step 1 of the subgraph that ran in step 4."""
        return f"{self.parent.name}.{self.position}" if self.parent else str(self.position)

    @property
    def nodes(self) -> tuple[str, ...]:
        """The path to the step's node: the enclosing subgraph nodes, outermost first, and then the node."""
        return (*self.parent.nodes, self.step.node) if self.parent else (self.step.node,)

    @property
    def top(self) -> Visit:
        return self.parent.top if self.parent else self


def walk(snapshot: Snapshot) -> list[Visit]:
    """The steps in order, each subgraph's step just before the steps inside it."""
    inner_indexes = count(len(snapshot.steps))

    def visits(steps: Sequence[Step], graph: Shape, states: States, parent: Visit | None) -> Iterator[Visit]:
        looped = {node for loop in graph.loops for node in loop.nodes}
        for position, step in enumerate(steps):
            index = next(inner_indexes) if parent else position
            visit = Visit(step, index, position, parent, graph, step.lap if step.node in looped else None, states)
            yield visit
            if step.steps:
                yield from visits(step.steps, graph.inside(step), states.inside(position), visit)

    return list(visits(snapshot.steps, snapshot.graph, States(snapshot.input, snapshot.steps), None))


def children(visits: Iterable[Visit]) -> dict[Visit | None, list[Visit]]:
    """Groups steps by their `parent`. The run's own steps are under None, and a step with no children gives []."""
    found = defaultdict(list)
    for visit in visits:
        found[visit.parent].append(visit)
    return found
