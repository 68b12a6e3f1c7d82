"""Turn what a node did into writes.

A node can return updates, which are fed to the reducers. Or it can give new values, by editing its state in
place or returning a copy of all of it. A new value for a field with a reducer has to be turned back into the
update that it stands for, and is refused where it could stand for two.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from wavetrail.errors import RuleError
from wavetrail.state.state import State
from wavetrail.state.values import MISSING, SCALARS, Kind, attributes, copy, kind_of, same
from wavetrail.state.view import View, edited_fields, field_values, fields_read, new_value, was_given
from wavetrail.state.writes import Reducer, Replace, Write


def interpret(result: Any, view: View, state: State, reducers: Mapping[str, Reducer]) -> tuple[list[str], list[Write]]:
    """The fields that a node read, and its writes."""
    is_dict = type(result) is dict
    updates = result.copy() if is_dict else {} if result is view else _as_updates(result)
    edits = edited_fields(view)
    if is_dict or result is None or isinstance(result, Mapping):
        whole = view.swept and _is_copy(updates, view, reducers)
    else:
        whole = _is_filled_from(updates, view, reducers)
    if whole:
        edits, updates = edits | updates, {}

    writes: dict[str, Write] = {}
    for field, value in edits.items():
        if type(value) is Replace:
            updates[field] = value
            continue
        write, old = new_value(view, field, value), state.values.get(field, MISSING)
        if write.value is not old:
            if field in reducers and value is not MISSING:
                write = _as_update(write, old, reducers[field], in_place=was_given(view, field, value))
            writes[field] = write

    for field, value in updates.items():
        if type(value) is Replace:
            writes[field] = new_value(view, field, value.value)
        elif field not in reducers:
            writes[field] = new_value(view, field, value)
        elif field not in writes:
            writes[field] = Write(field, copy(value), fed=True)
        elif value is not edits[field]:
            raise RuleError(
                f"it edited {field!r} in place and also returned an update for it. The field has a reducer, "
                "so that could count once or twice. Do only one of the two."
            )

    for field in writes:
        if not isinstance(field, str):
            raise RuleError(f"it wrote a field named {field!r}. The names of fields must be text.")
    return fields_read(view, with_swept=not whole), [*writes.values()]


def _as_updates(result: Any) -> dict[str, Any]:
    if result is None:
        return {}
    if isinstance(result, Mapping):
        return dict(result)
    if kind_of(type(result)) is Kind.OBJECT and type(result) is not Replace:
        return {field: value for field, value in attributes(result).items() if not _is_unset(result, field, value)}
    fix = "Return a dict of the fields to update, such as {'answer': value}, or None."
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        fix = f"A node cannot yield. {fix}"
    raise RuleError(f"it returned a value of type {type(result).__name__}. {fix}")


def _is_unset(model: Any, field: str, value: Any) -> bool:
    """Whether a pydantic model only has its default for the field, which is then no update."""
    if field in getattr(model, "model_fields_set", (field,)):
        return False
    return same(value, type(model).model_fields[field].get_default(call_default_factory=True))


def _is_copy(updates: dict[str, Any], view: View, reducers: Mapping[str, Reducer]) -> bool:
    """Whether a node that took all of its state at once has returned a copy of it, rather than updates."""
    carried = [value for field, value in updates.items() if was_given(view, field, value)]
    # One equal number is no sign of a copy, since small numbers are shared.
    if len(carried) > 1 or any(type(value) not in SCALARS for value in carried):
        return True
    if not field_values(view).keys() <= updates.keys() or not (view.spread or carried):
        return False
    if carried and updates.keys() <= reducers.keys():
        raise _ambiguous_write(next(field for field, value in updates.items() if was_given(view, field, value)))
    # With nothing carried over, a list that does not go on from the old one can only be the items to add.
    return bool(carried) or not any(
        type(old) is type(new := updates[field]) is list and not same(old, new[: len(old)])
        for field, old in field_values(view).items()
        if field in reducers
    )


def _is_filled_from(model: dict[str, Any], view: View, reducers: Mapping[str, Reducer]) -> bool:
    """Whether a returned model is a copy of the state. pydantic can make one without the view seeing it."""
    values = field_values(view)
    if not values.keys() <= model.keys():
        return False
    if view.swept or any(same(old, model[field]) for field, old in values.items() if field not in reducers):
        return True
    for field, old in values.items():
        if (
            field in reducers
            and type(old) is type(model[field]) is list
            and old
            and same(old, model[field][: len(old)])
        ):
            raise _ambiguous_write(field)
    return False


def _as_update(write: Write, old: Any, reducer: Reducer, *, in_place: bool) -> Write:
    """The write that a changed field with a reducer stands for."""
    field, new = write.field, write.value
    if old is MISSING:
        return Write(field, new, fed=True)
    if isinstance(old, list | tuple) and type(new) is type(old):
        if write.added or same(old, new[: len(old)]):
            return Write(field, new[len(old) :], fed=True)
    else:
        update = new
        if isinstance(old, dict) and isinstance(new, dict):
            update = {key: value for key, value in new.items() if not same(old.get(key, MISSING), value)}
        # With `max` or a merge, both readings come to the same. With a sum they do not.
        if all(_gives(reducer, start, update, new) for start in (old, new)):
            return Write(field, update, fed=True)
    if in_place:
        return write
    raise _ambiguous_write(field)


def _ambiguous_write(field: str) -> RuleError:
    return RuleError(
        f"it gave {field!r} a value in place, or in what may be a copy of the whole state. The field has a reducer, so "
        f"that could mean the value to set or the value to add. To add, return only that: {{{field!r}: added}}. "
        f"To set, return {{{field!r}: Replace(value)}}."
    )


def _gives(reducer: Reducer, start: Any, update: Any, expected: Any) -> bool:
    try:
        return same(reducer(copy(start), copy(update)), expected)
    except Exception:
        return False
