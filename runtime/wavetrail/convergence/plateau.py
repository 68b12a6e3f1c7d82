"""The detector for a score that has stopped improving. It is early stopping, as in training a model."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Literal

from wavetrail.convergence.base import FieldDetector, State
from wavetrail.convergence.scores import exact, read_score


class Plateau(FieldDetector):
    """Stops a loop once `patience` laps in a row have failed to beat the score before them by more than `delta`.

    Higher is better, unless `goal="min"`. The score may be a model's reply. Without a clear one, the loop goes on.
    """

    def __init__(self, field: str, *, delta: float = 0, goal: Literal["max", "min"] = "max", patience: int = 2) -> None:
        super().__init__(field, patience=patience)
        least = exact(delta)
        if least is None or least < 0:
            raise ValueError(f"delta is the gain that is too small to count, 0 or more, not {delta!r}.")
        if goal not in ("max", "min"):
            raise ValueError(f"goal is 'max' for a score or 'min' for a loss, not {goal!r}.")
        self.delta, self.goal = delta, goal
        self._least = least

    @property
    def window(self) -> int:
        return self.patience + 2

    def reason(self, history: Sequence[State], fields: Collection[str]) -> str | None:
        # The oldest may be from before the loop: a placeholder, or the score of some earlier work.
        scores = [score for value in self.recent(history)[1:] if (score := read_score(value, self.field))]
        if len(scores) <= self.patience:
            return None
        # Every score is put on the scale of the first, and a bare number is taken to be on it already.
        scale = next((score.out_of for score in scores if score.out_of), None)
        first, *later = (score.on(scale) for score in scores)
        gain = max(later) - first if self.goal == "max" else first - min(later)
        return "converged" if gain <= self._least else None
