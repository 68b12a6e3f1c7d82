"""The states that a list of steps went through, worked out when they are asked for.

To hold them all would take memory in the square of the steps for a list that keeps growing. So only some are
kept: one in every so many, and those that were asked for last. Neighbours share what their patch left alone.
One field can be followed by itself, which spares copying a long history to learn the value of a counter.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wavetrail.record import patches

if TYPE_CHECKING:
    from wavetrail.record.models import Op, Step

_KEPT_EVERY = 128
_RECENT = 64


class States:
    def __init__(self, first: dict[str, Any], steps: Sequence[Step]) -> None:
        self._first, self._steps = first, steps
        self._whole = _Versions(first, [step.patch for step in steps])

    def before(self, position: int) -> dict[str, Any]:
        """The state before a step, or with the number of steps, the last. `LookupError` if a patch does not fit."""
        return self._whole.after(position)

    def field_before(self, position: int, name: str) -> dict[str, Any]:
        """The state before a step, cut down to one field. It is empty while the field is not set."""
        return self._field(name).before(position)

    def length_before(self, position: int, name: str) -> int | None:
        """How many items a field has before a step, or None if it is no list. The list is not rebuilt for that."""
        return self._field(name).length_before(position)

    def ops(self, name: str, start: int, stop: int) -> list[Op]:
        """What the steps from `start` up to `stop` did to a field."""
        return self._field(name).between(start, stop)

    def inside(self, position: int) -> States:
        """The states of the subgraph that ran in a step."""
        step = self._steps[position]
        around = self.before(position if step.base is None else step.base)
        return States(patches.apply(around, step.opening) if step.opening else around, step.steps)

    def _field(self, name: str) -> _Field:
        return self._fields.get(name) or _Field(name, self._first, [])

    @cached_property
    def _fields(self) -> dict[str, _Field]:
        found = defaultdict(list)
        for position, step in enumerate(self._steps):
            for op in step.patch:
                found[patches.split(op["path"])[0]].append((position, op))
        return {name: _Field(name, self._first, ops) for name, ops in found.items()}


class _Field:
    def __init__(self, name: str, first: dict[str, Any], ops: list[tuple[int, Op]]) -> None:
        """`ops` are the field's operations, each with the position of its step."""
        self._name = name
        self._positions, self._ops = [position for position, _ in ops], [op for _, op in ops]
        self._versions = _Versions({name: first[name]} if name in first else {}, [(op,) for op in self._ops])

    def before(self, position: int) -> dict[str, Any]:
        return self._versions.after(bisect_left(self._positions, position))

    def between(self, start: int, stop: int) -> list[Op]:
        return self._ops[bisect_left(self._positions, start) : bisect_left(self._positions, stop)]

    def length_before(self, position: int) -> int | None:
        done = bisect_left(self._positions, position)
        edited = self._edits[bisect_right(self._edits, done) - 1]
        value = self._versions.after(edited).get(self._name)
        return len(value) + done - edited if isinstance(value, list) else None

    @cached_property
    def _edits(self) -> list[int]:
        """How many operations were done at the start, and after each one that is no append."""
        end = f"{patches.pointer(self._name)}/-"
        return [0, *(done for done, op in enumerate(self._ops, 1) if op["path"] != end)]


class _Versions:
    def __init__(self, first: dict[str, Any], series: Sequence[Sequence[Op]]) -> None:
        self._series = series
        self._kept = [first]
        self._recent: dict[int, dict[str, Any]] = {}

    def after(self, position: int) -> dict[str, Any]:
        """The document after that many of the patches."""
        if (state := self._recent.get(position)) is not None:
            return state
        while (reached := (len(self._kept) - 1) * _KEPT_EVERY) + _KEPT_EVERY <= position:
            self._kept.append(self._onward(self._kept[-1], reached, reached + _KEPT_EVERY))
        start = position
        while start % _KEPT_EVERY and start not in self._recent:
            start -= 1
        state = self._recent[start] if start % _KEPT_EVERY else self._kept[start // _KEPT_EVERY]
        state = self._recent[position] = self._onward(state, start, position)
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]
        return state

    def _onward(self, state: dict[str, Any], start: int, end: int) -> dict[str, Any]:
        patch = [op for ops in self._series[start:end] for op in ops]
        return patches.apply(state, patch) if patch else state
