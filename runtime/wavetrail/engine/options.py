"""The options of a run, and the checks on what a run is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, runtime_checkable

from wavetrail.errors import WavetrailError
from wavetrail.graph.arguments import takes
from wavetrail.graph.plan import Plan
from wavetrail.run import Run
from wavetrail.state.values import Kind, attributes, kind_of
from wavetrail.stores import is_run_id

OnNode: TypeAlias = Callable[[int, str, dict[str, Any], dict[str, Any]], object]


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
    """The id of the run to resume or fork."""
    step: int = 0


@runtime_checkable
class Cluster(Protocol):
    """What `executor=` takes: a service that runs a whole graph on other machines."""

    async def execute(self, plan: Plan, options: Options, request: Request) -> Run:
        """Run the request on the cluster. Gives the `Run`, or raises, as a local run would."""


class RunOptions(TypedDict, total=False):
    """The keywords of `Graph.run`, for editors and type checkers. `Options` says what each does."""

    max_waves: int | None
    timeout: float | None
    concurrency: int
    on_node: OnNode | None
    tags: Mapping[str, Any] | None
    context: Any
    store: str | Path | None
    run_id: str | None
    executor: Cluster | None


@dataclass(frozen=True, slots=True)
class Options:
    max_waves: int | None = None
    """Fail the run rather than go past this wave. It takes the place of the fuse of 100 laps."""
    timeout: float | None = None
    """Fail the run after this many seconds, even if a node hangs."""
    concurrency: int = 32
    """How many steps may run at once."""
    on_node: OnNode | None = None
    """Called with the wave, the node, and the states before and after, as each step's update is applied."""
    tags: Mapping[str, Any] | None = None
    """Recorded with the run, to find it by."""
    context: Any = None
    """Clients and keys, which nodes get from `current().context`. It is never recorded."""
    store: str | Path | None = None
    """A folder, a `postgresql://` or `redis://` address, `memory` or `off`."""
    run_id: str | None = None
    """The run's id. A request that repeats one gets the run that the first began."""
    executor: Cluster | None = None
    """A `wavetrail.temporal.Temporal`, to run on its workers rather than in this process."""

    def __post_init__(self) -> None:
        for name, count in (("max_waves", self.max_waves), ("concurrency", self.concurrency)):
            if (count is not None or name == "concurrency") and (not isinstance(count, int) or count < 1):
                raise WavetrailError(f"{name} must be a whole number, 1 or more, not {count!r}.")
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and 0 < self.timeout < 1e9):
            raise WavetrailError(f"timeout must be a number of seconds above 0, or None, not {self.timeout!r}.")
        if self.on_node is not None and not takes(self.on_node, 4):
            raise WavetrailError("on_node must be a function fn(wave, name, before, after).")
        if self.run_id is not None and not (isinstance(self.run_id, str) and is_run_id(self.run_id)):
            raise WavetrailError(f"run_id takes up to 128 letters, digits, '_', '-' and '.', not {self.run_id!r:.200}.")
        if self.executor is not None and (isinstance(self.executor, type) or not isinstance(self.executor, Cluster)):
            raise WavetrailError("executor must be a wavetrail.temporal.Temporal, such as Temporal('localhost:7233').")
        if self.tags is not None and not isinstance(self.tags, Mapping):
            raise WavetrailError(f"tags must be a dict, such as {{'user': 'ada'}}, not {self.tags!r}.")


def as_options(given: RunOptions) -> Options:
    for name in given.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"A run has no option {name!r}. Its options are {', '.join(RunOptions.__annotations__)}.")
    return Options(**given)


def as_state(given: Any) -> Mapping[str, Any]:
    """A run's input, as a mapping of fields."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if kind_of(type(given)) is not Kind.OBJECT:
            raise WavetrailError(
                f"A run's input must be a dict of fields, such as {{'task': value}}, not a {type(given).__name__}."
            )
        return attributes(given)
    for name in given:
        if not isinstance(name, str):
            raise WavetrailError(f"The input has a field named {name!r}. The names of fields must be text.")
    return given
