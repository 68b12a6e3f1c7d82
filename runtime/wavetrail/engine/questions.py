"""`ask`: pause a run until a person has answered.

A question's id is the same each time that its step runs. The node's own questions are told apart by their order, so
their wording may change. Its tasks and threads have no fixed order, so theirs are told apart by what they ask.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

import orjson

from wavetrail.engine import pending as reuse
from wavetrail.engine.attempts import trying
from wavetrail.engine.frames import Paused, running
from wavetrail.errors import WavetrailError
from wavetrail.record.answers import Accepts
from wavetrail.record.encoding import Encoder
from wavetrail.record.masking import Masker
from wavetrail.state.values import copy


def ask(question: Any, *, type: type | None = None, choices: Iterable[Any] | None = None) -> Any:
    """Pause the run on `question`, or give its answer if the run has been resumed with one.

    `type` is bool, int, float, str, list or dict, and `choices` lists the possible answers. Any other is refused.
    On resuming, the node runs again from its start, with the same `current().key`.
    """
    if (step := running.get()) is None:
        raise WavetrailError("ask() was called outside a node of a Wavetrail graph, where there is no run to pause.")
    if (attempt := trying.get()) and attempt.step is step and attempt.failed:  # It was left behind, and has no say.
        raise Paused({})
    accepts = Accepts.declared(type, choices)
    about = b"" if _is_called_by_engine(sys._getframe(1)) else orjson.dumps(Encoder(Masker()).encode(question))
    step.asked = (*step.asked, about)
    address = reuse.address(step.frame.parent, step.task, step.item_id)
    place = f"{address}?{step.fell_back}:{step.asked.count(about)}:".encode() + about

    def id_in(run_id: str) -> str:
        return hashlib.sha256(run_id.encode() + place).hexdigest()[:12]

    run = step.frame.run
    for run_id in (run.recorder.id, run.recorder.summary.get("parent_id")):
        if run_id and run.kept and id_in(run_id) in run.kept.answers:
            answer = run.kept.answers[id_in(run_id)]
            if accepts.fits(answer):  # Otherwise the question has changed since the pause, and is asked again.
                step.record.entry["answered"] = True
                return float(answer) if type is float else copy(answer)
    asked = {"question": copy(question), "accepts": accepts.as_json()}
    step.unanswered = {**(step.unanswered or {}), id_in(run.recorder.id): asked}
    raise Paused(step.unanswered)


def _is_called_by_engine(frame: FrameType | None) -> bool:
    """As a node is, and a task or a thread that it started is not."""
    while frame and (module := frame.f_globals.get("__name__", "")) != "asyncio.events":
        if module.startswith(f"{__package__}."):
            return True
        frame = frame.f_back
    return False
