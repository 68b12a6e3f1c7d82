"""Counts what a run did at each node, edge and loop of its graph and subgraphs. The diagrams draw these counts.

A subgraph that ran several times has one `Coverage` with the counts added up. If its node made a different graph
each time, the coverage is of their union. Steps are named by their `index` in `insight.walk`.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wavetrail.insight.text import count, dotted
from wavetrail.insight.tool_use import ToolTally, ToolUse, tallies
from wavetrail.insight.walk import Visit, children, walk
from wavetrail.record.models import Edge, Loop, Shape, Snapshot

_ENDINGS = {"max_laps": "hit max_laps", "fuse": "blew the fuse", None: "unfinished"}
_WORST_FIRST = ("error", "paused", "cancelled", "running", "degraded", "ok")


class Traversal(NamedTuple):
    """One time through a graph: the run itself, or one step of a subgraph."""

    graph: Shape
    visits: Sequence[Visit] = ()
    loop_runs: Sequence[Loop] = ()


@dataclass(slots=True)
class NodeCoverage:
    name: str
    kind: str = "node"
    visits: list[Visit] = field(default_factory=list)
    inside: Coverage | None = None
    blamed: bool = False
    """Whether the run's error names this node. Its steps may still have passed, as when a condition raises."""
    tool_uses: list[ToolUse] = field(default_factory=list)

    @property
    def tools(self) -> list[ToolTally]:
        """The tools that the node's steps ran. A node that is one tool, and is named for it, lists none."""
        found = tallies(self.tool_uses)
        is_the_tool = [(tool.name, len(tool.uses), tool.failures) for tool in found] == [
            (self.name, len(self.visits), len(self.failures))
        ]
        return [] if is_the_tool else found

    @property
    def status(self) -> str | None:
        """The worst status among the node's steps, or None if it never ran."""
        seen = {"degraded" if v.step.degraded and v.step.status == "ok" else v.step.status for v in self.visits}
        return "error" if self.blamed else next((status for status in _WORST_FIRST if status in seen), None)

    @property
    def failures(self) -> list[int]:
        return [visit.index for visit in self.visits if visit.step.status == "error"]

    @property
    def items(self) -> int:
        return sum(visit.step.item is not None for visit in self.visits)

    @property
    def runs(self) -> int:
        """How often the node was triggered. All the items of a fan-out count as one."""
        return len({(visit.parent, visit.step.wave) for visit in self.visits})

    @property
    def note(self) -> str:
        """`200 items · 2 failed`, for a fan-out."""
        if not (items := self.items):
            return ""
        return count(items, "item") + (f" · {len(failed):,} failed" if (failed := self.failures) else "")


@dataclass(slots=True)
class EdgeCoverage:
    edge: Edge
    count: int = 0
    refused: int = 0
    """How often the edge asked for a new lap that a guard then refused. `count` leaves these out."""
    first: int | None = None
    """The step after which the edge first fired."""

    @property
    def times(self) -> str:
        """The edge's label: `×3`, or `×3 · 1 refused`. Empty for an edge that was taken once or never."""
        taken = f"×{self.count:,}" if self.count > 1 or (self.count and self.refused) else ""
        return dotted(taken, f"{self.refused:,} refused" if self.refused else "")


@dataclass(slots=True)
class LoopCoverage:
    head: str
    nodes: list[str]
    loop_runs: list[Loop] = field(default_factory=list)


@dataclass(slots=True)
class Coverage:
    nodes: dict[str, NodeCoverage]
    """The graph's nodes, and any that only an edge or a step names, as in a watched workflow."""
    edges: list[EdgeCoverage]
    """In the graph's order."""
    loops: list[LoopCoverage]
    entries: list[str]


def caption(loop_runs: Sequence[Loop]) -> str:
    """`3 laps · converged`, or for a loop that was entered twice, `2× · 7 laps · exited`."""
    if not loop_runs:
        return "not entered"
    endings = dict.fromkeys(_ENDINGS.get(loop_run.reason, str(loop_run.reason)) for loop_run in loop_runs)
    entered = f"{len(loop_runs):,}×" if len(loop_runs) > 1 else ""
    return dotted(entered, count(sum(loop_run.laps for loop_run in loop_runs), "lap"), ", ".join(endings))


def tone(loop_runs: Sequence[Loop]) -> str:
    """`warning` if a guard had to stop the loop, `idle` if it never ran, and otherwise `calm`."""
    if not loop_runs:
        return "idle"
    return "warning" if any(map(_stopped, loop_runs)) else "calm"


def coverage(snapshot: Snapshot, visits: Sequence[Visit] | None = None, inherited: Sequence[Visit] = ()) -> Coverage:
    """The coverage of a run. For a fork, `inherited` may give the parent's earlier steps, to count them too."""
    inner, earlier = children(walk(snapshot) if visits is None else visits), children(inherited)
    traversals = [Traversal(snapshot.graph, inner[None], snapshot.loops)]
    if inherited:
        traversals.append(Traversal(inherited[0].graph, earlier[None]))
    found = _coverage(traversals, earlier | inner)
    if snapshot.parent and snapshot.steps and not inherited:
        first = snapshot.steps[0].wave
        found.entries = [*dict.fromkeys(step.node for step in snapshot.steps if step.wave == first)]
    if snapshot.error and snapshot.error.node in found.nodes:
        found.nodes[snapshot.error.node].blamed = True
    return found


def with_tools(found: Coverage, uses: Mapping[Visit, Sequence[ToolUse]]) -> Coverage:
    """Gives each node of `found` the tools that its steps ran, and returns `found`."""
    for node in found.nodes.values():
        node.tool_uses = [use for visit in node.visits for use in uses.get(visit, ())]
        if node.inside:
            with_tools(node.inside, uses)
    return found


def empty_coverage(shape: Shape) -> Coverage:
    """The coverage of a graph that has not run."""
    return _coverage([Traversal(shape)], {})


def _coverage(traversals: list[Traversal], inner: dict[Visit | None, list[Visit]]) -> Coverage:
    nodes: dict[str, NodeCoverage] = {}
    edges: dict[tuple[Edge, int], EdgeCoverage] = {}
    loops: dict[str, LoopCoverage] = {}
    entries: dict[str, None] = {}
    nested: dict[str, list[Traversal]] = defaultdict(list)
    known: dict[int, list[EdgeCoverage]] = {}
    for traversal in traversals:
        graph = traversal.graph
        if id(graph) not in known:
            twins: Counter[Edge] = Counter()  # Two edges may look alike, and still be two.
            known[id(graph)] = []
            for node in graph.nodes:
                nodes.setdefault(node.name, NodeCoverage(node.name, node.kind))
                if node.graph:
                    nested[node.name].append(Traversal(node.graph))
            for edge in graph.edges:
                twins[edge] += 1
                known[id(graph)].append(edges.setdefault((edge, twins[edge]), EdgeCoverage(edge)))
                for name in (edge.source, edge.target):
                    if name is not None:
                        nodes.setdefault(name, NodeCoverage(name))
            for loop in graph.loops:
                loops.setdefault(loop.head, LoopCoverage(loop.head, loop.nodes))
            entries |= dict.fromkeys(graph.entries)
        for visit in traversal.visits:
            step = visit.step
            if step.node not in nodes:
                nodes[step.node] = NodeCoverage(step.node)
            nodes[step.node].visits.append(visit)
            if step.steps or step.graph:
                nested[step.node].append(Traversal(graph.inside(step), inner[visit], step.loops))
        for loop_run in traversal.loop_runs:
            if loop_run.head in loops:
                loops[loop_run.head].loop_runs.append(loop_run)
        _count_edges(traversal, known[id(graph)])
    for name, within in nested.items():
        nodes[name].kind, nodes[name].inside = "subgraph", _coverage(within, inner)
    return Coverage(nodes, [*edges.values()], [*loops.values()], [name for name in entries if name in nodes])


def _count_edges(traversal: Traversal, edges: list[EdgeCoverage]) -> None:
    # By wave, since the items of a fan-out are many steps whose edges fire once.
    fired: dict[int, dict[int, int]] = defaultdict(dict)
    last_steps = {}
    for visit in traversal.visits:
        last_steps[visit.step.wave] = visit.index
        for at in visit.step.edges:
            fired[at].setdefault(visit.step.wave, visit.index)
    stops = defaultdict(list)
    for loop_run in filter(_stopped, traversal.loop_runs):
        stops[loop_run.head].append(loop_run)
    members = {loop.head: loop.nodes for loop in traversal.graph.loops}

    for at, tally in enumerate(edges):
        edge, refused = tally.edge, 0
        if edge.kind == "exit_to":  # The loop takes this edge when it is stopped, so no step lists it.
            left = [s for s in stops[edge.source] if s.exit_to == edge.target and s.reason != "fuse"]
            firsts = [last_steps.get(loop_run.last_wave or 0) for loop_run in left]
        else:
            firsts = [*fired[at].values()]
            if edge.target is not None and edge.source in members.get(edge.target, ()):
                waves = sorted(fired[at])
                refused = sum(_fired_in_last_lap(waves, loop_run) for loop_run in stops[edge.target])
        tally.count += len(firsts) - refused
        tally.refused += refused
        if tally.first is None and firsts:
            tally.first = firsts[0]


def _fired_in_last_lap(waves: list[int], loop_run: Loop) -> int:
    if not loop_run.waves or loop_run.last_wave is None:
        return 0
    return bisect_right(waves, loop_run.last_wave) - bisect_right(waves, loop_run.waves[-1] - 1)


def _stopped(loop_run: Loop) -> bool:
    return loop_run.reason not in ("exited", None)
