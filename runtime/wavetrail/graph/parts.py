"""The parts of a graph, as they were declared."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Final, TypeAlias

from wavetrail.convergence import Detector, Unchanged


class End(Enum):
    END = "END"

    def __repr__(self) -> str:
        return "END"


END: Final = End.END
"""The target of an edge that says that the run is meant to end there."""

Reducer: TypeAlias = Callable[[Any, Any], Any]


@dataclass(frozen=True, slots=True)
class Replace:
    """An update that sets a field to `value`, past its reducer."""

    value: Any


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    fn: Callable[..., Any]


@dataclass(frozen=True, slots=True)
class Edge:
    index: int
    source: str
    target: str | None
    """None for END."""
    cond: Callable[[Any], Any] | None = None
    is_exit: bool = False
    """An `exit_to`: taken by the scheduler when it stops the loop, and never by the head itself."""


@dataclass(frozen=True, slots=True)
class LoopRules:
    max_laps: int | None = None
    detectors: tuple[Detector, ...] = (Unchanged(),)
    exit_to: str | End | None = None


@dataclass(slots=True)
class Declaration:
    """All that has been said about a graph. It may be unfinished or wrong until it is checked."""

    name: str
    reducers: dict[str, Reducer]
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    loops: dict[str, LoopRules] = field(default_factory=dict)
    entries: tuple[str, ...] = ()
    faults: list[str] = field(default_factory=list)
    """Those that showed while it was being declared. They are reported with the rest."""
