"""What a caller gets once a run's workflow is over: the stored run, completed by its *ending*.

The ending is a blob from the last owner with what the record lacks: real secrets and the exception, or a refusal.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wavetrail.engine.resume.history import kept_secrets
from wavetrail.engine.resume.real_values import with_real_state
from wavetrail.engine.resume.repeats import secrets_given
from wavetrail.engine.stalls import unless_stalled
from wavetrail.errors import WavetrailError
from wavetrail.graph.plan import Plan, code_of
from wavetrail.record.events import Json
from wavetrail.record.scalars import clean
from wavetrail.run import Run, RunFailed, from_json
from wavetrail.temporal.blobs import BlobCache
from wavetrail.temporal.codec import Unpacker


def _ending(plan: Plan, blobs: BlobCache) -> Json:
    data = blobs.get([blobs.ending]).get(blobs.ending)
    return Unpacker(plan).value(data) if data else {}


def raise_refusal(plan: Plan, blobs: BlobCache) -> None:
    """If the worker refused the request, raise the error that the request would have raised in this process."""
    if refusal := _ending(plan, blobs).get("refusal"):
        blobs.drop(blobs.ending)
        raise Unpacker(plan).error(refusal) from None


def run_of(plan: Plan, blobs: BlobCache, last: Json, given: Mapping[str, Any]) -> Run:
    """Read the ended run and restore its secrets, or raise as a local run would.

    `last` is the workflow's result. `given` is the caller's input, which supplies the secrets if the request repeats
    one that has been answered.
    """
    store = blobs.store
    run = from_json(store.read(blobs.run_id), f"Run {blobs.run_id} in {store.location}")
    if run.name != clean(plan.name):
        raise WavetrailError(f"Run {run.id} is a run of {run.name!r}, not of {plan.name!r}. Pass its own graph.")
    if run.status in ("running", "crashed") and "trouble" in last:
        if run.status == "crashed":
            blobs.drop()
        raise WavetrailError(f"Run {run.id} of {plan.name!r} has not ended. {last['trouble']} To go on, resume it.")
    if ending := _ending(plan, blobs):
        blobs.drop(blobs.ending)
    secrets = secrets_given(run.snapshot.input, given) | kept_secrets(store, run.id) | ending.get("secrets", {})
    with_real_state(run, secrets, code_of(plan))
    if run.status == "failed" and run.error:
        cause = Unpacker(plan).error(ending["cause"]) if "cause" in ending else None
        raise RunFailed(f"Run {run.id} of {plan.name!r} failed. {run.error.message}", run) from cause
    return unless_stalled(run)
