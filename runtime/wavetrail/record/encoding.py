"""Write any Python value as JSON, with its secrets masked. `record.decoding` is the way back.

What JSON cannot say is an object with a `$type`. Encoding never raises and never consumes a value, and its
result shares no container with the value.
"""

from __future__ import annotations

import base64
import math
from collections import defaultdict, deque
from enum import Enum
from types import ModuleType
from typing import Any, Final
from weakref import WeakValueDictionary

import orjson

from wavetrail.record.masking import NAMING_ITEMS, Masker, Secrecy
from wavetrail.record.scalars import SCALAR_TYPES, clean, is_json_key
from wavetrail.record.values import Kind, attributes, descends_from, kind_of, per_class

MAX_DEPTH: Final = 100
"""Levels of JSON in one value. Deeper ones are cut, since orjson writes 254 and the deepest subgraph takes 100."""

# Shared parts are written along every path to them, and the paths can double with each level.
_DEEP = 8
_MOST_DEEP_REPEATS = 100_000

_LONGEST_LISTED_ARRAY = 64

# The expiry date among some credentials is not itself one.
_NEVER_SECRET: Final = frozenset({"datetime", "date", "time", "float"})

SEEN_CLASSES: Final[WeakValueDictionary[str, type]] = WeakValueDictionary()
"""The classes that this process has recorded, so that it can read back those defined inside functions."""


@per_class
def class_name(cls: type) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    SEEN_CLASSES[name] = cls
    return name


class Encoder:
    """Encodes values for one thread at a time."""

    __slots__ = ("_cuts", "_deep", "_inside", "_repeats", "masker")

    def __init__(self, masker: Masker) -> None:
        self.masker = masker
        self._inside: dict[int, Any] = {}
        self._deep: dict[int, Any] = {}
        self._cuts = self._repeats = 0

    def encode(self, value: Any, name: str = "") -> Any:
        """`value` as JSON. `name` is the field that it stands under."""
        if type(value) is int and name in self.masker.plain_keys and -(2**63) <= value < 2**63:
            return value
        while True:
            known = self.masker.version
            try:
                encoded = self._any(value, self.masker.secrecy(name), 0)
            except Exception:  # The stack ran out, or another thread resized a container.
                return _live(value)
            finally:
                self._inside.clear()
                if self._deep:
                    self._deep, self._repeats = {}, 0
            # A secret met late in the value may also stand earlier in it.
            if self.masker.version == known:
                return encoded

    def _any(self, value: Any, level: Secrecy, depth: int) -> Any:
        cls = type(value)
        if cls is str:
            text = self.masker.text(value, level)
            if text.isascii() or clean(text) == text:
                return text
            return {"$type": "str", "$value": SCALAR_TYPES["str"].write(text)}
        if value is None or cls is bool:
            return value
        if (cls is int and -(2**63) <= value < 2**63) or (cls is float and math.isfinite(value)):
            if level and (mask := self.masker.number(value, level)):
                return {"$type": cls.__name__, "$value": mask}
            return value
        if (cls is dict or cls is list) and not value:
            return cls()
        inside, place = self._inside, id(value)
        if place in inside or (depth > _DEEP and (depth > MAX_DEPTH or self._met_too_often(value))):
            self._cuts += 1
            return {"$type": "cut", "$value": "too deep" if depth > MAX_DEPTH else "met before"}
        inside[place] = value
        cuts = self._cuts
        if cls is list:
            encoded: Any = self._items(value, level, depth + 1)
        elif cls is dict:
            encoded = self._entries(value, level, depth + 1)
            if type(encoded) is list:
                encoded = {"$type": "dict", "$value": encoded}
        else:
            try:
                encoded = self._tagged(value, level, depth + 1)
            except Exception:  # A class whose own code fails when it is looked at.
                encoded = _live(value)
        # What holds a cut is written only once. Objects that all refer to each other would otherwise be
        # written along every path between them, which never ends.
        if self._cuts == cuts:
            del inside[place]
        return encoded

    def _met_too_often(self, value: Any) -> bool:
        if id(value) not in self._deep:
            self._deep[id(value)] = value
            return False
        if kind_of(type(value)) is Kind.SHARED or (type(value) is tuple and not value):  # It leads nowhere.
            return False
        self._repeats += 1
        return self._repeats > _MOST_DEEP_REPEATS

    def _items(self, items: list[Any], level: Secrecy, depth: int) -> list[Any]:
        """Each item encoded. One item may name the next as a secret, as in a pair or a command line."""
        if items and type(items[0]) in NAMING_ITEMS:
            levels = self.masker.of_items(items, level)
            return [self._any(item, own, depth) for item, own in zip(items, levels, strict=True)]
        return [self._any(item, level, depth) for item in items]

    def _entries(self, mapping: Any, level: Secrecy, depth: int) -> dict[str, Any] | list[list[Any]]:
        """An object where the keys allow it, and otherwise a list of pairs."""
        plain = self.masker.plain_keys
        for key in mapping:
            if level or type(key) is not str or key not in plain:
                return self._unusual_entries(mapping, level, depth)
        entries = {}
        for key, item in mapping.items():
            entries[key] = item if item is None else self._any(item, level, depth)
        return entries

    def _unusual_entries(self, mapping: Any, level: Secrecy, depth: int) -> dict[str, Any] | list[list[Any]]:
        entries = zip(mapping.items(), self.masker.of_entries(mapping, level), strict=True)
        if not all(map(is_json_key, mapping)):
            return [
                [self._any(key, Secrecy.NONE, depth + 2), self._any(item, own, depth + 2)]
                for (key, item), own in entries
            ]
        return {self.masker.key(key): self._any(item, own, depth) for (key, item), own in entries}

    def _tagged(self, value: Any, level: Secrecy, depth: int) -> Any:
        cls = type(value)
        kind = kind_of(cls)
        if kind is Kind.OBJECT or (kind is Kind.TUPLE and hasattr(cls, "_fields")):
            fields = attributes(value) if kind is Kind.OBJECT else value._asdict()
            entries = self._entries(fields, level, depth)
            body = entries if isinstance(entries, dict) else {"$value": entries}
            return {"$type": "object", "$class": class_name(cls), **body}
        if kind is Kind.MAPPING:
            tagged: dict[str, Any] = {"$type": "dict", "$class": class_name(cls)}
            if isinstance(value, defaultdict) and isinstance(value.default_factory, type):
                tagged["$factory"] = class_name(value.default_factory)
            return tagged | {"$value": self._entries(value, level, depth + 1)}
        if kind in (Kind.SEQUENCE, Kind.TUPLE, Kind.SET):
            return _collection(value, self._items([*value], level, depth + 1))
        if isinstance(value, Enum):
            return {
                "$type": "enum",
                "$class": class_name(cls),
                "$value": self._any(value.value, level, depth),
            }
        if hasattr(cls, "get_secret_value"):
            secret = value.get_secret_value()
            secret = self._any(secret if isinstance(secret, str | bytes) else str(secret), Secrecy.SURE, depth)
            return {"$type": "secret", "$class": class_name(cls), "$value": secret}
        if descends_from(cls, "numpy", "ndarray", "generic"):
            return self._array(value, level, depth)
        if isinstance(value, str):
            return self._any(str.__str__(value), level, depth)
        for tag, scalar in SCALAR_TYPES.items():
            if isinstance(value, scalar.cls):
                level = Secrecy.NONE if tag in _NEVER_SECRET and level is not Secrecy.ALL else level
                return {"$type": tag, "$value": self._any(scalar.write(value), level, depth)}
        if descends_from(cls, "pydantic", "AnyUrl"):
            return {"$type": "url", "$class": class_name(cls), "$value": self._any(str(value), level, depth)}
        if not callable(value) and not isinstance(value, ModuleType):
            self.masker.learn_from(getattr(value, "__dict__", None), depth=1)  # A client's errors may quote its key.
        return _live(value)

    def _array(self, value: Any, level: Secrecy, depth: int) -> dict[str, Any]:
        dtype = value.dtype
        is_array = kind_of(type(value)) is Kind.BUFFER
        name = "T" if dtype.kind == "T" else str(dtype)  # NumPy cannot read back "StringDType()".
        tagged: dict[str, Any] = {
            "$type": "ndarray" if is_array else "numpy",
            "$dtype": self._any(dtype.descr, Secrecy.NONE, depth) if dtype.names else name,
        }
        if is_array:
            tagged["$shape"] = list(value.shape)
        small = value.size <= _LONGEST_LISTED_ARRAY and dtype.kind in "biufc" and dtype.char not in "gG"
        if (
            small or dtype.kind in "OUST" or (level is Secrecy.ALL and dtype.kind in "iuf")
        ):  # Text is always listed, so that it is masked.
            listed = value.ravel().tolist() if is_array else value.item()
            return tagged | {"$value": self._any(listed, level, depth)}
        if dtype.hasobject:
            return _live(value)
        return tagged | {"$value": {"base64": base64.b64encode(value.tobytes()).decode()}}


def _collection(value: Any, items: list[Any]) -> Any:
    if isinstance(value, set | frozenset):
        tag = "set" if isinstance(value, set) else "frozenset"
        return {"$type": tag, "$value": sorted(items, key=orjson.dumps)}
    if isinstance(value, deque):
        return {"$type": "deque", "$maxlen": value.maxlen, "$value": items}
    return {"$type": "tuple", "$value": items} if isinstance(value, tuple) else items


def _live(value: Any) -> dict[str, Any]:
    return {"$type": "live", "$class": class_name(type(value))}
