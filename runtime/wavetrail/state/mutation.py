"""Tell whether a value has been edited, or has only grown, without copying it or reading its text.

Every container in the value must still hold the very objects that it held. The garbage collector lists those for all
the containers in one call, so no Python code runs for each. A list or a dict at the top is watched apart from what it
holds, so that it can grow cheaply.
"""

from __future__ import annotations

from collections.abc import Iterable
from gc import get_referents
from itertools import chain, compress, islice
from operator import attrgetter, is_not
from sys import getrefcount
from typing import Any, Final

from wavetrail.state import arrays
from wavetrail.state.identity import LONG_LIST, MemoryWatch, identical, starts_with
from wavetrail.state.parts import SCALARS, Kind, instance_dict, is_transparent, layout_of, members
from wavetrail.state.values import is_plain_object

_flat = chain.from_iterable
_array_form = attrgetter("shape", "strides", "dtype", "flags.writeable")

_BUILT_IN: Final = frozenset({dict, list, set})
_SEPARATOR: Final = (b"a value that no user's container holds",)
"""Stands between containers, or an item that moved from the end of one to the start of the next would be missed."""


class MutationDetector:
    """Remembers what one value consists of, and tells later whether it still does."""

    __slots__ = (
        "_arrays",
        "_containers",
        "_empty",
        "_forms",
        "_key_views",
        "_keys",
        "_memory",
        "_opaque",
        "_referents",
        "_top_keys",
        "_top_values",
        "can_grow",
        "ids",
        "parts",
        "plain_objects",
        "top",
    )

    def __init__(self, value: Any) -> None:
        self._containers: list[Any] = []
        self._referents: list[Any] = []
        self._empty: list[Any] = []  # Most containers in a message object are, and these are quicker to check.
        self._key_views: list[Iterable[Any]] = []  # The garbage collector leaves out a dict's keys if all are text.
        self._keys: list[Any] = []
        self._top_keys: list[Any] = []
        self._top_values: list[Any] = []
        self._arrays: list[Any] = []
        self._forms: list[Any] = []
        self._memory = MemoryWatch()
        self._opaque = False  # Whether it has a part that can be edited unseen, such as a data frame.
        self.parts: list[Any] = []
        """The containers, objects and arrays that are watched."""
        self.ids: set[int] = set()
        """The ids of `parts`."""
        self.plain_objects: list[Any] = []
        """The instances of plain classes in the value. Their contents are not watched."""
        self.can_grow = type(value) in (list, dict)
        """Whether the top is watched apart from what it holds."""
        self.top: Any = value
        """The value, or if it can grow a private shallow copy of it."""
        if self.can_grow:
            self.top = type(value)()
            self.extend(value)
            if id(value) in self.ids:  # It is a part of itself, and so is watched like any other.
                self.top, self.can_grow = value, False
        else:
            self._watch([value])

    def extend(self, added: Any) -> None:
        """Take in what a list has gained at its end, or what has been merged into a dict."""
        if type(added) is list:
            self.top += added
            self._watch(added)
        else:
            self.top |= added
            if len(self.top) == len(self._top_keys) + len(added):
                self._top_keys += added
                self._top_values += added.values()
            else:
                self._top_keys, self._top_values = [*self.top], [*self.top.values()]
            self._watch(chain(added, added.values()))

    def _watch(self, values: Iterable[Any]) -> None:
        """Take in values, one level of nesting at a time."""
        while found := [value for value in values if type(value) not in SCALARS]:
            containers: list[Any] = []
            key_views: list[Iterable[Any]] = []
            below: list[Any] = []
            for part in found:
                if id(part) in self.ids:
                    continue
                cls = type(part)
                if cls is list and len(part) >= LONG_LIST:
                    self._memory.add_list(part, items := part.copy())
                    below += items
                elif cls in _BUILT_IN and not part:
                    self._empty.append(part)
                elif cls in _BUILT_IN:
                    containers += part, _SEPARATOR
                    if cls is dict:
                        key_views.append(part)
                elif (kind := layout_of(cls).kind) is Kind.SHARED:
                    if is_plain_object(cls):
                        self.plain_objects.append(part)
                    continue
                elif cls is tuple and SCALARS.issuperset(map(type, part)):
                    continue  # It can never change, so it does not matter what else holds it.
                elif kind is Kind.BUFFER:
                    self._watch_buffer(part)
                else:
                    containers += part, _SEPARATOR
                    below += self._inspect(part)
                    if kind is Kind.MAPPING:
                        key_views.append(dict.keys(part))
                self.ids.add(id(part))
                self.parts.append(part)
            self._containers += containers
            self._key_views += key_views
            self._keys += _flat(key_views)
            self._referents += (referents := get_referents(*containers))
            values = below + referents

    def _watch_buffer(self, buffer: Any) -> None:
        if arrays.is_plain_memory(buffer):
            self._arrays.append(buffer)
            self._forms.append(_array_form(buffer))
            self._memory.add_array(buffer)
        else:
            self._opaque = True

    def _inspect(self, obj: Any) -> list[Any]:
        """Note whether an instance of a class could hide an edit, and give its `__dict__` in a list, if it has one."""
        layout = layout_of(type(obj))
        if not is_transparent(type(obj)) or (layout.slots and not layout.slots.keys() <= members(obj).keys()):
            self._opaque = True  # It holds something in C, or a value could move into an empty slot.
        return [instance_dict(obj)] if layout.has_dict else []

    def intact(self) -> bool:
        """Whether it is certain that nothing below the top has been edited."""
        return not self.parts or (
            not (self._opaque or any(self._empty))
            and identical(get_referents(*self._containers), self._referents)
            and identical([*_flat(self._key_views)], self._keys)
            and (not self._arrays or [*map(_array_form, self._arrays)] == self._forms)
            and self._memory.intact()
        )

    def growth(self, value: Any) -> Any:
        """What `value` has after all that was watched, or None if it does not start with that.

        It is empty if `value` is just what was watched. The answer holds only while that is intact.
        """
        top = self.top
        if not self.can_grow:
            return () if value is top else None
        if type(value) is not type(top):
            return None
        if type(top) is list:
            return value[len(top) :] if starts_with(value, top) else None
        if starts_with([*value], self._top_keys) and starts_with([*value.values()], self._top_values):
            return last_entries(value, len(value) - len(top))
        return None

    def merged_into(self, value: Any) -> dict[Any, Any] | None:
        """The entries that give `value` when they are merged into the watched dict, or None if no entries would."""
        if not (self.can_grow and type(value) is type(self.top) is dict and starts_with([*value], self._top_keys)):
            return None
        overwritten = compress(self._top_keys, map(is_not, value.values(), self._top_values))
        return {key: value[key] for key in overwritten} | last_entries(value, len(value) - len(self.top))

    def references(self, start: int = 0) -> int:
        """A number that rises when anything else takes hold of one of `parts`, from position `start` on."""
        if not start:
            return sum(map(getrefcount, self.parts))
        return sum(map(getrefcount, later := self.parts[start:])) - len(later)  # The slice holds each once more.


def last_entries(mapping: dict[Any, Any], count: int) -> dict[Any, Any]:
    """The last `count` entries of a dict, found without going through the others."""
    return dict(reversed([*islice(reversed(mapping.items()), count)]))
