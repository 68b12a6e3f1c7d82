"""The detector for text that barely changes. It compares characters, so it needs no words and suits any script."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Sequence
from itertools import pairwise

from wavetrail.convergence.base import FieldDetector, State
from wavetrail.convergence.replies import text_of
from wavetrail.convergence.scores import exact


class Similar(FieldDetector):
    """Stops a loop after `patience` laps in a row that each left the text in `field` at least `ratio` the same.

    The ratio is the share of the two texts' characters that they have in common, in order. The field may also
    hold a message.
    """

    def __init__(self, field: str, *, ratio: float = 0.95, patience: int = 2) -> None:
        super().__init__(field, patience=patience)
        share = exact(ratio)
        if share is None or not 0 < share <= 1:
            raise ValueError(f"ratio is a share of the text, above 0 and at most 1, not {ratio!r}.")
        self.ratio = ratio
        self._slack = 1 - share

    @property
    def window(self) -> int:
        return self.patience + 1

    def reason(self, history: Sequence[State], fields: Collection[str]) -> str | None:
        values = self.recent(history)
        if values[-1] and text_of(values[-1]) is None:
            raise TypeError(
                f"Similar({self.field!r}) compares text, but the field holds a {type(values[-1]).__name__}. "
                "Use Repeating for a list that grows, Plateau for a score, or Unchanged for any value"
            )
        texts = [unicodedata.normalize("NFC", text) for value in values if (text := text_of(value)) is not None]
        if len(texts) < self.window:
            return None
        # The newest pair is the likeliest to differ, and spares the rest.
        return "converged" if all(self._alike(a, b) for a, b in pairwise(reversed(texts))) else None

    def _alike(self, a: str, b: str) -> bool:
        from rapidfuzz.distance import Indel

        edits = int(self._slack * (len(a) + len(b)))
        return Indel.distance(a, b, score_cutoff=edits) <= edits  # The cutoff is what makes long texts quick.
