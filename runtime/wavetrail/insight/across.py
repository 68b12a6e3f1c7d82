"""Adds up many runs of one graph: how often each edge is taken, and how each loop ends.

Each run is first reduced to a `Digest`, which is small enough to keep for every run in a store. Edges and loops are
matched by their nodes' names, so runs still add up after the graph has been edited.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import median_low
from typing import Any, NamedTuple

from wavetrail.insight.coverage import coverage
from wavetrail.insight.findings import findings
from wavetrail.insight.text import safe
from wavetrail.record.models import Shape, Snapshot


class EdgeKey(NamedTuple):
    source: str
    target: str | None
    kind: str
    nth: int
    """Tells apart edges that join the same two nodes, such as two routes of one router."""


class Digest(NamedTuple):
    status: str
    findings: tuple[str, ...]
    """The kinds of the run's findings, each listed once."""
    edges: dict[EdgeKey, int]
    """How often each of the graph's edges fired, in the graph's order."""
    nodes: frozenset[str]
    """The nodes that ran."""
    loop_runs: tuple[tuple[str, str | None, int], ...]
    """For each loop run: the loop's head, why it ended, and how many laps it had."""


def digest(snapshot: Snapshot) -> Digest:
    counts = [edge.count for edge in coverage(snapshot).edges]
    return Digest(
        snapshot.status,
        tuple(dict.fromkeys(finding.kind for finding in findings(snapshot))),
        dict(zip(_edge_keys(snapshot.graph), counts, strict=True)),
        frozenset(step.node for step in snapshot.steps),
        tuple((loop_run.head, loop_run.reason, loop_run.laps) for loop_run in snapshot.loops),
    )


def across(graph: Shape, runs: Mapping[str, Digest]) -> dict[str, Any]:
    """Adds up `runs`, which are by id and newest first, as JSON. Each `example` is the newest run of its kind.

    The first `edges` are those of `graph`, in order. Edges that only other versions of the graph have come last.
    """
    statuses, kinds, nodes = defaultdict(list), defaultdict(list), Counter[str]()
    takers: dict[EdgeKey, list[str]] = defaultdict(list, {key: [] for key in _edge_keys(graph)})
    times = Counter[EdgeKey]()
    loop_runs: dict[str, list[tuple[str, str | None, int]]] = defaultdict(list, {loop.head: [] for loop in graph.loops})
    for run_id, run in runs.items():
        statuses[run.status].append(run_id)
        nodes.update(run.nodes)
        for kind in run.findings:
            kinds[kind].append(run_id)
        for key, fired in run.edges.items():
            if fired:
                takers[key].append(run_id)
                times[key] += fired
        for head, reason, laps in run.loop_runs:
            loop_runs[head].append((run_id, reason, laps))
    return {
        "runs": len(runs),
        "statuses": _shares(statuses),
        "findings": _shares(kinds),
        "nodes": [{"name": safe(name), "runs": number} for name, number in sorted(nodes.items())],
        "edges": [
            {
                "source": safe(key.source),
                "target": None if key.target is None else safe(key.target),
                "runs": len(ids),
                "times": times[key],
                "example": ids[0] if ids else None,
            }
            for key, ids in takers.items()
        ],
        "loops": [_loop(head, own_runs) for head, own_runs in loop_runs.items()],
    }


def _edge_keys(graph: Shape) -> list[EdgeKey]:
    seen, keys = Counter[tuple[str, str | None, str]](), []
    for edge in graph.edges:
        ends = edge.source, edge.target, edge.kind
        keys.append(EdgeKey(*ends, seen[ends]))
        seen[ends] += 1
    return keys


def _loop(head: str, loop_runs: Sequence[tuple[str, str | None, int]]) -> dict[str, Any]:
    endings = defaultdict(list)
    for run_id, reason, _ in loop_runs:
        endings[reason or "unfinished"].append(run_id)
    laps = [number for _, _, number in loop_runs] or [0]
    return {
        "head": safe(head),
        "entered": len(loop_runs),
        "median_laps": median_low(laps),
        "most_laps": max(laps),
        "endings": _shares(endings),
    }


def _shares(groups: Mapping[str, list[str]]) -> list[dict[str, Any]]:
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    return [{"name": name, "count": len(ids), "example": ids[0]} for name, ids in largest_first]
