"""Find what has changed in a state that belongs to someone else, by looking at it again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wavetrail.state.mutation import MutationDetector
from wavetrail.state.values import MISSING, SCALARS, Kind, attributes, kind_of
from wavetrail.state.writes import Change


def fields_of(state: Any) -> Mapping[str, Any] | None:
    """The fields of a dict, a model or a dataclass. None for anything else."""
    if isinstance(state, Mapping):
        return state if all(type(field) is str for field in state) else None
    return attributes(state) if kind_of(type(state)) is Kind.OBJECT else None


class ChangeTracker:
    """Reports what has changed since it last looked, including edits in place at any depth. It copies no value.

    Nothing tells of an edit in place, so every look goes over all the containers in the state, though not in Python.
    """

    def __init__(self, state: Mapping[str, Any]) -> None:
        self._seen: dict[str, Any] = {}
        self.changes(state)

    def changes(self, state: Mapping[str, Any], *, whole: bool = True) -> list[Change]:
        """What may differ since the last look. Unless the state is `whole`, fields that it lacks are left alone."""
        seen, found = self._seen, []
        for field, value in list(state.items()):
            before = seen.get(field, MISSING)
            if type(value) in SCALARS:
                if value is not before:
                    seen[field] = value
                    found.append(Change(field, value))
            elif type(before) is not MutationDetector or (added := before.growth(value)) is None or not before.intact():
                seen[field] = MutationDetector(value)
                found.append(Change(field, value))
            elif added:
                found.append(Change(field, value, len(before.top)))
                before.extend(added)
        if whole and not seen.keys() <= state.keys():
            for field in [field for field in seen if field not in state]:
                del seen[field]
                found.append(Change(field, MISSING))
        return found
