"""What `edit=` means for a wave in which some steps had already finished.

An edit comes after every step that had finished, and before every other. So a finished step's write to an edited
field is dropped, and a fan-out over an edited list keeps the results of the items that are still in it. A subgraph
that was under way replays its finished waves on the old values, and takes the edit in the wave that it had reached.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wavetrail.engine.addresses import ItemId
from wavetrail.state.state import State
from wavetrail.state.values import SCALARS, Kind, attributes, kind_of, same
from wavetrail.state.writes import Write


@dataclass(frozen=True, slots=True)
class Edit:
    """One `edit=`, as the run's graph or one of its subgraphs sees it."""

    number: int
    """Its position among the edits of the run's unfinished wave."""
    values: Mapping[str, Any]
    overrules: frozenset[str]
    """The fields for which finished steps' writes are dropped. A subgraph's private fields are not among them."""
    subgraphs: Mapping[str, int | None] = field(default_factory=dict)
    """The wave that each subgraph had reached, by its step's address. None for one that had finished."""

    def apply(self, state: State) -> State:
        return state.apply([Write(name, value) for name, value in self.values.items()], {})[0]


@dataclass(frozen=True, slots=True)
class EditedWave:
    """A wave of the run's graph or of a subgraph, with the edits that came while it was unfinished."""

    wave: int
    before: State
    """The state as the wave began, before any of the edits."""
    edits: Sequence[Edit]

    def state_before(self, number: int) -> State:
        """The wave's state as it was until the edit with this number."""
        state = self.before
        for edit in self.edits:
            state = edit.apply(state) if edit.number < number else state
        return state

    def overruled_from(self, number: int | None) -> set[str]:
        """The fields that a step loses if it finished before the edit with this number."""
        return set() if number is None else {f for edit in self.edits if edit.number >= number for f in edit.overrules}

    def item_ids(self, each: str) -> list[ItemId] | None:
        """The id of each item of an edited list, so that an item keeps its result, answers and key when it moves."""
        edits = [edit for edit in self.edits if each in edit.values]
        if not edits:
            return None
        old = _items(self.before.values.get(each))
        ids: list[ItemId] = [*range(len(old))]
        for edit in edits:
            new = _items(edit.values[each])
            ids = [f"{edit.number}.{at}" if was is None else ids[was] for at, was in enumerate(old_positions(old, new))]
            old = new
        return ids


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Collection) else []


def old_positions(old: Sequence[Any], new: Sequence[Any]) -> list[int | None]:
    """Where each new item stood in the old list, or None if it is not there. Equal items are matched in order."""
    unmatched: dict[Hashable, list[int]] = defaultdict(list)
    for at in reversed(range(len(old))):
        unmatched[_rough_key(old[at])].append(at)

    def take(item: Any) -> int | None:
        candidates = unmatched[_rough_key(item)]
        found = next((at for at in reversed(range(len(candidates))) if same(old[candidates[at]], item)), None)
        return None if found is None else candidates.pop(found)

    return [*map(take, new)]


def _rough_key(value: Any, depth: int = 4) -> Hashable:
    """A key that equal values share and most others do not, so that matching two long lists takes linear time."""
    if type(value) in SCALARS:
        return repr(value)
    kind = kind_of(type(value))
    if kind is Kind.OBJECT:
        value, kind = attributes(value), Kind.MAPPING
    if depth and kind in (Kind.MAPPING, Kind.SEQUENCE, Kind.TUPLE):
        return tuple(_rough_key(part, depth - 1) for part in (value.values() if kind is Kind.MAPPING else value))
    return None
