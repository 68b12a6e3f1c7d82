"""Copy and compare the values in a state.

Data is copied: containers, dataclasses, attrs classes, pydantic models, arrays and data frames. Everything else is
immutable, a handle such as a client, or an instance of a plain class, and is shared. A copy shares its strings and
numbers with the original, so it costs what the containers cost, however much text they hold. Neither walk recurses,
so a value may be of any depth.
"""

from __future__ import annotations

from copy import copy as shallow_copy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, auto
from fractions import Fraction
from functools import cached_property
from pathlib import PosixPath, PurePosixPath, PureWindowsPath, WindowsPath
from typing import Any, Final
from uuid import UUID

from wavetrail.state import arrays, parts
from wavetrail.state.parts import SCALARS, Kind, attributes, descends_from, field_names, kind_of, per_class

__all__ = [
    "MISSING",
    "SCALARS",
    "Copier",
    "Kind",
    "attributes",
    "copy",
    "descends_from",
    "field_names",
    "interchangeable",
    "is_handle",
    "is_plain_object",
    "kind_of",
    "per_class",
    "same",
]

_TOLD_BY_EQUALITY: Final = SCALARS - {float}

# Immutable, and `repr` shows what `==` overlooks, such as a time zone, a number of places or the sign of a zero.
_TOLD_BY_REPR: Final[frozenset[type]] = frozenset(
    {float, complex, Decimal, Fraction, range, UUID, date, datetime, time, timedelta}
    | {PosixPath, PurePosixPath, WindowsPath, PureWindowsPath}
)


class _Missing(Enum):
    MISSING = auto()


MISSING: Final = _Missing.MISSING
"""Stands for the value of a field that the state does not have."""


@per_class
def is_plain_object(cls: type) -> bool:
    """Whether its instances are shared between nodes although their attributes can change."""
    return parts.is_plain(cls) and cls not in _TOLD_BY_REPR


@per_class
def is_handle(cls: type) -> bool:
    """Whether its instances hold something that is no data, as a lock, a socket or a function does."""
    is_data = issubclass(cls, (Enum, *SCALARS, *_TOLD_BY_REPR)) or parts.is_plain(cls)
    return kind_of(cls) is Kind.SHARED and not (is_data or cls.__module__.startswith(("numpy", "pandas", "pydantic")))


@per_class
def _is_stand_in(cls: type) -> bool:
    """Whether it is the engine's view of a state, whose `_wavetrail_plain` gives the value that it stands for."""
    return hasattr(cls, "_wavetrail_plain")


@per_class
def _defines_equality(cls: type) -> bool:
    return any("__eq__" in vars(base) for base in cls.__mro__[:-1])


class Copier:
    """Makes one copy. Each part is first made empty and filled in later, which keeps cycles and shared parts."""

    __slots__ = ("_alive", "_hashed", "_unfilled", "copies")

    def __init__(self) -> None:
        self.copies: dict[int, Any] = {}
        """By the id of the original."""
        self._unfilled: list[Any] = []
        self._hashed: list[tuple[Any, list[Any]]] = []
        """Sets and dicts with their contents. They are filled last, since an empty object has no hash."""
        self._alive: list[Any] = []
        """Temporary originals, whose ids must not be used again."""

    def copy(self, value: Any) -> Any:
        begin = self._begin
        top = begin(value)
        for made in self._unfilled:
            if type(made) is dict:
                has_objects_as_keys = False
                for key, item in made.items():
                    if type(key) is not str and type(key) not in SCALARS:
                        has_objects_as_keys = True
                    if type(item) not in SCALARS:
                        made[key] = begin(item)
                if has_objects_as_keys:
                    self._fill_later(made, [(begin(key), item) for key, item in made.items()])
            elif type(made) is list:
                made[:] = [item if type(item) in SCALARS else begin(item) for item in made]
            else:
                self._fill(*made)
        for made, contents in reversed(self._hashed):
            parts.add_items(made, contents)
        return top

    def _begin(self, value: Any) -> Any:
        cls = type(value)
        if (place := id(value)) in self.copies:
            return self.copies[place]
        if cls is dict or cls is list:
            self.copies[place] = made = value.copy()
            if made:
                self._unfilled.append(made)
            return made
        if cls in SCALARS or (kind := kind_of(cls)) is Kind.SHARED:
            return value
        self._alive.append(value)
        try:
            made = self._begin_other(value, kind)
        except Exception:  # A class that cannot be copied is as good as a handle.
            made = value
        return self.copies.setdefault(place, made)

    def _begin_other(self, value: Any, kind: Kind) -> Any:
        cls = type(value)
        if cls is tuple:
            return tuple([item if type(item) in SCALARS else self._begin(item) for item in value])
        if cls is set and SCALARS.issuperset(map(type, value)):
            return value.copy()
        if kind is Kind.BUFFER:
            return arrays.copy_buffer(value, self._begin)
        if _is_stand_in(cls):
            self._alive.append(plain := value._wavetrail_plain())
            return self._begin(plain)
        if kind is Kind.TUPLE:
            made = parts.create(cls, [*map(self._begin, parts.items(value))])
        elif isinstance(value, frozenset):
            whole = Copier()  # Its items need their hashes now, so they cannot stay empty.
            whole.copies, whole._alive = self.copies, self._alive
            made = parts.create(cls, whole.copy(tuple(parts.items(value))))
        elif parts.is_transparent(cls):
            made = parts.create(cls, (), parts.maxlen(value))
        else:
            made = shallow_copy(value)
        self._unfilled.append((made, value, kind))
        return made

    def _fill(self, made: Any, value: Any, kind: Kind) -> None:
        begin = self._begin
        if held := parts.members(value):
            parts.set_members(made, {k: item if type(item) in SCALARS else begin(item) for k, item in held.items()})
        if kind is Kind.MAPPING:
            self._fill_later(made, [(begin(key), begin(item)) for key, item in parts.items(value)])
            if parts.is_own_dict(value):
                object.__setattr__(made, "__dict__", made)
        elif kind is Kind.SEQUENCE or (kind is Kind.SET and isinstance(value, set)):
            self._fill_later(made, [*map(begin, parts.items(value))])

    def _fill_later(self, made: Any, contents: list[Any]) -> None:
        parts.layout_of(type(made)).base.clear(made)
        self._hashed.append((made, contents))


def copy(value: Any) -> Any:
    """A copy that no edit of `value` can reach."""
    return value if type(value) in SCALARS else Copier().copy(value)


def same(a: Any, b: Any) -> bool:
    """Whether two values have the same contents, down to their private attributes.

    No class's `__eq__` is trusted. Unlike with `==`, 1 is not True, order counts, and NaN is NaN.
    """
    if (cls := type(a)) is not type(b):
        return False
    return a is b or (a == b if cls in _TOLD_BY_EQUALITY else _compare(a, b, strict=False))


def interchangeable(old: Any, new: Any) -> bool:
    """Whether `old` can be kept in place of `new`, because no later edit could tell them apart either.

    Beyond being the `same`, they hold the very same shared objects, and refer to their own parts in the same way.
    """
    if (cls := type(old)) is not type(new):
        return False
    return old is new or (old == new if cls in _TOLD_BY_EQUALITY else _compare(old, new, strict=True))


def _compare(a: Any, b: Any, *, strict: bool) -> bool:
    pairs = [(a, b)]  # It only grows, which keeps temporary parts alive and so their ids unique.
    seen: set[tuple[int, int]] = set()
    try:
        for a, b in pairs:
            cls = type(a)
            if cls is not type(b):
                return False
            if cls in _TOLD_BY_REPR:
                if not (cls is float and a == b != 0) and repr(a) != repr(b):
                    return False
            elif cls in SCALARS:
                if a != b:
                    return False
            elif (key := (id(a), id(b))) not in seen:
                if (cls is list or cls is dict) and len(a) != len(b):
                    return False
                if cls is not tuple:
                    seen.add(key)
                if cls is list or cls is tuple:
                    left, right = a, b
                elif cls is dict:
                    left, right = [*a, *a.values()], [*b, *b.values()]
                elif strict and kind_of(cls) is Kind.SHARED and not cls.__module__.startswith(("numpy", "pandas")):
                    return False
                else:
                    left, right = _contents(a, b)
                if len(left) != len(right):
                    return False
                pairs += [pair for pair in zip(left, right, strict=True) if pair[0] is not pair[1]]
    except Exception:  # An object that cannot be taken apart, or a set's item that the other set lacks.
        return False
    return not strict or len(seen) == len({one for one, _ in seen}) == len({other for _, other in seen})


def _contents(a: Any, b: Any) -> tuple[list[Any], list[Any]]:
    """The parts of two values of one class, in matching order."""
    cls = type(a)
    kind = kind_of(cls)
    if kind is Kind.BUFFER:
        return _buffer_contents(a), _buffer_contents(b)
    if kind is Kind.SHARED and (not _defines_equality(cls) or isinstance(a, Enum)):
        return [id(a)], [id(b)]  # Its class does not claim to be a value.
    ours, theirs = parts.members(a), parts.members(b)
    # To read a cached property is no edit.
    names = [name for name in theirs if name in ours or type(getattr(cls, name, None)) is not cached_property]
    left, right = [len(ours), *(ours[name] for name in names)], [len(names), *(theirs[name] for name in names)]
    if kind is Kind.SET:
        twins = {item: item for item in parts.items(b)}
        return [*left, len(a), *parts.items(a)], [*right, len(b), *(twins[item] for item in parts.items(a))]
    for found, value in ((left, a), (right, b)):
        if kind in (Kind.MAPPING, Kind.SEQUENCE, Kind.TUPLE):
            found += [parts.maxlen(value), *parts.items(value)]
        elif not parts.is_transparent(cls):
            found += value.__reduce_ex__(4)[:3]  # What a class written in C holds, such as a `Timestamp`'s zone.
    return left, right


def _buffer_contents(value: Any) -> list[Any]:
    tag = arrays.tag_of(type(value))
    if tag is None:
        return [getattr(value, "typecode", None), bytes(value)]
    if tag != "ndarray":
        return [arrays.take_apart(value)]
    cells = value.ravel().tolist() if value.dtype.hasobject else value.tobytes()
    return [repr(value.dtype), value.shape, cells, parts.members(value)]
