"""A loop as a table of laps by fields: what moved in each lap, to what value, and by which step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from wavetrail.insight import laps
from wavetrail.record import patches

if TYPE_CHECKING:
    from wavetrail.insight.walk import Visit
    from wavetrail.record.models import Snapshot


class Cell(NamedTuple):
    move: laps.Move | Literal["same", "untouched"]
    """`same` if the lap wrote the field and left it as it was, and `untouched` if it did not write it."""
    writer: Visit | None
    """The lap's last step to change it, else to write it. None if no step of the loop did."""


@dataclass(frozen=True, slots=True)
class LapRow:
    number: int
    visits: list[Visit]
    cells: list[Cell]


@dataclass(frozen=True, slots=True)
class Grid:
    loop_run: laps.LoopRunView
    fields: list[str]
    """Those that the loop's conditions read come first."""
    rows: list[LapRow]


def grids(snapshot: Snapshot, visits: Sequence[Visit], loop_runs: Sequence[laps.LoopRunView]) -> Iterator[Grid]:
    """A grid for each of the run's own `stays`, and then for those inside its subgraphs."""
    inside: dict[Visit | None, list[Visit]] = defaultdict(list)
    for visit in visits:
        inside[visit.parent].append(visit)
    for parent, own in inside.items():
        found = loop_runs
        if parent:
            step = parent.step
            parts = {"graph": own[0].graph, "input": own[0].before, "steps": step.steps, "loops": step.loops}
            found = laps.loop_runs(snapshot.model_copy(update=parts))
        yield from (_grid(loop_run, own) for loop_run in found)


def _grid(loop_run: laps.LoopRunView, visits: Sequence[Visit]) -> Grid:
    fields = [
        *dict.fromkeys(
            [*loop_run.condition_reads, *loop_run.writes, *(name for lap in loop_run.laps for name in lap.moves)]
        )
    ]
    rows = []
    for lap in loop_run.laps:
        steps = [visits[at] for at in lap.steps]
        writers = {name: visit for visit in steps for name in visit.step.writes}
        writers |= {name: visit for visit in steps for name in patches.fields(visit.step.patch)}
        cells = [
            Cell(lap.moves.get(name, "same" if name in writers else "untouched"), writers.get(name)) for name in fields
        ]
        rows.append(LapRow(lap.number, steps, cells))
    return Grid(loop_run, fields, rows)
