"""Tell when two entries of a list say the same, and name what an agent keeps repeating."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from wavetrail.insight.text import clip, safe, short

_ID_KEYS = frozenset({"id", "call_id", "tool_call_id", "tool_id", "tool_use_id"})
_ARGUMENT_KEYS = ("args", "arguments", "input", "tool_kwargs")
_BOOKKEEPING_KEYS = frozenset({"response_metadata", "usage_metadata", "usage", "models_usage"})
"""Token counts rise with the history, so they differ even between two replies that say the same."""


def gist(value: Any) -> Any:
    """An entry without the ids and the usage figures that messages and tool calls get afresh each time.

    An id is the content, and stays, if it is a number, if it is all there is, or among a call's arguments.
    """
    if isinstance(value, list):
        return [gist(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {
        key: item if key in _ARGUMENT_KEYS else gist(item)
        for key, item in value.items()
        if not _is_incidental(key, item)
    }
    return value if kept.keys() <= {"$type", "$class"} and "tool_call_id" not in value else kept


def _is_incidental(key: str, item: Any) -> bool:
    if isinstance(item, dict):
        return key in _BOOKKEEPING_KEYS or (key in _ID_KEYS and item.get("$type") == "uuid")
    return key in _ID_KEYS and isinstance(item, str)


def repetition(entries: Sequence[Any]) -> str:
    """The first tool call among `entries`, as in ``the call `search(q="tides")` ``, or else the first entry."""
    call = next(_tool_calls(list(entries)), None)
    code = clip(call or short(entries[0]), 72).replace("`", "'")
    return f"the call `{code}`" if call else f"`{code}`"


def _tool_calls(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        name = value.get("name", value.get("tool", value.get("tool_name")))
        key = next((key for key in _ARGUMENT_KEYS if key in value), None)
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
