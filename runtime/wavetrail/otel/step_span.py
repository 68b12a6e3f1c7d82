"""The span of a step under Wavetrail's own provider: a light handle that becomes an SDK span only if it is used.

An SDK span costs as much as the rest of a step, and most nodes never touch theirs. A child span needs only the
handle's ids. A handle that ends unused is encoded straight from the step's record.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Span, SpanContext, Status, StatusCode

OpenSpan = Callable[[str, Context, int, SpanContext], Span]
"""Opens an SDK span, given its name, its parent's context, its start time and its own ids."""


class StepSpan(Span):
    """Passes whatever a node does with its current span on to an SDK span, which it opens at the first call."""

    def __init__(
        self, open_span: OpenSpan, name: str, parent: Context, start_ns: int, trace: SpanContext, span_id: str
    ) -> None:
        """`trace` is the context of any span in the same trace."""
        self._open_span, self._name, self._parent, self._start_ns = open_span, name, parent, start_ns
        self._trace, self._span_id = trace, span_id
        self._delegates: list[Span] = []
        """The first one counts. Appending is atomic, so threads that race agree on it without a lock."""

    def end_if_unused(self) -> bool:
        """End the handle, unless it has an SDK span. If this returns True, the caller exports the step."""
        self._delegates.append(INVALID_SPAN)
        return self._delegates[0] is INVALID_SPAN

    @property
    def _delegate(self) -> Span:
        if not self._delegates:
            self._delegates.append(self._open_span(self._name, self._parent, self._start_ns, self.get_span_context()))
        return self._delegates[0]

    def get_span_context(self) -> SpanContext:
        trace = self._trace
        return SpanContext(trace.trace_id, int(self._span_id, 16), False, trace.trace_flags, trace.trace_state)

    def is_recording(self) -> bool:
        return self._delegates[0].is_recording() if self._delegates else self._trace.trace_flags.sampled

    def set_attribute(self, key: str, value: Any) -> None:
        self._delegate.set_attribute(key, value)

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._delegate.set_attributes(attributes)

    def add_event(self, name: str, attributes: Any = None, timestamp: int | None = None) -> None:
        self._delegate.add_event(name, attributes, timestamp)

    def add_link(self, context: SpanContext, attributes: Any = None) -> None:
        self._delegate.add_link(context, attributes)

    def update_name(self, name: str) -> None:
        self._delegate.update_name(name)

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        self._delegate.set_status(status, description)

    def record_exception(
        self, exception: BaseException, attributes: Any = None, timestamp: int | None = None, escaped: bool = False
    ) -> None:
        self._delegate.record_exception(exception, attributes, timestamp, escaped)

    def end(self, end_time: int | None = None) -> None:
        self._delegate.end(end_time)

    def __getattr__(self, name: str) -> Any:
        """Give what only an SDK span has, such as `name`, `parent` and `attributes`."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._delegate, name)

    def __repr__(self) -> str:
        return f"StepSpan({self._name!r}, {self._span_id})"
