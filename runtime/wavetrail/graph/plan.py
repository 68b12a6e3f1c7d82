"""A graph with everything worked out that does not depend on the state. Any number of runs share one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from wavetrail.graph.labels import label
from wavetrail.graph.parts import END, Declaration, Edge, LoopRules, Node, declared_reads, declared_writes
from wavetrail.record.scalars import clean
from wavetrail.state.schemas import Schema
from wavetrail.walks import find_loops, reach


@dataclass(frozen=True, eq=False)
class Loop:
    head: str
    nodes: tuple[str, ...]
    members: frozenset[str]
    rules: LoopRules
    exit: Edge | None
    is_sealed: bool
    """Whether the loop can be entered only at its head."""
    is_declared: bool
    """Whether the loop has a `set_loop`."""

    def __str__(self) -> str:
        if len(self.nodes) > 2:
            return " → ".join([*self.nodes[:4], *(["…"] if len(self.nodes) > 4 else []), self.head])
        return " ⇄ ".join(self.nodes) if len(self.nodes) > 1 else f"at {self.head!r}"


@dataclass(eq=False)
class PlannedNode:
    """A node, and where it stands in the graph."""

    node: Node
    order: int
    is_async: bool
    """Whether the node's function is async."""
    schema: Schema | None
    inside: Plan | None = None
    """The node's subgraph, if the node is a graph."""
    edges: list[Edge] = field(default_factory=list)
    """The edges out of the node, apart from the exit of a loop that it heads."""
    incoming: list[Edge] = field(default_factory=list)
    """The edges into the node, apart from those that start a new lap."""
    loops: list[Loop] = field(default_factory=list)
    """The loops around the node, outermost first."""
    heads: Loop | None = None
    """The loop whose laps start at this node."""

    @cached_property
    def is_unlimited(self) -> bool:
        """Whether the node is always one step, which no limit, time limit or polling interval applies to."""
        node, polls = self.node, self.heads and self.heads.rules.poll_interval
        return node.each is None and not (node.limit or node.timeout or self.inside or polls)

    @cached_property
    def plain_edges(self) -> tuple[Edge, ...]:
        """The edges that the node always takes."""
        return tuple(edge for edge in self.edges if edge.cond is None and edge.route is None)

    @cached_property
    def conditions(self) -> tuple[tuple[Edge, Callable[[Any], Any]], ...]:
        """The node's conditional edges, each with its condition."""
        return tuple((edge, edge.cond) for edge in self.edges if edge.cond is not None)

    @cached_property
    def may_write(self) -> frozenset[str] | None:
        """The fields that running the node can change, or None if that could be any."""
        node = self.node
        resets = self.heads.rules.reset if self.heads else ()
        return frozenset([*declared_writes(node), *resets]) if node.writes else None

    @cached_property
    def needs(self) -> frozenset[str] | None:
        """The fields that the node and its conditions may read, or None if that could be any."""
        node = self.node
        tested = self.may_write if any(edge.cond for edge in self.edges) else None
        return frozenset([*declared_reads(node), *(tested or ())]) if node.reads else None


class Plan:
    def __init__(self, declared: Declaration) -> None:
        """Plans a graph. It ignores edges that name no node, so that the check can go on to find other faults."""
        self.name = declared.name
        self.reducers = declared.reducers | (declared.schema.checking_reducers if declared.schema else {})
        self.schema = declared.schema
        self.nodes = {
            name: PlannedNode(node, order, is_async(node.fn), declared.schema)
            for order, (name, node) in enumerate(declared.nodes.items())
        }
        self._subgraphs = [(planned, planned.node.subgraph) for planned in self.nodes.values() if planned.node.subgraph]
        self.edges = list(declared.edges)
        exits: dict[str, Edge] = {}
        for head, rules in declared.loops.items():
            if rules.exit_to is not None:
                target = None if rules.exit_to is END else rules.exit_to
                exits[head] = Edge(len(self.edges), head, target, is_exit=True)
                self.edges.append(exits[head])

        self.successors: dict[str, list[str]] = {name: [] for name in self.nodes}
        for edge in self.edges:
            if edge.source in self.nodes:
                if not edge.is_exit:
                    self.nodes[edge.source].edges.append(edge)
                if edge.target in self.nodes:
                    self.successors[edge.source].append(edge.target)
                    self.nodes[edge.target].incoming.append(edge)
        self._all_incoming = {name: list(planned.incoming) for name, planned in self.nodes.items()}

        self.entries = [name for name in declared.entries if name in self.nodes]
        if not self.entries:
            self.entries = [name for name, edges in self._all_incoming.items() if not edges] or list(self.nodes)[:1]

        self.loops = [
            Loop(
                head,
                tuple(nodes),
                frozenset(nodes),
                declared.loops.get(head, LoopRules()),
                exits.get(head),
                self._is_sealed(nodes),
                head in declared.loops,
            )
            for head, nodes in find_loops(self.entries, self.successors).items()
        ]
        for loop in self.loops:
            head_node = self.nodes[loop.head]
            head_node.heads = loop
            head_node.incoming = [edge for edge in head_node.incoming if edge.source not in loop.members]
            for name in loop.nodes:
                self.nodes[name].loops.append(loop)
        self._feeders: dict[tuple[int, tuple[str, ...]], frozenset[str]] = {}
        self._ancestors: dict[tuple[PlannedNode, tuple[str, ...]], set[str]] = {}
        self._waiting_for: dict[PlannedNode, set[str]] = {}
        self.has_declared_reads = any(planned.node.reads for planned in self.nodes.values())

    def _is_sealed(self, nodes: list[str]) -> bool:
        sources = {edge.source for name in nodes[1:] for edge in self._all_incoming[name]}
        return sources.issubset(nodes) and set(self.entries).isdisjoint(nodes[1:])

    def is_current(self) -> bool:
        """Whether no subgraph has been edited since this was made."""
        for planned, inner in self._subgraphs:
            if planned.inside is None or planned.inside is not inner.plan or not planned.inside.is_current():
                return False
        return True

    def feeders(self, planned: PlannedNode, incoming: Edge, going: tuple[str, ...]) -> frozenset[str]:
        """The nodes that can reach an edge into `planned` without starting a new lap of a loop around it.

        `going` has the heads of those loops that are under way. To run one is a new lap, whichever edge led there.
        """
        if (key := (incoming.index, going)) not in self._feeders:
            upstream = self._upstream(incoming.source, {loop.head for loop in planned.loops}, ends=going)
            self._feeders[key] = frozenset(upstream - {planned.node.name, *going})
        return self._feeders[key]

    def downstream(self, planned: PlannedNode) -> set[str]:
        """A node, and those that follow from it without a new lap of a loop around it."""
        around = {loop.head: loop.members for loop in planned.loops}
        return reach(
            [planned.node.name], lambda name: (n for n in self.successors[name] if name not in around.get(n, ()))
        )

    def ancestors(self, planned: PlannedNode, heads: tuple[str, ...]) -> set[str]:
        """A node, and those that can reach it without going round the loops of `heads`."""
        if (planned, heads) not in self._ancestors:
            self._ancestors[planned, heads] = self._upstream(planned.node.name, heads)
        return self._ancestors[planned, heads]

    def _upstream(self, start: str, heads: Container[str], ends: Container[str] = ()) -> set[str]:
        """Walks edges backwards from `start`, but not past `ends`, and not round the loops of `heads`."""

        def sources(name: str) -> list[str]:
            edges = self.nodes[name].incoming if name in heads else self._all_incoming[name]
            return [] if name in ends else [edge.source for edge in edges]

        return reach([start], sources)

    def waiting_for(self, planned: PlannedNode) -> set[str]:
        """The nodes in a node's innermost loop that are sure to be held while it can still run in this lap."""
        if planned not in self._waiting_for:
            after = self.downstream(planned) if self._joins_always_wait else set()
            self._waiting_for[planned] = after & planned.loops[-1].members if planned.loops else after
        return self._waiting_for[planned]

    @cached_property
    def _joins_always_wait(self) -> bool:
        return (
            all(loop.is_sealed for loop in self.loops)
            and all(planned.node.join == "all" for planned in self.nodes.values())
            and not any(self.nodes[name].incoming for name in self.entries)
        )

    @cached_property
    def shape(self) -> dict[str, Any]:
        """The graph as a snapshot has it: a `record.models.Shape`, as JSON."""
        return {
            "nodes": [_node_shape(planned) for planned in self.nodes.values()],
            "edges": [_edge_shape(edge) for edge in self.edges],
            "entries": [clean(name) for name in self.entries],
            "loops": [
                {
                    "head": clean(loop.head),
                    "nodes": [*map(clean, loop.nodes)],
                    "max_laps": loop.rules.max_laps,
                    "poll_interval": loop.rules.poll_interval,
                }
                for loop in self.loops
            ],
            "reducers": [clean(name) for name in self.reducers],
        }


def _node_shape(planned: PlannedNode) -> dict[str, Any]:
    named = {"name": clean(planned.node.name)}
    if planned.inside:
        return named | {"kind": "subgraph", "graph": planned.inside.shape}
    return named | {"kind": "router"} if planned.node.routes else named


def _edge_shape(edge: Edge) -> dict[str, Any]:
    ends = {"source": clean(edge.source), "target": edge.target and clean(edge.target)}
    if edge.route is not None:
        return ends | {"kind": "route", "label": clean(edge.route)}
    if edge.cond is not None:
        return ends | {"kind": "condition", "label": label(edge.cond)}
    return ends | {"kind": "exit_to" if edge.is_exit else "always"}


def code_of(plan: Plan) -> Iterator[Any]:
    """A graph's schemas and node functions, at any depth. The classes that a record names are sought near these."""
    if plan.schema:
        yield plan.schema.cls
    for planned in plan.nodes.values():
        yield from code_of(planned.inside) if planned.inside else [planned.node.fn]


def is_async(fn: Any) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)
