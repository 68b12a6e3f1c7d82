"""A step's patch as changes that a person can read: where, what kind, from what, to what.

A patch holds only new values, so the old ones come from the state before the step. Values stay as they
were recorded; `insight.text` turns them into text.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from wavetrail.insight.arrays import array_differences
from wavetrail.insight.text import member, safe
from wavetrail.record import patches
from wavetrail.record.links import NOTES

if TYPE_CHECKING:
    from wavetrail.insight.walk import Visit
    from wavetrail.record.models import Op, Step

ChangeKind = Literal["added", "removed", "changed", "appended"]
Keys = tuple[str, ...]

_Staleness = Literal["value", "items", "part"]
"""What the unapplied operations change at a path: the whole value, the length of a list, or something deeper."""


@dataclass(frozen=True, slots=True)
class ValueChange:
    field: str
    """The top-level field of the state."""
    path: str
    """The path to the value, as one would write it in Python: `draft`, `messages[2].content`."""
    kind: ChangeKind
    old: Any = None
    """The value that was changed or removed."""
    new: Any = None
    """The value that was added or changed to. For `appended`, the list of new items."""

    @property
    def whole(self) -> bool:
        """Whether the change sets or removes the whole field, and not a part of it."""
        return self.kind != "appended" and self.path == safe(self.field)

    @property
    def extends_text(self) -> bool:
        """Whether what was appended is the end of a long text, and not an item of a list."""
        return False

    def to_json(self) -> dict[str, Any]:
        old = {"old": self.old} if self.kind in ("changed", "removed") else {}
        new = {} if self.kind == "removed" else {"new": self.new}
        return {"field": self.field, "path": self.path, "kind": self.kind, **old, **new}


@dataclass(frozen=True, slots=True)
class _BulkChange(ValueChange):
    """A change inside an array, a frame or a text in pieces, told as a change of the whole or as appended text."""

    @property
    def extends_text(self) -> bool:
        return self.kind == "appended"

    def followed_by(self, later: _BulkChange) -> _BulkChange:
        if self.kind == later.kind == "appended":
            return replace(self, new=[self.new[0] + later.new[0]])
        return replace(self, new=later.new) if self.kind == later.kind else later


def changes(patch: Sequence[Op], before: dict[str, Any]) -> list[ValueChange]:
    """What `patch` did to the state `before`. Items appended to one list in a row are one change."""
    return _Reader(before).read(patch)


def every_change(visits: Sequence[Visit]) -> dict[Visit, list[ValueChange]]:
    """The changes of each step of a `walk`, found in one pass that rebuilds no state."""
    readers = {visit.parent: _Reader(visit.before) for visit in visits if visit.position == 0}
    return {visit: readers[visit.parent].read(visit.step.patch) for visit in visits}


def own_changes(step: Step) -> list[str]:
    """The fields that the step's node changed, without those that a loop's reset or a person set before it."""
    return [name for name in patches.fields(step.patch) if name not in step.preset or name in step.writes]


class _Reader:
    """Turns consecutive patches into changes, and keeps track of the state between them."""

    def __init__(self, first: dict[str, Any]) -> None:
        self._first = first
        self._fields: dict[str, _FieldReader] = {}

    def read(self, patch: Sequence[Op]) -> list[ValueChange]:
        found: list[ValueChange] = []
        for position, op in enumerate(patch):
            keys = tuple(patches.split(op["path"]))
            if (name := keys[0]) not in self._fields:
                self._fields[name] = _FieldReader({name: self._first[name]} if name in self._first else {})
            change = self._fields[name].read(op, keys)
            if not NOTES.isdisjoint(keys):
                continue
            if isinstance(change, _BulkChange):
                if found and isinstance(last := found[-1], _BulkChange) and last.path == change.path:
                    change = last.followed_by(change)
                    found.pop()
                found.append(change)
            elif found and found[-1].kind == "appended" and op["path"] == patch[position - 1]["path"]:
                found[-1].new.append(op["value"])
            else:
                found.append(change)
        return [part for change in found for part in _narrowed(change)]


def _narrowed(change: ValueChange) -> list[ValueChange]:
    """A change of a few rows of an array as a change for each place, and any other change as it is."""
    if rows := array_differences(change.old, change.new):
        return [ValueChange(change.field, change.path + at, _row_kind(old, new), old, new) for at, old, new in rows]
    return [] if patches.same_array(change.old, change.new) else [change]


def _row_kind(old: Any, new: Any) -> ChangeKind:
    return "added" if old is None else "removed" if new is None else "changed"


class _FieldReader:
    """Tracks one field of the state through the operations on it.

    Applying an operation copies its containers, so operations are applied only when a later one needs the result. A
    list that is only appended to is never copied.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self._state = state
        self._waiting: list[Op] = []
        self._stale: dict[Keys, _Staleness] = {}

    def read(self, op: Op, keys: Keys) -> ValueChange:
        if self._is_stale(keys):
            self._state, self._waiting, self._stale = patches.apply(self._state, self._waiting), [], {}
        if "/$" in op["path"] and (around := patches.bulk_around(self._state, op["path"])):
            return self._read_bulk(op, around)
        change, shifts_items = _change(op, keys, self._state)
        self._waiting.append(op)
        place = keys[:-1] if shifts_items else keys
        self._stale[place] = "items" if shifts_items else "value"
        for depth in range(1, len(place)):
            self._stale[place[:depth]] = "part"
        return change

    def _read_bulk(self, op: Op, around: str) -> ValueChange:
        """An operation that leads into the array, frame or text in pieces at the path `around`."""
        before = patches.apply(self._state, self._waiting)
        self._state, self._waiting, self._stale = patches.apply(before, [op]), [], {}
        keys, old, added = tuple(patches.split(around)), patches.lookup(before, around), op.get("value")
        if not (patches.is_in_pieces(old) and isinstance(added, str)):
            return _BulkChange(keys[0], _path(before, keys), "changed", old, patches.lookup(self._state, around))
        if op["op"] == "replace":  # It completes the last piece.
            added = added.removeprefix(str(patches.lookup(before, op["path"])))
        return _BulkChange(keys[0], _path(before, keys), "appended", new=[added])

    def _is_stale(self, keys: Keys) -> bool:
        for depth in range(1, len(keys)):
            stale = self._stale.get(keys[:depth])
            if stale == "value" or (stale == "items" and keys[depth] != "-"):
                return True
        return keys in self._stale


def _change(op: Op, keys: Keys, state: dict[str, Any]) -> tuple[ValueChange, bool]:
    """One operation as a change, and whether it changes the length of a list."""
    field, last = keys[0], keys[-1]
    parent = patches.lookup(state, op["path"].rpartition("/")[0])
    in_list = isinstance(parent, list)
    if op["op"] == "add" and in_list and last == "-":
        return ValueChange(field, _path(state, keys[:-1]), "appended", new=[op["value"]]), True
    path = _path(state, keys)
    if op["op"] == "add" and (in_list or last not in parent):
        return ValueChange(field, path, "added", new=op["value"]), in_list
    old = patches.joined(parent[int(last) if in_list else last])
    if op["op"] == "remove":
        return ValueChange(field, path, "removed", old=old), in_list
    new = patches.joined(op["value"])
    if patches.is_in_pieces(op["value"]) and isinstance(old, str) and isinstance(new, str) and new.startswith(old):
        return _BulkChange(field, path, "appended", new=[new[len(old) :]]), False  # The text's first growth.
    return ValueChange(field, path, "changed", old, new), False


def _path(state: dict[str, Any], keys: Keys) -> str:
    path, value = safe(keys[0]), state.get(keys[0])
    for key in keys[1:]:
        if isinstance(value, list):
            path += f"[{key}]"
            value = value[int(key)] if int(key) < len(value) else None
            continue
        assert isinstance(value, dict)
        if not (key in ("$value", "$attrs") and "$type" in value):  # These wrappers are not the user's.
            path += member(key)
        value = value.get(key)
    return path
