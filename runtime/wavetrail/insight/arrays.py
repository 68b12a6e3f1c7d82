"""Reads the numbers in a recorded NumPy array, and finds the rows in which two arrays differ.

The record holds a large array as base64. Only the parts that are shown or have changed are decoded, and NumPy is not
needed, since a run may be viewed where it is not installed.
"""

from __future__ import annotations

import base64
import json
import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, NamedTuple

_STRUCT_CODES = {
    "bool": "<?",
    **{f"int{8 << at}": f"<{code}" for at, code in enumerate("bhiq")},
    **{f"uint{8 << at}": f"<{code}" for at, code in enumerate("BHIQ")},
    **{f"float{16 << at}": f"<{code}" for at, code in enumerate("efd")},
}
_MOST_AXES = 64  # As in NumPy.
_BLOCK_CHARACTERS = 4096
_BLOCK_BYTES = _BLOCK_CHARACTERS // 4 * 3

# An array that differs in more rows or places than these is shown as changed whole.
_MOST_ROWS = 200
_MOST_PLACES = 20


class ArrayDifference(NamedTuple):
    place: str
    """Where the arrays differ, as one would write it in Python: `[7]`, `[7][2:5]`."""
    old: Any
    """The recorded value there, or None if only the new array has these rows."""
    new: Any


@dataclass(frozen=True, slots=True)
class PackedArray:
    """An array that is recorded as base64, or some of its rows."""

    dtype: str
    shape: tuple[int, ...]
    blocks: list[str]
    offset: int = 0
    """The byte at which these rows begin."""

    @classmethod
    def of(cls, value: Any) -> PackedArray | None:
        """Wraps a recorded value, or returns None unless it is a base64 array of plain numbers."""
        match value:
            case {"$type": "ndarray", "$dtype": str(dtype), "$shape": [_, *_] as shape, "$value": {"base64": data}}:
                if isinstance(data, str):
                    data = [data[at : at + _BLOCK_CHARACTERS] for at in range(0, len(data), _BLOCK_CHARACTERS)]
                is_shape = len(shape) <= _MOST_AXES and all(type(n) is int and n > 0 for n in shape)
                if is_shape and dtype in _STRUCT_CODES and isinstance(data, list):
                    array = cls(dtype, tuple(shape), data)
                    return array if len(data) == -(-array.size // _BLOCK_BYTES) else None
        return None

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        """The number of bytes."""
        return math.prod(self.shape) * struct.calcsize(_STRUCT_CODES[self.dtype])

    def row(self, at: int) -> PackedArray:
        """One row. A row of a one-dimensional array has an empty shape, and `number` reads it."""
        return PackedArray(self.dtype, self.shape[1:], self.blocks, self.offset + at * self.size // len(self))

    def rows(self, start: int, stop: int) -> PackedArray:
        return replace(self.row(start), shape=(stop - start, *self.shape[1:]))

    def number(self) -> Any:
        """The number that an array with an empty shape holds, or an `unknown` if the record lacks it."""
        data = self._bytes()
        return struct.unpack(_STRUCT_CODES[self.dtype], data)[0] if len(data) == self.size else {"$type": "unknown"}

    def recorded(self) -> Any:
        """These rows as a recorded value of their own."""
        if not self.shape:
            number = self.number()
            is_json = not isinstance(number, float) or math.isfinite(number)
            return number if is_json else {"$type": "float", "$value": str(number)}
        data = base64.b64encode(self._bytes()).decode()
        return {"$type": "ndarray", "$dtype": self.dtype, "$shape": [*self.shape], "$value": {"base64": data}}

    def differing_rows(self, other: PackedArray) -> Iterator[int]:
        """The rows that both arrays have and that differ. Blocks that are equal are not decoded."""
        row_size, rows, unchecked = self.size // len(self), min(len(self), len(other)), 0
        for block in range(self.offset // _BLOCK_BYTES, -(-(self.offset + rows * row_size) // _BLOCK_BYTES)):
            if self.blocks[block] != other.blocks[block]:
                start = block * _BLOCK_BYTES - self.offset
                inside = range(max(start // row_size, unchecked), min(-(-(start + _BLOCK_BYTES) // row_size), rows))
                yield from (at for at in inside if self.row(at)._bytes() != other.row(at)._bytes())
                unchecked = inside.stop

    def _bytes(self) -> bytes:
        """The bytes of these rows, or none if the record is damaged or has a gap there."""
        first, skipped = divmod(self.offset, _BLOCK_BYTES)
        stop = skipped + self.size
        try:
            text = "".join(self.blocks[first : first - (-stop // _BLOCK_BYTES)])
            return base64.b64decode(text[skipped // 3 * 4 : -(-stop // 3) * 4])[skipped % 3 :][: self.size]
        except (TypeError, ValueError):
            return b""


def checksum(data: Any) -> str:
    """A digest of an array's base64, which tells apart two arrays whose shown numbers are the same."""
    text = "".join(map(str, data)) if isinstance(data, list) else str(data)
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def array_differences(old: Any, new: Any) -> list[ArrayDifference]:
    """The few places in which two recorded arrays, frames or series differ.

    Empty for other values, and for those that are best shown whole.
    """
    match old, new:
        case {"$type": "dataframe" | "series", "$value": dict(a)}, {"$type": tag, "$value": dict(b)}:
            return _column_differences(a, b) if tag == old["$type"] else []
    before, after = PackedArray.of(old), PackedArray.of(new)
    if before is None or after is None or (before.dtype, before.shape[1:]) != (after.dtype, after.shape[1:]):
        return []
    return _differences(before, after)


def _column_differences(old: dict[str, Any], new: dict[str, Any]) -> list[ArrayDifference]:
    """The places in which two frames differ, if all of them are in columns of numbers."""
    before, after = _columns(old), _columns(new)
    if before.keys() != after.keys() or old | {"data": None} != new | {"data": None}:
        return []
    found = []
    for name in before:
        if before[name] != after[name]:
            if not (rows := array_differences(before[name], after[name])):
                return []
            found += [row._replace(place=f"{name}.iloc{row.place}") for row in rows]
    return found


def _columns(frame: dict[str, Any]) -> dict[str, Any]:
    """A frame's columns by what selects them in Python, such as `["price"]`. A series needs nothing."""
    match frame.get("data"):
        case {"$type": "dict", "$value": [[_, column]]} if "columns" not in frame:
            return {"": column}
        case {"$type": "dict", "$value": list(pairs)} if all(type(pair) is list and len(pair) == 2 for pair in pairs):
            columns = {f"[{json.dumps(name)}]": column for name, column in pairs}
            return columns if len(columns) == len(pairs) else {}
        case dict(columns) if "$type" not in columns:
            return {f"[{json.dumps(name)}]" if "columns" in frame else "": column for name, column in columns.items()}
    return {}


def _differences(old: PackedArray, new: PackedArray) -> list[ArrayDifference]:
    shared = min(len(old), len(new))
    most = min(_MOST_ROWS, max(shared // 2, 1))
    rows = [*islice(old.differing_rows(new), most + 1)]
    runs = [[row for _, row in run] for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0])]
    if len(rows) > most or len(runs) > _MOST_PLACES:
        return []
    found = []
    for run in runs:
        index, a, b = _part(run[0], run[-1] + 1, old, new)
        inner = _differences(a, b) if len(run) == 1 and a.shape else []
        found += [part._replace(place=index + part.place) for part in inner]
        if not inner:
            found.append(ArrayDifference(index, a.recorded(), b.recorded()))
    if len(old) != len(new):
        index, a, b = _part(shared, max(len(old), len(new)), old, new)
        sides = (None, b.recorded()) if len(old) == shared else (a.recorded(), None)
        found.append(ArrayDifference(index, *sides))
    return found


def _part(start: int, stop: int, old: PackedArray, new: PackedArray) -> tuple[str, PackedArray, PackedArray]:
    """The index of some rows, and those rows of each array."""
    if stop - start == 1:
        return f"[{start}]", old.row(start), new.row(start)
    return f"[{start}:{stop}]", old.rows(start, stop), new.rows(start, stop)
