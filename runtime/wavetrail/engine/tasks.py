"""What passes between the scheduler and the steps: a `Task` goes out, and an `Outcome` comes back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from wavetrail.graph.parts import Edge
from wavetrail.graph.plan import PlannedNode
from wavetrail.record.events import StepFacts
from wavetrail.state.state import State
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Change, Write


@dataclass(slots=True)
class Task:
    """A node that is due in a wave."""

    planned: PlannedNode
    wave: int
    lap: int
    state: State
    """The state as the wave began."""
    causes: dict[int, int]
    """The positions of the steps that led directly to the task, each with its lineage (see `conflicts`)."""
    first_item: int = 0
    """For a fork from the middle of a fan-out, the position of the first item that is left."""
    so_far: State | None = None
    """For such a fork, the state after the items before that one."""

    @property
    def after(self) -> list[int]:
        """The causes' positions in the run's own record. A fork's causes in its parent count from below 0."""
        steps = sorted(self.causes)
        return [step for step in steps if step >= 0] if steps and steps[0] < 0 else steps


@dataclass(slots=True)
class Outcome:
    """What a step did. One that failed or paused has its `error`, and no writes."""

    reads: Sequence[str] = ()
    writes: Sequence[Write] = ()
    condition_reads: Sequence[str] = ()
    taken: Sequence[Edge] = ()
    decided: bool = False
    """Whether the step's edges were tested."""
    applied: tuple[State, State, list[Change]] | None = None
    """The states before and after the writes, and the changes, if testing the conditions has worked those out."""
    error: BaseException | None = None
    explanation: str = ""
    """Why the step failed, in words that name the node."""
    end_ns: int = 0
    facts: StepFacts = field(default_factory=StepFacts)
    """What the record notes besides, such as its attempts and whether it got a person's answer."""
    subgraph: SubgraphOutcome | None = None
    before_edit: int | None = None
    """If the step had finished before the run was resumed with an edit, the number of the first such edit."""

    @property
    def status(self) -> str:
        return "ok" if self.error is None else "paused" if isinstance(self.error, Paused) else "error"

    @property
    def stop(self) -> str | None:
        """Why the step's subgraph was stopped, if it was."""
        return self.subgraph.stop if self.subgraph else None

    def updates(self) -> dict[str, Any]:
        """What the step wrote, by field. Several lists for one reducer are shown as one."""
        found: dict[str, Any] = {}
        for write in self.writes:
            goes_on = write.fed and type(write.value) is type(found.get(write.field)) is list
            found[write.field] = found[write.field] + write.value if goes_on else write.value
        return {name: value for name, value in found.items() if value is not MISSING}


@dataclass(frozen=True, slots=True)
class SubgraphOutcome:
    """How a step's subgraph ended."""

    stop: str | None = None
    """Why the subgraph was stopped, if it was."""
    stalled_loop: str | None = None
    """The `stalled_loop` of the subgraph's scheduler."""


class Failure(Exception):
    """A graph cannot go on. `message` names the node and the fix, and `cause` is what was raised."""

    def __init__(self, message: str, cause: BaseException, node: str | None = None) -> None:
        self.message, self.cause, self.node = message, cause, node


class Paused(BaseException):
    """A step waits for answers. It is no `Exception`, so that handlers, retries and fallbacks let it by."""

    def __init__(self, questions: dict[str, Any]) -> None:
        self.questions = questions
        """By id, each a `record.models.Question` without its id, and with real values."""
