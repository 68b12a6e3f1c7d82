"""Work out a graph, its loops and their laps from the steps that are seen to run. It does no I/O.

What a framework declares is only a start: a step that follows another adds the edge between them. An edge that
closes a cycle makes a loop of steps that have already run, so the laps are then counted again from the beginning.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Final

from wavetrail.record.scalars import clean
from wavetrail.walks import find_loops

BETWEEN_LABELS: Final = " | "
"""What separates the labels of one edge. Two nodes have one edge, however many routes join them."""

_DECLARED_PARTS: Final = ("nodes", "edges", "entries", "reducers")


@dataclass(eq=False)
class InferredLoopRun:
    """One run of a loop, from entering it to leaving it. `waves` has the wave in which each lap began."""

    index: int
    head: str
    waves: list[int] = field(default_factory=list)
    last_wave: int = 0
    was_left: bool = False
    """Whether a step outside the loop has followed from it since its last step."""
    was_cut_short: bool = False
    """Whether it could not go on, because a loop inside it or in a step's subgraph was stopped."""
    reason: str | None = None
    exit_to: str | None = None

    def as_json(self) -> dict[str, Any]:
        """The loop run as a `record.models.Loop`."""
        ending = {"reason": self.reason, "last_wave": self.last_wave, "exit_to": self.exit_to and clean(self.exit_to)}
        return {"head": clean(self.head), "laps": len(self.waves), "waves": self.waves} | (
            ending if self.reason else {}
        )


class InferredGraph:
    """A graph's shape and loop runs, as far as they are known. Tell it of each step by `connect`, then `add_step`."""

    def __init__(self, declared: Mapping[str, Any]) -> None:
        """`declared` is as much of a `record.models.Shape` as is known, as JSON."""
        self.shape: dict[str, Any] = {part: list(declared.get(part, ())) for part in _DECLARED_PARTS} | {"loops": []}
        self.loop_runs: list[InferredLoopRun] = []
        self._successors: dict[str, list[str]] = {node["name"]: [] for node in self.shape["nodes"]}
        self.edges: dict[tuple[str, str | None], int] = {}
        """The position of each edge in the shape, by its source and target. A target of None is the end."""
        for index, edge in enumerate(self.shape["edges"]):
            self.edges.setdefault((edge["source"], edge["target"]), index)
            if edge["target"] is not None:
                self._successors[edge["source"]].append(edge["target"])
        self._steps: list[tuple[str, int, Collection[str]]] = []
        self._current: dict[str, InferredLoopRun] = {}
        """The latest run of each loop, by its head."""
        self._loops: dict[str, list[str]] = {}
        """The nodes of each loop that was found, by its head."""
        self._heads_around: dict[str, list[str]] = {}
        self._ignored: set[tuple[str, str]] = set()
        self._declared_runs: list[InferredLoopRun] = []
        self._declared_loops: dict[str, list[str]] = {}
        self._find_loops()
        self.has_grown = self.was_recounted = False
        """Whether the shape has changed, and whether the loop runs were replaced too. The caller clears these."""

    def connect(self, node: str, causes: Iterable[str]) -> None:
        """Add `node`, and an edge to it from each node in `causes`, unless the graph has them."""
        known, changed = node in self._successors, False
        if not known:
            self._successors[node] = []
            self.shape["nodes"].append({"name": clean(node)})
        if not causes and not self._steps and node not in self.shape["entries"]:
            changed = True
            self.shape["entries"].append(clean(node))
        for cause in causes:
            if (cause, node) not in self.edges:
                changed = True
                self.edges[cause, node] = len(self.shape["edges"])
                self._successors[cause].append(node)
                self.shape["edges"].append({"source": clean(cause), "target": clean(node)})
        self.has_grown |= changed or not known
        if changed and known:
            self._find_loops()

    def label_route(self, source: str, target: str | None, label: str) -> None:
        """Add a router's `label` to its edge to `target`, which is a connected node, or None for the end."""
        edges, label = self.shape["edges"], clean(label)
        index = self.edges.setdefault((source, target), len(edges))
        if index == len(edges):
            edges.append({"source": clean(source), "target": None})
        known = edges[index].get("label")
        if not known or label not in (known, *known.split(BETWEEN_LABELS)):
            edges[index] = edges[index] | {"kind": "route", "label": known + BETWEEN_LABELS + label if known else label}
            self.has_grown = True

    def ignore_for_loops(self, edges: Collection[tuple[str, str]], *, ignored: bool = True) -> None:
        """Set whether these edges are left out when loops are looked for."""
        if any((edge in self._ignored) != ignored for edge in edges):
            self._ignored = self._ignored.union(edges) if ignored else self._ignored.difference(edges)
            self._find_loops()

    def declare_loop(self, loop_run: InferredLoopRun | None, node: str) -> InferredLoopRun:
        """Put `node` in a loop whose laps the caller counts. With no `loop_run`, one begins, headed by `node`."""
        if loop_run is None:
            loop_run = InferredLoopRun(len(self.loop_runs), node)
            self.loop_runs.append(loop_run)
            self._declared_runs.append(loop_run)
        if node not in (nodes := self._declared_loops.setdefault(loop_run.head, [])):
            nodes.append(node)
            self._find_loops(again=True)
        return loop_run

    def lap_due(self, node: str, wave: int, causes: Collection[str]) -> InferredLoopRun | None:
        """The loop run in which a step of `node` would start another lap, if it would."""
        loop_run = self._current.get(node)
        if loop_run and loop_run.reason is None and loop_run.waves[-1] < wave:
            return (
                loop_run if not causes or any(node in self._heads_around.get(cause, ()) for cause in causes) else None
            )
        return None

    def cut_short_at(self, node: str) -> None:
        """Note that a step of `node` was due and will not run, so the loops around the node end without exiting."""
        for head in self._heads_around.get(node, ()):
            if loop_run := self._current.get(head):
                loop_run.was_cut_short = True

    def add_step(self, node: str, wave: int, causes: Collection[str]) -> tuple[int, InferredLoopRun | None]:
        """Count a step of a connected node. Returns its lap, and the loop run in which it starts a lap, if any."""
        self._steps.append((node, wave, causes))
        return self._count(node, wave, causes)

    def _count(self, node: str, wave: int, causes: Collection[str]) -> tuple[int, InferredLoopRun | None]:
        around, began, lap = self._heads_around.get(node, ()), None, 1
        if node in self._loops:
            earlier = self._current.get(node)
            if not (earlier and earlier.waves[-1] >= wave):
                if (began := self.lap_due(node, wave, causes)) is None:
                    began = self._current[node] = InferredLoopRun(len(self.loop_runs), node)
                    self.loop_runs.append(began)
                    if earlier:
                        earlier.was_left = True
                began.waves.append(wave)
        for cause in causes:
            for head in self._heads_around.get(cause, ()):
                if head not in around and head in self._current:
                    self._current[head].was_left = True
        for head in around:
            if loop_run := self._current.get(head):
                loop_run.last_wave, loop_run.was_left, lap = max(loop_run.last_wave, wave), False, len(loop_run.waves)
                loop_run.was_cut_short &= loop_run is not began  # Another branch has taken it round again.
        return lap, began

    def _find_loops(self, *, again: bool = False) -> None:
        """Look for loops in the shape. If they have changed, or with `again`, count all the steps' laps anew."""
        starts = (*(name for name in self.shape["entries"] if name in self._successors), *self._successors)
        edges = tuple((a, b) for a, targets in self._successors.items() for b in targets if (a, b) not in self._ignored)
        loops = {head: nodes for head, nodes in _loops_in(starts, edges).items() if head not in self._declared_loops}
        if loops == self._loops and not again:
            return
        self._loops, self._heads_around, self._current, self.loop_runs = loops, {}, {}, [*self._declared_runs]
        for index, loop_run in enumerate(self.loop_runs):
            loop_run.index = index
        every = sorted(
            (loops | self._declared_loops).items(), key=lambda loop: -len(loop[1]) if self._declared_loops else 0
        )
        self.has_grown = True
        self.shape["loops"] = [{"head": clean(head), "nodes": [*map(clean, nodes)]} for head, nodes in every]
        for head, nodes in loops.items():
            for node in nodes:
                self._heads_around.setdefault(node, []).append(head)
        for step in self._steps:
            self._count(*step)
        self.was_recounted = bool(self._steps)


@lru_cache(maxsize=64)
def _loops_in(starts: tuple[str, ...], edges: tuple[tuple[str, str], ...]) -> Mapping[str, list[str]]:
    """Each loop's nodes, by its head. `starts` has every node. Cached, since each run of a workflow asks the same."""
    successors: dict[str, list[str]] = {node: [] for node in starts}
    for source, target in edges:
        successors[source].append(target)
    return find_loops(list(starts), successors)
