"""What the steps of a run share, and what the steps of one graph in it share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wavetrail.engine.edits import EditedWave
    from wavetrail.engine.elsewhere import Workers
    from wavetrail.engine.options import Options
    from wavetrail.engine.pending import Kept
    from wavetrail.engine.steps import Step
    from wavetrail.engine.streams import Feed
    from wavetrail.graph.plan import Plan
    from wavetrail.graph.policies import Slots
    from wavetrail.otel.levels import Level
    from wavetrail.otel.recorder import Recorder
    from wavetrail.state.writes import Reducer

running: ContextVar[Step | None] = ContextVar("wavetrail_step", default=None)


@dataclass(slots=True)
class Shared:
    recorder: Recorder
    options: Options
    slots: Slots
    """The run's `concurrency`, across all its subgraphs."""
    feed: Feed | None
    run_inside: Callable[..., Awaitable[None]]
    """`subgraphs.run_inside`, which steps cannot import, since it runs steps."""
    kept: Kept | None = None
    workers: Workers | None = None


@dataclass(slots=True)
class Frame:
    """The run's own graph, or a subgraph in it."""

    run: Shared
    plan: Plan
    level: Level
    reducers: Mapping[str, Reducer]
    recorded: Mapping[str, Any]
    """The state as far as the record has it."""
    parent: Step | None = None
    """The step that runs it."""
    caller: Step | None = field(default_factory=running.get)
    """That, or the step of another run whose node started this one."""
    depth: int = 0
    edited: EditedWave | None = None

    def edits_in(self, wave: int) -> EditedWave | None:
        """The edits that came while this wave was unfinished, if any did."""
        return self.edited if self.edited and self.edited.wave == wave else None


class Failure(Exception):
    """A graph cannot go on."""

    def __init__(self, message: str, cause: BaseException, node: str | None = None) -> None:
        self.message, self.cause, self.node = message, cause, node


class Paused(BaseException):
    """A step waits for answers. It is no `Exception`, so that handlers, retries and fallbacks let it by."""

    def __init__(self, questions: dict[str, Any]) -> None:
        self.questions = questions
        """By id, a dict of the `question` and of what it `accepts`, which is an `Accepts` as JSON."""
