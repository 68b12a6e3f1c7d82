"""A workflow as plain data, and the loops in it. Like the reference that reads it, it shares no code with Wavetrail."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Edge:
    source: str
    target: str | None  # None is END
    cond: Callable | None = None
    label: str | None = None  # if its source is a router


@dataclass(frozen=True)
class Guard:
    """What `set_loop` was told. A patience of None turns convergence off."""

    max_laps: int | None = None
    exit_to: str | None = None
    patience: int | None = 2
    ignore: tuple = ()
    reset: tuple = ()


@dataclass(frozen=True)
class Options:
    """What `add_node` or `add_router` was told."""

    reads: tuple | None = None
    writes: tuple | None = None
    join: str = "all"
    each: str | None = None
    into: str | None = None
    default: str | None = None


@dataclass(frozen=True)
class Workflow:
    nodes: dict[str, "Callable | Workflow"]
    edges: list[Edge]
    entries: list[str]
    input: dict
    reducers: dict[str, Callable] = field(default_factory=dict)
    guards: dict[str, Guard] = field(default_factory=dict)
    max_waves: int | None = None
    options: dict[str, Options] = field(default_factory=dict)

    def of(self, node):
        return self.options.get(node, Options())

    def routes(self, node):
        return {edge.label: edge.target for edge in self.edges if edge.source == node and edge.label}


def reach(starts, links):
    """The starts, and every node that the links lead to from them."""
    found = set(starts)
    while more := {target for source, target in links if source in found} - found:
        found |= more
    return found


def on_cycle(node, links):
    return node in reach([target for source, target in links if source == node], links)


def among(nodes, links):
    return [(source, target) for source, target in links if source in nodes and target in nodes]


class Shape:
    """A workflow's loops, as {head: nodes} with outer loops first, and whether it may run."""

    def __init__(self, flow):
        self.flow = flow
        self.links = [(edge.source, edge.target) for edge in flow.edges]
        self.exits = {}
        for head, guard in flow.guards.items():
            if guard.exit_to:
                self.exits[head] = len(self.links)
                self.links.append((head, guard.exit_to))
        self.order = []
        for entry in flow.entries:
            self._walk(entry)
        self.loops = {}
        self._find_loops(set(self.order))

    def _walk(self, node):
        if node is not None and node not in self.order:
            self.order.append(node)
            for source, target in self.links:
                if source == node:
                    self._walk(target)

    def _find_loops(self, nodes):
        links = among(nodes, self.links)
        for head in self.order:
            if head in nodes and on_cycle(head, links):
                loop = {node for node in reach([head], links) if head in reach([node], links)}
                self.loops[head] = loop
                self._find_loops(loop - {head})
                nodes = nodes - loop

    def valid(self):
        guards = self.flow.guards
        always = [(edge.source, edge.target) for edge in self.flow.edges if edge.cond is edge.label is None]
        return (
            set(self.order) == set(self.flow.nodes)
            and all(Shape(node).valid() for node in self.flow.nodes.values() if isinstance(node, Workflow))
            and all(head in self.loops and guards[head].exit_to not in self.loops[head] for head in guards)
            and all(head in guards or not on_cycle(head, among(loop, always)) for head, loop in self.loops.items())
        )

    def goes_round(self, link, node):
        """Whether the link leads back to the head of a loop around the node."""
        source, target = link
        return {source, node} <= self.loops.get(target, set())
