"""The values that JSON has no word for and that hold no other values: how each is written and read back."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any, Final, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo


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
    return str(number) if number.bit_length() < 10_000 else hex(number)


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
    "float": Scalar(float, repr, float),
    "complex": Scalar(complex, repr, complex),
    "bytes": Scalar(bytes, _write_bytes, _read_bytes),
    "bytearray": Scalar(bytearray, _write_bytes, lambda value: bytearray(_read_bytes(value))),
    "datetime": Scalar(datetime, _write_datetime, _read_datetime),
    "date": Scalar(date, date.isoformat, date.fromisoformat),
    "time": Scalar(time, time.isoformat, time.fromisoformat),
    "timedelta": Scalar(timedelta, lambda d: [d.days, d.seconds, d.microseconds], lambda v: timedelta(*v)),
    "decimal": Scalar(Decimal, str, Decimal),
    "fraction": Scalar(Fraction, lambda f: [f.numerator, f.denominator], lambda v: Fraction(*v)),
    "uuid": Scalar(UUID, str, UUID),
    "path": Scalar(PurePath, str, Path),
    "range": Scalar(range, lambda r: [r.start, r.stop, r.step], lambda v: range(*v)),
}
