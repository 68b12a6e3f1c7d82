"""The state of plain code as it was last seen, and the changes that no step has been given yet.

Nothing is assumed about what a node's result means. The state is looked at again when the caller next shows it, and
the node is given the changes that its result accounts for. Every change is given out once, at its latest value, so
the patches add up to the real state whoever gets them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from operator import is_
from typing import Any

from wavetrail.adapters.change_tracker import ChangeTracker
from wavetrail.adapters.plain.branches import Branch
from wavetrail.adapters.plain.functions import fields_now
from wavetrail.adapters.plain.steps import PlainStep
from wavetrail.state.values import MISSING, SCALARS
from wavetrail.state.writes import Change


class PendingChanges:
    """Finds the changes to one body's state, and holds each in `due` until a step takes it."""

    def __init__(self, tracker: ChangeTracker, fields: Mapping[str, Any], *, stateful: bool) -> None:
        self.view = dict(fields)
        """The state as the record is to have it: the notes, and the latest fields that any branch has shown."""
        self.notes = {} if stateful else dict(fields)
        """The fields that belong to no state object: arguments and results."""
        self.due: dict[str, Change] = {}
        self._tracker = tracker

    def look(self, branch: Branch, *, alone: bool) -> list[str]:
        """Look at a branch's state, and return the fields that have changed.

        Unless it is `alone`, it may hold a copy that is behind its siblings', so only what it changed there counts.
        """
        fields = fields_now(branch.state) or {}
        if alone:
            self.view = self.notes | fields
        else:
            for field in branch.seen.keys() - fields.keys():
                self.view.pop(field, None)
            self.view |= {
                field: value for field, value in fields.items() if branch.seen.get(field, MISSING) is not value
            }
        branch.seen = fields
        changes = self._tracker.changes(self.view)
        for change in changes:
            if (earlier := self.due.get(change.field)) and change.kept is not None:
                change = change._replace(kept=earlier.kept)
            self.due[change.field] = change
        return [change.field for change in changes]

    def note(self, field: str, value: Any) -> None:
        """Set a field that belongs to no state object, or remove it if `value` is `MISSING`."""
        if value is MISSING:
            self.notes.pop(field, None)
            self.view.pop(field, None)
        else:
            self.notes[field] = self.view[field] = value

    def take(self, fields: Iterable[str]) -> list[Change]:
        """Remove and return the changes that are due for these fields."""
        return [self.due.pop(field) for field in fields if field in self.due]

    def share(self, steps: list[PlainStep], state: Any) -> None:
        """Give `steps` the changes that their results account for, now that the caller has made `state` of them."""
        for field, change in list(self.due.items()):
            value = change.value
            if writers := [step for step in steps if step.wrote(field, state)]:
                exact = [step for step in writers if step.update.get(field, MISSING) is value]
                if len(writers) > 1 and not exact and _extends_list(change):
                    change = _share_items(change, writers)
                step = (exact or writers)[-1]
                if not exact and step.result is state:  # The caller has since edited the state that it was given.
                    step.changes.append(Change(field, step.update.get(field, MISSING)))
                    self.due[field] = Change(field, value)
                    continue
            elif keepers := [step for step in steps if _holds(change, step.result)]:
                step = keepers[-1]
            else:
                continue
            step.changes.append(change)
            del self.due[field]


def _extends_list(change: Change) -> bool:
    return change.kept is not None and type(change.value) is list


def _share_items(change: Change, writers: list[PlainStep]) -> Change:
    """Give each writer but the last the items that it added to a list. Returns the change that is left."""
    field, items, at, _ = change
    assert at is not None
    for step in writers[:-1]:
        own = step.update.get(field)
        if type(own) is list and at + len(own) <= len(items) and all(map(is_, own, items[at : at + len(own)])):
            step.changes.append(Change(field, items[: at + len(own)], at))
            at += len(own)
    return Change(field, items, at)


def _holds(change: Change, result: Any) -> bool:
    """Whether a change put a step's `result` in the field, or at the end of the field's list."""
    if result is None:
        return False
    if change.value is result or not _extends_list(change):
        return change.value is result
    added = change.value[change.kept :]
    items = result if type(result) is list and len(result) == len(added) else [result]
    return len(added) == len(items) and all(map(is_, added, items))


def is_whole(fields: Mapping[str, Any], state: Mapping[str, Any]) -> bool:
    """Whether `fields` are a new version of `state`: they have all its fields, or half of them untouched."""
    if fields.keys() >= state.keys():
        return True
    untouched = (
        value is (old := state.get(field, MISSING))
        or (type(value) in SCALARS and type(old) in SCALARS and value == old)
        for field, value in fields.items()
    )
    return 2 * sum(untouched) >= len(state)
