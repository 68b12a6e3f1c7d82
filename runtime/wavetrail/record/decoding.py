"""Turn recorded JSON back into Python values.

A record is data, never code. Nothing that it names is imported, unpickled or evaluated: a class is used only
if it is already loaded and is the sort that the tag promises, and objects are filled in without `__init__`.
`rebuild` gives the very value or raises. `decode` is for viewing: what cannot be rebuilt stays as its description.
"""

from __future__ import annotations

import base64
import dataclasses
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any

from wavetrail.record.classes import loaded_class
from wavetrail.record.encoding import SEEN_CLASSES
from wavetrail.record.scalars import SCALAR_TYPES
from wavetrail.record.values import SCALARS, Kind, copy, descends_from, field_names, kind_of, per_class

FindClass = Callable[[str], Any]

_COLLECTIONS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Unfit(Exception):
    """A class cannot hold what was recorded. The text is a clause about the value, such as "whose class has …"."""


def decode_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return {field: decode(value) for field, value in state.items()}


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    parts = decode_state(value)
    if "$type" not in parts:
        return parts
    with suppress(Exception):  # The class is not loaded, or has changed since. The value can still be viewed.
        return rebuild(parts, _class_to_view)
    with suppress(Exception):
        return dict(parts["$value"]) if parts["$type"] == "dict" else parts
    return parts


def _class_to_view(name: str) -> type:
    if cls := SEEN_CLASSES.get(name) or loaded_class(name):
        return cls
    raise LookupError(name)


def rebuild(tagged: dict[str, Any], find: FindClass) -> Any:
    """The value that a tagged object describes. The values inside it must have been rebuilt already."""
    tag = tagged["$type"]
    if tag == "object":
        pairs = tagged.get("$value") or [pair for pair in tagged.items() if pair[0] not in ("$type", "$class")]
        return _object(find(tagged["$class"]), dict(pairs))
    if tag in ("ndarray", "numpy"):
        return _array(tagged)
    value = tagged["$value"]
    if tag in SCALAR_TYPES:
        return SCALAR_TYPES[tag].read(value)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](value)
    if tag == "deque":
        return deque(value, tagged["$maxlen"])
    if tag == "dict":
        return _mapping(tagged, dict(value), find) if "$class" in tagged else dict(value)
    cls = find(tagged["$class"])
    if tag == "enum" and issubclass(cls, Enum):
        return _member(cls, value)
    if tag in ("secret", "url") and descends_from(cls, "pydantic", "SecretStr", "SecretBytes", "AnyUrl"):
        return cls(value)
    raise Unfit("whose class cannot be made from what was recorded")


def _member(cls: type[Enum], value: Any) -> Enum:
    try:
        member = cls(value)
        if member.value == value:  # `_missing_` may answer with another member.
            return member
    except ValueError:
        pass
    raise Unfit("whose class no longer has the recorded member (put it back)")


def _mapping(tagged: dict[str, Any], entries: dict[Any, Any], find: FindClass) -> dict[Any, Any]:
    cls = find(tagged["$class"])
    base: Any = next(base for base in (OrderedDict, Counter, defaultdict, dict) if issubclass(cls, base))
    if cls.__init__ is not base.__init__:
        raise Unfit("whose `__init__` may set more than the entries that were recorded")
    made: dict[Any, Any] = base.__new__(cls)
    if isinstance(made, defaultdict):
        factory = find(tagged["$factory"]) if "$factory" in tagged else object
        if kind_of(factory) is Kind.SHARED and factory not in (*SCALARS, Decimal):
            raise Unfit("whose default is made by code, which a record cannot name")
        made.default_factory = factory
    for key, item in entries.items():
        base.__setitem__(made, key, item)
    return made


def _object(cls: Any, fields: dict[str, Any]) -> Any:
    kind = kind_of(cls)
    if kind is Kind.TUPLE and hasattr(cls, "_fields"):
        fields = cls._field_defaults | fields
        _check_fields(fields, known=cls._fields, required=cls._fields)
        return tuple.__new__(cls, [fields[name] for name in cls._fields])
    if kind is not Kind.OBJECT:
        raise Unfit("whose class is no longer a dataclass, a pydantic model or a named tuple")
    if dataclasses.is_dataclass(cls):
        return _dataclass(cls, fields)
    return cls(**fields) if field_names(cls) is None else _model(cls, fields)  # Only SimpleNamespace declares none.


def _dataclass(cls: Any, fields: dict[str, Any]) -> Any:
    if tuple(fields) != field_names(cls):
        declared = dataclasses.fields(cls)
        for field in (field for field in declared if field.name not in fields):
            if field.default_factory is not dataclasses.MISSING:
                fields[field.name] = field.default_factory()
            elif field.default is not dataclasses.MISSING:
                fields[field.name] = field.default
        _check_fields(fields, known=[f.name for f in declared], required=[f.name for f in declared if f.init])
    made = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def _model(cls: Any, fields: dict[str, Any]) -> Any:
    known, required = _model_fields(cls)
    keeps_extra = cls.model_config.get("extra") == "allow"
    _check_fields(fields, known=fields if keeps_extra else known, required=required)
    # `model_construct` sets up defaults and private attributes. It also takes names for aliases and runs
    # `model_post_init`, either of which can change a field, so the recorded values are put in after it.
    made = cls.model_construct(**(copy(fields) if cls.__pydantic_post_init__ else fields))
    vars(made).update({name: value for name, value in fields.items() if name in known})
    if keeps_extra:
        object.__setattr__(made, "__pydantic_extra__", {k: v for k, v in fields.items() if k not in known})
    return made


@per_class
def _model_fields(cls: Any) -> tuple[frozenset[str], list[str]]:
    return frozenset(cls.model_fields), [name for name, field in cls.model_fields.items() if field.is_required()]


def _check_fields(fields: Collection[str], *, known: Collection[str], required: Collection[str]) -> None:
    if gone := [name for name in fields if name not in known]:
        raise Unfit(f"whose class no longer has {', '.join(map(repr, gone))} (put it back)")
    if added := [name for name in required if name not in fields]:
        raise Unfit(f"whose class now requires {', '.join(map(repr, added))} (give it a default)")


def _array(tagged: dict[str, Any]) -> Any:
    import numpy

    dtype, value = numpy.dtype(tagged["$dtype"]), tagged["$value"]
    if isinstance(value, dict):
        flat = numpy.frombuffer(base64.b64decode(value["base64"], validate=True), dtype).copy()
    elif tagged["$type"] == "numpy":
        return dtype.type(value)
    else:
        flat = numpy.fromiter(value, dtype, len(value))
    return flat[0] if tagged["$type"] == "numpy" else flat.reshape(tagged["$shape"])
