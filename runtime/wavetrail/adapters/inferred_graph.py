"""Work out a graph, its loops and their laps from the steps that are seen to run. Pure.

What a framework declares is only a start: a step that follows another adds the edge between them. An edge that
closes a cycle makes a loop of steps that have already run, so the laps are then counted again from the beginning.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from wavetrail.graph.walks import find_loops
from wavetrail.record.scalars import clean

BETWEEN_LABELS: Final = " | "
"""Two nodes have one edge, whichever of a router's labels led from one to the other."""


@dataclass(eq=False)
class InferredLoopRun:
    index: int
    head: str
    waves: list[int] = field(default_factory=list)
    last_wave: int = 0
    left: bool = False
    """Whether a step outside the loop has followed from it since its last step."""
    reason: str | None = None
    exit_to: str | None = None

    def as_json(self) -> dict[str, Any]:
        """A `record.models.Loop`."""
        ending = {"reason": self.reason, "last_wave": self.last_wave, "exit_to": self.exit_to and clean(self.exit_to)}
        return {"head": clean(self.head), "laps": len(self.waves), "waves": self.waves} | (
            ending if self.reason else {}
        )


class InferredGraph:
    def __init__(self, declared: Mapping[str, Any]) -> None:
        """`declared` is as much of a `record.models.Shape` as is known, as JSON."""
        self.shape: dict[str, Any] = {part: list(declared.get(part, ())) for part in ("nodes", "edges", "entries")}
        self.shape["reducers"] = list(declared.get("reducers", ()))
        self.loop_runs: list[InferredLoopRun] = []
        self.grown = self.recounted = False
        """Whether the shape, or the stays as a whole, have changed. For the caller to clear."""
        self._successors: dict[str, list[str]] = {node["name"]: [] for node in self.shape["nodes"]}
        self._edges: dict[tuple[str, str | None], int] = {}
        for index, edge in enumerate(self.shape["edges"]):
            self._edges.setdefault((edge["source"], edge["target"]), index)
            if edge["target"] is not None:
                self._successors[edge["source"]].append(edge["target"])
        self._steps: list[tuple[str, int, Collection[str]]] = []
        self._current: dict[str, InferredLoopRun] = {}
        self._loops: dict[str, list[str]] = {}
        self._around: dict[str, list[str]] = {}
        self._excused: set[tuple[str, str]] = set()
        self._claims: list[InferredLoopRun] = []
        self._claimed: dict[str, list[str]] = {}
        self.shape["loops"] = []
        self._find_loops()

    def edge(self, source: str, target: str | None) -> int | None:
        return self._edges.get((source, target))

    def connect(self, node: str, causes: Iterable[str]) -> None:
        """Take in that `node` is due after `causes`."""
        known, changed = node in self._successors, False
        if not known:
            self._successors[node] = []
            self.shape["nodes"].append({"name": clean(node)})
        if not causes and not self._steps and node not in self.shape["entries"]:
            changed = True
            self.shape["entries"].append(clean(node))
        for cause in causes:
            if (cause, node) not in self._edges:
                changed = True
                self._edges[cause, node] = len(self.shape["edges"])
                self._successors[cause].append(node)
                self.shape["edges"].append({"source": clean(cause), "target": clean(node)})
        self.grown |= changed or not known
        if changed and known:
            self._find_loops()

    def route(self, source: str, target: str | None, label: str) -> int:
        """Take in that a router chose `label`, which ends its path or leads to a node that has been connected."""
        edges, label = self.shape["edges"], clean(label)
        index = self._edges.setdefault((source, target), len(edges))
        if index == len(edges):
            edges.append({"source": clean(source), "target": None})
        known = edges[index].get("label")
        if not known or label not in (known, *known.split(BETWEEN_LABELS)):
            edges[index] = edges[index] | {"kind": "route", "label": known + BETWEEN_LABELS + label if known else label}
            self.grown = True
        return index

    def excuse(self, edges: Collection[tuple[str, str]], *, excused: bool = True) -> None:
        """Say whether these edges are left out when loops are looked for."""
        if any((edge in self._excused) != excused for edge in edges):
            self._excused = self._excused.union(edges) if excused else self._excused.difference(edges)
            self._find_loops()

    def claim(self, loop_run: InferredLoopRun | None, node: str) -> InferredLoopRun:
        """Put `node` in a loop whose laps the caller counts. With no `stay`, one begins, with `node` as its head."""
        if loop_run is None:
            loop_run = InferredLoopRun(len(self.loop_runs), node)
            self.loop_runs.append(loop_run)
            self._claims.append(loop_run)
        if node not in (nodes := self._claimed.setdefault(loop_run.head, [])):
            nodes.append(node)
            self._find_loops(again=True)
        return loop_run

    def lap_due(self, node: str, wave: int, causes: Collection[str]) -> InferredLoopRun | None:
        """The stay in which this step would start another lap, if it would."""
        loop_run = self._current.get(node)
        if loop_run and loop_run.reason is None and loop_run.waves[-1] < wave:
            return loop_run if not causes or any(node in self._around.get(cause, ()) for cause in causes) else None
        return None

    def add(self, node: str, wave: int, causes: Collection[str]) -> tuple[int, InferredLoopRun | None]:
        """Take in a step that has been connected. Gives its lap, and the stay in which it starts one, if it does."""
        self._steps.append((node, wave, causes))
        return self._count(node, wave, causes)

    def _count(self, node: str, wave: int, causes: Collection[str]) -> tuple[int, InferredLoopRun | None]:
        around, began, lap = self._around.get(node, ()), None, 1
        if node in self._loops:
            earlier = self._current.get(node)
            if not (earlier and earlier.waves[-1] >= wave):
                if (began := self.lap_due(node, wave, causes)) is None:
                    began = self._current[node] = InferredLoopRun(len(self.loop_runs), node)
                    self.loop_runs.append(began)
                    if earlier:
                        earlier.left = True
                began.waves.append(wave)
        for cause in causes:
            for head in self._around.get(cause, ()):
                if head not in around and head in self._current:
                    self._current[head].left = True
        for head in around:
            if loop_run := self._current.get(head):
                loop_run.last_wave, loop_run.left, lap = max(loop_run.last_wave, wave), False, len(loop_run.waves)
        return lap, began

    def _find_loops(self, *, again: bool = False) -> None:
        starts = [*(name for name in self.shape["entries"] if name in self._successors), *self._successors]
        successors = self._successors
        if self._excused:
            successors = {a: [b for b in rest if (a, b) not in self._excused] for a, rest in successors.items()}
        loops = {head: nodes for head, nodes in find_loops(starts, successors).items() if head not in self._claimed}
        if loops == self._loops and not again:
            return
        self._loops, self._around, self._current, self.loop_runs = loops, {}, {}, [*self._claims]
        for index, loop_run in enumerate(self.loop_runs):
            loop_run.index = index
        every = sorted((loops | self._claimed).items(), key=lambda loop: -len(loop[1]) if self._claimed else 0)
        self.grown = True
        self.shape["loops"] = [{"head": clean(head), "nodes": [*map(clean, nodes)]} for head, nodes in every]
        for head, nodes in loops.items():
            for node in nodes:
                self._around.setdefault(node, []).append(head)
        for step in self._steps:
            self._count(*step)
        self.recounted = bool(self._steps)
