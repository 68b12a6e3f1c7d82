"""Read a snapshot that may have come from anywhere.

The result is either a `Snapshot` that the rest of the code can trust, or a `RecordError` that names the
source, the cause and the fix.
"""

from __future__ import annotations

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Final

import orjson
from pydantic import ValidationError

from wavetrail.errors import RecordError
from wavetrail.record.journal import FORMAT, MAX_NESTING
from wavetrail.record.models import Shape, Snapshot, Spending, Step
from wavetrail.record.payloads import check_prompts, resolve_copies
from wavetrail.record.sizes import memory_named, read_all
from wavetrail.record.spans import PAYLOAD_PARTS, about_calls, prices_in
from wavetrail.record.states import States

MAX_LEVELS: Final = 120
"""Levels of JSON in a value. A run cuts its values before that, and whatever shows one may recurse that far."""

_ORJSON_LEVELS = 254

_WHERE_FROM = "Snapshots are the files in .wavetrail/runs/, and what `wavetrail show RUN --json` prints."


def parse(data: bytes, source: str) -> Snapshot:
    """The snapshot in `data`. `source` names it in errors."""
    with memory_named(source):
        return _snapshot(_json(data, source), source)


def _snapshot(document: Any, source: str) -> Snapshot:
    if not isinstance(document, dict) or type(document.get("format")) not in (int, float):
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
        resolve_copies(document)
        snapshot = Snapshot.model_validate(document)
        _check_payloads(snapshot)
        if snapshot.spent is None:
            snapshot = _with_calls_added_up(snapshot)
        _check_levels(snapshot)
        _check(snapshot.graph, States(snapshot.input, snapshot.steps), snapshot.steps, "steps")
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except orjson.JSONEncodeError:
        fault = f"it is nested too deeply: a value may have {MAX_LEVELS} levels"
    except ValueError as error:
        fault = str(error)
    else:
        return snapshot
    raise RecordError(f"{source} is a damaged snapshot ({fault}). Get an unedited copy of it. {_WHERE_FROM}")


def read_file(path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            return read_all(file, str(path))
    except (OSError, ValueError, RuntimeError) as error:  # The last is for the home of an unknown user.
        raise RecordError(f"{path} cannot be read: {getattr(error, 'strerror', error)}. {_WHERE_FROM}") from None


def as_utf8(data: bytes) -> bytes:
    """JSON in plain UTF-8, whichever way an editor or a shell saved it."""
    return data.decode(json.detect_encoding(data)).encode()


def _json(data: bytes, source: str) -> Any:
    try:
        return orjson.loads(as_utf8(data))
    except ValueError as error:
        if "memory" in str(error):  # orjson reports that as a fault of the text.
            raise MemoryError from None
        if "depth" in str(error):
            raise RecordError(f"{source} is nested too deeply to be a snapshot. {_WHERE_FROM}") from None
        if not data.strip():
            raise RecordError(f"{source} is empty. {_WHERE_FROM}") from None
        if data.startswith(b'{"run":'):
            raise RecordError(
                f"{source} is the journal of a run that has not ended. Keep it in a store's live/ folder, as ID.jsonl, "
                "and open it by that id."
            ) from None
        raise RecordError(
            f"{source} is not JSON, or is cut short ({error}). If it is a snapshot, copy it again. {_WHERE_FROM}"
        ) from None


def _check_levels(snapshot: Snapshot) -> None:
    """Raise `orjson.JSONEncodeError` for a value that is too deep, or that a patch would put too deep."""
    states: list[Any] = [snapshot.input, snapshot.state, snapshot.tags, snapshot.answers, snapshot.payloads]
    states += [edit.values for edit in snapshot.edits] + [snapshot.parent and snapshot.parent.edit]
    by_level: dict[int, list[Any]] = defaultdict(list, {0: states, 1: [each.question for each in snapshot.questions]})
    for step in _at_any_depth([*snapshot.steps, *snapshot.results]):
        if step.update or step.spans:
            states += [step.update, *(span.attributes for span in step.spans)]
        for op in step.patch + step.opening:
            by_level[op["path"].count("/")].append(op.get("value"))
    for level, values in by_level.items():
        # orjson measures depth far faster than Python can, so the values are put as deep as leaves them their limit.
        for _ in range(min(level, _ORJSON_LEVELS) + _ORJSON_LEVELS - MAX_LEVELS - 2):
            values = [values]
        orjson.dumps(values)


def _with_calls_added_up(snapshot: Snapshot) -> Snapshot:
    """A snapshot of format 1, or of a run that has not ended, with the parts that a run's end adds to its summary."""
    steps = [{"spans": [*map(vars, step.spans)]} for step in _at_any_depth(snapshot.steps) if step.spans]
    loose = [*map(vars, snapshot.spans)]
    about = about_calls(steps, vars(snapshot) | {"spans": loose}, prices_in(steps, loose))
    about |= {
        "spent": [Spending(**spent) for spent in about["spent"]],
        "session": snapshot.session or about.get("session"),
    }
    return snapshot.model_copy(update=about)


def _check_payloads(snapshot: Snapshot) -> None:
    """Raise `ValueError` unless all that the spans refer to is among the payloads."""
    spans = [*snapshot.spans, *(span for step in _at_any_depth(snapshot.steps) for span in step.spans)]
    for span in spans:
        if any(span[part] is not None and span[part] >= len(snapshot.payloads) for part in PAYLOAD_PARTS):
            raise ValueError(f"the span {span.span_id} names a payload that is not there")
    check_prompts(snapshot.payloads, (span.prompt for span in spans if span.prompt is not None))


def _at_any_depth(steps: Sequence[Step], depth: int = 0) -> Iterator[Step]:
    if depth > MAX_NESTING:
        raise ValueError(f"its subgraphs are nested too deeply: they may go {MAX_NESTING} deep")
    for step in steps:
        yield step
        if step.steps:
            yield from _at_any_depth(step.steps, depth + 1)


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
