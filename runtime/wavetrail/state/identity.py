"""Check that a list still holds the very same objects, by comparing its memory.

`==` would take 1 for True and call users' `__eq__`, and `is` costs 25 ns an item, which makes every step that reads
a long list slow. A CPython list is a header, with its length and the address of an array, and that array of pointers.
Comparing both as bytes costs under 1 ns an item.

An array is read only right after its list's header has been found unchanged, within one call into C. So no other
thread can have freed it in between.
"""

from __future__ import annotations

import ctypes
import struct
import sys
from operator import is_
from typing import Any, Final

LONG_LIST: Final = 64
"""From this many items on, a list that is checked again and again is quicker to check by its memory."""

_LONG_PREFIX: Final = 256  # The same, for a single check, which also has to find the memory.

_HEADER: Final = struct.Struct("nP")
_POINTER_SIZE: Final = struct.calcsize("P")
_Memory: Final = ctypes.c_char * sys.maxsize


def _memory(address: int, size: int) -> memoryview:
    return memoryview(_Memory.from_address(address))[:size]


def _header(items: list[Any]) -> memoryview:
    return _memory(id(items) + object.__basicsize__, _HEADER.size)


def _pointers(header: bytes, count: int) -> memoryview:
    length, address = _HEADER.unpack(header)
    return _memory(address, min(count, length) * _POINTER_SIZE)


class MemoryWatch:
    """Lists and arrays, each with the bytes that it had when it was added."""

    __slots__ = ("_alive", "_expected", "_regions")

    def __init__(self) -> None:
        self._regions: list[Any] = []
        self._expected: list[bytes] = []
        self._alive: list[Any] = []
        """The lists and their items. While those live, no other object can take their addresses."""

    def add_list(self, items: list[Any], expected: list[Any]) -> None:
        """Watch that `items` begins with the objects in `expected`. No other thread may change `expected`."""
        region = _header(items)
        header = bytes(region)
        self._regions += region, _pointers(header, len(expected))
        self._expected += header, bytes(_pointers(bytes(_header(expected)), len(expected)))
        self._alive += items, expected

    def add_array(self, array: Any) -> None:
        """Watch the contents of a contiguous NumPy array. Its size is for the caller to check."""
        self._regions.append(array)
        self._expected.append(array.tobytes())

    def intact(self) -> bool:
        return all(map(bytes.startswith, self._expected, self._regions))


def starts_with(items: list[Any], prefix: list[Any]) -> bool:
    """Whether `items` begins with the very objects in `prefix`. No other thread may change `prefix`."""
    if len(items) < len(prefix):
        return False
    if len(prefix) < _LONG_PREFIX:
        return all(map(is_, prefix, items))
    watch = MemoryWatch()
    watch.add_list(items, prefix)
    return watch.intact()


def identical(items: list[Any], expected: list[Any]) -> bool:
    """Whether two lists hold the very same objects. No other thread may change `expected`."""
    if len(items) != len(expected):
        return False
    return all(map(is_, expected, items)) if len(items) < _LONG_PREFIX else starts_with(items, expected)
