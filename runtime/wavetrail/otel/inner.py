"""Collect the spans that users' code opens inside steps, such as model calls, so that the record has them."""

from __future__ import annotations

import logging
import threading
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.trace import StatusCode

from wavetrail.agents.conventions import read_span
from wavetrail.otel.scope import is_own
from wavetrail.record.active import ActiveStep, active_step

_listened_to: WeakValueDictionary[int, TracerProvider] = WeakValueDictionary()
_lock = threading.Lock()


def listen_to(provider: object) -> None:
    """Add one read-only span processor to an SDK provider. Any other kind of provider is left alone.

    The SDK's own method is called, because it only appends. A subclass's may do more: Phoenix's drops its exporter.
    """
    with _lock:
        if isinstance(provider, TracerProvider) and id(provider) not in _listened_to:
            _listened_to[id(provider)] = provider
            TracerProvider.add_span_processor(provider, InnerSpans())


class InnerSpans(SpanProcessor):
    """Hands each span that was opened inside a step to that step, when the span ends."""

    def __init__(self) -> None:
        self._steps: WeakValueDictionary[tuple[int, int | None], ActiveStep] = WeakValueDictionary()
        """The step of each open span, by the span's id and start time. Ids alone repeat if nodes seed `random`."""
        self._has_warned = False

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not is_own(span) and (step := active_step(parent_context)) is not None:
            self._steps[span.get_span_context().span_id, span.start_time] = step

    def on_end(self, span: ReadableSpan) -> None:
        if not self._steps or span.context is None:
            return
        if (step := self._steps.pop((span.context.span_id, span.start_time), None)) is None:
            return
        try:
            step.add_span(_described(span, step))
        except Exception as error:  # This runs inside the user's own call.
            if not self._has_warned:
                self._has_warned = True
                logging.getLogger("wavetrail").warning(
                    "A span could not be recorded (%s). The run goes on, but may lack calls.", type(error).__name__
                )


def _described(span: ReadableSpan, step: ActiveStep) -> dict[str, Any]:
    failed = span.status.status_code is StatusCode.ERROR
    return {
        "name": str(span.name),
        "span_id": f"{span.context.span_id:016x}",
        "parent_id": f"{span.parent.span_id:016x}" if span.parent else step.id,
        "start_ns": span.start_time,
        "end_ns": span.end_time,
        "source": span.instrumentation_scope and span.instrumentation_scope.name,
        "error": (span.status.description or "error") if failed else None,
        **read_span(dict(span.attributes or {}), is_cut=span.dropped_attributes > 0),
    }
