"""What a detector is, and the ways in which `converge=` can name some."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from wavetrail.state.values import copy

State: TypeAlias = Mapping[str, Any]

FUSE_LAPS: Final = 100
"""How many laps a loop with no limit of its own may take, when no detector can stop it."""


class Detector(ABC):
    """Judges a loop each time that a new lap is about to start."""

    @property
    @abstractmethod
    def window(self) -> int:
        """How many of the latest states it looks at."""

    def looks_at(self, fields: Collection[str]) -> Collection[str] | None:
        """The fields that its verdict depends on, given those of the loop. None if it could be any."""
        return None

    @abstractmethod
    def reason(self, history: Sequence[State], fields: Collection[str]) -> str | None:
        """Why the loop should stop, or None if it should go on.

        `history` has the state at the start of each recent lap, oldest first, and last the state now.
        `fields` are those that the loop reads or writes. A detector must not edit the states.
        """


class FieldDetector(Detector):
    """A detector that judges a loop by one field. It lets the loop go on while that is missing."""

    def __init__(self, field: str, *, patience: int = 2) -> None:
        self.field = check_field(field, type(self))
        self.patience = check_patience(patience)

    def __repr__(self) -> str:
        options = ", ".join(
            f"{name}={value!r}" for name, value in vars(self).items() if name != "field" and name[0] != "_"
        )
        return f"{type(self).__name__}({self.field!r}, {options})"

    def looks_at(self, fields: Collection[str]) -> Collection[str]:
        return (self.field,)

    def recent(self, history: Sequence[State]) -> list[Any]:
        """The field's values within the window, oldest first."""
        return [state.get(self.field) for state in list(history)[-self.window :]]


Converge: TypeAlias = (
    Detector | Callable[[State, State], object] | Sequence[Detector | Callable[[State, State], object]] | None
)


@dataclass(frozen=True)
class Predicate(Detector):
    """A user's `fn(before, after)`, which is true once a lap from one to the other means convergence."""

    fn: Callable[[State, State], object]

    @property
    def window(self) -> int:
        return 2

    def reason(self, history: Sequence[State], fields: Collection[str]) -> str | None:
        return "converged" if self.fn(copy(dict(history[-2])), copy(dict(history[-1]))) else None


def detectors(converge: Converge) -> tuple[Detector, ...]:
    """The detectors that `converge=` names. The first to give a reason stops the loop."""
    if converge is None:
        return ()
    given: Sequence[Any] = converge if isinstance(converge, list | tuple) else [converge]
    for each in given:
        if isinstance(each, type) or not (isinstance(each, Detector) or callable(each)):
            raise TypeError(
                f"converge= was given {each!r}. It takes a detector such as Unchanged(), a function "
                "fn(before, after), a list of those, or None."
            )
    return tuple(each if isinstance(each, Detector) else Predicate(each) for each in given)


def field_list(fields: str | Iterable[str]) -> tuple[str, ...]:
    """The names in a field option, which may be one name or several."""
    return (fields,) if isinstance(fields, str) else tuple(fields)


def check_field(field: str, user: type) -> str:
    if not isinstance(field, str) or not field:
        raise TypeError(f"{user.__name__} takes the name of one field of the state, not {field!r}.")
    return field


def check_patience(patience: int) -> int:
    if not isinstance(patience, int) or patience < 1:
        raise ValueError(f"patience is a number of laps, 1 or more, not {patience!r}.")
    return patience
