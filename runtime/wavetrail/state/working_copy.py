"""A working copy of one field, which a node or a reducer may edit as it pleases.

Copying a large value for every node would cost more than most nodes do. So if a node leaves its copy unchanged, the
next node reuses it, unless the user's code has kept a part of it, which could be edited later.
"""

from __future__ import annotations

from typing import Any

from wavetrail.state.mutation import MutationDetector
from wavetrail.state.values import MISSING, SCALARS, Copier, copy, interchangeable
from wavetrail.state.writes import Write


class WorkingCopy(MutationDetector):
    __slots__ = ("_is_intact", "_own_references", "value")

    def __init__(self, original: Any) -> None:
        super().__init__(copy(original))
        self.value: Any = None
        """What the user's code is given. None while the copy is not checked out."""
        self._is_intact: bool | None = None
        self._own_references = self.references()

    def check_out(self) -> WorkingCopy:
        self.value, self._is_intact = self.top.copy() if self.can_grow else self.top, None
        return self

    def check_in(self) -> bool:
        """End this use of the copy. True if it can be reused: it is unedited, and nothing else holds a part of it."""
        self.value = None
        return self._was_left_intact() and self.references() == self._own_references

    def _was_left_intact(self) -> bool:
        """`intact`, checked once for each use. Call it only after the user's code has returned."""
        if self._is_intact is None:
            self._is_intact = self.intact()
        return self._is_intact

    def added_in(self, value: Any) -> Any:
        """What has to be appended to the original, or merged into it, to give `value`. None if that is not enough."""
        if (added := self.growth(value)) is None:
            added = self.merged_into(value)
        return added if added is not None and self._was_left_intact() else None

    def copy_added(self, added: Any, grown: Any) -> Any:
        """A copy of what `grown` has gained. None if that refers to the rest, so that all must be copied as one."""
        copier = Copier()
        made = copier.copy(added)
        return made if id(grown) not in copier.copies and self.ids.isdisjoint(copier.copies) else None

    def grow(self, added: Any) -> bool:
        """Append or merge `added`, in a copy that is not checked out. False if the copy is of no more use."""
        if not self.can_grow:
            return False
        if type(added) is dict and not SCALARS.issuperset(map(type, map(self.top.get, added))):
            return False  # The parts of an overwritten entry would be watched, and kept alive, for ever.
        known = len(self.parts)
        self.extend(copy(added))
        self._own_references += self.references(known)
        return True


def write_of(field: str, old: Any, value: Any, working: WorkingCopy | None) -> Write:
    """The write that sets `field` to `value`. It keeps the `old` value, or as much of it as still holds.

    `working` is the copy of `old` that the user's code was given, if it asked for one.
    """
    if working is None or (added := working.added_in(value)) is None:
        return Write(field, old if interchangeable(old, value) else copy(value))
    if not added:
        return Write(field, old)
    added = working.copy_added(added, value)
    if added is None or (type(old) is dict and interchangeable({key: old.get(key, MISSING) for key in added}, added)):
        return write_of(field, old, value, None)
    return Write(field, old + added if type(old) is list else old | added, False, old, added)
