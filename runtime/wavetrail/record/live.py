"""Find live objects: values such as a queue or a client, of which the record has only the class.

Nothing can tell whether such an object has changed, so a loop that touches one is never said to stand still.
"""

from __future__ import annotations

from typing import Any

from wavetrail.record.encoder import Encoder
from wavetrail.record.masking import Masker
from wavetrail.state.values import MISSING, SCALARS


def holds_live(value: Any) -> bool:
    """Whether a real value is a live object, or has one inside it."""
    todo, met, encoder = [value], set(), Encoder(Masker())
    while todo:
        cls = type(part := todo.pop())
        if cls in SCALARS or part is MISSING or id(part) in met:
            continue
        met.add(id(part))
        if cls in (dict, list, tuple):  # Walking these is much cheaper than encoding and masking their text.
            todo += part.values() if cls is dict else part
        elif records_live(encoder.encode(part)):
            return True
    return False


def records_live(recorded: Any) -> bool:
    """Whether a value's JSON in the record stands for a live object, or has one inside it."""
    if isinstance(recorded, dict):
        return recorded.get("$type") == "live" or any(map(records_live, recorded.values()))
    return isinstance(recorded, list) and any(map(records_live, recorded))
