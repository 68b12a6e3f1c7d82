"""When two entries of a list say the same. `Repeating` and the `idle_loop` finding both go by this.

Entries are compared as the record writes them, so a dict, a dataclass and a pydantic model need no separate rules.
"""

from __future__ import annotations

from typing import Any, Final

from wavetrail.record.links import without_notes

ARGUMENT_KEYS: Final = ("args", "arguments", "input", "tool_kwargs")

_ID_KEYS: Final = frozenset({"id", "call_id", "tool_call_id", "tool_id", "tool_use_id"})
_BOOKKEEPING_KEYS: Final = frozenset({"$attrs", "response_metadata", "usage_metadata", "usage", "models_usage"})
"""Token counts rise with the history, so they differ even between two replies that say the same."""


def gist(value: Any, *, whole: bool = False) -> Any:
    """A recorded entry without the ids and the usage figures that messages and tool calls get afresh each time.

    An id is the content, and stays, if it is a number, if it is all there is, or among a call's arguments, which
    are kept `whole`. A live object equals nothing, because only its class is recorded.
    """
    if isinstance(value := without_notes(value), list):
        return [gist(item, whole=whole) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("$type") == "live":
        return object()
    kept = {
        key: gist(item, whole=whole or key in ARGUMENT_KEYS)
        for key, item in value.items()
        if whole or not _is_incidental(key, item)
    }
    return value if kept.keys() <= {"$type", "$class"} and "tool_call_id" not in value else kept


def _is_incidental(key: str, item: Any) -> bool:
    if isinstance(item, dict):
        return key in _BOOKKEEPING_KEYS or (key in _ID_KEYS and item.get("$type") == "uuid")
    return key in _ID_KEYS and isinstance(item, str)
