"""A loop as a table of laps by fields: what moved in each lap, to what value, and by which step."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from wavetrail.insight import laps
from wavetrail.record import patches

if TYPE_CHECKING:
    from wavetrail.insight.scopes import RunScope
    from wavetrail.insight.walk import Visit


class Cell(NamedTuple):
    move: laps.Move | Literal["same", "untouched"]
    """`same` if the lap wrote the field and left it as it was, and `untouched` if it did not write it."""
    writer: Visit | None
    """The lap's last step that changed the field, else the last that wrote it. None if no step of the loop did."""


@dataclass(frozen=True, slots=True)
class LapRow:
    number: int
    visits: list[Visit]
    cells: list[Cell]


@dataclass(frozen=True, slots=True)
class Grid:
    loop_run: laps.LoopRunView
    fields: list[str]
    """The table's columns. The fields that the loop's conditions read come first."""
    rows: list[LapRow]


def grids(scopes: Iterable[RunScope]) -> list[Grid]:
    """A grid for each loop run in the scopes."""
    return [_grid(loop_run, scope.visits) for scope in scopes for loop_run in scope.loop_runs]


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
