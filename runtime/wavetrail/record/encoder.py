"""Write any Python value as JSON, with its secrets masked. `record.decoder` is the way back.

What JSON cannot say is an object with a `$type`. Encoding never raises and never consumes a value, and its
result shares no container with the value.
"""

from __future__ import annotations

import base64
import math
from collections import deque
from enum import Enum
from functools import cached_property
from types import ModuleType
from typing import Any, Final
from weakref import WeakValueDictionary

import orjson

from wavetrail.record import scalars
from wavetrail.record.links import PlainObjects, as_repeat, write_links
from wavetrail.record.long_text import LONG_TEXT, LongTexts
from wavetrail.record.masking import NAMING_ITEMS, Masker, Secrecy
from wavetrail.record.scalars import SCALAR_TYPES, clean, is_json_key
from wavetrail.state import arrays, parts
from wavetrail.state.values import Kind, attributes, descends_from, kind_of, per_class

MAX_DEPTH: Final = 100
"""Levels of JSON in one value. Deeper ones are cut, since orjson writes 254 and the deepest subgraph takes 100."""

# Shared parts are written along every path to them, and the paths can double with each level.
_DEEP = 8
_MOST_DEEP_REPEATS = 100_000

_LONGEST_LISTED_ARRAY = 64

# A large array's base64 is a list of blocks, so that a patch replaces only the blocks that changed.
_BLOCK = 4096
_LONGEST_UNSPLIT = 16 * _BLOCK

# The expiry date among some credentials is not itself one.
_NEVER_SECRET: Final = frozenset({"datetime", "date", "time", "float"})

OBJECT_TAGS: Final = frozenset({"$type", "$class", "$value", "$attrs", "$unset", "$same", "$lost"})
"""The keys of a recorded object that are none of its fields."""

_PYDANTIC_SLOTS: Final = ("__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")

SEEN_CLASSES: Final[WeakValueDictionary[str, type]] = WeakValueDictionary()
"""The classes that this process has recorded, so that it can read back those defined inside functions."""


@per_class
def class_name(cls: type) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    SEEN_CLASSES[name] = cls
    return name


class Encoder:
    """Encodes values for one thread at a time."""

    def __init__(self, masker: Masker, *, exact: bool = False, objects: PlainObjects | None = None) -> None:
        """An `exact` encoder writes all that restoring a value needs. Any other writes only what a reader needs.

        `objects` numbers the instances of plain classes.
        """
        self.masker, self._exact, self.objects = masker, exact, objects
        self._written: dict[int, Any] | None = {} if exact else None
        """The JSON of each part of the value, by the part's id. None where repeats are not marked."""
        self._alive: list[Any] = []
        """Those parts. Some are temporary, and their ids must not be used again."""
        self._links: list[tuple[dict[str, Any], int]] = []
        """The JSON of each repeat, with the id of what it repeats."""
        self._inside: dict[int, Any] = {}
        self._deep: dict[int, Any] = {}
        self._cuts = self._repeats = 0
        self.long_texts = LongTexts(masker)
        self._secret_numbers = masker.numbers
        self.met_long_text = False
        """Whether the value that was encoded last has a text that may have to be recorded in pieces."""

    def encode(self, value: Any, name: str = "") -> Any:
        """`value` as JSON. `name` is the field that it stands under."""
        self.met_long_text = False
        if (
            type(value) is int
            and name in self.masker.plain_keys
            and -(2**63) <= value < 2**63
            and not self._secret_numbers
        ):
            return value
        while True:
            known = self.masker.version
            try:
                encoded = self._any(value, self.masker.secrecy(name), 0)
                if self._links and (written := self._written):
                    write_links(encoded, [(link, written[of]) for link, of in self._links if of in written])
            except Exception:  # The stack ran out, or another thread resized a container.
                return _live(value)
            finally:
                self._inside.clear()
                if self._written:
                    self._written, self._alive, self._links = {}, [], []
                if self._deep:
                    self._deep, self._repeats = {}, 0
            # A secret met late in the value may also stand earlier in it.
            if self.masker.version == known:
                return encoded

    def _any(self, value: Any, level: Secrecy, depth: int) -> Any:
        cls = type(value)
        if cls is str:
            if len(value) >= LONG_TEXT:
                self.met_long_text = True
                if not level and (masked := self.long_texts.masked(value)) is not None:
                    return masked
            text = self.masker.text(value, level)
            if text.isascii() or clean(text) == text:
                return text
            return {"$type": "str", "$value": SCALAR_TYPES["str"].write(text)}
        if value is None or cls is bool:
            return value
        if (cls is int and -(2**63) <= value < 2**63) or (cls is float and math.isfinite(value)):
            if (level or self._secret_numbers) and (mask := self.masker.number(value, level)):
                return {"$type": cls.__name__, "$value": mask}
            return value
        inside, place, written = self._inside, id(value), self._written
        if written is not None and place in written and place not in inside and _is_mutable(cls):
            return self._repeat(value, level, depth)
        if (cls is dict or cls is list) and not value:
            encoded: Any = cls()
            if written is not None:
                written[place] = encoded
                self._alive.append(value)
            return encoded
        if place in inside or (depth > _DEEP and (depth > MAX_DEPTH or self._met_too_often(value))):
            self._cuts += 1
            cut = {"$type": "cut", "$value": "too deep" if depth > MAX_DEPTH else "met before"}
            if written is not None and depth <= MAX_DEPTH:
                self._links.append((cut, place))
            return cut
        inside[place] = value
        cuts = self._cuts
        if cls is list:
            encoded = self._items(value, level, depth + 1)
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
        if written is not None:
            written[place] = encoded
            self._alive.append(value)
        return encoded

    def _repeat(self, value: Any, level: Secrecy, depth: int) -> dict[str, Any]:
        """A part that the value holds a second time. It is written out again, with one link for all of it."""
        written, self._written = self._written, None
        try:
            repeat = as_repeat(self._any(value, level, depth))
        finally:
            self._written = written
        self._links.append((repeat, id(value)))
        return repeat

    def _met_too_often(self, value: Any) -> bool:
        if id(value) not in self._deep:
            self._deep[id(value)] = value
            return False
        if kind_of(type(value)) is Kind.SHARED or (type(value) is tuple and not value):  # It leads nowhere.
            return False
        self._repeats += 1
        return self._repeats > _MOST_DEEP_REPEATS

    def _items(self, items: list[Any], level: Secrecy, depth: int) -> list[Any]:
        """The JSON of a sequence's items. One item may name the next as a secret, as in a pair or a command line."""
        if items and type(items[0]) in NAMING_ITEMS:
            levels = self.masker.of_items(items, level)
            return [self._any(item, own, depth) for item, own in zip(items, levels, strict=True)]
        return [self._any(item, level, depth) for item in items]

    def _entries(self, mapping: Any, level: Secrecy, depth: int) -> dict[str, Any] | list[list[Any]]:
        """The JSON of a mapping: an object where the keys allow it, and otherwise a list of pairs."""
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
            return self._object(value, level, depth)
        if kind in (Kind.MAPPING, Kind.SEQUENCE, Kind.TUPLE, Kind.SET):
            return self._collection(value, kind, level, depth)
        if kind is Kind.BUFFER and (tag := arrays.tag_of(cls)):
            lost = {} if arrays.is_stock(cls) else {"$class": class_name(cls), "$lost": "class"}
            if tag == "ndarray":
                return self._array(value, level, depth) | lost
            held = self._any(arrays.take_apart(value), level, depth)
            return {"$type": tag, "$class": class_name(cls), "$value": held} | lost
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
        if descends_from(cls, "numpy", "generic"):
            return self._array(value, level, depth)
        if scalars.is_pandas_scalar(cls):
            return {
                "$type": "pandas",
                "$value": self._any(scalars.write_pandas_scalar(value), Secrecy.NONE, depth),
            } | scalars.zone_notes(value)
        if tag := scalars.scalar_tag(cls):
            return self._scalar(value, tag, level, depth)
        if isinstance(value, tuple):  # One that is written in C, such as `struct_time`.
            return {
                "$type": "tuple",
                "$class": class_name(cls),
                "$value": self._any([*value], level, depth),
                "$lost": "class",
            }
        if descends_from(cls, "pydantic", "AnyUrl"):
            return {"$type": "url", "$class": class_name(cls), "$value": self._any(str(value), level, depth)}
        if not callable(value) and not isinstance(value, ModuleType):
            self.masker.learn_from(getattr(value, "__dict__", None), depth=1)  # A client's errors may quote its key.
        if self.objects is not None and parts.is_plain(cls):
            return _live(value) | {"$number": self.objects.number(value)}
        return _live(value)

    def _object(self, value: Any, level: Secrecy, depth: int) -> dict[str, Any]:
        cls = type(value)
        fields = value._asdict() if isinstance(value, tuple) else attributes(value)  # type: ignore[attr-defined]
        entries = self._entries(fields, level, depth)
        if isinstance(entries, dict) and not OBJECT_TAGS.isdisjoint(entries):
            entries = [*map(list, entries.items())]
        tagged: dict[str, Any] = {"$type": "object", "$class": class_name(cls)}
        tagged |= entries if isinstance(entries, dict) else {"$value": entries}
        if self._exact:
            others = {name: item for name, item in parts.members(value).items() if name not in fields}
            given, _, private = (others.pop(name, None) for name in _PYDANTIC_SLOTS)
            if given is not None and (unset := [self.masker.key(name) for name in fields if name not in given]):
                tagged["$unset"] = unset
            tagged |= self._attrs(cls, others | (private or {}), level, depth)
        return tagged

    def _collection(self, value: Any, kind: Kind, level: Secrecy, depth: int) -> Any:
        cls = type(value)
        base = next(base for base in (dict, list, tuple, set, frozenset, deque) if issubclass(cls, base))
        tagged: dict[str, Any] = {"$type": base.__name__}
        others = parts.members(value)
        if cls is not base and (self._exact or base is dict):
            tagged["$class"] = class_name(cls)
        if base is deque:
            tagged["$maxlen"] = parts.maxlen(value)
        if isinstance(others.get("default_factory"), type) and hasattr(cls, "default_factory"):
            tagged["$factory"] = class_name(others.pop("default_factory"))
        if kind is Kind.MAPPING:
            tagged["$value"] = self._entries(dict(parts.items(value)), level, depth + 1)
        else:
            items = self._items([*parts.items(value)], level, depth + 1)
            tagged["$value"] = sorted(items, key=orjson.dumps) if kind is Kind.SET else items
        if not self._exact:
            return tagged["$value"] if base is list else tagged
        if cls.__module__ not in ("builtins", "collections"):
            tagged["$attrs"] = {}  # Says that it has none, which an older record does not.
        if parts.is_own_dict(value):
            tagged["$is_own_dict"] = True
        return tagged | self._attrs(cls, others, level, depth)

    def _scalar(self, value: Any, tag: str, level: Secrecy, depth: int) -> Any:
        cls = type(value)
        level = Secrecy.NONE if tag in _NEVER_SECRET and level is not Secrecy.ALL else level
        written = self._any(str.__str__(value) if tag == "str" else SCALAR_TYPES[tag].write(value), level, depth)
        if not self._exact:
            return written if tag == "str" else {"$type": tag, "$value": written}
        tagged = {"$type": tag, "$value": written} | scalars.zone_notes(value)
        if scalars.needs_class(cls, tag):
            tagged["$class"] = class_name(cls)
            if tag != "path":  # Its members are caches.
                tagged |= self._attrs(cls, parts.members(value), level, depth)
        return tagged

    def _attrs(self, cls: type, others: dict[str, Any], level: Secrecy, depth: int) -> dict[str, Any]:
        """The keys for the members that are no fields. A cached client is left out, since it is made on demand."""
        if not parts.is_transparent(cls) and kind_of(cls) is not Kind.SHARED:
            return {"$lost": "built-in base"}
        kept = {
            name: item
            for name, item in others.items()
            if name != "__orig_class__"
            and not (type(getattr(cls, name, None)) is cached_property and not _is_data(type(item)))
        }
        return {"$attrs": self._any(kept, level, depth)} if kept else {}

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
            value = value.__array__()
        small = value.size <= _LONGEST_LISTED_ARRAY and dtype.kind in "biufc" and dtype.char not in "gG"
        if (
            small or dtype.kind in "OUST" or (level is Secrecy.ALL and dtype.kind in "iuf")
        ):  # Text is always listed, so that it is masked.
            listed = value.ravel().tolist() if is_array else value.item()
            return tagged | {"$value": self._any(listed, level, depth)}
        if dtype.hasobject:
            return _live(value)
        data = base64.b64encode(value.tobytes()).decode()
        if len(data) <= _LONGEST_UNSPLIT:
            return tagged | {"$value": {"base64": data}}
        return tagged | {"$value": {"base64": [data[at : at + _BLOCK] for at in range(0, len(data), _BLOCK)]}}


@per_class
def _is_mutable(cls: type) -> bool:
    return kind_of(cls) not in (Kind.SHARED, Kind.TUPLE) and not issubclass(cls, frozenset)


def _is_data(cls: type) -> bool:
    return kind_of(cls) is not Kind.SHARED or scalars.scalar_tag(cls) is not None


def _live(value: Any) -> dict[str, Any]:
    return {"$type": "live", "$class": class_name(type(value))}
