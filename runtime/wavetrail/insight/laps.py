"""A run's loops, lap by lap: the steps of each lap, and how each field moved in it.

The cost follows the size of the patches. Whole states are never rebuilt or kept, and a field that only
grows, such as a chat history, is judged by its new entries alone.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import orjson

from wavetrail.convergence.entries import gist
from wavetrail.insight.changes import own_changes
from wavetrail.insight.text import safe
from wavetrail.record import patches
from wavetrail.record.live import records_live
from wavetrail.record.states import States

if TYPE_CHECKING:
    from wavetrail.record.models import Loop, LoopShape, Op, Snapshot

Move = Literal["counted", "repeated", "grew", "changed"]
"""How a field moved in a lap.

`counted`: a counter ticked. `repeated`: a list gained the same entries as one or two laps before, or beside such a
list, a value got only a new id. `grew`: a list gained other entries. `changed`: anything else.
"""

_FEW_KEYS = 32
_METER_WORDS = ("token", "cost", "elapsed")


@dataclass(frozen=True, slots=True)
class Lap:
    number: int
    steps: list[int]
    """Positions in the snapshot's steps."""
    moves: dict[str, Move]
    """The fields that the lap did not leave as it found them."""
    marks: dict[str, int | str]
    """A digest of each field after the lap. Within one loop run, equal digests mean equal values."""
    repeats: dict[str, list[Any]]
    """The entries that a list gained again, without their ids."""
    answered: bool
    """Whether a step in the lap got a person's answer, which counts as progress."""


@dataclass(frozen=True, slots=True)
class LoopRunView:
    """One run of a loop, from entering the loop to leaving it."""

    loop: Loop
    shape: LoopShape
    laps: list[Lap]
    nodes: list[str]
    """The nodes that ran, in the order that they first did."""
    writes: list[str]
    condition_reads: list[str]
    """The fields that the loop's conditions and routers read."""
    source: str
    """The framework that ran the loop, as in `Snapshot.source`."""
    has_exit: bool
    """Whether the loop has an `exit_to`, which may be END."""
    begins_mid_lap: bool
    """Whether the run is a fork that starts partway through this loop run's first lap."""
    live_fields: Callable[[], list[str]]
    """Returns the loop's fields that hold a live object, and so may have changed without a trace in the record.

    It reads whole values, so call it only for a loop that seems to stand still.
    """

    @property
    def title(self) -> str:
        """`generate ⇄ validate`."""
        names = [safe(node) for node in self.nodes]
        if len(names) == 2:
            return " ⇄ ".join(names)
        if len(names) > 4:
            names[2:-1] = ["…"]
        return " → ".join([*names, names[0]]) if len(names) > 1 else names[0]

    @property
    def last_step(self) -> int:
        return self.laps[-1].steps[-1]


def loop_runs(snapshot: Snapshot) -> list[LoopRunView]:
    """Every loop run in which a step ran, in the order that they began, outer before inner."""
    if not snapshot.loops:
        return []
    by_node: dict[str, list[int]] = defaultdict(list)
    for position, step in enumerate(snapshot.steps):
        if not step.ahead:
            by_node[step.node].append(position)
    by_head: dict[str, list[Loop]] = defaultdict(list)
    for loop in sorted(snapshot.loops, key=lambda loop: loop.waves[:1]):
        by_head[loop.head].append(loop)

    found, states = [], States(snapshot.input, snapshot.steps)
    for shape in snapshot.graph.loops:
        members = sorted((snapshot.steps[at].wave, at) for node in shape.nodes for at in by_node[node])
        for loop in by_head[shape.head]:
            if laps := _steps_by_lap(loop, members):
                found.append(_loop_run(snapshot, loop, shape, laps, states))
    return sorted(found, key=lambda loop_run: loop_run.laps[0].steps[0])


def _steps_by_lap(loop: Loop, members: list[tuple[int, int]]) -> dict[int, list[int]]:
    """The positions of each lap's steps, by the lap's number. In a fork the numbers need not start at 1.

    `members` has the wave and the position of every step of the loop's nodes, in any of its runs.
    """
    end = len(members) if loop.last_wave is None else bisect_left(members, (loop.last_wave + 1,))
    bounds = [*(bisect_left(members, (wave,)) for wave in loop.waves), end]
    spans = enumerate(pairwise(bounds), 1)
    return {number: [at for _, at in members[start:stop]] for number, (start, stop) in spans if start < stop}


def _loop_run(
    snapshot: Snapshot, loop: Loop, shape: LoopShape, laps: dict[int, list[int]], states: States
) -> LoopRunView:
    steps = [snapshot.steps[at] for lap in laps.values() for at in lap]
    routers = {edge.source for edge in snapshot.graph.edges if edge.kind == "route"}
    writes = dict.fromkeys(field for step in steps for field in (*step.writes, *own_changes(step)))
    condition_reads = dict.fromkeys(
        field for step in steps for field in (*step.condition_reads, *(step.reads if step.node in routers else ()))
    )
    # What the loop only reads counts too, because a parallel branch may be changing it.
    watched = [*(writes | condition_reads | dict.fromkeys(field for step in steps for field in step.reads))]
    nodes = [*dict.fromkeys(step.node for step in steps)]
    answered = {number for number, lap in laps.items() if any(snapshot.steps[at].answered for at in lap)}
    judged = [*_laps(laps, [_lap_start(snapshot, lap[0]) for lap in laps.values()], watched, states, answered)]
    declared = any(edge.kind == "exit_to" and edge.source == loop.head for edge in snapshot.graph.edges)
    has_exit = declared or loop.exit_to is not None
    mid_lap = snapshot.parent is not None and steps[0].wave > loop.waves[judged[0].number - 1]

    def live_fields() -> list[str]:
        state = states.before(judged[-1].steps[-1] + 1)
        touched = watched if snapshot.source == "wavetrail" else state  # Adapters cannot see every read.
        return [field for field in touched if records_live(state.get(field))]

    return LoopRunView(
        loop, shape, judged, nodes, [*writes], [*condition_reads], snapshot.source, has_exit, mid_lap, live_fields
    )


def _lap_start(snapshot: Snapshot, head: int) -> int:
    """The position of the step whose patch begins a lap, given the position of the loop head's step.

    A lap's `reset` is in the patch of its wave's first step, which may be outside the loop.
    """
    steps, first = snapshot.steps, head
    while first and steps[first - 1].wave == steps[head].wave:
        first -= 1
    return first if steps[first].preset else head


def _laps(
    laps: dict[int, list[int]], starts: list[int], watched: list[str], states: States, answered: set[int]
) -> Iterator[Lap]:
    marks: dict[str, int | str] = {}
    gained: dict[str, list[Any]] = {}
    gained_before = gained
    bounds = [*starts, laps[max(laps)][-1] + 1]
    for (number, steps), (start, stop) in zip(laps.items(), pairwise(bounds), strict=True):
        moves: dict[str, Move] = {}
        gained_earlier, gained_before, gained = gained_before, gained, {}
        rewritten: dict[str, tuple[Any, Any]] = {}
        for field in watched:
            ops = states.ops(field, start, stop)
            if not ops:
                continue
            if all(op["op"] == "add" and op["path"].count("/") > 1 for op in ops):
                gained[field] = [(op["path"], gist(op["value"])) for op in ops]
                again = gained[field] in (gained_before.get(field), gained_earlier.get(field))
                moves[field] = "repeated" if again else "grew"
                marks[field] = f"grew in lap {number}"
                continue
            old, new = states.field_before(start, field), states.field_before(stop, field)
            mark = _digest(new)
            if mark != _digest(old):
                moves[field] = "counted" if _counts(ops, old) else "changed"
                marks[field] = mark
                rewritten[field] = old.get(field), new.get(field)
        repeats = {field: [entry for _, entry in gained[field]] for field in gained if moves[field] == "repeated"}
        if repeats:  # An agent may also keep its pending call, id and all, in a field of its own.
            moves |= {field: "repeated" for field, (old, new) in rewritten.items() if _alike(field, old, new)}
        yield Lap(number, steps, moves, dict(marks), repeats, number in answered)


def _alike(field: str, old: Any, new: Any) -> bool:
    """Whether two values differ only in an id. The field may itself be an id, as `ToolCall.tool_id` is."""
    key = field.rpartition(".")[2]
    return bool(gist({"": None, key: old}) == gist({"": None, key: new}))


def _digest(value: Any) -> int:
    """A hash of some JSON, whatever the order of its keys. It is valid only within this process.

    A string remembers its hash, so an array's blocks and a text's pieces are read once, however many laps share them.
    """
    if type(value) is dict and len(value) <= _FEW_KEYS:
        return hash(frozenset((key, _digest(item)) for key, item in value.items()))
    if type(value) is list and {*map(type, value)} == {str}:
        return hash(tuple(value))
    return hash(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


def _counts(ops: list[Op], state: dict[str, Any]) -> bool:
    """Whether each operation moves a whole number by one, or adds to a meter of tokens, cost or time.

    A number that moves in any other way may be a score, an offset or a total, and those are progress.
    """
    for at, op in enumerate(ops):
        if at:
            state = patches.apply(state, [ops[at - 1]])
        try:
            old, new = patches.lookup(state, op["path"]), op.get("value")
        except LookupError:
            return False
        if type(old) not in (int, float) or not isinstance(new, int | float):
            return False
        ticks = type(old) is type(new) is int and abs(new - old) == 1
        if not (ticks or (new > old and any(word in op["path"].lower() for word in _METER_WORDS))):
            return False
    return True
