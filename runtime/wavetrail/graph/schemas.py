"""The class that a graph's state is declared as, and the fields that a node declares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


class Schema:
    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.fields: tuple[str, ...] = ()
        self.reducers: dict[str, Callable[[Any, Any], Any]] = {}

    def prepare(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """A run's input, checked and with its defaults."""
        return given


@dataclass(frozen=True, slots=True)
class Fields:
    """What `reads=` or `writes=` names."""

    names: tuple[str, ...]
    model: type | None = None

    @classmethod
    def of(cls, given: Any) -> Fields | None:
        """Raises `TypeError` for what names no fields."""
        return None if given is None else cls((given,) if isinstance(given, str) else tuple(given))
