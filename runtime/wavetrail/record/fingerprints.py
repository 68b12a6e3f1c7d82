"""Tell whether a value has been edited, or has only grown, without copying it or reading its text.

Every container in the value must still hold the very objects that it held. That is checked at C speed, and
misses nothing. A list or a dict at the top is watched apart from what it holds, so that it can grow cheaply.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, islice
from operator import is_
from sys import getrefcount
from typing import Any

from wavetrail.record.values import SCALARS, Kind, field_names, kind_of, per_class

_flat = chain.from_iterable


@per_class
def _declared(cls: type) -> frozenset[str]:
    return frozenset(field_names(cls) or ())


class Fingerprint:
    __slots__ = (
        "_collections",
        "_dicts",
        "_empty",
        "_items",
        "_keys",
        "_objects",
        "_opaque",
        "_sizes",
        "_values",
        "_vars",
        "_views",
        "top",
    )

    def __init__(self, value: Any) -> None:
        self._dicts: list[dict[Any, Any]] = []
        self._views: list[Iterable[Any]] = []  # The dicts' values. Asking for them anew would slow each check.
        self._collections: list[Any] = []
        self._empty: list[Any] = []  # Most dicts and lists in a message object are, and these are quicker to check.
        self._objects: list[Any] = []
        self._vars: list[dict[str, Any]] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._items: list[Any] = []
        self._sizes: tuple[list[int], list[int]] = ([], [])
        self._opaque = False  # Whether it can be edited without any container changing, as an array can.
        self.top: Any = value
        """The value, or a private shallow copy of a list or a dict."""
        if type(value) in (list, dict):
            self.top = type(value)()
            self.extend(value)
        else:
            self._watch([value])

    def extend(self, added: Any) -> None:
        """Take in what a list or a dict has gained at its end."""
        if type(added) is list:
            self.top += added
            self._watch(added)
        else:
            self.top |= added
            self._watch(added.values())

    def _watch(self, values: Iterable[Any]) -> None:
        """One level of nesting at a time, so that Python's own loop meets only what is no scalar."""
        seen: set[int] = set()
        while parts := [value for value in values if type(value) not in SCALARS]:
            dicts: list[dict[Any, Any]] = []
            collections: list[Any] = []
            below: list[Any] = []
            for part in parts:
                cls = type(part)
                if (cls is dict or cls is list) and not part:
                    self._empty.append(part)
                elif (place := id(part)) not in seen:
                    seen.add(place)
                    if cls is dict or (kind := kind_of(cls)) is Kind.MAPPING:
                        dicts.append(part)
                    elif kind is Kind.OBJECT:
                        below += self._dicts_of(part)
                    elif kind is Kind.SEQUENCE or kind is Kind.SET:
                        collections.append(part)
                    elif kind is Kind.TUPLE:
                        below += part
                    elif kind is Kind.BUFFER:
                        self._opaque = True
            if dicts:
                below += self._watch_dicts(dicts)
            if collections:
                below += self._watch_collections(collections)
            values = below

    def _watch_dicts(self, dicts: list[dict[Any, Any]]) -> list[Any]:
        self._dicts += dicts
        self._sizes[0].extend(map(len, dicts))
        self._keys += _flat(dicts)
        self._views += (views := list(map(dict.values, dicts)))
        self._values += (values := list(_flat(views)))
        return values

    def _watch_collections(self, collections: list[Any]) -> list[Any]:
        self._collections += collections
        self._sizes[1].extend(map(len, collections))
        self._items += (items := list(_flat(collections)))
        return items

    def _dicts_of(self, obj: Any) -> list[Any]:
        held = getattr(obj, "__dict__", None)
        if held is None or not held.keys() >= _declared(type(obj)):
            self._opaque = True  # Some of it is in slots.
            return []
        # A pydantic model that validates assignments gets a new `__dict__` for each.
        self._objects.append(obj)
        self._vars.append(held)
        return [held, getattr(obj, "__pydantic_extra__", None)]

    def intact(self) -> bool:
        """Whether it is certain that nothing below the top has been edited."""
        dicts, collections = self._dicts, self._collections
        if self._opaque or any(self._empty):
            return False
        return not (dicts or collections or self._objects) or (
            (list(map(len, dicts)), list(map(len, collections))) == self._sizes
            and list(_flat(dicts)) == self._keys
            and all(map(is_, _flat(self._views), self._values))
            and all(map(is_, _flat(collections), self._items))
            and all(map(is_, map(vars, self._objects), self._vars))
        )

    def growth(self, value: Any) -> Any:
        """What `value` has after all that was watched, or None if it does not start with that.

        It is empty if `value` is just what was watched. The answer holds only while that is intact.
        """
        top = self.top
        if type(top) not in (list, dict):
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
