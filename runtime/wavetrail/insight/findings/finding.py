"""What every check reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal["stalled_loop", "idle_loop", "lap_limit", "stale_exit", "dead_end", "overlap"]


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that went wrong in a run. Both sentences are plain text, with names and code in backticks."""

    kind: Kind
    what: str
    """One sentence on what happened, which names the nodes and fields."""
    fix: str
    """One sentence on what to do, with the line to add."""
    step: int | None = None
    """The position of the step that shows it best."""
    nodes: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        """What happened, then the fix."""
        return f"{self.what} {self.fix}"

    def __str__(self) -> str:
        return self.message
