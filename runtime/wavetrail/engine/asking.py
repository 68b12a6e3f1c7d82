"""`ask`: pause a run until a person has answered."""

from __future__ import annotations

import hashlib
from typing import Any

from wavetrail.engine.frames import Paused, running
from wavetrail.errors import RuleError, WavetrailError
from wavetrail.record.values import copy


def ask(question: Any) -> Any:
    """Pause the run on `question`, or give its answer if the run has been resumed with one.

    On resuming, the node runs again from its start, with the same `current().key`.
    """
    if (step := running.get()) is None:
        raise WavetrailError("ask() was called outside a node of a Wavetrail graph, where there is no run to pause.")
    step.asked += 1
    run, asked_as = step.frame.run, hashlib.sha256(f"{step.key}?{step.asked}".encode()).hexdigest()[:12]
    if run.kept and asked_as in run.kept.answers:
        return copy(run.kept.answers[asked_as])
    if not run.recorder.is_kept:
        raise RuleError(
            "it asked a question, but the run is not being saved, so it could never be resumed. Name a store that can "
            "be written, with store= or WAVETRAIL_STORE."
        )
    raise Paused({asked_as: copy(question)})
