"""What the Recorder remembers of each graph that is running, and of each step in it that has yet to end."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.context import Context

from wavetrail.record.active import ActiveStep
from wavetrail.record.differ import StateDiffer
from wavetrail.record.events import Json
from wavetrail.record.journal import Loops
from wavetrail.record.large_updates import LargeUpdates
from wavetrail.record.sinks import RecordedStep


@dataclass(slots=True, eq=False)
class Scope:
    """The run's own graph, or one run of a subgraph."""

    name: str
    shape: Json
    differ: StateDiffer
    values: dict[str, Any]
    """The real values that the differ has seen last. A subgraph need not encode again those that it starts with."""
    context: Context
    """The context in which its steps' spans open."""
    within: bytes = b""
    """The id of the step that runs it."""
    step_count: int = 0
    open_steps: dict[str, OpenStep] = field(default_factory=dict)
    unrouted: dict[str, RecordedStep] = field(default_factory=dict)
    """The steps that have ended, but whose edges are not known yet."""
    loops: Loops = field(default_factory=Loops)
    large_updates: LargeUpdates = field(default_factory=LargeUpdates)
    opening: Mapping[str, Any] = field(default_factory=dict)
    """For a subgraph, how it began: its `base` and `opening`, and its `graph` unless that was declared."""

    def outline(self) -> Json:
        """What the span of a subgraph's step says of the subgraph, so that the run can be rebuilt from its trace."""
        return {"name": self.name, "step_count": self.step_count, **self.opening, "loops": self.loops.as_json()}


@dataclass(slots=True, eq=False)
class OpenStep:
    """A step that has started and has not ended."""

    active: ActiveStep
    scope: Scope
    entry: Json
    """The `record.models.Step` so far. Only the Recorder writes to it."""
    failed_ns: tuple[int, ...] = ()
    inside: Scope | None = None
    spans: list[Json] | None = None
    """The spans that have ended inside it. They have lines of their own in the journal, so `entry` lacks them."""
