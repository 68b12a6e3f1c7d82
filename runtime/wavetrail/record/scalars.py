"""The values that JSON has no word for and that hold no other values: how each is written and read back."""

from __future__ import annotations

import base64
import re
from array import array
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any, Final, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from wavetrail.state.parts import descends_from, per_class


class Scalar(NamedTuple):
    cls: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def clean(text: str) -> str:
    """`text` with lone surrogates spelled out, since neither UTF-8 nor OTLP can carry them."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def is_json_key(key: Any) -> bool:
    """Whether it can stand as a key in a record."""
    return type(key) is str and key != "$type" and (key.isascii() or clean(key) == key)


def _write_str(text: str) -> str:
    return clean(text.replace("\\", "\\\\"))


def _read_str(text: str) -> str:
    return re.sub(r"\\(?:\\|u(\w{4}))", lambda hit: chr(int(hit[1], 16)) if hit[1] else "\\", text)


def _write_int(number: int) -> str:
    # Python refuses to write more than 4,300 decimal digits.
    return int.__repr__(number) if number.bit_length() < 10_000 else hex(number)


def _write_bytes(data: bytes) -> Any:
    """Text stays text, so that it can be read and masked."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _read_bytes(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"], validate=True)


def _write_datetime(moment: datetime) -> str:
    zone = getattr(moment.tzinfo, "key", None)
    return f"{moment.isoformat()}[{zone}]" if zone else moment.isoformat()


def _read_datetime(text: str) -> datetime:
    moment, _, zone = text.removesuffix("]").partition("[")
    parsed = datetime.fromisoformat(moment)
    return parsed.astimezone(ZoneInfo(zone)) if zone else parsed


# By tag. A subclass comes before its base, since the first match is taken.
SCALAR_TYPES: Final = {
    "str": Scalar(str, _write_str, _read_str),
    "int": Scalar(int, _write_int, lambda text: int(text, 0)),
    "float": Scalar(float, float.__repr__, float),
    "complex": Scalar(complex, complex.__repr__, complex),
    "bytes": Scalar(bytes, _write_bytes, _read_bytes),
    "bytearray": Scalar(bytearray, _write_bytes, lambda value: bytearray(_read_bytes(value))),
    "array": Scalar(array, lambda a: [a.typecode, a.tolist()], lambda v: array(*v)),
    "datetime": Scalar(datetime, _write_datetime, _read_datetime),
    "date": Scalar(date, date.isoformat, date.fromisoformat),
    "time": Scalar(time, time.isoformat, time.fromisoformat),
    "timedelta": Scalar(timedelta, lambda d: [d.days, d.seconds, d.microseconds], lambda v: timedelta(*v)),
    "decimal": Scalar(Decimal, Decimal.__str__, Decimal),
    "fraction": Scalar(Fraction, lambda f: [f.numerator, f.denominator], lambda v: Fraction(*v)),
    "uuid": Scalar(UUID, str, UUID),
    "path": Scalar(PurePath, str, Path),
    "range": Scalar(range, lambda r: [r.start, r.stop, r.step], lambda v: range(*v)),
}

_PURE_PATHS: Final = (PurePosixPath, PureWindowsPath)
_SUBCLASSABLE: Final = (str, int, float, complex, bytes, Decimal)


@per_class
def scalar_tag(cls: type) -> str | None:
    """The `$type` under which a class is written, if it is one of `SCALAR_TYPES` or a subclass of one."""
    return next((tag for tag, scalar in SCALAR_TYPES.items() if issubclass(cls, scalar.cls)), None)


def needs_class(cls: type, tag: str) -> bool:
    """Whether the tag alone would be read back as another class."""
    return cls is not (type(Path()) if tag == "path" else SCALAR_TYPES[tag].cls)


def as_class(cls: type, tag: str, value: Any) -> Any:
    """A scalar's recorded `value` as an instance of `cls`, or None if only code of that class could make one."""
    base, _, read = SCALAR_TYPES[tag]
    if tag == "path" and cls in _PURE_PATHS:
        return cls(value)
    if base not in _SUBCLASSABLE or not issubclass(cls, base):
        return None
    return base.__new__(cls, value if base is str else read(value))  # type: ignore[type-var]


def zone_notes(value: Any) -> dict[str, Any]:
    """The keys for what ISO 8601 and a zone's key do not say of a time. Empty for any other value."""
    if not isinstance(value, datetime | time):
        return {}
    if (zone := value.tzinfo) is None:
        return {"$fold": 1} if value.fold == 1 else {}
    if isinstance(zone, ZoneInfo) and zone.key and isinstance(value, datetime):
        return {}
    if zone.utcoffset(None) is None:  # Its offset changes, by rules that only its class knows.
        return {"$lost": "time zone"}
    name = zone.tzname(None) or ""
    return {} if re.fullmatch(r"(UTC)?([-+][\d:.]+)?", name) else {"$zone": clean(name)}


def with_zone_notes(value: Any, tagged: dict[str, Any]) -> Any:
    """The inverse of `zone_notes`."""
    if "$zone" in tagged:
        return value.replace(tzinfo=timezone(value.utcoffset(), tagged["$zone"]))
    return value.replace(fold=1) if "$fold" in tagged else value


@per_class
def is_pandas_scalar(cls: type) -> bool:
    names = ("Timestamp", "Timedelta", "Period", "Interval", "NaTType", "NAType")
    return cls.__name__ in names and descends_from(cls, "pandas", cls.__name__)


def write_pandas_scalar(value: Any) -> list[Any]:
    """A pandas scalar as its class's name and the arguments that make it."""
    match name := type(value).__name__:
        case "Timestamp":
            return [name, _write_datetime(value), value.unit]
        case "Timedelta":
            return [name, int(value.asm8.view("i8")), value.unit]
        case "Period":
            return [name, str(value), value.freqstr]
        case "Interval":
            return [name, value.left, value.right, value.closed]
    return [name.removesuffix("Type")]


def read_pandas_scalar(written: list[Any]) -> Any:
    import pandas

    match written:
        case ["Timestamp", text, unit]:
            moment, _, zone = text.removesuffix("]").partition("[")
            parsed = pandas.Timestamp(moment).as_unit(unit)
            return parsed.tz_convert(ZoneInfo(zone)) if zone else parsed
        case ["Timedelta", count, unit]:
            return pandas.Timedelta(count, unit).as_unit(unit)
        case ["Period" | "Interval" as name, *arguments]:
            return getattr(pandas, name)(*arguments)
    return {"NaT": pandas.NaT, "NA": pandas.NA}[written[0]]
