"""Make sure, when a run pauses, that it can be resumed with the values that it has.

A plain object that holds only data is saved with the pause. A handle that the caller passed, such as a client, can be
passed again, so it only earns a warning. Anything else that cannot be restored fails the run now, and not after a
person has answered.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from wavetrail.engine.tasks import Failure
from wavetrail.errors import RecordError
from wavetrail.graph.plan import Plan, code_of
from wavetrail.record.links import containers
from wavetrail.record.recorder import Recorder
from wavetrail.record.restorer import Restorer, Unrestorable
from wavetrail.state.state import State
from wavetrail.state.values import MISSING


def prepare_pause(recorder: Recorder, plan: Plan, began: State, now: State) -> None:
    """Save the run's plain objects, and check the rest. Raises `Failure`. `began` is the state as the wave began."""
    replaced = {field: old for field, old in began.values.items() if now.values.get(field, MISSING) is not old}
    record = recorder.save_objects(replaced)
    restorer = Restorer(recorder.masker.secrets, code_of(plan), record["objects"])
    passed = {*_live_classes([record["input"], [edit["values"] for edit in record.get("edits", ())]])}
    handles: dict[str, Unrestorable] = {}
    lost: dict[str, Unrestorable] = {}
    for field, value in _values(record):
        try:
            restorer.restore(value)
        except Unrestorable as why:
            (handles if why.live_class in passed else lost).setdefault(field, why)
    if lost:
        message = (
            f"It cannot pause, since it could not be resumed. {_told(lost)} Keep data in the state, in containers, "
            "dataclasses or models, and pass clients and locks in context=."
        )
        raise Failure(message, RecordError(message), None)
    if handles:
        edit = ", ".join(f"{field!r}: …" for field in handles)
        recorder.warn(f"Run {recorder.id} has paused. {_told(handles)} To resume it, pass edit={{{edit}}}.")


def _values(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    yield from record["state"].items()
    yield from record["replaced"].items()
    edited = {field for edit in record.get("edits", ()) for field in edit["values"]}
    for result in record["results"]:
        overruled = edited if "before_edit" in result else ()
        yield from ((field, value) for field, value in result["update"].items() if field not in overruled)


def _live_classes(document: Any) -> Iterator[str]:
    return (part["$class"] for part in containers(document) if type(part) is dict and part.get("$type") == "live")


def _told(reasons: Mapping[str, Unrestorable]) -> str:
    return " ".join(f"Field {field!r} holds {why}." for field, why in reasons.items())
