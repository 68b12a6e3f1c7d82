"""What a running workflow tells its `Recorder`. The engine, the adapters and Temporal's workers all send these.

Events are immutable, and hold real values: the Recorder diffs, masks and encodes them, once. A step is named by its
span id. A scope is the run's own graph, named `TOP`, or one run of a subgraph, named by whoever starts it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, NamedTuple, TypeAlias, TypedDict

from wavetrail.state.writes import Change

Json: TypeAlias = dict[str, Any]

TOP: Final = ""


class StepFacts(TypedDict, total=False):
    """What only some steps have. `record.models.Step` says what each means. None of them holds an unmasked value."""

    item: int
    item_id: int | str | None
    queued_ns: int
    ahead: bool
    attempts: int
    degraded: str
    answered: bool
    sets: list[str]
    preset: dict[str, str]
    last: bool
    stopped: bool
    after_stall: str
    # An adapter may learn these only when the step ends.
    wave: int
    after: Sequence[int]
    # A resumed run carries these over from its record.
    start_ns: int
    errors: list[Json]


NO_FACTS: Final = StepFacts()


class EarlierRecord(NamedTuple):
    """The stored record that a resumed run goes on from. Its JSON is masked already."""

    record: Json
    steps: list[Json]
    """The settled steps, which stay in the record."""
    state: Json
    """The recorded state after those steps."""
    results: list[Json]
    """The results of the unfinished wave that the run may use."""
    secrets: Mapping[str, str]
    """The real values of the record's masks."""
    objects: Mapping[int, Any]
    """The plain objects that were restored, by their numbers."""
    wave: int
    """The unfinished wave."""
    edit: Mapping[str, Any]
    """The fields that the caller sets, with their real values."""
    subgraphs: Mapping[str, int | None]
    """The wave that each subgraph had reached when the edit came."""


class RunStarted(NamedTuple):
    """A run begins, or goes on from `earlier`."""

    name: str
    shape: Json
    """The graph, as a `record.models.Shape`."""
    state: Mapping[str, Any]
    """The input. On resuming, the real values of the fields that are as `earlier` recorded them."""
    source: str = "wavetrail"
    """What runs the workflow. Any other source is only being watched, and cannot be resumed."""
    id: str | None = None
    tags: Mapping[str, Any] | None = None
    context: Any = None
    """The run's clients and keys. Only their secrets are noted."""
    answers: Mapping[str, Any] | None = None
    parent: Mapping[str, Any] | None = None
    """For a fork, a `record.models.Parent` with real values."""
    lineage: Iterable[tuple[Json, Mapping[str, str]]] = ()
    """The record and the secrets of each run that a fork descends from. Its state may hold those under any name."""
    earlier: EarlierRecord | None = None
    session: str | None = None
    """The workflow's own id for the chat that the run belongs to, such as LangGraph's `thread_id`."""
    user: str | None = None


class StepStarted(NamedTuple):
    """A node begins to run."""

    scope: str
    node: str
    wave: int
    lap: int
    after: Sequence[int]
    """The positions, within the scope, of the steps that led directly to this one."""
    facts: StepFacts = NO_FACTS
    id: str | None = None
    """The step's span id, if that is settled already."""
    was_sent: bool = False
    """Whether its span was sent before the run was resumed, and so must not be sent again."""


class AttemptFailed(NamedTuple):
    """An attempt at a step raised `error`."""

    step: str
    error: BaseException
    traceback: str | None = None
    """The traceback, if the error was raised in another process."""


class SpanEnded(NamedTuple):
    """A span inside a step has ended, such as a model call."""

    step: str
    """The step's id, or "" for a workflow's own body. The step may have ended: what it spent still counts."""
    span: Json
    """A `record.models.Span`, with real values for `tools`, `reply`, `arguments` and `result`, and with `messages` in
    place of its `prompt`. Messages are as `agents.messages.as_message` gives them."""
    place: Json = {}  # noqa: RUF012 (it is never changed)
    """The step's `node`, `wave` and `item`, which the span is given if the record no longer lists that step."""


class StepFinished(NamedTuple):
    """A step has succeeded, but has to wait for its wave. It is written down in case that wave never ends."""

    step: str
    update: Mapping[str, Any]
    end_ns: int
    facts: StepFacts = NO_FACTS
    result: Json | None = None
    """The rest of a `record.models.Result`, if a resumed run can use the step's result in place of running it."""


class StepEnded(NamedTuple):
    """A step takes its place in its scope. Steps are listed in the order of these events."""

    step: str
    status: str
    end_ns: int | None = None
    """None for now."""
    changes: Sequence[Change] = ()
    reads: Sequence[str] = ()
    writes: Sequence[str] | None = ()
    """None for the fields that changed."""
    condition_reads: Sequence[str] = ()
    edges: Sequence[int] | None = ()
    """The edges that it took. None if `EdgesTaken` will tell them."""
    facts: StepFacts = NO_FACTS
    unapplied: Mapping[str, Any] | None = None
    """What it wrote, if that never reached the state."""


class EdgesTaken(NamedTuple):
    """The edges of a step that ended before they were known. A later event replaces an earlier one."""

    scope: str
    step: str
    edges: Sequence[int]


class SubgraphStarted(NamedTuple):
    """A step begins to run a graph of its own. That takes the place of any subgraph of an earlier attempt."""

    step: str
    scope: str
    shape: Json
    state: Mapping[str, Any]
    is_declared: bool = False
    """Whether the shape of the graph around the step has this one in it already."""


class GraphGrew(NamedTuple):
    """A watched workflow has shown more of its graph. The edges that were known keep their positions."""

    scope: str
    shape: Json


class LapStarted(NamedTuple):
    """A loop begins a lap. `loop` counts the times that the scope has entered a loop, from 0."""

    scope: str
    loop: int
    head: str
    wave: int


class LoopEnded(NamedTuple):
    """A loop was left or stopped. A later event for the same loop revises this one."""

    scope: str
    loop: int
    reason: str
    last_wave: int
    exit_to: str | None = None


class LoopsRecounted(NamedTuple):
    """A loop was recognised only after it had begun, so these take the place of all the scope's loops so far."""

    scope: str
    loops: list[Json]


class RunError(NamedTuple):
    """Why a run failed."""

    message: str
    cause: BaseException
    node: str | None = None


class RunEnded(NamedTuple):
    """A run ends or pauses. Steps that have not ended are recorded as cancelled."""

    status: str
    error: RunError | None = None
    questions: Mapping[str, Mapping[str, Any]] | None = None
    """What a paused run waits on, by id: each a `record.models.Question` without its id."""
    stalled_loop: str | None = None


Event: TypeAlias = (
    AttemptFailed
    | SpanEnded
    | StepFinished
    | StepEnded
    | EdgesTaken
    | SubgraphStarted
    | GraphGrew
    | LapStarted
    | LoopEnded
    | LoopsRecounted
)
"""The events that `record` takes. The others start or end something, and have methods of their own."""
