"""Find the parts of a secret that a text was cut through before the secret became known.

A long text is recorded in pieces (see `record.long_text`), and what is already recorded is searched one string at a
time. Such a search misses a secret that runs from one piece into the next, unless its parts are sought too. A part
of a few characters could stand anywhere by chance, so each part is also known by the edge of the piece that it is at.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

from wavetrail.record.masking.assignments import Span
from wavetrail.record.masking.index import SHORTEST_SOUGHT, Index

_EDGE = 24


class TextsInPieces:
    """The texts that one run has recorded in pieces, each as it last was."""

    def __init__(self, unmask: Callable[[str], str] = str) -> None:
        """`unmask` puts the secrets back in a text, so that a piece is still known after it has gained a mask."""
        self._texts: set[tuple[str, ...]] = set()
        self._unmask = unmask
        self.edges: dict[tuple[bool, str], int] = {}
        """The length of each short part, by whether it begins its piece, and by that piece's text at that edge."""

    def add(self, pieces: Sequence[str], grown_from: Sequence[str] = ()) -> None:
        self._texts.add(tuple(pieces))
        self._texts.discard(tuple(grown_from))

    def parts_of(self, secret: str) -> Iterator[str]:
        """The parts into which the ends of pieces divide `secret`, wherever they do. Short ones go into `edges`."""
        if not (texts := [*self._texts]):  # A copy, since another thread may add one.
            return
        index = Index()
        index.add(secret, always=True)
        for pieces in texts:
            bounds = [*accumulate(map(len, pieces), initial=0)]
            for start, end in index.find(text := "".join(pieces)):
                first, last = bisect_right(bounds, start) - 1, bisect_left(bounds, end)
                for a, b in pairwise(bounds[first : last + 1]) if last - first > 1 else ():
                    part = text[max(a, start) : min(b, end)]
                    if len(part.strip()) >= SHORTEST_SOUGHT:
                        yield part.strip()
                    elif part.strip():
                        self._note(part, self._unmask(text[a:b]), begins=a >= start)

    def _note(self, part: str, piece: str, *, begins: bool) -> None:
        if begins:  # The record may also hold the piece as it was before it had grown.
            self.edges |= {(True, piece[:length]): len(part) for length in range(len(part), _EDGE + 1)}
        else:
            self.edges[False, piece[-_EDGE:]] = len(part)

    def parts_in(self, piece: str) -> list[Span]:
        """Where short parts stand at the edges of a recorded text."""
        real, size = self._unmask(piece), len(piece)
        head, tail = self.edges.get((True, real[:_EDGE]), 0), self.edges.get((False, real[-_EDGE:]), 0)
        return [(a, b) for a, b in ((0, head), (size - tail, size)) if a < b]
