"""Turn recorded JSON back into Python values.

A record is data, never code. Nothing that it names is imported, unpickled or evaluated: a class is used only
if it is already loaded and is the sort that the tag promises, and objects are filled in without `__init__`.
`rebuild` gives the very value or raises. `decode` is for viewing: what cannot be rebuilt stays as its description.
"""

from __future__ import annotations

import base64
import dataclasses
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any, Final

from wavetrail.record.classes import loaded_class
from wavetrail.record.encoder import OBJECT_TAGS, SEEN_CLASSES
from wavetrail.record.links import without_notes
from wavetrail.record.scalars import SCALAR_TYPES, as_class, read_pandas_scalar, with_zone_notes
from wavetrail.state import arrays, parts
from wavetrail.state.values import SCALARS, Kind, copy, descends_from, field_names, kind_of, per_class

FindClass = Callable[[str], Any]

COLLECTIONS: Final = {cls.__name__: cls for cls in (dict, list, tuple, set, frozenset, deque)}
"""By tag."""


class Unfit(Exception):
    """A class cannot hold what was recorded. The text is a clause about the value, such as "whose class has …"."""


def decode_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return {field: decode(value) for field, value in state.items()}


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    described = decode_state(value)
    if "$type" not in described:
        return described
    with suppress(Exception):  # The class is not loaded, or has changed since. The value can still be viewed.
        return rebuild(described, _class_to_view)
    if described["$type"] != "object":
        with suppress(Exception):  # As the built-in type that its class extends.
            return rebuild({key: described[key] for key in described.keys() - {"$class", "$attrs"}}, _class_to_view)
    return without_notes(described)


def _class_to_view(name: str) -> type:
    if cls := SEEN_CLASSES.get(name) or loaded_class(name):
        return cls
    raise LookupError(name)


def rebuild(tagged: dict[str, Any], find: FindClass) -> Any:
    """The value that a tagged object describes. The values inside it must have been rebuilt already."""
    tag = tagged["$type"]
    if tag == "object":
        pairs = tagged.get("$value") or [pair for pair in tagged.items() if pair[0] not in OBJECT_TAGS]
        return _object(find(tagged["$class"]), dict(pairs), tagged)
    if tag in ("ndarray", "numpy"):
        return _array(tagged)
    value = tagged["$value"]
    if tag == "text":
        return "".join(value)
    if tag == "masked_array" or tag in arrays.PANDAS_TAGS:
        return arrays.assemble(tag, value)
    if tag == "pandas":
        return with_zone_notes(read_pandas_scalar(value), tagged)
    if tag in COLLECTIONS:
        return _collection(tagged, find)
    if tag in SCALAR_TYPES and "$class" not in tagged:
        return with_zone_notes(SCALAR_TYPES[tag].read(value), tagged)
    cls = find(tagged["$class"])
    if tag in SCALAR_TYPES and (made := as_class(cls, tag, value)) is not None:
        parts.set_members(made, tagged.get("$attrs", {}))
        return made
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


def _collection(tagged: dict[str, Any], find: FindClass) -> Any:
    base, contents = COLLECTIONS[tagged["$type"]], tagged["$value"]
    cls = find(tagged["$class"]) if "$class" in tagged else base
    if not issubclass(cls, base):
        raise Unfit(f"whose class is no longer a {base.__name__}")
    if "$attrs" not in tagged and cls.__init__ not in (parts.layout_of(cls).base.__init__, Counter.__init__):
        raise Unfit("whose `__init__` may set more than the entries that were recorded")  # Older records lack them.
    made = parts.create(cls, dict(contents).items() if base is dict else contents, tagged.get("$maxlen"))
    if "$factory" in tagged:
        factory = find(tagged["$factory"])
        if kind_of(factory) is Kind.SHARED and factory not in (*SCALARS, Decimal):
            raise Unfit("whose default is made by code, which a record cannot name")
        made.default_factory = factory
    elif isinstance(made, defaultdict) and "$attrs" not in tagged:
        raise Unfit("whose default is made by code, which a record cannot name")
    if tagged.get("$is_own_dict"):
        object.__setattr__(made, "__dict__", made)
    parts.set_members(made, tagged.get("$attrs", {}))
    if isinstance(made, defaultdict) and isinstance(made.default_factory, dict):  # A function's description.
        raise Unfit("whose default is made by code, which a record cannot name")
    return made


def _object(cls: Any, fields: dict[str, Any], tagged: dict[str, Any]) -> Any:
    kind, others = kind_of(cls), tagged.get("$attrs", {})
    if kind is Kind.TUPLE and hasattr(cls, "_fields"):
        fields = cls._field_defaults | fields
        _check_fields(fields, known=cls._fields, required=cls._fields)
        made = parts.create(cls, [fields[name] for name in cls._fields])
    elif kind is not Kind.OBJECT:
        raise Unfit("whose class is no longer a dataclass, an attrs class, a pydantic model or a named tuple")
    elif descends_from(cls, "pydantic", "BaseModel"):
        made = _model(cls, fields)
        made.__pydantic_fields_set__.clear()
        made.__pydantic_fields_set__.update(fields.keys() - {*tagged.get("$unset", ())})
        if private := {name: others[name] for name in cls.__private_attributes__ if name in others}:
            made.__pydantic_private__.update(private)
            others = {name: item for name, item in others.items() if name not in private}
    else:
        made = parts.create(cls)
        parts.set_members(made, fields if field_names(cls) in (None, tuple(fields)) else _with_defaults(cls, fields))
    parts.set_members(made, others)
    return made


def _with_defaults(cls: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The recorded fields of a dataclass or an attrs class, and the defaults of those that it has gained."""
    declared: Any = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else cls.__attrs_attrs__
    for field in (field for field in declared if field.name not in fields):
        factory = getattr(field, "default_factory", None) or getattr(field.default, "factory", None)
        if callable(factory):
            fields[field.name] = factory()
        elif field.default is not dataclasses.MISSING and not descends_from(type(field.default), "attr", "_Nothing"):
            fields[field.name] = field.default
    _check_fields(fields, known=[f.name for f in declared], required=[f.name for f in declared if f.init])
    return fields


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
        data = blocks if isinstance(blocks := value["base64"], str) else "".join(blocks)
        flat = numpy.frombuffer(base64.b64decode(data, validate=True), dtype).copy()
    elif tagged["$type"] == "numpy":
        return dtype.type(value)
    else:
        flat = numpy.fromiter(value, dtype, len(value))
    return flat[0] if tagged["$type"] == "numpy" else flat.reshape(tagged["$shape"])
