"""Raise `RunStopped` for a run in which the default detector stopped a loop that has no `set_loop`.

The error is made from the record alone, so a run, a repeated request and a run on Temporal all give the same one.
"""

from __future__ import annotations

from wavetrail.run import Run, RunStopped


def unless_stalled(run: Run) -> Run:
    """Give `run` back, or raise `RunStopped` if the default detector stopped one of its undeclared loops."""
    if run.status != "stopped" or (head := run.summary.stalled_loop) is None:
        return run
    found = (each.what for each in run.findings if each.kind == "stalled_loop" and head in each.nodes)
    what = next(found, f"The loop at `{head}` had stopped making progress.")
    raise RunStopped(
        f"Run {run.id} of {run.name!r} was stopped. {what}\n"
        f"If that is a stall, give each lap something new, or add set_loop({head!r}) to have the stopped run returned, "
        f"or set_loop({head!r}, exit_to=…) to go on with another node.\n"
        f"If the work goes on outside the state, add set_loop({head!r}, converge=None, max_laps=…).\n"
        "A stored run can then be resumed.",
        run,
    )
