"""Mask the spans of other code on their way to Wavetrail's own exporter.

Wavetrail's spans are made from values that are masked already, so they pass untouched. Any other is replaced by a
masked copy: the original is shared with the application's other processors, and is left as it is.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from opentelemetry.sdk.trace import Event, ReadableSpan, Span
from opentelemetry.trace import Link, Status

from wavetrail import settings
from wavetrail.otel.trace_secrets import TraceSecrets, secrets_of
from wavetrail.record.masking import Masker, Secrecy, Unnumbered

# All that `capture="keys"` lets out: what was called, how that went, and what it cost.
_HOLDS_NO_VALUE = re.compile(
    r"(error|exception)\.type|server\.(address|port)|http\.(request\.)?method|http\.(response\.)?status_code|http\.route"
    r"|(db|rpc|messaging)\.(system(\.name)?|operation(\.name)?|service|method)"
    r"|gen_ai\.(system|usage\.\w+|(operation|provider|agent|tool)\.name|tool\.call\.id|response\.(model|finish_reasons))"
    r"|gen_ai\.request\.(model|temperature|max_tokens)"
    r"|llm\.(model_name|provider|system|token_count\.[\w.]+)|tool\.name|openinference\.span\.kind"
)


_held: WeakKeyDictionary[Span, TraceSecrets] = WeakKeyDictionary()


def hold_secrets(span: Span) -> None:
    """Keep the secrets of a span's trace while the span lives. A request's span outlasts its run, and may quote it."""
    _held[span] = secrets_of(span.get_span_context().trace_id)


def masked(span: ReadableSpan) -> ReadableSpan:
    """A copy of the span without its secrets, and without any value under `capture="keys"`."""
    options = settings.current()
    masker = Unnumbered(options.mask)
    masker.share(*secrets_of(span.context.trace_id).maskers() if span.context else ())
    while True:
        known = masker.version
        copy = _copy(span, masker, with_values=options.capture != "keys")
        if masker.version == known:  # Else a secret that was met late may also stand earlier.
            return copy


def _copy(span: ReadableSpan, masker: Masker, *, with_values: bool) -> ReadableSpan:
    def mask_all(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
        return {
            masker.key(name): _value(value, masker.secrecy(name), masker)
            for name, value in (attributes or {}).items()
            if with_values or _HOLDS_NO_VALUE.fullmatch(name)
        }

    why = span.status.description
    return ReadableSpan(
        name=masker.text(span.name),
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=mask_all(span.attributes),
        events=[Event(masker.text(each.name), mask_all(each.attributes), each.timestamp) for each in span.events],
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
