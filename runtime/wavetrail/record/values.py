"""Copy and compare the values in a state.

Data is copied: containers, dataclasses, pydantic models, arrays and data frames. Everything else is either
immutable or a live object such as a client, and is shared. A copy shares its strings and numbers with the
original, so it costs what the containers cost, however much text they hold.
"""

from __future__ import annotations

import copy as shallow
import dataclasses
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime, time
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, Final, TypeVar

SCALARS: Final = frozenset({str, int, float, bool, bytes, type(None)})

# `==` does not see their time zone or their number of places.
_TOLD_BY_REPR: Final = frozenset({datetime, time, Decimal})

T = TypeVar("T")


class _Missing(Enum):
    MISSING = auto()


MISSING: Final = _Missing.MISSING
"""Stands for the value of a field that the state does not have."""


class Kind(Enum):
    """How the values of one type are taken apart."""

    MAPPING = auto()
    SEQUENCE = auto()
    TUPLE = auto()
    SET = auto()
    OBJECT = auto()
    BUFFER = auto()
    SHARED = auto()


def per_class(fn: Callable[[type], T]) -> Callable[[type], T]:
    """Cache a fact about a class. Unlike a bare `lru_cache`, it keeps the signature for type checkers."""
    return lru_cache(maxsize=2048)(fn)


def descends_from(cls: type, package: str, *names: str) -> bool:
    """Recognise a library's class without importing the library."""
    return any(b.__name__ in names and b.__module__.partition(".")[0] == package for b in cls.__mro__)


@per_class
def kind_of(cls: type) -> Kind:
    if issubclass(cls, Enum):
        return Kind.SHARED
    if issubclass(cls, dict):
        return Kind.MAPPING
    if issubclass(cls, list | deque):
        return Kind.SEQUENCE
    if issubclass(cls, tuple):
        return Kind.TUPLE
    if issubclass(cls, set | frozenset):
        return Kind.SET
    if dataclasses.is_dataclass(cls) or cls is SimpleNamespace or descends_from(cls, "pydantic", "BaseModel"):
        return Kind.OBJECT
    if cls is bytearray or descends_from(cls, "numpy", "ndarray") or descends_from(cls, "pandas", "NDFrame"):
        return Kind.BUFFER
    return Kind.SHARED


@per_class
def field_names(cls: type) -> tuple[str, ...] | None:
    """The fields that a dataclass or a pydantic model declares."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    fields = getattr(cls, "model_fields" if hasattr(cls, "model_fields") else "__fields__", None)
    return None if fields is None else tuple(fields)


def attributes(obj: Any) -> dict[str, Any]:
    """The data of an `OBJECT`, by name."""
    names = field_names(type(obj))
    if names is None:
        return dict(vars(obj))
    found: dict[str, Any] = dict(getattr(obj, "__dict__", ()))
    if tuple(found) != names:  # Some are in slots, unset or out of order, or it holds more than its fields.
        found = {name: value for name in names if (value := getattr(obj, name, MISSING)) is not MISSING}
    if extra := getattr(obj, "__pydantic_extra__", None):
        found.update(extra)
    return found


class _Copier:
    __slots__ = ("_made",)

    def __init__(self) -> None:
        self._made: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        try:
            return self._copy(value)
        except RecursionError:
            return value

    def _copy(self, value: Any) -> Any:
        cls = type(value)
        if cls in SCALARS:
            return value
        if id(value) in self._made:
            return self._made[id(value)]
        if cls is dict:
            self._made[id(value)] = made = value.copy()
            if made:
                self._fill(made)
            return made
        if cls is list:
            self._made[id(value)] = made = []
            if value:
                made += [item if type(item) in SCALARS else self._copy(item) for item in value]
            return made
        kind = kind_of(cls)
        if kind is Kind.SHARED:
            return value
        try:
            return self._copy_other(value, kind)
        except RecursionError:
            raise
        except Exception:  # A class that cannot be copied is as good as live.
            self._made[id(value)] = value
            return value

    def _fill(self, made: dict[Any, Any]) -> None:
        for key, item in made.items():
            if type(item) not in SCALARS:
                made[key] = self._copy(item)

    def _copy_other(self, value: Any, kind: Kind) -> Any:
        if kind is Kind.TUPLE:
            return self._made.setdefault(id(value), tuple.__new__(type(value), [self._copy(item) for item in value]))
        self._made[id(value)] = made = value.copy() if kind is Kind.BUFFER else shallow.copy(value)
        if made is value:
            return made
        if kind is Kind.MAPPING:
            self._fill(made)
        elif kind is Kind.SEQUENCE:
            made.clear()
            made.extend([self._copy(item) for item in value])
        elif kind is Kind.OBJECT:
            self._fill_object(made)
        return made

    def _fill_object(self, made: Any) -> None:
        held = getattr(made, "__dict__", {})
        self._fill(held)
        if extra := getattr(made, "__pydantic_extra__", None):
            self._fill(extra)
        for name in field_names(type(made)) or ():
            if name not in held and hasattr(made, name):  # It is in a slot, which can be beside a `__dict__`.
                object.__setattr__(made, name, self._copy(getattr(made, name)))


def copy(value: Any) -> Any:
    """A copy that no edit of `value` can reach."""
    return value if type(value) in SCALARS else _Copier().copy(value)


def same(a: Any, b: Any) -> bool:
    """Whether nothing tells two values apart. Unlike `==`, 1 is not True, order counts, and NaN is NaN."""
    try:
        return _same(a, b, set())
    except Exception:  # Too deep, or an `__eq__` that has no plain answer.
        return False


def _same(a: Any, b: Any, seen: set[tuple[int, int]]) -> bool:
    if a is b:
        return True
    cls = type(a)
    if cls is not type(b):
        return False
    if cls in _TOLD_BY_REPR:
        return repr(a) == repr(b)
    kind = Kind.SHARED if cls in SCALARS else kind_of(cls)
    if kind is Kind.SHARED or kind is Kind.SET:
        return bool(a == b or (a != a and b != b))
    if kind is Kind.BUFFER:
        return _same_buffer(a, b, seen)
    if kind is not Kind.OBJECT and len(a) != len(b):
        return False
    if (id(a), id(b)) in seen:
        return True
    seen.add((id(a), id(b)))
    if kind is Kind.OBJECT:
        a, b = attributes(a), attributes(b)
    if isinstance(a, Mapping):
        if list(a) != list(b):
            return False
        a, b = a.values(), b.values()
    return all(x is y or _same(x, y, seen) for x, y in zip(a, b, strict=True))


def _same_buffer(a: Any, b: Any, seen: set[tuple[int, int]]) -> bool:
    if isinstance(a, bytearray):
        return bool(a == b)
    if hasattr(a, "equals"):
        return bool(a.equals(b))
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if a.dtype.hasobject:
        return all(_same(x, y, seen) for x, y in zip(a.flat, b.flat, strict=True))
    return bool(a.tobytes() == b.tobytes())
