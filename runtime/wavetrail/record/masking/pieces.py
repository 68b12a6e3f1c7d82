"""Find the parts of a secret that a text was cut through before the secret became known.

A long text is recorded in pieces (see `record.long_text`), and what is already recorded is searched one string at a
time. Such a search misses a secret that runs from one piece into the next, unless its parts are sought too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from wavetrail.record.masking.index import Index


class TextsInPieces:
    """The texts that one run has recorded in pieces, each as it last was."""

    def __init__(self) -> None:
        self._texts: set[tuple[str, ...]] = set()

    def add(self, pieces: Sequence[str], grown_from: Sequence[str] = ()) -> None:
        self._texts.add(tuple(pieces))
        self._texts.discard(tuple(grown_from))

    def parts_of(self, secret: str) -> Iterator[str]:
        """The parts into which the ends of pieces divide `secret`, wherever they do."""
        if not (texts := [*self._texts]):  # A copy, since another thread may add one.
            return
        index = Index()
        index.add(secret, always=True)
        for pieces in texts:
            for start, end in index.find(text := "".join(pieces)):
                if cuts := [cut for cut in accumulate(map(len, pieces)) if start < cut < end]:
                    yield from (text[a:b].strip() for a, b in pairwise([start, *cuts, end]))
