"""A step's changes as JSON for the viewer. Where a value is messages, a change names them beside its raw text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from wavetrail.insight.changes import ValueChange
from wavetrail.insight.replay.state_messages import StateMessages
from wavetrail.insight.replay.states import MessageEdit, value_text
from wavetrail.insight.text import member, safe
from wavetrail.insight.word_diff import revision
from wavetrail.record.messages import message_in, messages_in

Json = dict[str, Any]


def changes_json(changes: Sequence[ValueChange], edits: Sequence[MessageEdit], messages: StateMessages) -> list[Json]:
    """The `Change`s of `viewer/types.d.ts`. `edits` are the messages that the step changed a part of."""
    views = [_change(part, messages) for change in changes for part in _around_messages(change)]
    rewritten = {edit.path: edit for edit in edits if edit.old != edit.new}
    if not rewritten:
        return views
    groups: dict[str | int, list[Json]] = {}
    for at, view in enumerate(views):
        starts = (view["path"][:end] for end, letter in enumerate(view["path"]) if letter in ".[")
        groups.setdefault(next((start for start in starts if start in rewritten), at), []).append(view)
    # One change, as to a message's text, is clearest as it is. Several are a new message in the place of the old.
    return [
        _rewritten(rewritten[key], group) if isinstance(key, str) and len(group) > 1 else group[0]
        for key, group in groups.items()
    ]


def pending_json(update: dict[str, Any], messages: StateMessages) -> list[Json]:
    """The update of a step whose wave never finished, which therefore has no patch."""
    changes = [ValueChange(name, safe(name), "added", new=value) for name, value in update.items()]
    return [view | {"kind": "not yet applied"} for view in changes_json(changes, (), messages)]


def _rewritten(edit: MessageEdit, parts: list[Json]) -> Json:
    field = parts[0]["field"]
    said = {"new": [edit.new]} | ({} if edit.old is None else {"old": [edit.old]})
    view = {"path": edit.path, "kind": "changed", "messages": said, "parts": parts}
    return view if field == edit.path else view | {"field": field}


def _around_messages(change: ValueChange) -> Iterator[ValueChange]:
    """A new value that has messages among other things, as a change for each of its keys. Any other change as it is."""
    value = change.new
    is_new = change.kind == "added" or (change.kind == "changed" and change.old is None)
    has_keys = type(value) is dict and value.get("$type") in (None, "object")
    if not (is_new and has_keys) or message_in(value) or not messages_in(value):
        yield change
    else:
        for key, item in value.items():
            if "$type" not in value or not key.startswith("$"):
                yield from _around_messages(
                    replace(change, path=change.path + member(value, key), kind="added", new=item)
                )


def _change(change: ValueChange, messages: StateMessages) -> Json:
    """One change as JSON. `field` is left out if it equals the path. A revised text has `edits`, not `old` and
    `new`.
    """
    view: Json = {"path": change.path, "kind": change.kind}
    if change.path != change.field:
        view["field"] = safe(change.field)
    sides = {"old": _numbers(change.old, messages), "new": _numbers(change.new, messages)}
    if said := {side: numbers for side, numbers in sides.items() if numbers}:
        view["messages"] = said
    if change.kind == "appended":
        return view | {"new": "\n".join(map(value_text, change.new))}
    if change.kind == "added":
        return view | {"new": value_text(change.new)}
    if change.kind == "removed":
        return view | {"old": value_text(change.old)}
    old, new = value_text(change.old), value_text(change.new)
    comparable = type(change.old) is type(change.new) and isinstance(change.new, str | list | dict) and not said
    is_array = isinstance(change.new, dict) and change.new.get("$type") == "ndarray"  # Marks would split its numbers.
    if comparable and not is_array and (revised := revision(old, new)):
        return view | {"edits": [[*edit] for edit in revised]}
    return view | {"old": old, "new": new}


def _numbers(value: Any, messages: StateMessages) -> list[int | str]:
    """A message, or a sequence with messages in it, as their positions. An item that is no message is its text."""
    if (number := messages.number(value)) is not None:
        return [number]
    items = value.get("$value") if type(value) is dict and value.get("$type") in ("list", "tuple", "deque") else value
    if type(items) is not list:
        return []
    numbers = [*map(messages.number, items)]
    if all(number is None for number in numbers):
        return []
    return [value_text(item) if number is None else number for item, number in zip(items, numbers, strict=True)]
