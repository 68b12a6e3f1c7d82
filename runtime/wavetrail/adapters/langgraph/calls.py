"""One model, tool or retriever call inside a step: its live span, and its entry in the record."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, Final

import orjson
from langgraph.errors import GraphBubbleUp
from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.trace import StatusCode

from wavetrail import settings
from wavetrail.adapters.guard import Guard
from wavetrail.agents.conventions import read_span
from wavetrail.otel.scope import SCOPE
from wavetrail.record import exceptions
from wavetrail.record.active import ActiveStep, active_step
from wavetrail.record.encoder import Encoder
from wavetrail.record.sinks import Tracing

guard: Final = Guard("LangGraph")

_AROUND_MODEL: Final = otel_context.create_key("wavetrail-around-model")
"""While a model's span is current, this key holds the context in which that span was opened."""


class CallSpan:
    """A span inside a step. It is current until it ends, so that the HTTP spans of a model or a tool are below it."""

    def __init__(self, tracing: Tracing, step: ActiveStep, kind: str, name: str, attributes: Mapping[str, Any]) -> None:
        self.attributes = dict(attributes)
        self.values: dict[str, Any] = {}
        """Attributes that hold the user's data, which `capture="keys"` keeps out of spans."""
        self.content: dict[str, Any] = {}
        """What only the record gets of the call, such as its messages. See `record.events.SpanEnded`."""
        self._step, self._kind = step, kind
        self._name = exceptions.safe_text(name, step.target.masker)
        self._before = otel_context.get_current()
        parent: Any = self._before if active_step(self._before) is step else step.context()
        parent = otel_context.get_value(_AROUND_MODEL, parent) or parent  # What starts as a model streams is beside it.
        self._parent_id = f"{trace.get_current_span(parent).get_span_context().span_id:016x}"
        self._start_ns = time.time_ns()
        self._span = tracing.start_span(self._name, parent, self._start_ns)
        self._context = trace.set_span_in_context(self._span, parent)
        if kind == "model":
            self._context = otel_context.set_value(_AROUND_MODEL, parent, self._context)
        otel_context.attach(self._context)

    def end(self, error: BaseException | None = None, *, refusal: str | None = None) -> None:
        """End the span, and record it. `refusal` is the text of a failure that a tool returned instead of raising."""
        end_ns, masker, span = time.time_ns(), self._step.target.masker, self._span
        # An async call is reported to end in a copy of the context that it began in, where `detach` would do
        # nothing. So the context that was attached is turned back into the one that it replaced.
        dict.clear(self._context)
        dict.update(self._context, self._before)

        encode = Encoder(masker).encode
        # The values are encoded together, since a result may give away a secret that is among the arguments.
        values = {name: _text(value) for name, value in zip(self.values, encode([*self.values.values()]), strict=True)}
        attributes = {name: encode(value) for name, value in self.attributes.items() if value is not None}
        with_values = settings.current().capture != "keys"
        span.set_attributes(attributes | values if with_values else attributes)
        problem = None
        if refusal is not None or (isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)):
            cause = type(error).__name__ if error else "ToolException"
            problem = exceptions.safe_text(f"{cause}: {exceptions.message_of(error) if error else refusal}", masker)
            span.set_attribute("error.type", cause)
            span.set_status(StatusCode.ERROR, problem if with_values else cause)
        span.end(end_ns)
        self._step.add_span(
            {
                "name": self._name,
                "span_id": f"{span.get_span_context().span_id:016x}",
                "parent_id": self._parent_id,
                "start_ns": self._start_ns,
                "end_ns": end_ns,
                "source": SCOPE,
                "error": problem,
                **read_span(attributes | self.values),
                **self.content,
            }
        )


def _text(encoded: Any) -> str:
    return encoded if isinstance(encoded, str) else orjson.dumps(encoded).decode()
