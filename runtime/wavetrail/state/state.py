"""The run's own state. No user's code ever holds one of its values, so they never change.

Applying a step's writes gives a new `State` that shares all the rest with the old one.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from wavetrail.errors import RuleError
from wavetrail.state.schemas import CONCATENATING
from wavetrail.state.values import MISSING, copy
from wavetrail.state.view import View, close, new_value
from wavetrail.state.working_copy import WorkingCopy
from wavetrail.state.writes import Change, Reducer, Write


class State:
    __slots__ = ("_spares", "values")

    def __init__(self, values: dict[str, Any], spares: dict[str, list[WorkingCopy]] | None = None) -> None:
        self.values = values
        self._spares = spares or {}

    def borrow(self, field: str) -> WorkingCopy:
        return _one_of(self._spares.get(field)) or WorkingCopy(self.values[field])

    def take_back(self, field: str, working: WorkingCopy) -> None:
        self._spares.setdefault(field, []).append(working)

    def only(self, fields: Iterable[str]) -> State:
        """The same state, with no other fields."""
        values = {field: self.values[field] for field in fields if field in self.values}
        return State(values, {field: self._spares.setdefault(field, []) for field in values})

    def apply(self, writes: Iterable[Write], reducers: Mapping[str, Reducer]) -> tuple[State, list[Change]]:
        """Gives one change for each field, or a wide fan-out would keep every version of its list alive."""
        values, spares = self.values.copy(), self._spares.copy()
        changes: dict[str, Change] = {}
        for write in writes:
            field = write.field
            old = values.get(field, MISSING)
            if write.fed and old is not MISSING:
                write = self._reduce(write, old, reducers.get(field, operator.add))  # `into` needs none.
            if write.value is old:
                continue
            lendable = spares.pop(field, None)
            kept = None
            if write.added and write.grown_from is old:
                kept = len(old)
                if (working := _one_of(lendable)) and working.can_grow:
                    spares[field] = [working.grow(write.added)]
            if write.value is MISSING:
                del values[field]
            else:
                values[field] = write.value
            if kept is not None and field in changes:
                kept = changes[field].kept
            changes[field] = Change(field, write.value, kept)
        return State(values, spares), [*changes.values()]

    def _reduce(self, write: Write, old: Any, reducer: Reducer) -> Write:
        field = write.field
        if reducer in CONCATENATING and type(old) is type(write.value) is list:
            return Write(field, old + write.value if write.value else old, False, old, write.value)
        view = View(self if old is self.values.get(field) else State({field: old}))
        try:
            return new_value(view, field, reducer(view[field], copy(write.value)))
        except RuleError:  # The schema refused the result, and has said why.
            raise
        except Exception as error:
            raise RuleError(
                f"the reducer of {field!r} could not add its update, of type {type(write.value).__name__}, to "
                f"the field's {type(old).__name__} ({type(error).__name__}: {error}). Return what the reducer "
                "takes, such as [item] for a list, or Replace(value) to go past it."
            ) from error
        finally:
            close(view)


def _one_of(copies: list[WorkingCopy] | None) -> WorkingCopy | None:
    try:  # One step, since parallel nodes borrow from the same list.
        return copies.pop() if copies else None
    except IndexError:
        return None
