"""The default detector: it stops only what has not moved at all, or has moved in a circle."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from operator import itemgetter
from typing import Any, Final

from wavetrail.convergence.base import Detector, State, check_patience, field_list
from wavetrail.convergence.outgrown import OutgrownText
from wavetrail.record.live import holds_live
from wavetrail.state.values import MISSING, SCALARS, same

LONGEST_CYCLE: Final = 16


class Unchanged(Detector):
    """Stops a loop after `patience` laps in a row that left the state as they found it (`converged`), or
    once it has gone `patience` times round a cycle of several states (`oscillating`).

    It looks at the fields in `watch`, or else at those that the loop reads or writes, less those in `ignore`.
    If one of them holds a live object, such as a queue, it lets the loop go on: that object may be changing unseen.
    """

    def __init__(
        self, *, watch: str | Iterable[str] | None = None, ignore: str | Iterable[str] = (), patience: int = 2
    ) -> None:
        self.watch = None if watch is None else field_list(watch)
        if self.watch == ():
            raise ValueError("watch= names no field. Name some, or leave it out to watch all that the loop touches.")
        self.ignore = field_list(ignore)
        self.patience = check_patience(patience)

    def __repr__(self) -> str:
        return f"Unchanged(watch={self.watch}, ignore={self.ignore}, patience={self.patience})"

    @property
    def window(self) -> int:
        return LONGEST_CYCLE * self.patience + 1

    def looks_at(self, fields: Collection[str]) -> Collection[str]:
        return self.watch or fields

    def reason(self, history: Sequence[State], fields: Collection[str]) -> str | None:
        reason = self.visible_reason(history, fields)
        return None if reason and holds_live([*map(history[-1].get, self._watched(fields))]) else reason

    def _watched(self, fields: Collection[str]) -> Collection[str]:
        watched = self.watch or fields
        return [field for field in watched if field not in self.ignore] if self.ignore else watched

    def visible_reason(self, history: Sequence[State], fields: Collection[str]) -> str | None:
        """The verdict on the recorded values alone, as if no live object could change."""
        longest = min((len(history) - 1) // self.patience, LONGEST_CYCLE)
        if longest < 1:
            return None
        now, watched = history[-1], self._watched(fields)
        if self.watch and not any(field in now for field in self.watch):
            return None  # A field that is misspelt, or not yet written, would otherwise look settled.

        # A cycle ends on the state that it began with. One look at a counter rules out most.
        earlier = history[~longest:-1]
        for field in watched:
            try:
                value = now[field]  # NaN equals nothing, and yet it may stand still.
                if type(value) in SCALARS and value == value and value not in map(itemgetter(field), earlier):
                    return None
            except Exception:  # The field was missing, or held something like an array, which `==` cannot judge.
                continue
        return self._cycle(history, watched, longest)

    def _cycle(self, history: Sequence[State], watched: Collection[str], longest: int) -> str | None:
        def repeats(back: int, period: int) -> bool:
            later, earlier = history[-1 - back], history[-1 - back - period]
            return all(_same(later.get(field, MISSING), earlier.get(field, MISSING)) for field in watched)

        for period in range(1, longest + 1):
            if all(repeats(back, period) for back in range(period * (self.patience - 1) + 1)):
                return "converged" if period == 1 else "oscillating"
        return None


def _same(a: Any, b: Any) -> bool:
    if type(b) is OutgrownText:
        a, b = b, a
    return bool(a == b) if type(a) is OutgrownText else same(a, b)
