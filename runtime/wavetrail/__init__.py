"""Run agent workflows as graphs, and explain every run.

A public name loads its module on first use, so that reading a run imports neither the engine nor OpenTelemetry.
Each name stands twice: in `_HOMES` for Python, and as an import for editors and type checkers.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from wavetrail import display

import_module("wavetrail.process")  # It has to be loaded before any fork.


def _notebook_html(run: "Run") -> str:
    from wavetrail.viewer.notebook import to_notebook

    return to_notebook(run)


display.notebook_html = _notebook_html

_HOMES = {
    "END": "graph.parts",
    "Event": "engine.streams",
    "Graph": "engine.graph",
    "GraphError": "errors",
    "Limit": "graph.policies",
    "ModelChoice": "graph.routers",
    "Plateau": "convergence",
    "Repeating": "convergence",
    "Replace": "state.writes",
    "Retry": "graph.policies",
    "Run": "run",
    "RunFailed": "run",
    "RunStopped": "run",
    "Similar": "convergence",
    "Threshold": "graph.routers",
    "Unchanged": "convergence",
    "WavetrailError": "errors",
    "ask": "engine.questions",
    "configure": "configuration",
    "current": "engine.current",
    "instrument": "adapters.registry",
    "laps": "adapters.plain",
    "load": "run",
    "log_ids": "otel.logs",
    "node": "adapters.plain",
    "runs": "run",
    "session": "sessions",
    "workflow": "adapters.plain",
}

if TYPE_CHECKING:
    from wavetrail.adapters.plain import laps as laps
    from wavetrail.adapters.plain import node as node
    from wavetrail.adapters.plain import workflow as workflow
    from wavetrail.adapters.registry import instrument as instrument
    from wavetrail.configuration import configure as configure
    from wavetrail.convergence import Plateau as Plateau
    from wavetrail.convergence import Repeating as Repeating
    from wavetrail.convergence import Similar as Similar
    from wavetrail.convergence import Unchanged as Unchanged
    from wavetrail.engine.current import current as current
    from wavetrail.engine.graph import Graph as Graph
    from wavetrail.engine.questions import ask as ask
    from wavetrail.engine.streams import Event as Event
    from wavetrail.errors import GraphError as GraphError
    from wavetrail.errors import WavetrailError as WavetrailError
    from wavetrail.graph.parts import END as END
    from wavetrail.graph.policies import Limit as Limit
    from wavetrail.graph.policies import Retry as Retry
    from wavetrail.graph.routers import ModelChoice as ModelChoice
    from wavetrail.graph.routers import Threshold as Threshold
    from wavetrail.otel.logs import log_ids as log_ids
    from wavetrail.run import Run as Run
    from wavetrail.run import RunFailed as RunFailed
    from wavetrail.run import RunStopped as RunStopped
    from wavetrail.run import load as load
    from wavetrail.run import runs as runs
    from wavetrail.sessions import session as session
    from wavetrail.state.writes import Replace as Replace
else:  # Hidden from type checkers, which would take `__getattr__` to mean that any misspelt name exists.
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__():
        return sorted({*globals(), *_HOMES})
