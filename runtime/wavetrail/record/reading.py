"""Read a snapshot that may have come from anywhere.

The result is either a `Snapshot` that the rest of the code can trust, or a `RecordError` that names the
source, the cause and the fix.
"""

from __future__ import annotations

import json
import os
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import orjson
from pydantic import ValidationError

from wavetrail.errors import RecordError
from wavetrail.record.journal import FORMAT
from wavetrail.record.models import Shape, Snapshot, Step
from wavetrail.record.states import States

MAX_BYTES: Final = 2**30

_WHERE_FROM = "Snapshots are the files in .wavetrail/runs/, and what `wavetrail show RUN --json` prints."


def parse(data: bytes, source: str) -> Snapshot:
    """The snapshot in `data`. `source` names it in errors."""
    check_size(len(data), source)
    document = _json(data, source)
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise RecordError(f'{source} is JSON, but no run snapshot: it has no "format" number. {_WHERE_FROM}')
    if document["format"] > FORMAT:
        raise RecordError(
            f"{source} is a snapshot in format {document['format']}, and this Wavetrail reads up to "
            f"format {FORMAT}. Upgrade Wavetrail to open it."
        )
    try:
        if isinstance(document.get("steps"), list):
            document["step_count"] = len(document["steps"])
        orjson.dumps(document)  # It refuses nesting that no run writes, and that readers could not follow.
        snapshot = Snapshot.model_validate(document)
        _check(snapshot.graph, States(snapshot.input, snapshot.steps), snapshot.steps, "steps")
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except orjson.JSONEncodeError:
        fault = "its values are nested too deeply"
    except ValueError as error:
        fault = str(error)
    else:
        return snapshot
    raise RecordError(f"{source} is a damaged snapshot ({fault}). Get an unedited copy of it. {_WHERE_FROM}")


def read_file(path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            check_size(os.fstat(file.fileno()).st_size, str(path))
            return file.read(os.fstat(file.fileno()).st_size or MAX_BYTES + 1)  # A pipe has no size.
    except (OSError, ValueError, RuntimeError) as error:  # The last is for the home of an unknown user.
        raise RecordError(f"{path} cannot be read: {getattr(error, 'strerror', error)}. {_WHERE_FROM}") from None


def as_utf8(data: bytes) -> bytes:
    """JSON in plain UTF-8, whichever way an editor or a shell saved it."""
    return data.decode(json.detect_encoding(data)).encode()


def check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise RecordError(f"{source} has {size:,} bytes, and a snapshot may have {MAX_BYTES:,}. {_WHERE_FROM}")


def _json(data: bytes, source: str) -> Any:
    try:
        return orjson.loads(as_utf8(data))
    except ValueError as error:
        if not data.strip():
            raise RecordError(f"{source} is empty. {_WHERE_FROM}") from None
        raise RecordError(
            f"{source} is not JSON, or is cut short ({error}). If it is a snapshot, copy it again. {_WHERE_FROM}"
        ) from None


def _check(graph: Shape, states: States, steps: Sequence[Step], where: str) -> None:
    """Raise `ValueError` unless the steps refer to what exists, and their patches apply."""
    try:
        states.before(len(steps))
    except LookupError as error:
        at = bisect_left(range(len(steps)), True, key=lambda index: not _fits(states, index + 1))
        raise ValueError(f"{where}.{at}.patch does not fit the state before it, at {error}") from None
    for index, step in enumerate(steps):
        if not all(0 <= earlier < index for earlier in step.after) or not 0 <= (step.base or 0) <= index:
            raise ValueError(f"{where}.{index}.after or .base names a step that does not come before it")
        if not all(0 <= edge < len(graph.edges) for edge in step.edges):
            raise ValueError(f"{where}.{index}.edges names an edge that the graph does not have")
        if step.steps:
            try:
                inside = states.inside(index)
            except LookupError as error:
                raise ValueError(f"{where}.{index}.opening does not fit the state, at {error}") from None
            _check(graph.inside(step), inside, step.steps, f"{where}.{index}.steps")


def _fits(states: States, position: int) -> bool:
    try:
        states.before(position)
    except LookupError:
        return False
    return True
