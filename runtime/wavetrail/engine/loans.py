"""A working copy of one field, which nodes may edit as they please.

Copying a large value for every node would cost more than most nodes do. So a copy that comes back unedited
is lent again. Edits are looked for by identity: every container in the copy must still hold the very objects
that it was lent with. That runs at C speed, never reads the text in the value, and misses nothing. A copy
of which the user's code has kept a part is not lent again, since that part could be edited later.
"""

from __future__ import annotations

from itertools import chain, islice
from operator import is_
from sys import getrefcount
from typing import Any

from wavetrail.record.values import Copier

_flat = chain.from_iterable


class Loan:
    __slots__ = ("_collections", "_dicts", "_items", "_keys", "_opaque", "_own", "_sizes", "_top", "_values", "value")

    def __init__(self, original: Any) -> None:
        self._dicts: list[dict[Any, Any]] = []
        self._collections: list[Any] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._items: list[Any] = []
        self._sizes: tuple[list[int], list[int]] = ([], [])
        self._opaque = False
        # A list or a dict at the top is watched apart from what it holds, so that it can grow cheaply.
        self._top: Any = self._watched_copy(original)
        self.value: Any = self._top.copy() if type(original) in (list, dict) else self._top
        self._own = self._references()

    def _references(self) -> int:
        return sum(map(getrefcount, self._dicts)) + sum(map(getrefcount, self._collections))

    def _watched_copy(self, original: Any) -> Any:
        copier = Copier()
        made = copier.copy(original)
        dicts = [each for each in copier.dicts if each is not made or type(made) is not dict]
        collections = [each for each in copier.collections if each is not made or type(made) is not list]
        self._opaque |= copier.opaque
        self._dicts += dicts
        self._collections += collections
        self._keys += _flat(dicts)
        self._values += _flat(map(dict.values, dicts))
        self._items += _flat(collections)
        self._sizes[0].extend(map(len, dicts))
        self._sizes[1].extend(map(len, collections))
        return made

    def intact(self) -> bool:
        """Whether it is certain that nothing below the top has been edited."""
        dicts, collections = self._dicts, self._collections
        if self._opaque:
            return False
        return not (dicts or collections) or (
            (list(map(len, dicts)), list(map(len, collections))) == self._sizes
            and list(_flat(dicts)) == self._keys
            and all(map(is_, _flat(map(dict.values, dicts)), self._values))
            and all(map(is_, _flat(collections), self._items))
        )

    def growth(self, value: Any) -> Any:
        """What `value` has after all that was lent, or None if it does not start with that.

        It is empty if `value` is just what was lent. The answer holds only for an intact loan.
        """
        top = self._top
        if type(top) not in (list, dict):
            return () if value is top else None
        if type(value) is not type(top) or len(value) < len(top) or not all(map(is_, top, value)):
            return None
        if type(top) is list:
            return value[len(top) :]
        if not all(map(is_, top.values(), value.values())):
            return None
        return dict(islice(value.items(), len(top), None))

    def renew(self) -> bool:
        """Make an intact loan ready to be lent again, unless something else still holds a part of it."""
        if type(self._top) in (list, dict):
            self.value = self._top.copy()
        return self._references() == self._own

    def grow(self, added: Any) -> Loan:
        """Put `added` at the end of a loan that is not lent out."""
        if type(added) is list:
            self._top += self._watched_copy(added)
        else:
            self._top |= self._watched_copy(added)
        self.value = self._top.copy()
        self._own = self._references()
        return self
