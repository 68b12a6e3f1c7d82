"""Describes what an agent keeps repeating. Entries are compared by their `gist`, as in `Repeating`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from wavetrail.convergence.entries import ARGUMENT_KEYS
from wavetrail.insight.text import clip, safe, short


def repetition(entries: Sequence[Any]) -> str:
    """The first tool call among `entries`, as in ``the call `search(q="tides")` ``, or else the first entry."""
    call = next(_tool_calls(list(entries)), None)
    code = clip(call or short(entries[0]), 72).replace("`", "'")
    return f"the call `{code}`" if call else f"`{code}`"


def _tool_calls(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        name = value.get("name", value.get("tool", value.get("tool_name")))
        key = next((key for key in ARGUMENT_KEYS if key in value), None)
        if isinstance(name, str) and key:
            yield safe(f"{name}({_arguments(value[key])})")
        # The parsed calls read better than a provider's raw copy of them.
        value = [value.get("tool_calls"), *(item for key, item in value.items() if key != "tool_calls")]
    if isinstance(value, list):
        for item in value:
            yield from _tool_calls(item)


def _arguments(given: Any) -> str:
    if isinstance(given, dict):
        return ", ".join(f"{key}={short(item)}" for key, item in given.items() if not key.startswith("$"))
    return given if isinstance(given, str) else short(given)
