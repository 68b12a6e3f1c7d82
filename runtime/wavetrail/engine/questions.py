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

from wavetrail.engine.step import running
from wavetrail.engine.tasks import Paused
from wavetrail.errors import WavetrailError
from wavetrail.record.answers import Accepts
from wavetrail.record.encoder import Encoder
from wavetrail.record.masking import Masker
from wavetrail.state.values import copy


def ask(question: Any, *, type: type | None = None, choices: Iterable[Any] | None = None) -> Any:
    """Pause the run on `question`, or give its answer if the run has been resumed with one.

    `type` is bool, int, float, str, list or dict, and `choices` lists the possible answers. Any other is refused.
    On resuming, the node runs again from its start, with the same `current().key`.
    """
    if (attempt := running.get()) is None:
        raise WavetrailError("ask() was called outside a node of a Wavetrail graph, where there is no run to pause.")
    if attempt.has_failed:  # Its thread was left behind, and has no say.
        raise Paused({})
    accepts = Accepts.declared(type, choices)
    about = b"" if _is_called_by_engine(sys._getframe(1)) else orjson.dumps(Encoder(Masker()).encode(question))
    attempt.asked = (*attempt.asked, about)
    is_fallback = attempt.stands_in_for is not None
    place = f"{attempt.step.address()}?{is_fallback}:{attempt.asked.count(about)}:".encode() + about

    def id_in(run_id: str) -> str:
        return hashlib.sha256(run_id.encode() + place).hexdigest()[:12]

    run = attempt.step.graph.run
    answers = run.pending.answers if run.pending else {}
    for run_id in filter(None, (run.recorder.id, run.recorder.parent_id)):
        # An answer that does not fit means that the question has changed since the pause, so it is asked again.
        if id_in(run_id) in answers and accepts.fits(answer := answers[id_in(run_id)]):
            attempt.facts["answered"] = True
            return float(answer) if type is float else copy(answer)
    asked = {"question": copy(question), **accepts.as_json()}
    attempt.unanswered = {**(attempt.unanswered or {}), id_in(run.recorder.id): asked}
    raise Paused(attempt.unanswered)


def _is_called_by_engine(frame: FrameType | None) -> bool:
    """Whether `frame` is in the node's own code, rather than in a task or a thread that the node started."""
    while frame and (module := frame.f_globals.get("__name__", "")) != "asyncio.events":
        if module.startswith(f"{__package__}."):
            return True
        frame = frame.f_back
    return False
