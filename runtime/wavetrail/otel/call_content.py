"""Which of a call's content goes on a span that Wavetrail makes, live or in `export --otlp`, and under what names."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Final

import orjson

from wavetrail import settings

OPT_IN: Final = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_VALUES: Final = {
    "tool": {"arguments": "gen_ai.tool.call.arguments", "result": "gen_ai.tool.call.result"},
    "retrieval": {"arguments": "gen_ai.retrieval.query.text"},
}
_PROMPTS: Final = {
    "model": {
        "messages": "gen_ai.input.messages",
        "reply": "gen_ai.output.messages",
        "tools": "gen_ai.tool.definitions",
    },
    "retrieval": {"result": "gen_ai.retrieval.documents"},
}


def content_attributes(kind: str, finish_reason: str | None, masked: Callable[[str], Any]) -> dict[str, str]:
    """The attributes for a call's content. `masked` gives one part of the call, such as its `reply`, as masked JSON."""
    names = _VALUES.get(kind, {})
    if os.environ.get(OPT_IN, "").strip().lower() in ("true", "span_only", "span_and_event"):
        names = names | _PROMPTS.get(kind, {})
    if not names or settings.current().capture == "keys":
        return {}
    attributes = {}
    for part, name in names.items():
        if (value := masked(part)) is not None:
            if part == "reply":
                value = [value | {"finish_reason": finish_reason or ""}]
            attributes[name] = value if type(value) is str else orjson.dumps(value).decode()
    return attributes
