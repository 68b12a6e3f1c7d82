"""Run a graph on Temporal's workers, with the same scheduler and the same record as in one process.

executor    leaves a request in the store, starts the workflow, and reads the run when that has ended
workflow    knows no graph: it asks the run's owner for steps, and makes each an activity
owning      the worker that has the workflow drives the run, or takes it over from its record
remote_steps  the owner's side of a step, with its `Executor`; `activity` is the worker's side
shipping    values go through the store, as `packing` writes them, and never through Temporal's history
"""

from __future__ import annotations

from importlib.util import find_spec

from wavetrail.errors import WavetrailError

if find_spec("temporalio") is None:
    raise WavetrailError("Running on Temporal needs an extra: pip install 'wavetrail[temporal]'")

from wavetrail.temporal.executor import Temporal

__all__ = ["Temporal"]
