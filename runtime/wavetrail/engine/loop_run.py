"""One stay in a loop: its laps, and whether there may be another."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

from wavetrail.convergence import FUSE_LAPS, Unchanged
from wavetrail.errors import RuleError
from wavetrail.graph.plan import Loop
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Write


class Stay:
    __slots__ = (
        "_detectors",
        "answered_lap",
        "condition_reads",
        "fields",
        "history",
        "index",
        "lap_wave",
        "laps",
        "last_wave",
        "loop",
        "resets",
        "tails",
    )

    def __init__(self, loop: Loop, index: int) -> None:
        self.loop = loop
        self.index = index
        self.laps = 0
        self.answered_lap = 0
        """The latest lap in which a step got a person's answer, or 0."""
        self.lap_wave = self.last_wave = 0
        self.resets: list[Write] = []
        self.fields: set[str] = set()
        """Those that its steps have read or written."""
        self.condition_reads: set[str] = set()
        self.tails: dict[int, int] = {}
        """The lineage of each of its steps that no later one follows from. The next lap comes after them."""
        self._detectors = loop.rules.detectors
        window = max((detector.window for detector in loop.rules.detectors), default=1)
        self.history: deque[Mapping[str, Any]] = deque(maxlen=window - 1)

    def __copy__(self) -> Stay:
        twin = object.__new__(Stay)
        for name in self.__slots__:
            part = getattr(self, name)
            setattr(twin, name, part.copy() if isinstance(part, set | dict | deque) else part)
        return twin

    def begin_lap(self, state: Mapping[str, Any], wave: int) -> list[Write]:
        """Gives the writes of `reset`. Detectors compare laps by what they left, so they see none of them."""
        self.laps, self.lap_wave = self.laps + 1, wave
        self.history.append(state)
        if self.laps > 1:
            return self.resets
        self.resets = [Write(field, state.get(field, MISSING)) for field in self.loop.rules.reset]
        return []

    def verdict(self, state: Mapping[str, Any]) -> str | None:
        """Why the lap that is due should not start, if it should not."""
        rules = self.loop.rules
        history = [*self.history, state]
        for detector in self._detectors:
            states = history
            if self.answered_lap and isinstance(detector, Unchanged) and not detector.watch:
                states = history[self.answered_lap - self.laps - 1 :]  # An answer is progress: count from there.
            try:
                if reason := detector.reason(states, self.fields):
                    return reason
            except Exception as error:
                raise RuleError(
                    f"converge= of the loop {self.loop} raised {type(error).__name__}: {error}. It is called "
                    "with the states before and after each lap, and the first of those is from before the loop."
                ) from error
        return "max_laps" if rules.max_laps is not None and self.laps >= rules.max_laps else None

    @property
    def blows_fuse(self) -> bool:
        """Whether it has no limit of its own, and has used all the laps that it gets without a person's answer."""
        return self.laps - self.answered_lap >= FUSE_LAPS and self.loop.rules.max_laps is None

    def why_stopped(self, reason: str) -> str:
        """For the warning about a loop that was stopped and has nowhere to go."""
        head = self.loop.head
        cause, more = {
            "max_laps": ("reached max_laps", "raise max_laps"),
            "oscillating": ("was going round the same states", "pass converge=None"),
        }.get(reason, ("converged", "pass converge=None"))
        return (
            f"the loop {self.loop} {cause} in lap {self.laps}, so nothing after it ran. To go on from there, "
            f"add set_loop({head!r}, exit_to=…). To allow more laps, {more}."
        )

    def why_fused(self) -> str:
        read = ", ".join(map(repr, sorted(self.condition_reads)))
        conditions = f"Its conditions read {read}." if read else "Its conditions read no field."
        return f"The loop {self.loop} has gone round {self.laps} times without ending. {conditions}"
