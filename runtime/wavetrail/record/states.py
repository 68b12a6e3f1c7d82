"""The states that a list of steps went through, worked out when they are asked for.

To hold them all would take memory in the square of the steps for a list that keeps growing. So only some are
kept: one in every so many, and those that were asked for last. Neighbours share what their patch left alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wavetrail.record import patches

if TYPE_CHECKING:
    from wavetrail.record.models import Step

_KEPT_EVERY = 128
_RECENT = 64


class States:
    def __init__(self, first: dict[str, Any], steps: Sequence[Step]) -> None:
        self._steps = steps
        self._kept = [first]
        self._recent: dict[int, dict[str, Any]] = {}

    def before(self, position: int) -> dict[str, Any]:
        """The state before a step, or with the number of steps, the last. `LookupError` if a patch does not fit."""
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

    def inside(self, position: int) -> States:
        """The states of the subgraph that ran in a step."""
        step = self._steps[position]
        around = self.before(position if step.base is None else step.base)
        return States(patches.apply(around, step.opening) if step.opening else around, step.steps)

    def _onward(self, state: dict[str, Any], start: int, end: int) -> dict[str, Any]:
        patch = [op for step in self._steps[start:end] for op in step.patch]
        return patches.apply(state, patch) if patch else state
