"""Adds up many runs of one graph: how often each edge is taken, how each loop ends, and what they cost.

Each run is first reduced to a `Digest`, which is small enough to keep for every run in a store. Edges and loops are
matched by their nodes' names, so runs still add up after the graph has been edited.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import median_low
from typing import Any, Final, NamedTuple

from wavetrail.agents.prices import priced
from wavetrail.agents.usage import Usage
from wavetrail.insight.costs import NO_MODEL, most_expensive_first, usage_by
from wavetrail.insight.coverage import coverage
from wavetrail.insight.findings import findings
from wavetrail.insight.replay import chat_labels
from wavetrail.insight.replay.costs import breakdown_json, usage_json
from wavetrail.insight.text import count, safe
from wavetrail.insight.usage_text import dollars
from wavetrail.record.models import Shape, Snapshot

_MOST_GROUPS: Final = 100
"""How many users, sessions or runs are listed by their cost. The cheaper ones are added up in one row."""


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
    is_fork: bool
    labels: dict[str, str]
    """What `chat_labels` gives."""
    by_model: dict[str, Usage]
    usage: Usage


def digest(snapshot: Snapshot) -> Digest:
    counts = [edge.count for edge in coverage(snapshot).edges]
    # `spent` is the run's calls added up, so each model is priced once and not for each call.
    by_model = usage_by((one.model or NO_MODEL, priced(vars(one), snapshot.start_ns)) for one in snapshot.spent or ())
    return Digest(
        snapshot.status,
        tuple(dict.fromkeys(finding.kind for finding in findings(snapshot))),
        dict(zip(_edge_keys(snapshot.graph), counts, strict=True)),
        frozenset(step.node for step in snapshot.steps),
        tuple((loop_run.head, loop_run.reason, loop_run.laps) for loop_run in snapshot.loops),
        snapshot.parent_id is not None,
        chat_labels(snapshot),
        by_model,
        Usage.total(by_model.values()),
    )


def across(graph: Shape, runs: Mapping[str, Digest]) -> dict[str, Any]:
    """Adds up `runs`, which are by id and newest first, as JSON. Each `example` is the newest run of its kind.

    The first `edges` are those of `graph`, in order. Edges that only other versions of the graph have come last.
    A fork counts only in the cost. It has part of a path, and would make the edges before it look optional.
    """
    cost, runs = _cost(runs), {run_id: run for run_id, run in runs.items() if not run.is_fork}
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
        "cost": cost,
    }


def _cost(runs: Mapping[str, Digest]) -> dict[str, Any] | None:
    """What the runs cost by model, user, session and run, or None if none of them called a model."""
    spenders = {run_id: run for run_id, run in runs.items() if run.by_model}
    view = breakdown_json(usage_by(spent for run in spenders.values() for spent in run.by_model.items()))
    if view is None:
        return None
    known = [run.usage.cost for run in spenders.values() if run.usage.cost is not None]
    return view | {
        "runs": len(spenders),
        "forks": sum(run.is_fork for run in spenders.values()),
        "median": dollars(median_low(known)) if len(known) == len(spenders) else None,
        "by": {
            "user": _groups(spenders, "user", lambda run_id: spenders[run_id].labels.get("user")),
            "session": _groups(spenders, "session", lambda run_id: spenders[run_id].labels.get("session")),
            "run": _groups(spenders, "run", lambda run_id: run_id),
        },
    }


def _groups(runs: Mapping[str, Digest], noun: str, name_of: Callable[[str], str | None]) -> list[dict[str, Any]]:
    """Rows that add up to the cost of `runs`, the most expensive first. Empty if no run has a name of this kind."""
    members: dict[str | None, list[str]] = defaultdict(list)
    for run_id in runs:
        members[name_of(run_id)].append(run_id)
    nameless = members.pop(None, [])

    def total(ids: list[str]) -> Usage:
        return runs[ids[0]].usage if len(ids) == 1 else Usage.total(runs[run_id].usage for run_id in ids)

    def row(name: str | None, ids: list[str]) -> dict[str, Any]:
        return {"name": name, "runs": len(ids), "usage": usage_json(total(ids))}

    names = [*most_expensive_first({name: total(ids) for name, ids in members.items()})]
    rows = []
    for name in names[:_MOST_GROUPS]:
        ids = members[name]
        opening = runs[ids[-1]].labels.get("preview") if noun != "user" else None
        rows.append(row(name, ids) | {"example": ids[0]} | ({"preview": opening} if opening else {}))
    if cheaper := names[_MOST_GROUPS:]:
        rows.append(row(count(len(cheaper), f"cheaper {noun}"), [run for name in cheaper for run in members[name]]))
    return [*rows, row(f"no {noun}", nameless)] if rows and nameless else rows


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
