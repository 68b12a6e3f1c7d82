"""Two runs side by side: their steps aligned, what differs in each pair, and where they first part.

Model output differs from run to run almost at once, so a difference of path (another edge, another outcome, a
step that one run lacks) outranks a difference of values. Both are found.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from wavetrail.insight.compare.alignment import Pair, align, fork_point
from wavetrail.insight.compare.noise import Noise
from wavetrail.insight.compare.values import Difference, ValueComparer
from wavetrail.insight.walk import Visit
from wavetrail.record.models import Snapshot
from wavetrail.record.states import States

Kind = Literal["same", "values", "order", "route", "outcome", "only_a", "only_b", "before_fork"]


@dataclass(frozen=True, slots=True)
class Row:
    a: Visit | None
    b: Visit | None
    kind: Kind
    """The most important way in which the two steps differ."""
    differences: list[Difference]

    @property
    def visit(self) -> Visit:
        visit = self.a or self.b
        assert visit is not None
        return visit

    @property
    def diverges(self) -> bool:
        """Whether the paths differ here."""
        return self.kind not in ("same", "values", "before_fork")


@dataclass(frozen=True, slots=True)
class Comparison:
    a: Snapshot
    b: Snapshot
    values: ValueComparer
    rows: list[Row]
    input: list[Difference]
    state: list[Difference]
    first_path: int | None
    """The row at which the paths first part."""
    first_value: int | None
    """The first row whose steps wrote different values."""

    @property
    def divergence(self) -> int | None:
        return self.first_value if self.first_path is None else self.first_path

    @property
    def same(self) -> bool:
        values_agree = not significant([*self.input, *self.state])
        return self.divergence is None and values_agree and self.a.status == self.b.status


def compare(a: Snapshot, b: Snapshot, *, ignore: Collection[str] = ()) -> Comparison:
    values = ValueComparer(Noise((a, b)), ignore)
    rows = [_row(pair, values) for pair in align(a, b)]
    first_path = next((at for at, row in enumerate(rows) if row.diverges and not _undecided(row, a, b)), None)
    first_value = next((at for at, row in enumerate(rows) if significant(row.differences)), None)
    states = values.of_states(_start(a, b), _start(b, a)), values.of_states(a.state, b.state)
    return Comparison(a, b, values, rows, *states, _innermost(rows, first_path), first_value)


def significant(differences: list[Difference]) -> list[Difference]:
    return [difference for difference in differences if not difference.noise]


def targets(visit: Visit) -> list[str]:
    """Where a step sent the run, by name, since two graphs may number their edges differently."""
    return sorted({visit.graph.edges[at].target or "END" for at in visit.step.edges})


def _start(run: Snapshot, other: Snapshot) -> dict[str, Any]:
    """The state to compare as `run`'s input. If `other` is its fork, that is the state where the fork begins."""
    point = fork_point(other, run)
    state = States(run.input, run.steps).before(point)
    if other.parent is None or other.parent.id != run.id or point == len(run.steps):
        return state
    # What was set just before that step is part of its patch here, but of the input in the fork.
    preset = run.steps[point].preset.keys() - other.parent.edit.keys()
    return {f: v for f, v in state.items() if f not in preset} | {f: v for f, v in other.input.items() if f in preset}


def _undecided(row: Row, a: Snapshot, b: Snapshot) -> bool:
    """Whether a row differs only through timing: a step ran ahead of its wave, or a run has not got this far yet."""
    return (row.visit.top.step.ahead and not (row.a and row.b)) or any(
        run.status == "running" and (visit is None or visit.step.status == "running")
        for run, visit in ((a, row.a), (b, row.b))
    )


def _row(pair: Pair, values: ValueComparer) -> Row:
    a, b = pair.a, pair.b
    if pair.earlier:
        return Row(a, b, "before_fork", [])
    if a is None or b is None:
        return Row(a, b, "only_b" if a is None else "only_a", [])
    # A subgraph's patch is the sum of its steps', which have rows of their own. A failed step wrote nothing.
    comparable = a.step.status == b.step.status and not (a.step.steps and b.step.steps)
    differences = values.of_steps(a, b) if comparable else []
    kind: Kind = "values" if significant(differences) else "same"
    if _outcome(a) != _outcome(b):
        kind = "outcome"
    elif targets(a) != targets(b) and a.step.item is None and a.step.update is None and b.step.update is None:
        kind = "route"
    elif pair.moved:
        kind = "order"
    return Row(a, b, kind, differences)


def _outcome(visit: Visit) -> tuple[str | None, ...]:
    step = visit.step
    return step.status, step.degraded, step.errors[-1].type if step.status == "error" and step.errors else None


def _innermost(rows: list[Row], first: int | None) -> int | None:
    """Moves the first diverging row to the first diverging step inside it, if that row is a subgraph's.

    A subgraph is listed before its steps, but it fails or routes after them.
    """
    if first is None or not (rows[first].a and rows[first].b):
        return first
    depth = len(rows[first].visit.nodes)
    for at in range(first + 1, len(rows)):
        if len(rows[at].visit.nodes) <= depth:
            break
        if rows[at].diverges:
            return _innermost(rows, at)
    return first
