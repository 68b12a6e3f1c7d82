"""Tell whether a value has been edited, or has only grown, without copying it or reading its text.

Every container in the value must still hold the very objects that it held. That is checked at C speed, and
misses nothing. A list or a dict at the top is watched apart from what it holds, so that it can grow cheaply.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import chain, islice
from operator import is_
from sys import getrefcount
from typing import Any

from wavetrail.state.parts import SCALARS, Kind, is_transparent, items, layout_of, members, per_class

_flat = chain.from_iterable


@per_class
def _readers(cls: type) -> list[Callable[[Any], Any]] | None:
    """What gives each slot of an instance, and its `__dict__`. None if its class could hide an edit."""
    layout = layout_of(cls)
    if not is_transparent(cls) or (layout.kind is not Kind.OBJECT and cls.__iter__ is not layout.base.__iter__):  # type: ignore[attr-defined]
        return None
    return [slot.__get__ for slot in layout.slots.values()] + [vars] * layout.has_dict


class MutationDetector:
    __slots__ = (
        "_collections",
        "_dicts",
        "_empty",
        "_items",
        "_keys",
        "_members",
        "_objects",
        "_odd_keys",
        "_opaque",
        "_sizes",
        "_values",
        "_views",
        "can_grow",
        "ids",
        "top",
    )

    def __init__(self, value: Any) -> None:
        self._dicts: list[dict[Any, Any]] = []
        self._views: list[Iterable[Any]] = []  # The dicts' values. Asking for them anew would slow each check.
        self._collections: list[Any] = []
        self._empty: list[Any] = []  # Most dicts and lists in a message object are, and these are quicker to check.
        self._objects: list[Any] = []
        self._members: dict[Callable[[Any], Any], tuple[list[Any], list[Any]]] = {}
        """For each way to read a slot or a `__dict__`, the objects that have it and what it gave."""
        self._keys: list[Any] = []
        self._odd_keys = False  # Whether any key is no string, so that `==` could miss its replacement.
        self._values: list[Any] = []
        self._items: list[Any] = []
        self._sizes: tuple[list[int], list[int]] = ([], [])
        self._opaque = False  # Whether it can be edited without any container changing, as an array can.
        self.ids: set[int] = set()
        """Of the parts that are watched."""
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
        """Take in what a list or a dict has gained at its end."""
        if type(added) is list:
            self.top += added
            self._watch(added)
        else:
            self.top |= added
            self._watch(chain(added, added.values()))

    def _watch(self, values: Iterable[Any]) -> None:
        """One level of nesting at a time, so that Python's own loop meets only what is no scalar."""
        seen = self.ids
        while parts := [value for value in values if type(value) not in SCALARS]:
            dicts: list[dict[Any, Any]] = []
            collections: list[Any] = []
            below: list[Any] = []
            for part in parts:
                if (place := id(part)) in seen:
                    continue
                cls = type(part)
                if cls is dict or cls is list or cls is set:
                    (self._empty if not part else dicts if cls is dict else collections).append(part)
                elif (kind := layout_of(cls).kind) is Kind.SHARED:
                    continue
                elif kind is Kind.BUFFER:
                    self._opaque = True
                else:
                    below += self._watch_members(part)
                    if kind is Kind.TUPLE or isinstance(part, frozenset):
                        below += items(part)
                        if cls is tuple and SCALARS.issuperset(map(type, part)):
                            continue  # It can never change, so it does not matter what else holds it.
                    elif kind is not Kind.OBJECT:
                        (dicts if kind is Kind.MAPPING else collections).append(part)
                seen.add(place)
            if dicts:
                below += self._watch_dicts(dicts)
            if collections:
                below += self._watch_collections(collections)
            values = below

    def _watch_dicts(self, dicts: list[dict[Any, Any]]) -> list[Any]:
        self._dicts += dicts
        self._sizes[0].extend(map(len, dicts))
        self._keys += (keys := list(_flat(dicts)))
        self._views += (views := list(map(dict.values, dicts)))
        self._values += (values := list(_flat(views)))
        if {*map(type, keys)} <= {str}:
            return values
        self._odd_keys = True
        return values + keys

    def _watch_collections(self, collections: list[Any]) -> list[Any]:
        self._collections += collections
        self._sizes[1].extend(map(len, collections))
        self._items += (items := list(_flat(collections)))
        return items

    def _watch_members(self, obj: Any) -> list[Any]:
        """The `__dict__` is watched like a slot: a pydantic model that validates assignments gets a new one."""
        found = []
        readers = _readers(type(obj))
        if readers is None:
            self._opaque = True
            return [*members(obj).values()]
        if readers:
            self._objects.append(obj)
        for read in readers:
            try:
                found.append(member := read(obj))
            except AttributeError:  # An empty slot, which may be filled.
                self._opaque = True
                continue
            objects, held = self._members.get(read) or self._members.setdefault(read, ([], []))
            objects.append(obj)
            held.append(member)
        return found

    def intact(self) -> bool:
        """Whether it is certain that nothing below the top has been edited."""
        dicts, collections = self._dicts, self._collections
        if self._opaque or any(self._empty):
            return False
        return not (dicts or collections or self._members) or (
            (list(map(len, dicts)), list(map(len, collections))) == self._sizes
            and (all(map(is_, _flat(dicts), self._keys)) if self._odd_keys else list(_flat(dicts)) == self._keys)
            and all(map(is_, _flat(self._views), self._values))
            and all(map(is_, _flat(collections), self._items))
            and self._has_same_members()
        )

    def _has_same_members(self) -> bool:
        try:
            return all(all(map(is_, map(read, objects), held)) for read, (objects, held) in self._members.items())
        except AttributeError:  # A slot was emptied.
            return False

    def growth(self, value: Any) -> Any:
        """What `value` has after all that was watched, or None if it does not start with that.

        It is empty if `value` is just what was watched. The answer holds only while that is intact.
        """
        top = self.top
        if not self.can_grow:
            return () if value is top else None
        if type(value) is not type(top) or len(value) < len(top) or not all(map(is_, top, value)):
            return None
        if type(top) is list:
            return value[len(top) :]
        if not all(map(is_, top.values(), value.values())):
            return None
        return dict(islice(value.items(), len(top), None))

    def references(self) -> int:
        """A number that rises when anything else takes hold of a part of the value."""
        return sum(map(getrefcount, chain(self._dicts, self._collections, self._empty, self._objects)))
