"""What the engine knows of running on other machines: how a run is handed to an executor, and a step to a worker."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from wavetrail.errors import WavetrailError

if TYPE_CHECKING:
    from wavetrail.engine.addresses import ItemId
    from wavetrail.engine.executors import Host
    from wavetrail.engine.frames import Frame
    from wavetrail.engine.options import Options
    from wavetrail.engine.scheduler import Task
    from wavetrail.engine.steps import Step
    from wavetrail.engine.streams import Feed
    from wavetrail.graph.plan import Plan
    from wavetrail.otel.steps import StepRecord
    from wavetrail.run import Run


@dataclass(frozen=True, slots=True)
class Request:
    """A call of `run`, `resume` or `fork`, as data."""

    kind: Literal["run", "resume", "fork"]
    values: Mapping[str, Any]
    """The checked input, or the edit."""
    given: list[str] = field(default_factory=list)
    """The fields of the input that the caller passed."""
    answers: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""
    """The run that is resumed or forked."""
    step: int = 0


@runtime_checkable
class Executor(Protocol):
    async def execute(self, plan: Plan, options: Options, request: Request) -> Run:
        """Have the run done, and give or raise what a local run would."""


@dataclass(frozen=True, slots=True)
class Delegation:
    """Takes the place of an `Execution`, for a run that has an executor."""

    executor: Executor
    plan: Plan
    options: Options
    request: Request

    async def run(self, host: Host[Any], feed: Feed | None = None) -> Run:
        if feed:
            raise WavetrailError(
                "A run with an executor= cannot be streamed, since its steps run in other processes. Call run, and "
                "follow it in the dashboard or with wavetrail.load."
            )
        try:
            run: Run = await host.resolve(self.executor.execute(self.plan, self.options, self.request))
        except KeyboardInterrupt:
            await host.cancel()  # Gives the executor a moment to pass it on.
            raise
        return run


class Workers(Protocol):
    """Runs a run's steps in other processes. Subgraphs, joins, loops and limits stay with its driver."""

    has_left: bool
    """Whether this process has let go of the run, which then goes on in another and must not be ended here."""
    spent: float
    """The seconds of the run's time limit that had passed when this process took it."""

    def recorder_of(self, frame: Frame, task: Task, item: ItemId) -> Callable[..., StepRecord]:
        """What to call in the place of `Level.begin`."""

    async def run(self, step: Step) -> None:
        """Leave `step` as its own `run` would have."""
