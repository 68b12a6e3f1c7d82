"""Run a graph on Temporal's workers, with the same runner and the same record as in one process.

One worker at a time is a run's *owner*: it runs the engine's runner and writes the record. Any worker may run a step.
Values pass between processes as blobs in the store, and never through Temporal's history.

executor      the caller's side: stores the request, starts the workflow, and gets the run from `run_result`
workflow      the Temporal workflow: asks the owner for steps, and starts an activity for each
worker        the process that serves the workflow and the activities, for the graphs in its `catalog`
owner         which runs a worker owns, and how a run moves to another worker
run_attempt   one run while one worker owns it
remote_steps  the engine's `Executor` on the owner, which sends each step out as an *order*, named by a *ticket*
activity      runs one step from its order, keeps its events in a `buffer`, and returns a `step_result`
blobs, codec  how values are stored, and how they are encoded
"""

from __future__ import annotations

from importlib.util import find_spec

from wavetrail.errors import WavetrailError

if find_spec("temporalio") is None:
    raise WavetrailError("Running on Temporal needs an extra: pip install 'wavetrail[temporal]'")

from wavetrail.temporal.executor import Temporal

__all__ = ["Temporal"]
