"""Record which parts of a value are one object, and which plain objects a run has met.

A part that stands twice in a value is written both times, so that the record reads as the value does. The repeat
also gets `$same`: how many JSON containers back the first one is, in document order. A distance stays right when a
list gains items, which a path or a serial number would not.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from sys import getrefcount
from typing import Any, Final

import orjson

from wavetrail.record.patches import is_in_pieces

NOTES: Final = frozenset({"$same", "$unset", "$number", "$lost"})
"""The keys of a tagged value that only restoring needs. They say nothing to a reader."""

_FEW: Final = 32


def containers(document: Any) -> list[Any]:
    """Every list and object in some JSON, in document order. A text in pieces counts as the string that it is."""
    found, stack = [], [document]
    while stack:
        if is_in_pieces(part := stack.pop()):
            continue
        found.append(part)
        inside = part.values() if type(part) is dict else part
        stack += [item for item in reversed(inside) if type(item) is dict or type(item) is list]
    return found


def as_repeat(encoded: Any) -> dict[str, Any]:
    """`encoded` in a form that can carry `$same`."""
    if type(encoded) is dict and "$type" in encoded:
        return encoded
    return {"$type": type(encoded).__name__, "$value": encoded}


def write_links(document: Any, repeats: Iterable[tuple[dict[str, Any], Any]]) -> None:
    """Point each repeat in `document` at the part that it repeats."""
    places = {id(part): at for at, part in enumerate(containers(document))}
    for repeat, first in repeats:
        if id(repeat) in places and id(first) in places:
            repeat["$same"] = places[id(repeat)] - places[id(first)]


def read_links(document: Any) -> dict[int, Any]:
    """The part that each repeat in `document` repeats, by the repeat's id."""
    if type(document) not in (dict, list) or b'"$same"' not in orjson.dumps(document):
        return {}
    found = containers(document)
    marked = ((at, part) for at, part in enumerate(found) if type(part) is dict and "$type" in part and "$same" in part)
    return {id(part): found[at - part["$same"]] for at, part in marked}


def without_notes(value: Any) -> Any:
    """A recorded value as it reads without its own `NOTES`. Its parts keep theirs."""
    if type(value) is not dict or "$type" not in value or NOTES.isdisjoint(value):
        return value
    bare = {key: item for key, item in value.items() if key not in NOTES}
    is_wrapper = bare.keys() == {"$type", "$value"} and bare["$type"] == type(bare["$value"]).__name__ != "str"
    return bare["$value"] if is_wrapper else bare


def first_free_number(record: bytes) -> int:
    """The lowest number above those of the plain objects in some JSON."""
    return max(map(int, re.findall(rb'"\$number":(\d{1,9})', record)), default=-1) + 1


class PlainObjects:
    """Numbers the instances of plain classes that a run records, so that a pause can save their contents."""

    def __init__(self) -> None:
        self.by_number: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._next = self._sweep_at = 0

    def number(self, obj: Any) -> int:
        if id(obj) not in self._numbers:
            self.adopt({self._next: obj}, self._next + 1)
        return self._numbers[id(obj)]

    def adopt(self, objects: Mapping[int, Any], next_number: int) -> None:
        """Take over objects with the numbers that they have."""
        self.by_number |= objects
        self._numbers |= {id(obj): number for number, obj in objects.items()}
        self._next = next_number

    def release_unused(self) -> None:
        """Let go of what nothing else holds. Call it between waves: a resumed wave may need all that the wave met."""
        if self.by_number and len(self.by_number) >= self._sweep_at:
            for number in list(self.by_number):
                if getrefcount(self.by_number[number]) == 2:  # The dict's reference, and the argument.
                    del self._numbers[id(self.by_number.pop(number))]
            self._sweep_at = 2 * len(self.by_number) if len(self.by_number) > _FEW else 0
