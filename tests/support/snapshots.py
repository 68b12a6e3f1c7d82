"""Snapshots written by hand, for what is easier to state than to run: exact times, attempts, model calls."""

import json
from pathlib import Path

from wavetrail.record import patches
from wavetrail.record.reader import parse

MS = 1_000_000
START = 1_790_000_000_000 * MS


def shape(paths, **parts):
    """A graph from paths such as "a>b>d a>c>d". A keyword that names a node gives it a subgraph."""
    routes = [path.split(">") for path in paths.split()]
    names = list(dict.fromkeys(name for route in routes for name in route))
    nodes = [{"name": n, "kind": "subgraph", "graph": parts.pop(n)} if n in parts else {"name": n} for n in names]
    edges = [{"source": route[i], "target": route[i + 1]} for route in routes for i in range(len(route) - 1)]
    return {"nodes": nodes, "edges": edges, "entries": names[:1], **parts}


def step(node, wave, ms=(0, 1), sets=None, **parts):
    """A step that ran over `ms`, counted from the run's start, and set the fields in `sets`."""
    patch = [{"op": "add", "path": patches.pointer(field), "value": value} for field, value in (sets or {}).items()]
    times = {"start_ns": START + int(ms[0] * MS), "end_ns": START + int(ms[1] * MS)}
    return {"node": node, "wave": wave, "patch": patch, "writes": list(sets or {}), **times, **parts}


def document(graph, steps, input=None, **parts):
    state = patches.apply(input or {}, [op for each in steps for op in each["patch"]])
    summary = {"format": 1, "id": "abc123", "trace_id": "ab" * 16, "name": "by hand", "status": "completed"}
    times = {"start_ns": START, "end_ns": max((each["end_ns"] or START for each in steps), default=START)}
    return {**summary, **times, "graph": graph, "input": input or {}, "state": state, "steps": steps, **parts}


def snapshot(graph, steps, input=None, **parts):
    return parse(json.dumps(document(graph, steps, input, **parts)).encode(), "A test's snapshot")


def keep(folder, written):
    """Put a `document` in a store's folder."""
    path = Path(folder, "runs", f"{written['id']}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(written), "utf-8")
    return path
