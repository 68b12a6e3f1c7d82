"""Mask what other code put in a span, on the span's way to Wavetrail's own exporter.

What Wavetrail writes is masked already, and passes untouched. That leaves other code's spans, and whatever a node adds
to its current span. These are masked in a copy, since the application's other processors share the original.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from opentelemetry.sdk.trace import Event, ReadableSpan, Span
from opentelemetry.trace import Link, Status

from wavetrail import settings
from wavetrail.otel.scope import is_own
from wavetrail.otel.trace_secrets import TraceSecrets, secrets_of
from wavetrail.record.masking import Masker, Secrecy, Unnumbered

# All that `capture="keys"` lets out: what was called, how that went, and what it cost.
_HOLDS_NO_VALUE = re.compile(
    r"(error|exception)\.type|server\.(address|port)|http\.(request\.)?method|http\.(response\.)?status_code|http\.route"
    r"|(db|rpc|messaging)\.(system(\.name)?|operation(\.name)?|service|method)"
    r"|gen_ai\.(system|usage\.[\w.]+|(operation|provider|agent|tool)\.name|tool\.call\.id|response\.(id|model|finish_reasons))"
    r"|gen_ai\.request\.(model|temperature|max_tokens)"
    r"|llm\.(finish_reason|model_name|provider|system|token_count\.[\w.]+)|tool\.name|openinference\.span\.kind"
)
_OWN_ATTRIBUTES = ("wavetrail.", "error.type", "gen_ai.operation.name", "gen_ai.workflow.name")
"""How the names begin that Wavetrail gives to the attributes of runs and steps."""

_held: WeakKeyDictionary[Span, TraceSecrets] = WeakKeyDictionary()


def hold_secrets(span: Span) -> None:
    """Keep the secrets of a span's trace while the span lives. A request's span outlasts its run, and may quote it."""
    _held[span] = secrets_of(span.get_span_context().trace_id)


def masked(span: ReadableSpan) -> ReadableSpan:
    """The span without its secrets, and without any value under `capture="keys"`."""
    if is_own(span) and not _has_additions(span):
        return span
    options = settings.current()
    masker = Unnumbered(options.mask)
    masker.share(*secrets_of(span.context.trace_id).maskers() if span.context else ())
    while True:
        known = masker.version
        copy = _copy(span, masker, with_values=options.capture != "keys")
        if masker.version == known:  # Else a secret that was met late may also stand earlier.
            return copy


def _has_additions(span: ReadableSpan) -> bool:
    """Whether other code has added to the span of a run or a step."""
    attributes = span.attributes or {}
    return "wavetrail.run.id" in attributes and bool(
        span.links
        or (span.status.description and "error.type" not in attributes)
        or not all(map(_is_own_event, span.events))
        or not all(name.startswith(_OWN_ATTRIBUTES) for name in attributes)
    )


def _is_own_event(event: Event) -> bool:
    """Whether an event is a failed attempt. One that a node makes with `record_exception` has `escaped`."""
    return event.name == "exception" and "exception.escaped" not in (event.attributes or {})


def _copy(span: ReadableSpan, masker: Masker, *, with_values: bool) -> ReadableSpan:
    def mask_all(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
        return {
            masker.key(name): _value(value, masker.secrecy(name), masker)
            for name, value in (attributes or {}).items()
            if with_values or _HOLDS_NO_VALUE.fullmatch(name)
        }

    is_ours, attributes, why = is_own(span), span.attributes or {}, span.status.description
    own = {name: value for name, value in attributes.items() if is_ours and name.startswith(_OWN_ATTRIBUTES)}
    events = [
        event
        if is_ours and _is_own_event(event)
        else Event(masker.text(event.name), mask_all(event.attributes), event.timestamp)
        for event in span.events
    ]
    return ReadableSpan(
        name=masker.text(span.name),
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=own | mask_all({name: value for name, value in attributes.items() if name not in own}),
        events=events,
        links=[Link(link.context, mask_all(link.attributes)) for link in span.links],
        kind=span.kind,
        status=Status(span.status.status_code, masker.text(why) if why and with_values else None),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _value(value: Any, level: Secrecy, masker: Masker) -> Any:
    if isinstance(value, str):
        return masker.text(value, level)
    if isinstance(value, bytes):
        return masker.text(value.decode(errors="surrogateescape"), level).encode(errors="surrogateescape")
    if isinstance(value, Mapping):
        entries = zip(value.items(), masker.of_entries(value, level), strict=True)
        return {masker.key(key): _value(item, own, masker) for (key, item), own in entries}
    if isinstance(value, list | tuple):
        return tuple(_value(item, own, masker) for item, own in zip(value, masker.of_items(value, level), strict=True))
    return masker.number(value, level) or value
