"""The detector for a list that keeps gaining the same entries under new ids.

It reads a lap as the `idle_loop` finding does, by the gist of what the lap's patch adds, so the advice of that
finding works. Of a list that only grows, only the new entries are encoded.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, Final

from wavetrail.convergence.base import FieldDetector, State
from wavetrail.convergence.entries import gist
from wavetrail.record import patches
from wavetrail.record.encoder import Encoder
from wavetrail.record.masking import Masker
from wavetrail.state.values import Kind, kind_of, same

LOOK_BACK: Final = 2
"""An agent may go back and forth between two calls. Any further back, and rerunning its tests would be a stall."""

_DEEPEST_OPENED: Final = 6


class Repeating(FieldDetector):
    """Stops a loop after `patience` laps in a row that added to `field` only what one of the two laps before did.

    Entries may be dicts or message objects. Their ids and token counts do not tell them apart, but a tool call's
    arguments and its answer do. A lap that adds nothing counts only beside one that repeats.
    """

    @property
    def window(self) -> int:
        return self.patience + LOOK_BACK + 1

    def reason(self, history: Sequence[State], fields: Collection[str]) -> str | None:
        encoder = Encoder(Masker())
        gains = [_gain(old, new, encoder) for old, new in pairwise(self.recent(history))]
        if len(gains) <= self.patience or not any(gains[-self.patience :]):
            return None
        for lap in range(len(gains) - self.patience, len(gains)):
            gain = gains[lap]
            if gain is None or (gain and gain not in gains[max(lap - LOOK_BACK, 0) : lap]):
                return None
        return "converged"


def _gain(old: Any, new: Any, encoder: Encoder) -> list[tuple[str, Any]] | None:
    """Where each entry was added, and its gist. None if the value was rewritten. Trimming a history is neither."""
    if isinstance(new, list | tuple) and isinstance(old := () if old is None else old, list | tuple):
        shortest = min(len(old), len(new))
        kept = next((at for at in range(shortest) if not same(old[at], new[at])), shortest)
        old, new = list(old[kept:]), list(new[kept:])
    patch = patches.diff(encoder.encode(_opened(old)), encoder.encode(_opened(new)), "")
    if any(op["op"] == "replace" for op in patch):
        return None
    return [(op["path"], gist(op["value"])) for op in patch if op["op"] == "add"]


def _opened(value: Any, depth: int = _DEEPEST_OPENED) -> Any:
    """`value` with the instances of plain classes as dicts. The record would have only the names of their classes."""
    cls: Any = type(value)
    if not depth:
        return value
    if cls is list:
        return [_opened(item, depth - 1) for item in value]
    if cls is dict:
        return {key: _opened(item, depth - 1) for key, item in value.items()}
    # A class with a `__new__` of its own, as a string or an exception has, holds more than its attributes.
    if kind_of(cls) is Kind.SHARED and cls.__new__ is object.__new__ and getattr(value, "__dict__", None):
        return _opened({"$class": cls.__qualname__, **vars(value)}, depth)
    return value
