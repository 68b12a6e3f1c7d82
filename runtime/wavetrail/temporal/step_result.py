"""A step's outcome and events, as the worker that ran it writes them and as the run's owner reads them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wavetrail.engine.run_step import failed
from wavetrail.engine.step import Step
from wavetrail.engine.tasks import Outcome, Paused
from wavetrail.errors import RuleError
from wavetrail.record.events import AttemptFailed, Event, Json, SpanEnded, StepStarted, SubgraphStarted
from wavetrail.record.remask import secrets_in_json
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Write
from wavetrail.temporal.buffer import EventBuffer
from wavetrail.temporal.codec import Unpacker, pack, pack_error

_AS_THEY_ARE = ("condition_reads", "decided", "explanation", "end_ns", "facts", "subgraph", "before_edit")


def write(step: Step, outcome: Outcome, buffer: EventBuffer) -> bytes:
    """Encode a step's result as two lines: its outcome and events, and the known secrets that occur in them.

    Other secrets, such as the keys in the worker's context, are stored nowhere. A value that cannot be sent to another
    process fails the step.
    """
    events = [*buffer.events]
    try:
        data = pack(_described(step, outcome, events), "what it gave", outcome.updates())
    except RuleError as error:
        own_errors = [event for event in events if isinstance(event, AttemptFailed) and event.step == step.record.id]
        calls = [event for event in events if isinstance(event, SpanEnded)]
        data = pack(_described(step, failed(step, error, outcome), [*own_errors, *calls]), "its error")
    buffer.masker.learn_environment()
    return b"%b\n%b" % (data, json.dumps(secrets_in_json(buffer.masker, data)).encode())


def _described(step: Step, outcome: Outcome, events: list[Event | StepStarted]) -> Json:
    seen, error = step.task.state.values, outcome.error
    result = {part: getattr(outcome, part) for part in _AS_THEY_ARE} | {
        "reads": [*outcome.reads],
        "writes": [_described_write(each, seen.get(each.field, MISSING)) for each in outcome.writes],
        "taken": [edge.index for edge in outcome.taken],
        "events": [_described_event(event, seen) for event in events],
    }
    if isinstance(error, Paused):
        result["questions"] = error.questions
    elif error is not None:
        result["error"] = pack_error(error)
    return result


def _described_write(write: Write, old: Any) -> list[Any]:
    """A write as `[field, how, value]`, leaving out any part of the value that the owner has already."""
    if write.fed:
        return [write.field, "fed", write.value]
    if write.value is old:
        return [write.field, "same", None]
    if write.added and write.grown_from is old:
        return [write.field, "added", write.added]
    return [write.field, "set", write.value]


def _described_event(event: Event | StepStarted, seen: Mapping[str, Any]) -> Any:
    """An event in a form that can be packed. `MISSING` replaces a state value that the owner has already."""
    if isinstance(event, AttemptFailed):
        return {"step": event.step, "error": pack_error(event.error)}
    if isinstance(event, SubgraphStarted):
        return event._replace(state={f: MISSING if v is seen.get(f, MISSING) else v for f, v in event.state.items()})
    return event


def read(data: bytes, step: Step, unpacker: Unpacker) -> Outcome:
    """Decode a step's result: send its events to the run's recorder, and return its outcome."""
    packed, _, secrets = data.rpartition(b"\n")
    recorder, seen = step.graph.run.recorder, step.task.state.values
    recorder.masker.seek(json.loads(secrets), always=True)
    result = unpacker.value(packed)
    for event in result["events"]:
        if isinstance(event, StepStarted):
            recorder.start_step(event)
        elif isinstance(event, dict):
            recorder.record(AttemptFailed(event["step"], unpacker.error(event["error"]), event["error"]["told"]))
        elif isinstance(event, SubgraphStarted):
            recorder.record(event._replace(state={f: seen[f] if v is MISSING else v for f, v in event.state.items()}))
        else:
            recorder.record(event)
    outcome = Outcome(
        result["reads"],
        [_write(field, how, value, seen.get(field, MISSING)) for field, how, value in result["writes"]],
        taken=[step.graph.plan.edges[index] for index in result["taken"]],
        **{part: result[part] for part in _AS_THEY_ARE},
    )
    if "questions" in result:
        return replace(outcome, error=Paused(result["questions"]))
    if "error" not in result:
        return outcome
    error = unpacker.error(result["error"])
    if isinstance(error, KeyboardInterrupt | SystemExit):  # Raised here, it would end the owner's other runs too.
        return failed(step, RuleError(f"it raised {type(error).__name__}, which on a worker ends only its own run."))
    return replace(outcome, error=error)


def _write(field: str, how: str, value: Any, old: Any) -> Write:
    if how == "added":
        return Write(field, old + value if type(old) is list else old | value, False, old, value)
    return Write(field, old if how == "same" else value, how == "fed")
