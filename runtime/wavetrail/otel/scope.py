"""How a span is known to be Wavetrail's own, or to have been opened inside a step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final, Protocol, cast

from opentelemetry import context

from wavetrail.record.masking.current import STEP_KEY

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from wavetrail.record.masking import Masker

SCOPE: Final = "wavetrail"
OWNER_KEY: Final = STEP_KEY


class SpanOwner(Protocol):
    span_id: str

    @property
    def masker(self) -> Masker: ...

    def add_span(self, span: dict[str, Any]) -> None:
        """Record a `record.models.Span`, given as JSON that has yet to be masked."""


def is_own(span: ReadableSpan) -> bool:
    scope = span.instrumentation_scope
    return scope is not None and scope.name == SCOPE


def owner_in(otel_context: context.Context | None) -> SpanOwner | None:
    return cast(SpanOwner | None, context.get_value(OWNER_KEY, otel_context))
