"""The one way to take a value apart and put it together again.

Copying, comparing, mutation detection, encoding and restoring all go through this module, so they agree on what a
value consists of: the items of the built-in container that it is, if any, and its members. No method of a user's
class is called, since an override could hide a part. Arrays and data frames are in `state.arrays`.
"""

from __future__ import annotations

import dataclasses
from array import array
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from functools import lru_cache
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, Final, NamedTuple, TypeVar

SCALARS: Final[frozenset[type]] = frozenset({str, int, float, bool, bytes, type(None)})

T = TypeVar("T")

_CONTAINERS: Final = (OrderedDict, defaultdict, dict, list, deque, tuple, set, frozenset)
_IMMUTABLE_TYPE: Final = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE, which no class statement sets.
_POINTER: Final = tuple.__itemsize__
_CACHED_HASH: Final = "_attrs_cached_hash"


class Kind(Enum):
    """How the values of one type are taken apart."""

    MAPPING = auto()
    SEQUENCE = auto()
    TUPLE = auto()
    SET = auto()
    OBJECT = auto()
    BUFFER = auto()
    SHARED = auto()
    """Never copied: an immutable value, a handle such as a client, or an instance of a plain class."""


class Layout(NamedTuple):
    """Where the instances of one class keep their contents."""

    kind: Kind
    base: Any
    """The nearest base class that is written in C."""
    slots: dict[str, Any]
    """The descriptors of the members that are not in `__dict__`, by name."""
    has_dict: bool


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
        return Kind.TUPLE if layout_base(cls) is tuple else Kind.SHARED  # Such as `struct_time`.
    if issubclass(cls, set | frozenset):
        return Kind.SET
    if cls is SimpleNamespace or field_names(cls) is not None:
        return Kind.OBJECT
    if (
        cls in (bytearray, array)
        or descends_from(cls, "numpy", "ndarray")
        or descends_from(cls, "pandas", "NDFrame", "Index", "ExtensionArray")
    ):
        return Kind.BUFFER
    return Kind.SHARED


@per_class
def field_names(cls: type) -> tuple[str, ...] | None:
    """The fields that a dataclass, an attrs class or a pydantic model declares."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    if descends_from(cls, "pydantic", "BaseModel"):
        return tuple(getattr(cls, "model_fields" if hasattr(cls, "model_fields") else "__fields__"))
    fields = getattr(cls, "__attrs_attrs__", None)
    return tuple(field.name for field in fields) if isinstance(fields, tuple) else None


def layout_base(cls: Any) -> Any:
    """The nearest base class that is written in C, and so may keep contents that are no members."""
    while not (cls in _CONTAINERS or cls.__flags__ & _IMMUTABLE_TYPE or _adds_c_fields(cls)):
        cls = cls.__base__
    return cls


def _adds_c_fields(cls: Any) -> bool:
    if "n_sequence_fields" in vars(cls):
        return True
    own = vars(cls)
    pointers = len(_own_slots(cls)) + ("__weakref__" in own) + ("__dict__" in own)
    return bool(cls.__basicsize__ > cls.__base__.__basicsize__ + pointers * _POINTER)


def _own_slots(cls: type) -> dict[str, Any]:
    if "__slots__" not in vars(cls):
        return {}
    return {name: slot for name, slot in vars(cls).items() if type(slot) is MemberDescriptorType}


@per_class
def layout_of(cls: type) -> Layout:
    slots = {name: slot for base in reversed(cls.__mro__) for name, slot in _own_slots(base).items()}
    if issubclass(cls, defaultdict):
        slots["default_factory"] = vars(defaultdict)["default_factory"]
    # A subclass can cover a slot with a class attribute, as pydantic's `RootModel` does.
    slots = {name: slot for name, slot in slots.items() if getattr(cls, name, None) is not None}
    base = next((base for base in (OrderedDict, defaultdict) if issubclass(cls, base)), None) or layout_base(cls)
    return Layout(kind_of(cls), base, slots, cls.__dictoffset__ != 0)


def is_transparent(cls: type) -> bool:
    """Whether items and members are all that an instance holds."""
    base = layout_of(cls).base
    return base in _CONTAINERS or base is object or base is SimpleNamespace


@per_class
def is_plain(cls: type) -> bool:
    """Whether it is an ordinary Python class, whose instances are shared and own nothing but their members."""
    layout = layout_of(cls)
    is_python = cls is not layout.base and layout.base in (object, SimpleNamespace)
    return layout.kind is Kind.SHARED and is_python and not (issubclass(cls, Enum) or hasattr(cls, "__del__"))


def instance_dict(obj: Any) -> dict[str, Any]:
    held: dict[str, Any] = object.__getattribute__(obj, "__dict__")
    return held


def members(obj: Any) -> dict[str, Any]:
    """Every attribute that an instance holds, declared or not, in its `__dict__` or its slots."""
    layout = layout_of(type(obj))
    found = dict(held) if layout.has_dict and (held := instance_dict(obj)) is not obj else {}
    for name, slot in layout.slots.items():
        try:
            found[name] = slot.__get__(obj)
        except AttributeError:  # The slot is empty.
            continue
    if _CACHED_HASH in found:  # It is made again on demand, and would be wrong in another process.
        found[_CACHED_HASH] = None
    return found


def set_members(obj: Any, values: Mapping[str, Any]) -> None:
    slots = layout_of(type(obj)).slots
    for name, value in values.items():
        if name in slots:
            slots[name].__set__(obj, value)
        else:
            instance_dict(obj)[name] = value


def is_own_dict(obj: Any) -> bool:
    """Whether a dict offers its entries as attributes, by `self.__dict__ = self`."""
    return layout_of(type(obj)).has_dict and instance_dict(obj) is obj


def attributes(obj: Any) -> dict[str, Any]:
    """The fields of an `OBJECT`, by name: those that its class declares, and a pydantic model's extra ones."""
    names = field_names(type(obj))
    if names is None:
        return dict(vars(obj))
    found: dict[str, Any] = dict(getattr(obj, "__dict__", ()))
    if tuple(found) != names:  # Some are in slots, unset or out of order, or it holds more than its fields.
        found = {name: value for name in names if (value := getattr(obj, name, found)) is not found}
    if extra := getattr(obj, "__pydantic_extra__", None):
        found.update(extra)
    return found


def state_of(instance: Any) -> dict[str, Any]:
    """The fields of a schema's instance, and the other attributes that a dataclass's `__post_init__` has set."""
    cls, fields = type(instance), attributes(instance)
    if not dataclasses.is_dataclass(cls):
        return fields
    others = {
        name: value
        for name, value in members(instance).items()
        if not name.startswith("__") and not hasattr(getattr(cls, name, None), "__get__")
    }
    return fields | others


def items(container: Any) -> Iterable[Any]:
    """The items of a sequence, a tuple or a set, or the `(key, value)` pairs of a mapping."""
    layout = layout_of(type(container))
    found: Iterable[Any] = (layout.base.items if layout.kind is Kind.MAPPING else layout.base.__iter__)(container)
    return found


def maxlen(container: Any) -> int | None:
    limit: int | None = vars(deque)["maxlen"].__get__(container) if issubclass(type(container), deque) else None
    return limit


def create(cls: type, contents: Iterable[Any] = (), limit: int | None = None) -> Any:
    """An instance with no members, made without its `__init__`. `contents` are its items, and `limit` a deque's."""
    layout = layout_of(cls)
    if layout.base is tuple or layout.base is frozenset:
        return layout.base.__new__(cls, contents)
    made = layout.base.__new__(cls)
    if layout.base is deque:
        deque.__init__(made, (), limit)
    if layout.kind in (Kind.MAPPING, Kind.SEQUENCE, Kind.SET):
        add_items(made, contents)
    return made


def add_items(container: Any, contents: Iterable[Any]) -> None:
    layout = layout_of(type(container))
    if layout.kind is Kind.MAPPING:
        for key, item in contents:
            layout.base.__setitem__(container, key, item)
    else:
        (layout.base.update if layout.kind is Kind.SET else layout.base.extend)(container, contents)
