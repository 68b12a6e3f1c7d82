"""One model, tool or retriever call inside a step: its live span, and its entry in the record."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Final

from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import StatusCode

from wavetrail import settings
from wavetrail.adapters.guard import Guard
from wavetrail.agents.conventions import read_own_span
from wavetrail.otel.call_content import content_attributes
from wavetrail.otel.scope import SCOPE
from wavetrail.otel.spans import start_call_span
from wavetrail.record import exceptions
from wavetrail.record.active import ActiveStep, active_step
from wavetrail.record.encoder import Encoder
from wavetrail.record.payloads import masked_schema
from wavetrail.state.values import descends_from

guard: Final = Guard("LangChain")

_AROUND_MODEL: Final = otel_context.create_key("wavetrail-around-model")
"""While a model's span is current, this key holds the context in which that span was opened."""


class CallSpan:
    """A span inside a step. It is current until it ends or starts to stream, so that its HTTP spans are below it.

    LangChain reports no end for a call that was cancelled, so a span that is still open ends with its step. If the call
    does end after that, its outcome goes on a second span inside the first, and the two count as one call.
    """

    def __init__(self, step: ActiveStep, kind: str, name: str, attributes: Mapping[str, Any]) -> None:
        self.attributes = dict(attributes)
        self.content: dict[str, Any] = {}
        """The call's `messages`, `tools`, `reply`, `arguments` and `result`. See `record.events.SpanEnded`."""
        self.when_cut: Callable[[], None] | None = None
        """Called if the span has had to end with its step."""
        self._step, self._kind, self._name = step, kind, name
        self._before = otel_context.get_current()
        parent: Any = self._before if active_step(self._before) is step else step.context()
        parent = otel_context.get_value(_AROUND_MODEL, parent) or parent  # What starts as a model streams is beside it.
        self._start_ns, self._has_ended, self._lock = time.time_ns(), False, threading.Lock()
        self._open(parent)
        self._context = trace.set_span_in_context(self._span, parent)
        if kind == "model":
            self._context = otel_context.set_value(_AROUND_MODEL, parent, self._context)
        otel_context.attach(self._context)
        if (open_calls := step.open_calls) is None:  # Read once, since the step may end on another thread.
            open_calls = step.open_calls = {}
        open_calls[self._cut] = None

    def _open(self, parent: Context) -> None:
        self._parent_id = f"{trace.get_current_span(parent).get_span_context().span_id:016x}"
        name = exceptions.safe_text(self._name, self._step.target.masker)
        self._span = start_call_span(name, parent, self._start_ns, is_model=self._kind == "model")

    def stop_being_current(self) -> None:
        """Let no span that starts from now on be below this one.

        An async call's callbacks run in a copy of the context that it began in, where `detach` would do nothing. So the
        context that was attached is turned back into the one that it replaced. Other threads may be reading it.
        """
        dict.update(self._context, self._before)
        for key in self._context.keys() - self._before.keys():
            dict.pop(self._context, key, None)

    def _cut(self) -> None:
        with guard:
            if not self._has_ended:
                self.end()
                if self.when_cut:
                    self.when_cut()

    def end(self, error: BaseException | None = None, *, refusal: str | None = None) -> None:
        """End the span, and record it. `refusal` is the text of a failure that a tool returned instead of raising."""
        with self._lock:
            is_again, self._has_ended = self._has_ended, True
            if is_again and not (isinstance(error, Exception) or self.content.get("reply") or "result" in self.content):
                return  # It was only cancelled, which adds nothing to the first span.
            if is_again:
                self._open(trace.set_span_in_context(self._span, self._step.context()))
            span, parent_id = self._span, self._parent_id
        (self._step.open_calls or {}).pop(self._cut, None)
        self.stop_being_current()

        end_ns, problem = time.time_ns(), None
        attributes = {name: value for name, value in self.attributes.items() if value is not None}
        # LangGraph raises to pause a run, or to hand a command to the graph around it.
        is_failure = isinstance(error, Exception) and not descends_from(type(error), "langgraph", "GraphBubbleUp")
        cause = type(error).__name__ if error else "ToolException"
        if is_failure or refusal is not None:
            problem = f"{cause}: {exceptions.message_of(error) if error else refusal}"
        told = {"name": self._name, "span_id": f"{span.get_span_context().span_id:016x}", "parent_id": parent_id}
        told["source"] = f"{SCOPE}.late" if is_again else SCOPE
        call = read_own_span(self._kind, attributes) | self.content
        try:  # The record comes first, since it learns the secrets that the content gives away.
            self._step.add_span(told | {"start_ns": self._start_ns, "end_ns": end_ns, "error": problem} | call)
            if span.is_recording():
                self._fill(span, attributes, call, problem and (cause, problem))
        finally:
            span.end(end_ns)

    def _fill(self, span: trace.Span, attributes: dict[str, Any], call: dict[str, Any], failure: Any) -> None:
        masker = self._step.target.masker
        encode = Encoder(masker).encode
        content = content_attributes(
            self._kind,
            call["finish_reason"],
            lambda part: masked_schema(call.get(part), masker) if part == "tools" else encode(call.get(part)),
        )
        span.set_attributes(
            {name: value if type(value) is int else encode(value) for name, value in attributes.items()} | content
        )
        if failure:
            cause, problem = failure
            span.set_attribute("error.type", cause)
            with_values = settings.current().capture != "keys"
            span.set_status(StatusCode.ERROR, exceptions.safe_text(problem, masker) if with_values else cause)
