"""What the Recorder needs of the places where a run goes. All that reaches them has been encoded and masked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:  # Stores import this module, and reading a store must not load OpenTelemetry.
    from opentelemetry.context import Context
    from opentelemetry.trace import Span

    from wavetrail.record.events import Json, StepStarted


class RecordedStep(NamedTuple):
    """A step that has ended, as the record has it."""

    entry: Json
    """A `record.models.Step`, without its patch and its subgraph."""
    patch: bytes
    changed: Sequence[str]
    """The fields that the patch changes."""
    edges: Sequence[Json] | None
    """The edges that it took, each a `record.models.Edge`. None until they are known."""
    failed_ns: Sequence[int]
    """When each of its latest errors was raised. Errors from before the run was resumed have no time."""
    position: int
    scope: str
    inside: Json | None
    """An outline of its subgraph: the scope's `name`, `step_count`, `base`, `opening` and `loops`, and its `graph`."""
    span: Span
    """The span that was current while it ran."""
    parent: Context
    """The context in which that span was opened."""
    was_sent: bool
    """Whether it ran, and had its span sent, before the run was resumed."""


class Sink:
    """A place where steps and runs go as they end: spans, log events or metrics."""

    def step_ended(self, step: RecordedStep) -> None:
        """Called once for each step, in the order of the record."""

    def edges_taken(self, step: RecordedStep) -> None:
        """Called for a step that ended before its edges were known, once they are."""

    def edges_revised(self, step_id: str, edges: Sequence[int]) -> None:
        """Called if such a step later turns out to have taken more."""

    def span_ended_outside(self, step_id: str, span: Json) -> None:
        """Called for a span of no running step: of the workflow's own body, or of a step or a run that has ended."""

    def scope_ended(self, loops: Sequence[Json]) -> None:
        """Called when the run or a subgraph ends, with its `record.models.Loop`s."""

    def run_ended(self, summary: Json, body: Json) -> None:
        """Called last, with the snapshot's parts other than its steps."""

    def warn(self, message: str) -> bool:
        """Take a warning about the run. True if the user will see it there, so that it need not be printed too."""
        return False


class Tracing(Protocol):
    """Gives a run its ids, and each step the span that is current while it runs."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    is_sampled: bool
    context: Context
    """The context below the run's own span."""

    def start_step(self, event: StepStarted, parent: Context, start_ns: int) -> tuple[Span, str]:
        """A step's span, and an id for the step that nothing else in the run has."""

    def abandon(self) -> None:
        """End the run's span as it is, because another process takes the run over."""

    def unique_id(self, span_id: str) -> str:
        """Claim an id for the record: `span_id`, or a new one if the run has used that already."""


class Amendment(Protocol):
    """A change to a stored run. Each method returns its argument if there is nothing to change."""

    def to_snapshot(self, snapshot: bytes) -> bytes: ...

    def to_journal(self, lines: bytes) -> bytes:
        """Make the change to a run that has crashed."""


class Writer(Protocol):
    """Takes a run's bytes to its store. The first three methods only queue, and `flush` writes."""

    def append(self, lines: bytes, secrets: bytes) -> None: ...

    def rewrite(self, lines: bytes, secrets: bytes) -> None: ...

    def finish(self, snapshot: bytes, secrets: bytes, *, resumable: bool) -> None: ...

    def flush(self) -> None: ...

    def flush_rewrite(self) -> None:
        """Write a queued rewrite that no `flush` is about to. If that fails, the next `flush` tries it again."""

    def flush_soon(self) -> None:
        """Write what is queued, on another thread if an event loop would wait. The next `flush` raises a failure."""

    def amend(self, amendment: Amendment) -> None:
        """Change the run, which has ended, once it has no owner."""

    def rely(self) -> None:
        """From now on, a store that fails makes `flush` raise `RecordError`."""

    @property
    def is_stored(self) -> bool: ...

    @property
    def would_wait(self) -> bool:
        """Whether `flush` may have to wait for a server or a disk."""
