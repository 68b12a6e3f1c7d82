"""Each loop run as a table of laps by fields: what moved in each lap, to what value, and by which step."""

from __future__ import annotations

from typing import Any

from wavetrail.insight.arrays import PackedArray, array_differences
from wavetrail.insight.laps import Lap, LoopRunView
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import count, glance, message_line, safe
from wavetrail.insight.walk import Visit
from wavetrail.insight.word_diff import from_the_difference
from wavetrail.record import patches
from wavetrail.record.messages import message_in

_FITS = 16
"""About how many characters a cell shows."""


def grids_json(run: RunView) -> list[dict[str, Any]]:
    return [_grid(loop_run, scope.visits) for scope in run.scopes.values() for loop_run in scope.loop_runs]


def _grid(loop_run: LoopRunView, visits: list[Visit]) -> dict[str, Any]:
    """One table. The fields that the loop's conditions read are its first columns."""
    moved = (name for lap in loop_run.laps for name in lap.moves)
    fields = [*dict.fromkeys([*loop_run.condition_reads, *loop_run.writes, *moved])]
    first = visits[loop_run.laps[0].steps[0]]
    return {
        "title": " / ".join([*map(safe, first.nodes[:-1]), loop_run.title]),
        "reason": loop_run.loop.reason,
        "fields": [
            {"name": safe(name), "tested": name in loop_run.condition_reads, "before": _value(first.before, name)}
            for name in fields
        ],
        "laps": [_lap(lap, [visits[at] for at in lap.steps], fields) for lap in loop_run.laps],
    }


def _lap(lap: Lap, visits: list[Visit], fields: list[str]) -> dict[str, Any]:
    """One row, with a `[column, move, step, value]` cell for each field that the lap wrote or that moved in it.

    `step` is the lap's last step that changed the field, else the last that wrote it. A field that was written and
    left as it was has the move `same`, and no value.
    """
    writers = {name: visit.index for visit in visits for name in visit.step.writes}
    writers |= {name: visit.index for visit in visits for name in patches.fields(visit.step.patch)}
    cells = [
        [column, lap.moves.get(name, "same"), writers.get(name), _moved_to(visits, name) if name in lap.moves else None]
        for column, name in enumerate(fields)
        if name in lap.moves or name in writers
    ]
    return {"number": lap.number, "steps": [visit.index for visit in visits], "cells": cells}


def _moved_to(visits: list[Visit], name: str) -> str:
    if length := visits[-1].length_after(name):
        return _last_message(visits, name) or count(length, "item")
    state = visits[-1].field_after(name)
    new = patches.joined(state.get(name))
    if isinstance(new, str) and len(new) > _FITS:
        old = patches.joined(visits[0].field_before(name).get(name))
        return glance(from_the_difference(old, new, context=4)[1], 60)
    if PackedArray.of(new) and (rows := array_differences(visits[0].field_before(name).get(name), new)):
        return f"{rows[0].place} {'removed' if rows[0].new is None else glance(rows[0].new)}"
    return _value(state, name)


def _last_message(visits: list[Visit], name: str) -> str | None:
    """For a history, the last message that the lap appended, if possible other than a tool's result."""
    end = f"{patches.pointer(name)}/-"
    said = [*filter(None, (message_in(op["value"]) for v in visits for op in v.step.patch if op["path"] == end))]
    spoken = [message for message in said if not message.of_type("tool_call_response")] or said
    return message_line(spoken[-1], 100) if spoken else None


def _value(state: dict[str, Any], name: str) -> str:
    return glance(state[name], 60) if name in state else "not set"
