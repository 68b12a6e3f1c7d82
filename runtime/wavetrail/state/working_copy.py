"""A working copy of one field, which nodes may edit as they please.

Copying a large value for every node would cost more than most nodes do. So a copy that comes back unedited
is lent again, unless the user's code has kept a part of it, which could be edited later.
"""

from __future__ import annotations

from typing import Any

from wavetrail.state.mutation import MutationDetector
from wavetrail.state.values import Copier, copy


class WorkingCopy(MutationDetector):
    __slots__ = ("_own", "value")

    def __init__(self, original: Any) -> None:
        super().__init__(copy(original))
        self._own = self._refresh()

    def _refresh(self) -> int:
        self.value: Any = self.top.copy() if self.can_grow else self.top
        return self.references()

    def renew(self) -> bool:
        """Make an intact loan ready to be lent again. False if something else still holds a part of it."""
        return self._refresh() == self._own

    def copy_added(self, added: Any, grown: Any) -> Any:
        """A copy of what `grown` has gained. None if that refers to the rest, so that all must be copied as one."""
        copier = Copier()
        made = copier.copy(added)
        return made if id(grown) not in copier.copies and self.ids.isdisjoint(copier.copies) else None

    def grow(self, added: Any) -> WorkingCopy:
        """Put `added` at the end of a loan that is not lent out."""
        self.extend(copy(added))
        self._own = self._refresh()
        return self
