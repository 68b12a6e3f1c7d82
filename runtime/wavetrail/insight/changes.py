"""A step's patch as changes that a person can read: where, what kind, from what, to what.

A patch holds only new values, so the old ones come from the state before the step. Values stay as they
were recorded; `insight.text` turns them into text.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from wavetrail.insight.arrays import array_differences
from wavetrail.insight.text import path_to, safe
from wavetrail.insight.walk import Visit
from wavetrail.record import patches
from wavetrail.record.links import NOTES
from wavetrail.record.models import Op, Step

ChangeKind = Literal["added", "removed", "changed", "appended"]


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
    is_bulk: bool = False
    """Whether the change is inside an array, a frame or a long text, which is told as one value."""

    @property
    def whole(self) -> bool:
        """Whether the change sets or removes the whole field, and not a part of it."""
        return self.kind != "appended" and self.path == safe(self.field)

    @property
    def extends_text(self) -> bool:
        """Whether what was appended is the end of a long text, and not an item of a list."""
        return self.is_bulk and self.kind == "appended"

    def to_json(self) -> dict[str, Any]:
        old = {"old": self.old} if self.kind in ("changed", "removed") else {}
        new = {} if self.kind == "removed" else {"new": self.new}
        return {"field": self.field, "path": self.path, "kind": self.kind, **old, **new}


def changes(patch: Sequence[Op], before: dict[str, Any]) -> list[ValueChange]:
    """What `patch` did to the state `before`. Items appended to one list in a row are one change."""
    return _follow(patch, dict(before), {})


def every_change(visits: Sequence[Visit]) -> dict[Visit, list[ValueChange]]:
    """The changes of each step of a `walk`, found in one pass that rebuilds no state."""
    states = {visit.parent: dict(visit.before) for visit in visits if visit.position == 0}
    copies: dict[int, Any] = {}
    return {visit: _follow(visit.step.patch, states[visit.parent], copies) for visit in visits}


def own_changes(step: Step) -> list[str]:
    """The fields that the step's node changed, without those that a loop's reset or a person set before it."""
    return [name for name in patches.fields(step.patch) if name not in step.preset or name in step.writes]


def _follow(patch: Sequence[Op], state: dict[str, Any], copies: dict[int, Any]) -> list[ValueChange]:
    """Applies `patch` to `state` in place, and returns its changes. `copies` is as for `patches.apply_in_place`."""
    found: list[ValueChange] = []
    for position, op in enumerate(patch):
        keys = patches.split(op["path"])
        if "/$" in op["path"] and (around := patches.bulk_around(state, op["path"])):
            before = {keys[0]: state[keys[0]]}
            state |= patches.apply(before, [op])  # Not in place, since the change holds the old value whole.
            change = _bulk_change(op, around, before, state)
        else:
            change = _change(op, keys, state)
            patches.apply_in_place(state, [op], copies)
        if not NOTES.isdisjoint(keys):
            continue
        last = found[-1] if found else None
        if last and change.is_bulk and last.is_bulk and last.path == change.path:
            new = [last.new[0] + change.new[0]] if last.extends_text and change.extends_text else change.new
            found[-1] = replace(last, new=new) if last.kind == change.kind else change
        elif last and not change.is_bulk and last.kind == "appended" and op["path"] == patch[position - 1]["path"]:
            last.new.append(op["value"])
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


def _bulk_change(op: Op, around: str, before: dict[str, Any], after: dict[str, Any]) -> ValueChange:
    """The change made by an operation inside the array, frame or long text at the pointer `around`."""
    keys, old, added = patches.split(around), patches.lookup(before, around), op.get("value")
    field, path = keys[0], path_to(before, keys)
    if not (patches.is_in_pieces(old) and isinstance(added, str)):
        return ValueChange(field, path, "changed", old, patches.lookup(after, around), is_bulk=True)
    if op["op"] == "replace":  # It completes the last piece.
        added = added.removeprefix(str(patches.lookup(before, op["path"])))
    return ValueChange(field, path, "appended", new=[added], is_bulk=True)


def _change(op: Op, keys: list[str], state: dict[str, Any]) -> ValueChange:
    """The change that an operation is about to make to `state`."""
    field, last = keys[0], keys[-1]
    parent = patches.lookup(state, op["path"].rpartition("/")[0])
    in_list = isinstance(parent, list)
    if op["op"] == "add" and in_list and last == "-":
        return ValueChange(field, path_to(state, keys[:-1]), "appended", new=[op["value"]])
    path = path_to(state, keys)
    if op["op"] == "add" and (in_list or last not in parent):
        return ValueChange(field, path, "added", new=op["value"])
    old = patches.joined(parent[int(last) if in_list else last])
    if op["op"] == "remove":
        return ValueChange(field, path, "removed", old=old)
    new = patches.joined(op["value"])
    if patches.is_in_pieces(op["value"]) and isinstance(old, str) and isinstance(new, str) and new.startswith(old):
        return ValueChange(field, path, "appended", new=[new[len(old) :]], is_bulk=True)  # The text's first growth.
    return ValueChange(field, path, "changed", old, new)
