"""Run agent workflows as graphs, and explain every run."""

from wavetrail.configuration import configure
from wavetrail.convergence import Unchanged
from wavetrail.engine.graph import Graph
from wavetrail.engine.steps import current
from wavetrail.errors import GraphError, RunFailed, WavetrailError
from wavetrail.graph.parts import END, Replace
from wavetrail.run import Run, load, runs
from wavetrail.telemetry.logs import log_ids

__all__ = [
    "END",
    "Graph",
    "GraphError",
    "Replace",
    "Run",
    "RunFailed",
    "Unchanged",
    "WavetrailError",
    "configure",
    "current",
    "load",
    "log_ids",
    "runs",
]
