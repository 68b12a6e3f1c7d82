"""Judge one run of a loop, lap by lap. The engine, `laps` and the adapters all stop loops through this."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence

from wavetrail.convergence.base import FUSE_LAPS, Detector, State
from wavetrail.convergence.outgrown import shrink_outgrown
from wavetrail.convergence.unchanged import Unchanged


class LoopMonitor:
    """Counts a loop's laps, and keeps as many of their states as its detectors look at."""

    __slots__ = ("_answered_lap", "_shrinks_texts", "detectors", "history", "laps", "max_laps")

    def __init__(self, detectors: Sequence[Detector], max_laps: int | None = None) -> None:
        self.detectors, self.max_laps = detectors, max_laps
        self.laps = self._answered_lap = 0
        self.history: deque[State] = deque(maxlen=max((detector.window for detector in detectors), default=1) - 1)
        """The state at the start of each recent lap. Nothing may edit those."""
        self._shrinks_texts = all(type(detector) is Unchanged for detector in detectors)
        """Other detectors need real strings."""

    def copy(self) -> LoopMonitor:
        twin = LoopMonitor(self.detectors, self.max_laps)
        twin.laps, twin._answered_lap, twin.history = self.laps, self._answered_lap, self.history.copy()
        return twin

    def begin_lap(self, state: State) -> None:
        self.laps += 1
        if self._shrinks_texts and self.history:
            shrink_outgrown(self.history, state)
        self.history.append(state)

    def note_answer(self) -> None:
        """A person has answered in this lap. That is progress, so the default detector and the fuse count afresh."""
        self._answered_lap = self.laps

    def verdict(self, state: State, fields: Collection[str]) -> str | None:
        """Why another lap should not start from `state`, if it should not. `fields` are those that the loop touches."""
        history = [*self.history, state]
        for detector in self.detectors:
            states = history
            if self._answered_lap and isinstance(detector, Unchanged) and not detector.watch:
                states = history[self._answered_lap - self.laps - 1 :]
            if reason := detector.reason(states, fields):
                return reason
        return "max_laps" if self.max_laps is not None and self.laps >= self.max_laps else None

    @property
    def blows_fuse(self) -> bool:
        """Whether the loop has no limit of its own, and has used all the laps that it gets without an answer."""
        return self.max_laps is None and self.laps - self._answered_lap >= FUSE_LAPS
