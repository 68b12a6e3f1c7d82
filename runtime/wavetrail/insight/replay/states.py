"""States for the viewer, which rebuilds the one around any step from the input and the patches.

A tree has the shape of the recorded value, so that a patch's path fits it, with text for leaves. A list is a
list, and anything with keys is `{"entries": [[key, tree], ...]}`, since a browser reorders an object's keys.
The tree of a chat message also has `message`, its position among the `StateMessages`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from wavetrail.insight.replay.state_messages import StateMessages
from wavetrail.insight.text import class_name, long, path_to, safe, short
from wavetrail.record import patches
from wavetrail.record.messages import message_in
from wavetrail.record.models import Op

_WIDTH = 48
"""About how many characters of a value fit across the viewer's inspector."""
_MAKE_A_MESSAGE = ("role", "type", "content")

FieldReader = Callable[[str], dict[str, Any]]
"""Gives a state, cut down to the field that is named."""


def value_text(value: Any) -> str:
    """A value as the viewer shows it. Only short strings are quoted, so that `"1"` and `""` are seen to be strings."""
    return short(value, 400) if isinstance(value, str) and len(value) <= 16 else long(value, _WIDTH)


def named_texts(values: dict[str, Any]) -> list[list[str]]:
    """Each value as a `[name, text]` pair."""
    return [[safe(name), value_text(value)] for name, value in values.items()]


class MessageEdit(NamedTuple):
    """A message that a patch changed a part of, by its positions among the `StateMessages` before and after."""

    keys: Sequence[str]
    path: str
    old: int | None
    new: int


class StateTrees:
    """Makes the trees of one run's states and patches, which must come in the run's order."""

    def __init__(self) -> None:
        self.messages = StateMessages()
        self._fields: set[str] = set()
        """The fields that may hold a message. Only edits of these need a look at the state."""

    def state(self, state: dict[str, Any]) -> dict[str, Any]:
        return {"entries": [[safe(name), self._tree(value, name)] for name, value in state.items()]}

    def patch(
        self, patch: Sequence[Op], after: FieldReader, before: FieldReader | None = None
    ) -> tuple[list[Any], list[MessageEdit]]:
        """Each operation as `[op, keys, tree]`, and the messages that the operations edit.

        An array or a frame is a leaf of the tree, so the operations inside it become one that replaces it. An edited
        message gets an operation `message`, which says how it reads now.
        """
        ops: list[tuple[str, str, Any]] = []
        by_field: dict[str, list[Op]] = defaultdict(list)
        edited: dict[str, None] = {}
        for op in patch:
            field, *inner = patches.split(op["path"])
            by_field[field].append(op)
            if inner not in ([], ["-"]) and (field in self._fields or inner[-1] in _MAKE_A_MESSAGE):
                self._fields.add(field)
                edited[field] = None
            state = after(field) if "/$" in op["path"] else {}
            around = patches.bulk_around(state, op["path"])
            if around is None:
                ops.append((op["op"], op["path"], self._tree(op.get("value"), field)))
            elif patches.is_in_pieces(whole := patches.lookup(state, around)):
                ops.append((op["op"], op["path"], _pieces_tree(op.get("value"))))
            elif not ops or ops[-1][1] != around:
                ops.append(("replace", around, self._tree(whole, field)))
        edits = [
            edit
            for name in edited
            for edit in self._edits(by_field[name], after(name), before(name) if before else None)
        ]
        return [
            *([op, [*map(safe, patches.split(path))], tree] for op, path, tree in ops),
            *(["message", [*map(safe, edit.keys)], {"entries": [], "message": edit.new}] for edit in edits),
        ], edits

    def _edits(self, ops: Sequence[Op], after: dict[str, Any], state: dict[str, Any] | None) -> Iterator[MessageEdit]:
        """The messages that the operations on one field edit. `state` has the field as it was, if that is known."""
        seen, done = set[tuple[str, ...]](), 0
        for at, op in enumerate(ops):
            keys = tuple(patches.split(op["path"]))
            for place in (keys[:depth] for depth in range(1, len(keys)) if keys[:depth] not in seen):
                seen.add(place)
                if message_in(value := _at(after, place)) is None:
                    continue
                if state is not None:  # Earlier operations may have moved the message within its list.
                    state, done = patches.apply(state, ops[done:at]), at
                earlier = _at(state or {}, place) or {}
                if (new := self.messages.number(value, earlier)) is not None:
                    yield MessageEdit(place, path_to(after, place), self.messages.number(earlier, {}), new)

    def _tree(self, value: Any, field: str) -> Any:
        if isinstance(value, list):
            return [self._tree(item, field) for item in value]
        if not isinstance(value, dict):
            return value_text(value)
        if patches.is_in_pieces(value):
            return {"entries": [["$value", _pieces_tree(value["$value"])]], "type": "$text"}
        if "$type" in value and value["$type"] not in patches.WITH_PARTS:
            return value_text(value)
        tree: dict[str, Any] = {"entries": []}
        for key, part in value.items():
            if "$type" not in value or key not in ("$type", "$class"):
                tree["entries"].append([safe(key), self._tree(part, field)])
        if "$type" in value:
            tree["type"] = class_name(value) if "$class" in value else value["$type"]
        if (number := self.messages.number(value)) is not None:
            self._fields.add(field)
            tree["message"] = number
        return tree


def _pieces_tree(pieces: Any) -> Any:
    """One piece of a long text, or a list of them. They are never quoted, since the viewer joins them."""
    return [*map(long, pieces)] if isinstance(pieces, list) else long(pieces)


def _at(state: dict[str, Any], keys: Sequence[str]) -> Any:
    try:
        return patches.lookup(state, "".join(map(patches.pointer, keys)))
    except LookupError:
        return None
