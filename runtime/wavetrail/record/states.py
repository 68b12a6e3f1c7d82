"""The states that a list of steps went through, worked out when they are asked for.

To hold them all would take memory in the square of the steps for a list that keeps growing. So only some are
kept: one in every so many, and those that were asked for last. Neighbours share what their patch left alone.
One field can be followed by itself, which spares copying a long history to learn the value of a counter.
"""

from __future__ import annotations

from bisect import bisect_left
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
        self._fields: dict[str, _Versions] = {}

    def before(self, position: int) -> dict[str, Any]:
        """The state before a step, or with the number of steps, the last. `LookupError` if a patch does not fit."""
        return self._whole.after(position)

    def field_before(self, position: int, name: str) -> dict[str, Any]:
        """The same, cut down to one field. It is empty while the field is not set."""
        positions, ops = self._by_field[name]
        if name not in self._fields:
            first = {name: self._first[name]} if name in self._first else {}
            self._fields[name] = _Versions(first, [(op,) for op in ops])
        return self._fields[name].after(bisect_left(positions, position))

    def ops(self, name: str, start: int, stop: int) -> list[Op]:
        """What the steps from `start` up to `stop` did to a field."""
        positions, ops = self._by_field[name]
        return ops[bisect_left(positions, start) : bisect_left(positions, stop)]

    def inside(self, position: int) -> States:
        """The states of the subgraph that ran in a step."""
        step = self._steps[position]
        around = self.before(position if step.base is None else step.base)
        return States(patches.apply(around, step.opening) if step.opening else around, step.steps)

    @cached_property
    def _by_field(self) -> dict[str, tuple[list[int], list[Op]]]:
        """Each field's operations, and the positions of their steps."""
        found: dict[str, tuple[list[int], list[Op]]] = defaultdict(lambda: ([], []))
        for position, step in enumerate(self._steps):
            for op in step.patch:
                positions, ops = found[patches.split(op["path"])[0]]
                positions.append(position)
                ops.append(op)
        return found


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
