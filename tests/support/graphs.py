"""Short ways to write small graphs, and to run each under both `run` and `arun`."""

import asyncio
from itertools import pairwise

import pytest

from wavetrail import Graph, RunFailed

PATIENCE = 10
"""Seconds after which a wait for another thread gives up. Only a failing test waits that long."""


def sync_run(graph, state=None, **options):
    return graph.run(state, **options)


def async_run(graph, state=None, **options):
    return asyncio.run(graph.arun(state, **options))


both_ways = pytest.mark.parametrize("go", [sync_run, async_run], ids=["run", "arun"])


def nothing(state):
    return None


def sketch(paths="", reducers=None, **nodes):
    """A graph from paths such as "a>b>d a>c>d". Nodes are added as given, then any others, which do nothing."""
    routes = [path.split(">") for path in paths.split()]
    graph = Graph("g", reducers=reducers)
    for name in dict.fromkeys([*nodes, *(name for route in routes for name in route)]):
        graph.add_node(name, nodes.get(name, nothing))
    for route in routes:
        for source, target in pairwise(route):
            graph.add_edge(source, target)
    return graph


def failure(go, graph, state=None, **options):
    with pytest.raises(RunFailed) as caught:
        go(graph, state, **options)
    return caught.value


def waves(run):
    """The path as text, such as "a | b c | d"."""
    by_wave = {}
    for wave, node in run.path:
        by_wave.setdefault(wave, []).append(node)
    return " | ".join(" ".join(by_wave.get(wave, [])) for wave in range(1, max(by_wave) + 1))


def loops(run):
    return [(loop.head, loop.laps, loop.reason) for loop in run.loops]


def statuses(run):
    return {step.node: step.status for step in run.steps}


def kinds(run):
    return [finding.kind for finding in run.findings]


def targets(run):
    """For each step, where the edges that it took lead."""
    return [[run.snapshot.graph.edges[at].target for at in step.edges] for step in run.steps]


def recorded_state(state):
    """A state as a run's record has it."""
    return Graph().add_node("idle", nothing).run(state).snapshot.state
