"""Checks that a request with a used `run_id=` has the same values as the request that began that run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from wavetrail import settings
from wavetrail.errors import RecordError
from wavetrail.record.differ import StateDiffer
from wavetrail.record.encoder import Encoder
from wavetrail.record.links import without_notes
from wavetrail.record.masking import MASK, Masker
from wavetrail.record.patches import unsplit


def reused(run_id: str, why: str) -> RecordError:
    return RecordError(f"Run {run_id} {why}. Give each request its own run_id=.")


def check_values(
    run_id: str, recorded: Mapping[str, Any], given: Mapping[str, Any], fields: Iterable[str] | None
) -> None:
    """Refuse a request whose values differ from those recorded: in `fields`, or with None, in any field."""
    request = _Request(given)
    for field in {**request.state, **recorded} if fields is None else request.state.keys() & fields:
        if not request.repeats(recorded, field):
            raise reused(run_id, f"was begun with another {field!r}")


def secrets_given(recorded: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, str]:
    """The secrets behind the masks in a run's recorded input, by their masks, as a repeated request gives them."""
    request = _Request(given)
    for field in request.state:
        request.repeats(recorded, field)
    return {mask: secrets.pop() for mask, secrets in request.behind.items() if len(secrets) == 1}


def looks_like(recorded: Any, field: str, value: Any) -> bool:
    """Whether a field's `value` would be recorded as `recorded` was, as far as a record can tell."""
    return _Request({field: value}).repeats({field: recorded}, field)


def _declared(value: Any) -> Any:
    """A recorded value in one piece, without its private attributes, which may be new each time, as ids are."""
    value = unsplit(value)
    if type(value) is dict and "$type" in value:
        return without_notes({key: item for key, item in value.items() if key != "$attrs"})
    return value


class _Request:
    """A request's values as a record would have them, to be compared with those of a stored run."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._masker = Masker(settings.current().mask)
        self.state = StateDiffer(Encoder(self._masker, exact=True), given).state
        self.behind: defaultdict[str, set[str]] = defaultdict(set)
        """What each of the record's masks could stand for, going by the values that have been compared."""

    def repeats(self, recorded: Mapping[str, Any], field: str) -> bool:
        return field in self.state and field in recorded and self._alike(recorded[field], self.state[field])

    def _alike(self, old: Any, new: Any) -> bool:
        """Whether two recorded values may be equal. A mask stands for any text, and a class may have moved."""
        old, new = _declared(old), _declared(new)
        if type(old) is int and type(new) is dict and new.get("$type") == "int":  # A number that only `new` has masked.
            return self._alike(str(old), new["$value"])
        if type(new) is int and type(old) is dict and old.get("$type") == "int":  # Or only `old`, as a secret answer.
            return self._alike(old["$value"], str(new))
        if type(old) is not type(new):
            return False
        if isinstance(old, list):
            return len(old) == len(new) and all(map(self._alike, old, new))
        if isinstance(old, dict):
            if old.keys() == new.keys() and not any(map(MASK.search, old)):
                return all(self._alike(old[key], new[key]) for key in old if not (key == "$class" and "$type" in old))
            return self._alike([*map(list, old.items())], [*map(list, new.items())])  # Keys may be masked.
        return self._same_text(old, new) if isinstance(old, str) else bool(old == new)

    def _same_text(self, old: str, new: str) -> bool:
        secrets, around = self._masker.secrets, MASK.split(old)
        if around == MASK.split(new):
            readings = [[secrets[mask] for mask in MASK.findall(new)]]
        else:  # The run knew of other secrets than this request does, so the text around the masks has to tell.
            real = MASK.sub(lambda mask: secrets[mask[0]], new)
            hits = [re.fullmatch(gap.join(map(re.escape, around)), real, re.DOTALL) for gap in ("(.+)", "(.+?)")]
            readings = [[*hit.groups()] for hit in hits if hit]
        for reading in readings:
            for mask, secret in zip(MASK.findall(old), reading, strict=True):
                self.behind[mask].add(secret)
        return bool(readings)
