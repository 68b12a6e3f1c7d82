"""Keep the earlier versions of a growing text without keeping a copy of each.

The default detector looks 32 laps back. To hold that many versions of a long text takes 32 times its memory, and makes
each append slow, since the new version can never reuse the memory of the last.
"""

from __future__ import annotations

from collections.abc import MutableSequence
from typing import Final

from wavetrail.convergence.base import State

_LONG: Final = 16_384


class OutgrownText:
    """A text that a later lap has appended to, held as what it added to the version before. It equals that text."""

    __slots__ = ("_added", "_earlier", "_length")

    def __init__(self, text: str, earlier: OutgrownText | None) -> None:
        """`text` has to begin with `earlier`."""
        self._earlier, self._length = earlier, len(text)
        self._added = text[len(earlier or "") :]

    def __len__(self) -> int:
        return self._length

    def __str__(self) -> str:
        versions = [self]
        while earlier := versions[-1]._earlier:
            versions.append(earlier)
        return "".join(version._added for version in reversed(versions))

    def __eq__(self, other: object) -> bool:
        if type(other) is not str and type(other) is not OutgrownText:
            return False
        return other is self or (len(other) == self._length and str(other) == str(self))


def shrink_outgrown(history: MutableSequence[State], state: State) -> None:
    """Put an `OutgrownText` in `history` for each long text that `state`, which follows it, has appended to."""
    for field, old in history[-1].items():
        if type(old) is not str or len(old) < _LONG:
            continue
        if type(new := state.get(field)) is str and len(new) > len(old) and new.startswith(old):
            first = len(history) - 1
            while first and history[first - 1].get(field) is old:
                first -= 1
            earlier = history[first - 1].get(field) if first else None
            outgrown = OutgrownText(old, earlier if type(earlier) is OutgrownText else None)
            for at in range(first, len(history)):
                history[at] = {**history[at], field: outgrown}
