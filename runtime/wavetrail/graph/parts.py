"""The parts of a graph, as they were declared."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Final

from wavetrail.convergence import Detector, Unchanged
from wavetrail.graph.policies import Limit, Retry
from wavetrail.state.schemas import Fields, Schema
from wavetrail.state.writes import Reducer


class End(Enum):
    END = "END"

    def __repr__(self) -> str:
        return "END"


END: Final = End.END
"""The target of an edge that says that the run is meant to end there."""

_BY_DEFAULT: Final = (Unchanged(),)


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    fn: Any
    retry: Retry | None = None
    timeout: float | None = None
    fallback: Callable[[Any, Any], Any] | None = None
    limit: Limit | None = None
    each: str | None = None
    into: str | None = None
    join: str = "all"
    reads: Fields | None = None
    writes: Fields | None = None
    routes: Routes | None = None
    subgraph: Declaration | None = None


@dataclass(frozen=True, slots=True)
class Edge:
    index: int
    source: str
    target: str | None
    """The node that the edge leads to, or None for END."""
    cond: Callable[[Any], Any] | None = None
    is_exit: bool = False
    """An `exit_to`: taken by the scheduler when it stops the loop, and never by the head itself."""
    route: str | None = None
    """The edge's label, if a router chooses it."""


@dataclass(frozen=True, slots=True)
class Routes:
    edges: Mapping[Any, Edge]
    default: Edge | None


@dataclass(frozen=True, slots=True)
class LoopRules:
    max_laps: int | None = None
    converge: tuple[Detector, ...] | None = None
    """The detectors that the user named, or None for the default."""
    exit_to: str | End | None = None
    reset: tuple[str, ...] = ()
    poll_interval: float | None = None

    @property
    def detectors(self) -> tuple[Detector, ...]:
        return _BY_DEFAULT if self.converge is None and self.poll_interval is None else self.converge or ()


@dataclass(slots=True, eq=False)
class Declaration:
    """A graph as the user has declared it so far. It may be unfinished or wrong until it is checked."""

    name: str
    reducers: dict[str, Reducer]
    schema: Schema | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    loops: dict[str, LoopRules] = field(default_factory=dict)
    entries: tuple[str, ...] = ()
    faults: list[str] = field(default_factory=list)
    """The faults that showed while the graph was being declared. The graph check reports them with its own."""
    plan: object = None
    """The `Plan` that the graph check made, until the graph is edited."""


def declared_reads(node: Node) -> tuple[str, ...]:
    return (*(node.reads.names if node.reads else ()), *([node.each] if isinstance(node.each, str) else ()))


def declared_writes(node: Node) -> tuple[str, ...]:
    return (*(node.writes.names if node.writes else ()), *([node.into] if isinstance(node.into, str) else ()))
