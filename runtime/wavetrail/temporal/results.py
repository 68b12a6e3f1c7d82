"""How a step ended, written by the worker that ran it and read into the owner's own `Step`."""

from __future__ import annotations

import json
from typing import Any

from wavetrail.engine.frames import Failure, Paused
from wavetrail.engine.scheduler import Outcome
from wavetrail.engine.steps import Step
from wavetrail.errors import RuleError
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Write
from wavetrail.temporal.packing import Json, Unpacker, check_fields, pack, pack_error, secrets_in
from wavetrail.temporal.tape import Tape


def write(step: Step, tape: Tape) -> bytes:
    """Two lines: the result, and the secrets in it that this worker knows of. What cannot be sent fails the step."""
    try:
        try:
            data = pack(_described(step, tape), "what it gave")
        except RuleError:
            check_fields(step.updates())
            raise
    except RuleError as error:
        step.fail(error)
        tape.notes = [note for note in tape.notes if note[:2] == ["failed", step.record.span_id]]
        data = pack(_described(step, tape), "its error")
    return b"%b\n%b" % (data, json.dumps(secrets_in(data, tape.masker)).encode())


def _described(step: Step, tape: Tape) -> Json:
    outcome, error, entry = step.outcome, step.error, step.record.entry
    result = {
        "entry": {part: entry[part] for part in ("start_ns", "attempts", "degraded", "answered") if part in entry},
        "step": {part: getattr(step, part) for part in ("end_ns", "attempt", "fell_back", "ran_graph")},
        "reads": [*outcome.reads],
        "writes": [_written(each, step.task.state.values.get(each.field, MISSING)) for each in outcome.writes],
        "condition_reads": [*outcome.condition_reads],
        "taken": [edge.index for edge in outcome.taken],
        "decided": outcome.decided,
        "stop": outcome.stop,
        "stalled_loop": outcome.stalled_loop,
        "notes": [*tape.notes],
    }
    if isinstance(error, Paused):
        result["questions"] = error.questions
    elif error is not None:
        tape.masker.learn_environment()
        inner = step.inner_failure
        result["error"] = pack_error(error)
        result["failed_edge"] = step.failed_edge and step.failed_edge.index
        result["inner_failure"] = inner.message if inner and inner.cause is error else None
    return result


def _written(write: Write, old: Any) -> list[Any]:
    """What the owner already has is not sent back."""
    if write.fed:
        return [write.field, "fed", write.value]
    if write.value is old:
        return [write.field, "same", None]
    if write.added and write.grown_from is old:
        return [write.field, "added", write.added]
    return [write.field, "set", write.value]


def _write(field: str, how: str, value: Any, old: Any) -> Write:
    if how == "added":
        return Write(field, old + value if type(old) is list else old | value, False, old, value)
    return Write(field, old if how == "same" else value, how == "fed")


def read(data: bytes, step: Step, unpacker: Unpacker) -> list[list[Any]]:
    """Gives the notes of its tape."""
    packed, _, secrets = data.rpartition(b"\n")
    step.record.masker.seek(json.loads(secrets), always=True)
    result, edges, seen = unpacker.value(packed), step.frame.plan.edges, step.task.state.values
    step.record.entry |= result["entry"]
    for part, value in result["step"].items():
        setattr(step, part, value)
    step.outcome = Outcome(
        result["reads"],
        [_write(field, how, value, seen.get(field, MISSING)) for field, how, value in result["writes"]],
        result["condition_reads"],
        [edges[index] for index in result["taken"]],
        decided=result["decided"],
        stop=result["stop"],
        stalled_loop=result["stalled_loop"],
    )
    if "questions" in result:
        step.error = Paused(result["questions"])
    elif "error" in result:
        error = unpacker.error(result["error"])
        if isinstance(error, KeyboardInterrupt | SystemExit):  # It must not end the owner, and its other runs.
            error = RuleError(f"it raised {type(error).__name__}, which on a worker ends only its own run.")
        step.error = error
        step.failed_edge = None if result["failed_edge"] is None else edges[result["failed_edge"]]
        step.inner_failure = result["inner_failure"] and Failure(result["inner_failure"], error)
    notes: list[list[Any]] = result["notes"]
    return notes
