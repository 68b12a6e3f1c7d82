"""What a step does to the state: the writes that it asks for, and the changes that they come to."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Final, NamedTuple, TypeAlias

Reducer: TypeAlias = Callable[[Any, Any], Any]

CONCATENATING: Final = (operator.add, operator.iadd, operator.concat)
"""The reducers that are known to join two lists, and to do nothing else."""
MERGING: Final = (operator.or_, operator.ior)
"""The reducers that are known to merge two dicts, and to do nothing else."""


@dataclass(frozen=True, slots=True)
class Replace:
    """An update that sets a field to `value`, past its reducer."""

    value: Any


@dataclass(slots=True)
class Write:
    """One field that a step wrote. Its value is a private copy, or `MISSING` for a removal."""

    field: str
    value: Any
    fed: bool = False
    """Whether the value is for the field's reducer, rather than its new value."""
    grown_from: Any = None
    """The old value, if the new one is `grown_from + added`, or for a dict `grown_from | added`."""
    added: Any = None


class Change(NamedTuple):
    """A field's new value, or `MISSING` if it was removed."""

    field: str
    value: Any
    kept: int | None = None
    """Set when the value is the old list or dict with more at its end: how many items need no second look."""
    overwritten: Collection[Any] = ()
    """The keys of a dict that were set again, in that order. Their values do need one."""
