"""Turn recorded JSON back into Python values.

A record is data, never code. Nothing that it names is imported, unpickled or evaluated: a class is used only
if it is already loaded and is the sort that the tag promises, and objects are filled in without `__init__`.
A value that cannot be rebuilt stays as the JSON that describes it.
"""

from __future__ import annotations

import base64
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from wavetrail.record.encoding import SEEN_CLASSES
from wavetrail.record.scalars import SCALAR_TYPES
from wavetrail.record.values import Kind, descends_from, field_names, kind_of

_COLLECTIONS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_FACTORIES = {f"builtins:{cls.__name__}": cls for cls in (list, dict, set, int, float, str)}


def decode_state(state: Mapping[str, Any]) -> dict[str, Any]:
    return {field: decode(value) for field, value in state.items()}


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$type" not in value:
        return decode_state(value)
    try:
        return _rebuild(value)
    except Exception:  # The class is not loaded, or has changed since. The value can still be viewed.
        return {key: decode(item) for key, item in value.items()}


def _rebuild(tagged: dict[str, Any]) -> Any:
    tag = tagged["$type"]
    if tag in ("ndarray", "numpy"):
        return _array(tagged)
    if tag == "object":
        fields = tagged.get("$value") or [pair for pair in tagged.items() if pair[0] not in ("$type", "$class")]
        return _object(_loaded_class(tagged["$class"]), fields)
    value = decode(tagged["$value"])
    if tag in SCALAR_TYPES:
        return SCALAR_TYPES[tag].read(value)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](value)
    if tag == "deque":
        return deque(value, tagged["$maxlen"])
    if tag == "dict":
        return _mapping(tagged, dict(value))
    cls = _loaded_class(tagged["$class"])
    if tag == "enum" and issubclass(cls, Enum):
        return cls(value)
    if tag in ("secret", "url") and descends_from(cls, "pydantic", "SecretStr", "SecretBytes", "AnyUrl"):
        return cls(value)
    raise LookupError(tag)


def _loaded_class(name: str) -> Any:
    if name in SEEN_CLASSES:
        return SEEN_CLASSES[name]
    module, _, path = name.partition(":")
    found: Any = sys.modules[module]
    for part in path.split("."):
        found = vars(found)[part]  # Not getattr, which would set off a module's lazy imports.
    if not isinstance(found, type):
        raise LookupError(name)
    return found


def _mapping(tagged: dict[str, Any], entries: dict[Any, Any]) -> dict[Any, Any]:
    match tagged.get("$class"):
        case "collections:OrderedDict":
            return OrderedDict(entries)
        case "collections:Counter":
            return Counter(entries)
        case "collections:defaultdict":
            return defaultdict(_FACTORIES.get(tagged.get("$factory", "")), entries)
    return entries


def _object(cls: Any, pairs: list[Any]) -> Any:
    kind = kind_of(cls)
    if kind is not Kind.OBJECT and not (kind is Kind.TUPLE and hasattr(cls, "_fields")):
        raise LookupError(cls)
    fields = {decode(name): decode(value) for name, value in pairs}
    if kind is Kind.TUPLE:
        return tuple.__new__(cls, [fields[name] for name in cls._fields])
    if descends_from(cls, "pydantic", "RootModel"):
        return cls.model_construct(fields["root"])
    if descends_from(cls, "pydantic", "BaseModel"):
        return cls.model_construct(**fields)
    made = cls() if field_names(cls) is None else object.__new__(cls)  # Only SimpleNamespace has no fields.
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def _array(tagged: dict[str, Any]) -> Any:
    import numpy

    dtype, value = numpy.dtype(decode(tagged["$dtype"])), decode(tagged["$value"])
    if isinstance(value, dict):
        flat = numpy.frombuffer(base64.b64decode(value["base64"], validate=True), dtype).copy()
    elif tagged["$type"] == "numpy":
        return dtype.type(value)
    else:
        flat = numpy.fromiter(value, dtype, len(value))
    return flat[0] if tagged["$type"] == "numpy" else flat.reshape(tagged["$shape"])
