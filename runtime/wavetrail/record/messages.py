"""Find the messages in recorded values, such as a state's history."""

from __future__ import annotations

from typing import Any, Final

from wavetrail.agents.messages import Message, names_a_message, read_message
from wavetrail.record import patches

_DEEPEST: Final = 8
"""How many levels of a value are searched."""

_TAGS: Final = frozenset(("$type", "$class", "$attrs", "$unset", "$same", "$lost"))


def message_in(value: Any) -> Message | None:
    """The message that some recorded JSON is, or None if it is none."""
    if type(value) is not dict:
        return None
    held = value.get("$value") if value.get("$type") == "tuple" else None
    names = held[:1] if type(held) is list else [value[key] for key in ("role", "type") if key in value]
    if not any(names_a_message(plain(name)) for name in names):
        return None
    found = read_message(plain(value))
    return None if found is None else Message.from_json(found)


def messages_in(value: Any, known: dict[int, tuple[Any, Message | None]] | None = None) -> list[Message]:
    """The messages at any depth of some recorded JSON, in order.

    The states of a run share most of their parts. `known` remembers each by its id, so that it is read only once.
    """
    found, due = [], [(value, 0)]
    known = {} if known is None else known
    while due:
        part, depth = due.pop()
        if type(part) is dict:
            if id(part) not in known:
                known[id(part)] = part, message_in(part)
            if message := known[id(part)][1]:
                found.append(message)
                continue
            part = [*part.values()]
        if type(part) is list and depth < _DEEPEST:
            due += [(item, depth + 1) for item in reversed(part) if type(item) is dict or type(item) is list]
    return found


def plain(value: Any) -> Any:
    """Recorded JSON without its tags: an object is a dict of its fields, and an enum or a date is its value."""
    if type(value) is list:
        return [*map(plain, value)]
    if type(value) is not dict:
        return value
    tag, held = value.get("$type"), value.get("$value")
    if tag is None or (tag == "object" and held is None):
        return {name: plain(item) for name, item in value.items() if tag is None or name not in _TAGS}
    if tag == "text":
        return patches.joined(value)
    if tag == "tuple" and type(held) is list:
        return tuple(map(plain, held))
    is_word = type(held) is str and tag in ("str", "enum", "url", "path", "bytes")
    return plain(held) if is_word or tag in ("dict", "list", "deque") else value
