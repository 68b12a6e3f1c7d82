"""Write the contents of a run's plain objects, for a pause.

While a run goes on, an instance of a plain class is shared and recorded only by its class and its number. One that
holds nothing but data can be made again from its attributes, and those are what a pause saves.
"""

from __future__ import annotations

from typing import Any

from wavetrail.record.encoder import Encoder
from wavetrail.record.links import PlainObjects, containers
from wavetrail.record.masking import Masker
from wavetrail.state.parts import members


def saved_objects(encoder: Encoder) -> dict[str, Any]:
    """The attributes of each plain object that holds only data, by its number as text."""
    if not encoder.objects or not encoder.objects.by_number:
        return {}
    data: dict[int, Any] = {}
    for obj in encoder.objects.by_number.values():
        if id(obj) not in data:
            data |= _reachable(obj, data)
    number = encoder.objects.number
    # One document, so that two objects which share a list still do.
    saved: dict[str, Any] = encoder.encode({str(number(obj)): members(obj) for obj in data.values()})
    return saved


def _reachable(root: Any, known: dict[int, Any]) -> dict[int, Any]:
    """`root` and the plain objects that it leads to, by id. Empty if one of them holds what cannot be restored."""
    met = PlainObjects()
    trial = Encoder(Masker(), exact=True, objects=met)  # The run's own must not number a client's insides.
    at = met.number(root)
    while at in met.by_number:
        obj, at = met.by_number[at], at + 1
        if id(obj) not in known and any(map(_is_incomplete, containers(trial.encode(members(obj))))):
            return {}
    return {id(obj): obj for obj in met.by_number.values()}


def _is_incomplete(part: Any) -> bool:
    if type(part) is not dict or "$type" not in part:
        return False
    return "$lost" in part or (part["$type"] in ("live", "cut") and not part.keys() & {"$number", "$same"})
