"""Make sure, when a run pauses, that it can be resumed with the values that it has.

A plain object that holds only data is saved with the pause. A handle that the caller passed, such as a client, can be
passed again, so it only earns a warning. Anything else that cannot be restored fails the run now, and not after a
person has answered.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wavetrail.engine.frames import Failure
from wavetrail.errors import RecordError
from wavetrail.otel.recorder import Recorder
from wavetrail.record.links import containers
from wavetrail.record.restoring import Restorer, Unrestorable


def prepare_pause(recorder: Recorder, replaced: Mapping[str, Any], code: Iterable[Any]) -> None:
    """Save the run's plain objects, and check the rest. Raises `Failure`.

    `replaced` has what the paused wave began with and the state no longer holds. `code` is as for `Restorer`.
    """
    record, secrets = recorder.save_objects(replaced)
    restorer = Restorer(secrets, code, record["objects"])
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
