"""The `Finding` that every check reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "stalled_loop",
    "idle_loop",
    "lap_limit",
    "stale_exit",
    "dead_end",
    "overlap",
    "sibling_read",
    "lost_write",
    "degraded",
    "barrier_wait",
]


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that went wrong in a run. Both sentences are plain text, with names and code in backticks."""

    kind: Kind
    what: str
    """One sentence on what happened, which names the nodes and fields."""
    fix: str
    """One sentence on what to do, with the line to add."""
    step: int | None = None
    """The `Visit.index` of the step that shows the finding best. For the run's own steps, that is their position."""
    nodes: tuple[str, ...] = ()
    inner_name: str = ""
    """For a step in a subgraph, its name, such as `4.1`."""

    @property
    def message(self) -> str:
        """What happened, then the fix."""
        return f"{self.what} {self.fix}"

    @property
    def step_name(self) -> str | None:
        """The step as users name it, as in `wavetrail show --step 4.1`."""
        return None if self.step is None else self.inner_name or str(self.step)

    def __str__(self) -> str:
        return self.message
