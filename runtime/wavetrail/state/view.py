"""The dict that a node, a condition or a hook is given.

A field is copied only when it is first read, so a step costs what it touches. The values are real objects,
and no edit of them reaches the run's own state.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Set
from typing import Any

from wavetrail.errors import RuleError
from wavetrail.state.state import State
from wavetrail.state.values import MISSING, SCALARS
from wavetrail.state.working_copy import WorkingCopy, write_of
from wavetrail.state.writes import Write

_NONE: frozenset[str] = frozenset()


class View(dict[str, Any]):
    __slots__ = ("_copies", "_on_plain_objects", "_pending", "_state", "own", "private", "reads", "spread", "swept")

    def __init__(self, state: State) -> None:
        dict.__init__(self, state.values)
        self._state = state
        self._copies: dict[str, WorkingCopy] = {}
        self._on_plain_objects: Callable[[list[Any]], None] | None = None
        """Is told the plain objects in each field, before the user's code gets the field."""
        self._pending: set[str] | None = None
        """After `keys()`, the fields whose values have not been asked for yet."""
        self.reads: dict[str, None] = {}
        """The fields that were asked for by name, in order."""
        self.swept = False
        """Whether all the values were taken at once."""
        self.spread = False
        """Whether they were taken to make another dict, as in `{**state}`, rather than to be gone through."""
        self.own: Set[str] = _NONE
        """The names that are attributes of a schema's instance, and no fields of the schema."""
        self.private: dict[str, Any] | None = None
        """A copy of the private attributes that a pydantic schema's instance began the step with, once it has any."""

    def __getitem__(self, field: str) -> Any:
        if self._pending and field in self._pending:
            # `{**state}` asks for the keys, and then for each value. That is no reading of them by name.
            self._pending.remove(field)
            if not self._pending:
                self.swept = self.spread = True
        elif isinstance(field, str):
            self.reads[field] = None
        value = dict.__getitem__(self, field)
        return value if type(value) in SCALARS else self._working_value(field)

    def _working_value(self, field: str) -> Any:
        """A field's value for the user's code: its working copy, which is made on the first read."""
        value = dict.__getitem__(self, field)
        if type(value) not in SCALARS and value is self._state.values.get(field):
            if field not in self._copies:
                working = self._copies.setdefault(field, self._state.check_out(field))
                if working.plain_objects and self._on_plain_objects:
                    self._on_plain_objects(working.plain_objects)
            value = self[field] = self._copies[field].value
        return value

    def _read_all(self) -> None:
        self.swept = True
        for field in dict.keys(self):
            self._working_value(field)

    def __contains__(self, field: object) -> bool:
        if isinstance(field, str):
            self.reads[field] = None
        return dict.__contains__(self, field)

    def __iter__(self) -> Iterator[str]:
        # Having this method is what makes `dict(state)` and `**state` go through `keys` and `__getitem__`.
        self.keys()
        return dict.__iter__(self)

    def get(self, field: str, default: Any = None) -> Any:
        return self._working_value(field) if field in self else default

    def keys(self) -> Any:
        self._pending = set(dict.keys(self))
        return dict.keys(self)

    def values(self) -> Any:
        self._read_all()
        return dict.values(self)

    def items(self) -> Any:
        self._read_all()
        return dict.items(self)

    def setdefault(self, field: str, default: Any = None) -> Any:
        return self._working_value(field) if field in self else dict.setdefault(self, field, default)

    def pop(self, field: str, *default: Any) -> Any:
        self.get(field)
        return dict.pop(self, field, *default)

    def popitem(self) -> tuple[str, Any]:
        self._read_all()
        return dict.popitem(self)

    def copy(self) -> dict[str, Any]:
        self.spread = True
        return dict(self.items())

    def __or__(self, other: Any) -> Any:
        return self.copy() | other

    def __ror__(self, other: Any) -> Any:
        return other | self.copy()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    _wavetrail_plain = copy

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Copy every field when the view is tested against a class, as by `isinstance`.

        pydantic does so before it validates a dict, which it then reads in C, past all the methods above.
        """
        caller = sys._getframe(1)
        while caller.f_globals.get("__name__") in ("abc", "inspect") and caller.f_back:
            caller = caller.f_back
        if not caller.f_globals.get("__name__", "").startswith("wavetrail."):
            for field in dict.keys(self):
                self._working_value(field)
        return type(self)


class Narrow(View):
    """The view of a node that declares its reads. Its state has no other field, and to ask for one is an error."""

    __slots__ = ("_known", "allowed", "refused")

    def __init__(self, state: State, allowed: frozenset[str], known: frozenset[str] | None) -> None:
        """`known` is the fields of the schema. Any other name is merely absent."""
        super().__init__(state)
        self._known = known
        self.allowed = allowed
        self.refused: RuleError | None = None
        """The first such error, which stands even if the node caught it."""

    def _guard(self, field: Any) -> None:
        is_field = isinstance(field, str) if self._known is None else field in self._known
        if is_field and field not in self.allowed and not dict.__contains__(self, field):
            error = undeclared_read(field)
            self.refused = self.refused or error
            raise error

    def __missing__(self, field: str) -> Any:
        self._guard(field)
        raise KeyError(field)

    def __contains__(self, field: object) -> bool:
        self._guard(field)
        return super().__contains__(field)

    def __delitem__(self, field: str) -> None:
        self._guard(field)
        dict.__delitem__(self, field)


def undeclared_read(field: str) -> RuleError:
    return RuleError(
        f"it read {field!r}, which is not in its reads=. Add {field!r} to reads=, which also covers the conditions "
        "on the node's edges."
    )


# The rest is for the engine, once the user's code has returned. They are functions rather than methods, so
# that the state offers a node nothing that a dict does not.


def fields_read(view: View, *, with_swept: bool = True) -> list[str]:
    """The fields that were read, in order. `with_swept` counts those that were only taken along with all the rest."""
    if not (view.swept or view._pending):
        return [*view.reads]
    read = [*view.reads, *view._state.values] if with_swept and view.swept else view.reads
    if view._pending:  # The keys were asked for, but then only some values.
        read = [*read, *(field for field in view._state.values if field not in view._pending)]
    return [*dict.fromkeys(read)]


def field_values(view: View) -> dict[str, Any]:
    """The state's fields as the step began, without a schema instance's other attributes."""
    values = view._state.values
    return {field: value for field, value in values.items() if field not in view.own} if view.own else values


def edited_fields(view: View) -> dict[str, Any]:
    """The fields that may have been edited in place, with what the view now holds for each."""
    before = view._state.values
    touched = {}
    for field, value in dict.items(view):
        if value is not before.get(field, MISSING):
            added = view._copies[field].added_in(value) if field in view._copies else None
            if added is None or added:
                touched[field] = value
    if (touched or len(view) != len(before)) and not before.keys() <= dict.keys(view):
        touched |= {field: MISSING for field in before if not dict.__contains__(view, field)}
    return touched


def was_given(view: View, field: str, value: Any) -> bool:
    """Whether `value` is the very object that the view gave out for `field`."""
    working = view._copies.get(field)
    return value is (working.value if working else view._state.values.get(field, MISSING))


def new_value(view: View, field: str, value: Any) -> Write:
    """The write that sets `field` to `value`."""
    return write_of(field, view._state.values.get(field, MISSING), value, view._copies.get(field))


def close(view: View) -> None:
    """Give the working copies back to the state. If the user's code has kept the view, it will get new ones."""
    while view._copies:
        field, working = view._copies.popitem()
        view[field] = view._state.values[field]
        view._state.check_in(field, working)
