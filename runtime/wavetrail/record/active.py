"""A step while it runs, as the code inside it meets it: in the current OpenTelemetry context."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, Protocol, cast

from opentelemetry import context
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Span, get_current_span, set_span_in_context

from wavetrail.record.events import TOP, Event, Json, SpanEnded, StepStarted
from wavetrail.record.masking import Masker

STEP_KEY: Final = context.create_key("wavetrail-step")
(_SPAN_KEY,) = set_span_in_context(INVALID_SPAN, Context())  # With this key, one copy of a context can set both.


class EventTarget(Protocol):
    """What a running workflow sends its events to: the run's `Recorder`, or a buffer on one of Temporal's workers."""

    @property
    def id(self) -> str: ...

    @property
    def trace_id(self) -> str: ...

    @property
    def parent_id(self) -> str | None:
        """The id of the run that this one was forked from, if it was."""

    @property
    def masker(self) -> Masker: ...

    @property
    def is_stored(self) -> bool:
        """Whether the run is reaching a store."""

    @property
    def flush_would_wait(self) -> bool:
        """Whether `flush` would have to wait for a server, and so must not be called on an event loop."""

    def start_step(self, event: StepStarted) -> ActiveStep: ...

    def record(self, event: Event) -> None: ...

    def flush(self) -> None:
        """Hand the store all that has happened. Raises `RecordError` if a store that is relied on fails."""

    def warn(self, message: str, error: BaseException | None = None) -> None: ...


@dataclass(slots=True)
class WatchedNode:
    """What `current()` tells a watched workflow's node. Its adapter fills in as much as the framework has."""

    key: str
    attempt: int = 1
    item: Any = None
    context: Any = None
    emit: Callable[[Any], object] | None = None


class ActiveStep:
    """A step that has started. While it is current, spans and log lines go below it."""

    __slots__ = ("__weakref__", "id", "open_calls", "parent", "span", "started", "target", "watched")

    def __init__(self, target: EventTarget, started: StepStarted, step_id: str, span: Span, parent: Context) -> None:
        self.target, self.started, self.id, self.span = target, started, step_id, span
        self.parent = parent
        """The context in which the step's own span was opened."""
        self.watched: WatchedNode | None = None
        self.open_calls: dict[Callable[[], None], None] | None = None
        """For each call of an adapter's that has not ended, the function that ends it along with the step."""

    def context(self, base: Context | None = None) -> Context:
        """The context in which spans are below the step, and are recorded with it."""
        return Context({**(self.parent if base is None else base), STEP_KEY: self, _SPAN_KEY: self.span})

    def log_ids(self) -> dict[str, Any]:
        """The ids that log lines carry inside the step."""
        started = self.started
        return {"trace_id": self.target.trace_id, "span_id": self.id, "node": started.node, "wave": started.wave}

    def make_current(self) -> None:
        """Make the step current for good. The caller must be running in a `contextvars` context of the step's own."""
        context.attach(self.context())
        # An application that has not imported structlog has no lines of its own to add the ids to.
        if structlog := sys.modules.get("structlog.contextvars"):
            structlog.bind_contextvars(**self.log_ids())

    def current(self) -> CurrentContext:
        """Make the step current for a `with` block, where it shares its context with the code that follows it."""
        return CurrentContext(self.context(context.get_current()), self)

    def add_span(self, span: Json) -> None:
        """Record a span that ended inside the step. `SpanEnded` says what it holds."""
        if span["parent_id"] == f"{self.span.get_span_context().span_id:016x}":
            span = span | {"parent_id": self.id}  # The record has another id for the step if the provider repeated one.
        started = self.started
        place = {"node": started.node, "wave": started.wave, "item": started.facts.get("item")}
        self.target.record(SpanEnded(self.id, span, {name: fact for name, fact in place.items() if fact is not None}))

    def end_open_calls(self) -> None:
        calls, self.open_calls = self.open_calls, None
        for end in list(calls or ()):
            end()


class ActiveBody(ActiveStep):
    """Stands in for a step while a watched workflow runs code outside its nodes. Its spans are those of the run."""

    __slots__ = ()

    def __init__(self, target: EventTarget, run_context: Context) -> None:
        """`run_context` is the context in which the run's own span is current."""
        super().__init__(target, StepStarted(TOP, "", 0, 1, ()), "", get_current_span(run_context), run_context)

    def log_ids(self) -> dict[str, Any]:
        return {}

    def add_span(self, span: Json) -> None:
        self.target.record(SpanEnded(self.id, span))


class CurrentContext:
    """Makes an OpenTelemetry context current for a `with` block, and binds the ids of `step` for structlog.

    It may be entered again, each time that a generator resumes. The span that the last block left open is then current.
    """

    __slots__ = ("_context", "_log_tokens", "_step", "_token")

    def __init__(self, spans: Context, step: ActiveStep | None = None) -> None:
        self._context, self._step = spans, step

    def __enter__(self) -> None:
        self._token, self._log_tokens = context.attach(self._context), None
        if self._step and (structlog := sys.modules.get("structlog.contextvars")):
            self._log_tokens = structlog.bind_contextvars(**self._step.log_ids())

    def __exit__(self, *_: object) -> None:
        if self._log_tokens:
            sys.modules["structlog.contextvars"].reset_contextvars(**self._log_tokens)
        self._context = context.get_current()
        context.detach(self._token)


def active_step(within: Context | None = None) -> ActiveStep | None:
    """The step that is running in an OpenTelemetry context, by default the current one."""
    return cast(ActiveStep | None, context.get_value(STEP_KEY, within))


def masker_below_step(rules: tuple[Any, ...]) -> Masker:
    """A new masker, with numbers of its own, that also seeks the secrets of the running step's run, if there is one."""
    masker = Masker(rules)
    if step := active_step():
        masker.share(step.target.masker)
    return masker
