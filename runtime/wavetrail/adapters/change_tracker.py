"""Find what has changed in a state that belongs to someone else, by looking at it again."""

from __future__ import annotations

from collections.abc import Mapping
from time import monotonic
from typing import Any, Final

from wavetrail.state.mutation import MutationDetector
from wavetrail.state.values import MISSING, SCALARS, Kind, attributes, kind_of
from wavetrail.state.writes import Change

_SMALL_FIELD: Final = 1_000
"""A field with at most this many containers and objects, about 125 messages, is searched for edits at every look."""
_FREE_SEARCHES: Final = 500_000
_SEARCHES_A_SECOND: Final = 1_000_000
"""How many parts of larger fields may be searched before any is put off, and how many more for each second."""


def fields_of(state: Any) -> Mapping[str, Any] | None:
    """The fields of a dict, a model or a dataclass. None for anything else."""
    if isinstance(state, Mapping):
        return state if all(type(field) is str for field in state) else None
    return attributes(state) if kind_of(type(state)) is Kind.OBJECT else None


class ChangeTracker:
    """Reports what has changed since it last looked, including edits in place at any depth. It copies no value.

    Finding that a field was not edited means searching all of it, so a step of a long chat would cost as much as the
    chat is long. Where edits in place are rare, a caller may therefore let the search of a large field be put off,
    once searching has taken about a tenth of the run's time. An edit is then reported late, and from then on no search
    is put off. Values that are set, replaced or added are never reported late.
    """

    def __init__(self, state: Mapping[str, Any]) -> None:
        self._seen: dict[str, Any] = {}
        self.deferred: set[str] = set()
        """The fields that were not searched for edits at their last look."""
        self._start, self._searched, self._has_seen_edit = monotonic(), 0, False
        self.changes(state)

    def changes(self, state: Mapping[str, Any], *, whole: bool = True, may_defer: bool = False) -> list[Change]:
        """What may differ since the last look. Unless the state is `whole`, fields that it lacks are left alone."""
        seen, found = self._seen, []
        defers = may_defer and not self._has_seen_edit and self._is_over_allowance()
        for field, value in list(state.items()):
            before = seen.get(field, MISSING)
            if type(value) in SCALARS:
                if value is not before:
                    seen[field] = value
                    found.append(Change(field, value))
            elif (
                type(before) is not MutationDetector
                or (added := before.growth(value)) is None
                or self._was_edited(field, before, defers=defers)
            ):
                seen[field] = MutationDetector(value)
                found.append(Change(field, value))
            elif added:
                found.append(Change(field, value, len(before.top)))
                before.extend(added)
        if whole:
            for field in [field for field in seen if field not in state]:
                del seen[field]
                found.append(Change(field, MISSING))
        return found

    def _is_over_allowance(self) -> bool:
        return self._searched > _FREE_SEARCHES + _SEARCHES_A_SECOND * (monotonic() - self._start)

    def _was_edited(self, field: str, detector: MutationDetector, *, defers: bool) -> bool:
        if len(detector.ids) > _SMALL_FIELD:
            if defers:
                self.deferred.add(field)
                return False
            self.deferred.discard(field)
            self._searched += len(detector.ids)
        if detector.intact():
            return False
        self._has_seen_edit = True
        return True
