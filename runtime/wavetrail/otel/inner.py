"""Collect the spans that users' code opens inside steps, such as model calls, so that the record has them."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.trace import StatusCode

from wavetrail.otel.scope import is_own
from wavetrail.record.active import ActiveStep, active_step

# The names that the GenAI conventions use, and then OpenInference's.
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_TOOL = ("gen_ai.tool.name", "tool.name")
USAGE_NAMES = frozenset((*_MODEL, *_INPUT_TOKENS, *_OUTPUT_TOKENS, *_TOOL))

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

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not is_own(span) and (step := active_step(parent_context)) is not None:
            self._steps[span.get_span_context().span_id, span.start_time] = step

    def on_end(self, span: ReadableSpan) -> None:
        if not self._steps or span.context is None:
            return
        if (step := self._steps.pop((span.context.span_id, span.start_time), None)) is None:
            return
        attributes = dict(span.attributes or {})
        failed = span.status.status_code is StatusCode.ERROR
        step.add_span(
            {
                "name": span.name,
                "span_id": f"{span.context.span_id:016x}",
                "parent_id": f"{span.parent.span_id:016x}" if span.parent else step.id,
                "start_ns": span.start_time,
                "end_ns": span.end_time,
                **usage(attributes),
                "error": (span.status.description or "error") if failed else None,
                "attributes": attributes,
            }
        )


def usage(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A span's kind, model and tokens."""
    model, input_tokens = _first(attributes, _MODEL, str), _first(attributes, _INPUT_TOKENS, int)
    is_model = model is not None or input_tokens is not None
    return {
        "kind": "tool" if _first(attributes, _TOOL, str) else "model" if is_model else "other",
        "model": model,
        "input_tokens": input_tokens,
        "output_tokens": _first(attributes, _OUTPUT_TOKENS, int),
    }


def _first(attributes: Mapping[str, Any], names: tuple[str, ...], cls: type) -> Any:
    return next((attributes[name] for name in names if type(attributes.get(name)) is cls), None)
