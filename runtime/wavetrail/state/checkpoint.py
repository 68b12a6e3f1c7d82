"""Undo what a step did to plain objects, when it pauses on a question.

Instances of plain classes are shared between nodes, not copied. A node that pauses runs again from its start, so a
change that it made before `ask` would be made twice. A checkpoint therefore remembers the contents of the plain objects
that a step is given, and puts them back if the step pauses. An object that holds a handle, such as a client, is left
alone: a pause does not save it either.

Parallel steps may hold the same object. Then the last of them to end puts it back. If one paused and another finished
while the object changed, nothing can tell whose change it was, and the pause is refused.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable
from gc import get_referents
from itertools import count
from typing import Any, Final
from weakref import WeakSet

from wavetrail.errors import RuleError
from wavetrail.state import arrays, parts
from wavetrail.state.identity import identical
from wavetrail.state.mutation import MutationDetector
from wavetrail.state.parts import SCALARS, Kind, kind_of
from wavetrail.state.values import copy, is_handle, is_plain_object, same

_BUILT_IN: Final = frozenset({dict, list, set})
_MUTABLE_CONTAINERS: Final = (dict, list, set, deque)

_lock: Final = threading.Lock()
_open: Final[WeakSet[Checkpoint]] = WeakSet()
_serial: Final = count()


def plain_objects_in(value: Any) -> list[Any]:
    """The instances of plain classes that a value holds, or is."""
    return [] if type(value) in SCALARS else MutationDetector(value).plain_objects


class Checkpoint:
    """The contents that one step's plain objects had when the step was given them."""

    def __init__(self) -> None:
        self._serial = next(_serial)
        self._saved: dict[int, tuple[Any, Any]] = {}
        """Each object or container with its contents, by id."""
        self._to_undo: dict[int, tuple[int, Any]] = {}
        """What parallel steps that paused have left for this one to put back: their serial, and the contents."""
        self._to_keep: set[int] = set()
        """The ids of the parts that changed while a parallel step ran that has finished."""

    def add(self, objects: list[Any]) -> None:
        """Remember these plain objects, and all that they hold."""
        with _lock:
            if (found := _save(objects)) is None:
                found = {place: saved for obj in objects for place, saved in (_save([obj]) or {}).items()}
            self._saved = found | self._saved
            _open.add(self)

    def end(self, *, undo: bool) -> None:
        """End the step, and with `undo` put back what has changed. Raises `RuleError` if that cannot be done."""
        with _lock:
            _open.discard(self)
            saved, self._saved = self._saved, {}
            sharing = [other for other in _open if not other._saved.keys().isdisjoint(saved.keys())]
            if not (undo or sharing or self._to_undo):
                return
            changed = {place for place, (part, contents) in saved.items() if not _holds(part, contents)}
            to_undo, to_keep = self._to_undo, self._to_keep
            if undo:
                _merge(to_undo, {place: (self._serial, saved[place][1]) for place in changed})
            else:
                to_keep |= changed
            if not to_keep.isdisjoint(to_undo):
                raise RuleError(
                    "a plain object in the state changed while two parallel steps held it, and only one of them paused "
                    "on a question. That one runs again on resuming, so the change might be made twice. Make the "
                    "object's class a dataclass, of which each step gets its own copy, or put the steps in sequence."
                )
            for other in sharing:
                other._to_keep |= to_keep & other._saved.keys()
                _merge(other._to_undo, {place: to_undo[place] for place in to_undo.keys() & other._saved.keys()})
            for place, (_, contents) in to_undo.items():
                if not any(place in other._saved for other in sharing):
                    _put_back(saved[place][0], contents)


def _merge(into: dict[int, tuple[int, Any]], others: dict[int, tuple[int, Any]]) -> None:
    """Add contents to put back. Of two for one part, the earlier holds."""
    into |= {place: found for place, found in others.items() if place not in into or found[0] < into[place][0]}


def _save(values: Iterable[Any]) -> dict[int, tuple[Any, Any]] | None:
    """Each part of `values` with its contents, by id. None if they lead to a handle."""
    saved: dict[int, tuple[Any, Any]] = {}
    while level := {id(value): value for value in values if type(value) not in SCALARS and id(value) not in saved}:
        holders: list[Any] = []
        for place, part in level.items():
            if (cls := type(part)) in _BUILT_IN:
                saved[place] = part, (contents := part.copy())
                holders.append(contents)
            elif is_handle(cls):
                return None
            elif kind_of(cls) is Kind.BUFFER:
                saved[place] = part, copy(part)
            elif kind_of(cls) is not Kind.SHARED or is_plain_object(cls):
                saved[place] = part, (contents := _contents(part))
                holders += contents
        values = get_referents(*holders)
    return saved


def _contents(part: Any) -> tuple[dict[str, Any], list[Any]]:
    """An object's attributes, and its items. Those of a mapping are its keys and then its values."""
    kind = kind_of(type(part))
    items = [] if kind in (Kind.OBJECT, Kind.SHARED) else [*parts.items(part)]
    if kind is Kind.MAPPING:
        items = [key for key, _ in items] + [item for _, item in items]
    return parts.members(part), items


def _holds(part: Any, contents: Any) -> bool:
    """Whether a part still has these saved contents."""
    if kind_of(type(part)) is Kind.BUFFER:
        return same(part, contents)
    (members, items), (old_members, old_items) = _contents(part), _as_contents(part, contents)
    return identical([*members, *members.values(), *items], [*old_members, *old_members.values(), *old_items])


def _as_contents(part: Any, contents: Any) -> tuple[dict[str, Any], list[Any]]:
    """Saved contents in the form of `_contents`. A built-in container's are saved as its copy, which is quicker."""
    found: tuple[dict[str, Any], list[Any]] = _contents(contents) if type(part) in _BUILT_IN else contents
    return found


def _put_back(part: Any, contents: Any) -> None:
    layout = parts.layout_of(type(part))
    if layout.kind is Kind.BUFFER:
        arrays.overwrite(part, contents)
        return
    members, items = _as_contents(part, contents)
    for name in parts.members(part).keys() - members.keys():
        object.__delattr__(part, name)
    parts.set_members(part, members)
    if isinstance(part, _MUTABLE_CONTAINERS):
        half = len(items) // 2
        layout.base.clear(part)
        parts.add_items(part, zip(items[:half], items[half:], strict=True) if layout.kind is Kind.MAPPING else items)
