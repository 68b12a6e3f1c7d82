"""Where two runs' values differ: in whole states, or in what two steps wrote.

Steps are compared only where they wrote. So a difference is reported at the step that made it, not at every
later step that carries it along, and the cost follows the patches and not the state.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Final

from wavetrail.insight.arrays import array_differences
from wavetrail.insight.compare.noise import Layer, Noise, layer_of
from wavetrail.insight.text import member, path_to, safe
from wavetrail.insight.walk import Visit
from wavetrail.record import patches
from wavetrail.record.links import NOTES, without_notes
from wavetrail.record.messages import message_in
from wavetrail.record.models import Op

ABSENT: Final = object()
"""Stands for the value in a run that has none at that place."""

_CONTAINERS = (None, "object", "list", "tuple", "deque")


@dataclass(frozen=True, slots=True)
class Difference:
    field: str
    path: str
    """The place, as one would write it in Python. `notes[+0]` is the first item that a step appended."""
    a: Any
    b: Any
    noise: bool = False
    """Whether the values differ only in a generated id, the time of day or a token count."""


@dataclass(frozen=True, slots=True)
class ValueComparer:
    noise: Noise
    ignore: Collection[str] = ()
    """Fields, or keys at any depth, that are not compared."""

    def of_states(self, a: dict[str, Any], b: dict[str, Any]) -> list[Difference]:
        return [
            found
            for field in a | b
            for found in self._within(field, safe(field), field, a.get(field, ABSENT), b.get(field, ABSENT))
        ]

    def differ(self, field: str, a: Any, b: Any, *, even_in_noise: bool = False) -> bool:
        """Whether two values differ in more than noise. It stops at the first such place."""
        return any(even_in_noise or not found.noise for found in self._within(field, "", field, a, b))

    def of_steps(self, a: Visit, b: Visit) -> list[Difference]:
        if a.step.update is not None or b.step.update is not None:  # Its wave never ended, so it has no patch.
            both = a.step.update is not None and b.step.update is not None
            return self.of_states(a.step.update or {}, b.step.update or {}) if both else []
        left, right = _places(a), _places(b)
        places = [place for place in left | right if not patches.equal(left.get(place), right.get(place))]
        whole = set(places)
        found: list[Difference] = []
        for place in places:
            if any(place[:depth] in whole for depth in range(1, len(place))) or set(place) & set(self.ignore):
                continue
            if (path := _appended_to(a, place)) is None:
                in_a, in_b = a.field_after(place[0]), b.field_after(place[0])
                state = in_a if _at(in_a, place) is not ABSENT else in_b
                name, outer = _standing(state, place)
                found += self._within(place[0], path_to(state, place), name, _at(in_a, place), _at(in_b, place), outer)
                continue
            items = ([op.get("value") for op in side.get(place, [])] for side in (left, right))
            name, outer = (place[0], "data") if len(place) == 2 else _standing(a.field_after(place[0]), place[:-1])
            for at, (one, other) in enumerate(zip_longest(*items, fillvalue=ABSENT)):
                found += self._within(place[0], f"{path}[+{at}]", name, one, other, outer)
        return found

    def _within(self, field: str, path: str, name: str, a: Any, b: Any, outer: Layer = "data") -> Iterator[Difference]:
        """The differences between two values that stand under the key `name`, in a dict of the layer `outer`."""
        a, b = patches.joined(without_notes(a)), patches.joined(without_notes(b))
        if name in self.ignore or name in NOTES or patches.equal(a, b):
            return
        layer = layer_of(name, b if a is ABSENT or a is None else a, outer)
        if layer == "envelope" and not self.ignore and _are_unlike_messages(a, b):
            yield Difference(field, path, a, b)
        elif isinstance(a, list) and isinstance(b, list):
            for at, (one, other) in enumerate(zip_longest(a, b, fillvalue=ABSENT)):
                yield from self._within(field, f"{path}[{at}]", name, one, other, outer)
        elif isinstance(a, dict) and isinstance(b, dict) and _same_container(a, b):
            for key in a | b:
                inner, around = (name, outer) if key == "$value" else (key, layer)
                one, other = a.get(key, ABSENT), b.get(key, ABSENT)
                yield from self._within(field, path + member(a, key), inner, one, other, around)
        elif rows := array_differences(a, b):
            for index, one, other in rows:
                yield Difference(
                    field, path + index, ABSENT if one is None else one, ABSENT if other is None else other
                )
        elif not patches.same_array(a, b):
            yield Difference(field, path, a, b, layer == "bookkeeping" or self.noise.explains(name, a, b))


def _are_unlike_messages(a: Any, b: Any) -> bool:
    """Whether two messages differ in their role or in the tools that they call, so that their keys do not line up."""
    one, other = (
        message and (message.role, [call.get("name") for call in message.of_type("tool_call")])
        for message in map(message_in, (a, b))
    )
    return bool(one and other and one != other)


def _standing(state: dict[str, Any], keys: tuple[str, ...]) -> tuple[str, Layer]:
    """The key that a place stands under, and the layer of the dict that has that key."""
    name, value = keys[0], state.get(keys[0])
    outer: Layer = "data"
    for key in keys[1:]:
        if isinstance(value, dict) and key != "$value":
            name, outer = key, layer_of(name, value, outer)
        value = _at(value, (key,))
    return name, outer


def _same_container(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return a.get("$type") in _CONTAINERS and all(a.get(tag) == b.get(tag) for tag in ("$type", "$class"))


def _places(visit: Visit) -> dict[tuple[str, ...], list[Op]]:
    """Groups a step's operations by path. One that shifts the items of a list is filed under the list's path."""
    places = defaultdict(list)
    for op in visit.step.patch:
        keys = tuple(patches.split(op["path"]))
        if "/$" in op["path"] and (around := patches.bulk_around(visit.field_after(keys[0]), op["path"])):
            places[tuple(patches.split(around))].append(op)
            continue
        numbered = op["op"] != "replace" and keys[-1].isdecimal()
        shifts = numbered and isinstance(_at(visit.field_after(keys[0]), keys[:-1]), list)
        # Setting a field is the same operation whether or not the field was there before.
        places[keys[:-1] if shifts else keys].append(op if shifts or op["op"] != "add" else {**op, "op": "replace"})
    return places


def _appended_to(visit: Visit, place: tuple[str, ...]) -> str | None:
    """If `place` is the end of a list, where items are appended, returns the list's path."""
    field, keys = place[0], place[:-1]
    if not keys or place[-1] != "-":
        return None
    if keys == (field,):
        return None if visit.length_after(field) is None else safe(field)
    state = visit.field_after(field)
    return path_to(state, keys) if isinstance(_at(state, keys), list) else None


def _at(value: Any, keys: tuple[str, ...]) -> Any:
    try:
        return patches.lookup(value, "".join(map(patches.pointer, keys)))
    except LookupError:
        return ABSENT
