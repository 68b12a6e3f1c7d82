"""One run of a loop in a graph, from entering it to leaving it. An inner loop has a run for each time it is entered."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from wavetrail.convergence.monitor import LoopMonitor
from wavetrail.errors import RuleError
from wavetrail.graph.plan import Loop
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Write


@dataclass(slots=True, eq=False)
class LoopRun:
    loop: Loop
    number: int
    """How many loop runs the graph had begun before this one."""
    monitor: LoopMonitor
    lap_wave: int = 0
    """The wave in which the latest lap began."""
    last_wave: int = 0
    resets: list[Write] = field(default_factory=list)
    """The writes that put the fields of `reset=` back to what they were when the loop was entered."""
    fields: set[str] = field(default_factory=set)
    """The fields that the loop's steps have read or written."""
    condition_reads: set[str] = field(default_factory=set)
    tails: dict[int, int] = field(default_factory=dict)
    """The loop's steps that no later one follows from, each with its lineage. The next lap comes after all of them."""
    is_cut_short: bool = False
    """Whether a subgraph or an inner loop was stopped in the latest lap, with nowhere to go."""

    def copy(self) -> LoopRun:
        own = {name: getattr(self, name).copy() for name in ("monitor", "fields", "condition_reads", "tails")}
        return replace(self, **own)

    def begin_lap(self, state: Mapping[str, Any], wave: int) -> list[Write]:
        """Count a lap, and give the writes of `reset=`. Detectors compare what laps left, so they see none of those."""
        self.lap_wave, self.is_cut_short = wave, False
        self.monitor.begin_lap(state)
        if self.monitor.laps > 1:
            return self.resets
        self.resets = [Write(name, state.get(name, MISSING)) for name in self.loop.rules.reset]
        return []

    def verdict(self, state: Mapping[str, Any]) -> str | None:
        """Why the lap that is due should not start, if it should not."""
        try:
            return self.monitor.verdict(state, self.fields)
        except Exception as error:
            raise RuleError(
                f"converge= of the loop {self.loop} raised {type(error).__name__}: {error}. It is called "
                "with the states before and after each lap, and the first of those is from before the loop."
            ) from error

    def why_stopped(self, reason: str) -> str:
        """The warning about a loop that was stopped and has nowhere to go."""
        cause, more = {
            "max_laps": ("reached max_laps", "raise max_laps"),
            "oscillating": ("was going round the same states", "pass converge=None"),
        }.get(reason, ("converged", "pass converge=None"))
        return (
            f"the loop {self.loop} {cause} in lap {self.monitor.laps}, so nothing after it ran. To go on from there, "
            f"add set_loop({self.loop.head!r}, exit_to=…). To allow more laps, {more}."
        )

    def why_fused(self) -> str:
        """The start of the error about a loop that has gone on for too long."""
        read = ", ".join(map(repr, sorted(self.condition_reads)))
        conditions = f"Its conditions read {read}." if read else "Its conditions read no field."
        return f"The loop {self.loop} has gone round {self.monitor.laps} times without ending. {conditions}"
