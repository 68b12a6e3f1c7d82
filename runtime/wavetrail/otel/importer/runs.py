"""Put one run's snapshot together from its spans."""

from __future__ import annotations

from typing import Any

import orjson

from wavetrail.otel.attributes import WHOSE_RUN, checksum
from wavetrail.otel.importer.attempts import TracedRun
from wavetrail.otel.importer.gaps import Gaps
from wavetrail.otel.importer.parts import Damaged, RestOfRun, errors_in
from wavetrail.otel.importer.steps import Json, Steps, shape_of
from wavetrail.otel.importer.values import State, Values
from wavetrail.record import journal, patches
from wavetrail.record.masking import Masker, mask_numbers
from wavetrail.record.spans import about_calls


def rebuild(run: TracedRun) -> bytes:
    """The run's snapshot, as JSON."""
    try:
        return _rebuild(run)
    except (orjson.JSONEncodeError, RecursionError):
        raise Damaged(f"the values of run {run.id} are nested too deeply") from None


def _rebuild(run: TracedRun) -> bytes:
    attempts, traced = run.in_order(), run.steps()
    if not attempts:
        raise Damaged(
            f"run {run.id} has neither its own span, nor a step's with a whole `wavetrail.step`. "
            "A limit on attributes may have cut or dropped them"
        )
    # What a run began with is on each attempt's span. How it ended is only on the last attempt's.
    last = attempts[-1]
    told = next((attempt for attempt in reversed(attempts) if attempt.parts), last)
    span, parts = told.span, told.parts
    began, ended = parts.rest if parts else None, last.parts.rest if last.parts else None
    gaps = Gaps(no_run_span=last.parts is None)
    gaps.damaged = bool(run.unplaced or (parts and None in (parts.rest, parts.graph, parts.input, parts.tags)))
    values = Values(run.id, gaps)

    graph = (parts and parts.graph) or shape_of(traced.values())
    first = values.fields(parts.input or []) if parts else {}
    builder = Steps(run, ended, values, gaps, _masker(run))
    count = ended.step_count if ended else max(traced, default=-1) + 1
    steps, state = builder.level(traced, count, graph, first)
    if ended:
        state = _checked(state, ended, builder, steps[-1] if steps else {"patch": []}, gaps)

    starts = [each.start_ns for each in (span, *(step.span for step in traced.values())) if each]
    summary = {
        "id": run.id,
        "trace_id": run.trace_id,
        "name": str(span.attributes.get("gen_ai.workflow.name", span.name)) if span else "(unknown)",
        "status": last.parts.status if last.parts else "unknown",
        "source": parts.source if parts else "unknown",
        "start_ns": began.start_ns if began else min(starts, default=0),
        "end_ns": ended.end_ns if ended else last.span and last.span.end_ns,
        "step_count": len(steps),
        "tags": (parts and parts.tags) or {},
        "parent_id": began.parent.id if began and began.parent else None,
        "imported": True,
    }
    body: Json = {"graph": graph.model_dump(), "input": first, "state": state}
    if began:
        body |= _given(began, values)
    if ended:
        body["loops"] = [loop.model_dump() for loop in ended.loops]
        body["questions"] = [{"id": key, "question": text} for key, text in values.fields(ended.questions).items()]
    if last.span and (errors := errors_in(last.span.events)):
        body["error"] = {**errors[-1], "node": ended and ended.failed_node}
    if apart := builder.spans_apart():
        body["spans"] = apart
    told_of = span.attributes if span else {}
    summary |= {part: told_of[name] for name, part in WHOSE_RUN.items() if type(told_of.get(name)) is str}
    if builder.payloads:
        body["payloads"] = [*map(orjson.loads, builder.payloads)]
    summary = about_calls(steps, body, began.prices if began else {}) | summary
    lines = [*map(orjson.dumps, steps)]
    gaps.masked = len({mask for text in (orjson.dumps([summary, body]), *lines) for mask in mask_numbers(text)})
    return journal.assemble(summary, body | {"gaps": gaps.as_json()}, lines)


def _given(rest: RestOfRun, values: Values) -> Json:
    """What the run was given: its place in the trace, its answers and edits, and its parent if it is a fork."""
    parent = rest.parent
    return {
        "span_id": rest.span_id,
        "parent_span_id": rest.parent_span_id,
        "answers": values.fields(rest.answers),
        "edits": [{"wave": one.wave, "step": one.step, "values": values.fields(one.values)} for one in rest.edits],
        "parent": parent and {"id": parent.id, "step": parent.step, "edit": values.fields(parent.edit)},
    }


def _checked(state: State, rest: RestOfRun, builder: Steps, last: Json, gaps: Gaps) -> State:
    """The last state, in which each value that fails the run span's checksum is marked as unknown."""
    doubted = []
    for field, expected in rest.state.items():
        if field not in state or (
            expected not in (None, checksum(state[field])) and not _is_partial(state[field], gaps)
        ):
            doubted.append(field)
    gone = [field for field in state if field not in rest.state]
    if not gaps.in_path:
        gaps.mismatch |= dict.fromkeys([*doubted, *(field for field in gone if field not in gaps.cut)])
    removals: list[Any] = [{"op": "remove", "path": patches.pointer(field)} for field in gone]
    last["patch"] += removals
    return builder.lose(last, patches.apply(state, removals), doubted) if doubted or gone else state


def _is_partial(value: Any, gaps: Gaps) -> bool:
    """Whether a value is marked as unknown already. If a step is missing, a mark on only a part does not count."""
    text = orjson.dumps(value)
    return text.startswith(_MARKER) or (_MARKER in text and not gaps.in_path)


_MARKER = b'{"$type":"unknown"'


def _masker(run: TracedRun) -> Masker:
    """A masker whose masks are numbered after those in the trace, so that no two secrets look like one."""
    attempts = run.attempts.values()
    levels = [*(attempt.steps for attempt in attempts), *run.subgraphs.values()]
    spans = [*(one.span for one in attempts if one.span), *(step.span for level in levels for step in level.values())]
    numbers = mask_numbers(orjson.dumps([[span.attributes, span.events] for span in spans]))
    masker = Masker()
    masker.recall({}, max(numbers, default=0))
    return masker
