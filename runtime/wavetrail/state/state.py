"""The run's own state. No user's code ever holds one of its values, so they never change.

Applying a step's writes gives a new `State` that shares all the rest with the old one.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from wavetrail.errors import RuleError
from wavetrail.state.values import MISSING, SCALARS, copy
from wavetrail.state.working_copy import WorkingCopy, write_of
from wavetrail.state.writes import CONCATENATING, MERGING, Change, Reducer, Write


class State:
    __slots__ = ("_spares", "values")

    def __init__(self, values: dict[str, Any], spares: dict[str, list[WorkingCopy]] | None = None) -> None:
        self.values = values
        self._spares = spares or {}
        """For each field, the working copies that are free to be reused."""

    def check_out(self, field: str) -> WorkingCopy:
        """A working copy of a field, for one user at a time."""
        return (_take_one(self._spares.get(field)) or WorkingCopy(self.values[field])).check_out()

    def check_in(self, field: str, working: WorkingCopy) -> None:
        """Take a working copy back, and keep it if it can be reused."""
        if working.check_in():
            self._spares.setdefault(field, []).append(working)

    def only(self, fields: Iterable[str]) -> State:
        """The same state, with no other fields."""
        values = {field: self.values[field] for field in fields if field in self.values}
        return State(values, {field: self._spares.setdefault(field, []) for field in values})

    def apply(self, writes: Iterable[Write], reducers: Mapping[str, Reducer]) -> tuple[State, list[Change]]:
        """The state after `writes`, and one change for each field that differs.

        A change for each write would keep every version of a wide fan-out's list alive.
        """
        values, spares = self.values.copy(), self._spares.copy()
        changes: dict[str, Change] = {}
        for write in writes:
            field = write.field
            old = values.get(field, MISSING)
            if write.fed and old is not MISSING:
                holder = self if old is self.values.get(field) else State({field: old}, spares)
                write = holder._reduce(write, reducers.get(field, operator.add))  # `into` needs no reducer.
                if field in holder._spares:
                    spares[field] = holder._spares[field]
            if write.value is old:
                continue
            reusable = spares.pop(field, None) if spares else None
            if write.added and write.grown_from is old:
                so_far: Any = changes[field][2:] if field in changes else (len(old), {})
                kept, overwritten = so_far
                if kept is not None and type(old) is dict:
                    overwritten |= dict.fromkeys(filter(old.__contains__, write.added))
                changes[field] = Change(field, write.value, kept, overwritten)
                if (working := _take_one(reusable)) and working.grow(write.added):
                    spares[field] = [working]
            else:
                changes[field] = Change(field, write.value)
            if write.value is MISSING:
                del values[field]
            else:
                values[field] = write.value
        return State(values, spares), [*changes.values()]

    def _reduce(self, write: Write, reducer: Reducer) -> Write:
        """The write that sets a field to what its reducer makes of an update."""
        field, update = write.field, write.value
        old = self.values[field]
        # These reducers are known to edit nothing inside their arguments, so they need no copies.
        if type(old) is type(update) is list and reducer in CONCATENATING:
            return Write(field, old + update if update else old, False, old, update)
        if type(old) is type(update) is dict and reducer in MERGING:
            return Write(field, old | update if update else old, False, old, update)
        working = None if type(old) in SCALARS else self.check_out(field)
        try:
            reduced = write_of(field, old, reducer(working.value if working else old, copy(update)), working)
        except RuleError:  # The schema refused the result, and has said why.
            raise
        except Exception as error:
            raise RuleError(
                f"the reducer of {field!r} could not add its update, of type {type(update).__name__}, to "
                f"the field's {type(old).__name__} ({type(error).__name__}: {error}). Return what the reducer "
                "takes, such as [item] for a list, or Replace(value) to go past it."
            ) from error
        if working:
            self.check_in(field, working)
        return reduced


def _take_one(copies: list[WorkingCopy] | None) -> WorkingCopy | None:
    try:  # Parallel nodes take from the same list, so it may be empty by the time of the `pop`.
        return copies.pop() if copies else None
    except IndexError:
        return None
