"""What the spans of a run and its steps hold. Live runs, Temporal's runs and `export --otlp` all go through here.

The plain attributes are for people and queries. `wavetrail.step` and `wavetrail.run` hold, as JSON, whatever else
`otel.importer` needs. Users' values travel only as patches, so that one rule cuts them or leaves them out.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, TypeAlias

import orjson
from opentelemetry.trace import Span, StatusCode

from wavetrail.record import patches
from wavetrail.record.calls import stored_prices
from wavetrail.record.sinks import RecordedStep
from wavetrail.record.spans import PAYLOAD_PARTS

Json: TypeAlias = Mapping[str, Any]

MAX_DIFF_BYTES: Final = 16_384
MAX_INPUT_BYTES: Final = 262_144
MAX_CARRIED_BYTES: Final = 524_288

APART: Final = "wavetrail.apart"
"""In an export, marks a span of no listed step. It holds that step's `node`, `wave` and `item`, as JSON."""

WHOSE_RUN: Final = {"gen_ai.conversation.id": "session", "session.id": "session", "user.id": "user"}
"""The attributes of a run's span that hold these parts of its summary."""

_LONGEST_CUT_VALUE = 400
_PLAIN_PARTS = ("after", "reads", "writes", "condition_reads")
_PARTICULAR_PARTS = frozenset(("queued_ns", "degraded", "ahead", "item", "preset"))
_RARE_PARTS = frozenset(
    ("item_id", "sets", "last", "stopped", "answered", "after_stall", "preset", "update", "spans", "errors")
)


class SpanWriter:
    """Fills in and ends the spans of one run."""

    def __init__(self, run_id: str, trace_id: str, *, with_values: bool) -> None:
        self._with_values = with_values
        self._run_id, self._trace_id = run_id, trace_id
        self._kept = 0
        self.changed_fields: set[str] = set()
        """The fields that the run's steps changed. The caller adds each step's."""
        self._carried: list[orjson.Fragment] = []
        self._room = MAX_CARRIED_BYTES
        self.late_edges: dict[str, Sequence[int]] = {}
        """The edges that became known only after their step's span had ended, by span id."""

    def go_on_after(self, steps: Sequence[Json]) -> None:
        """Note the steps that a resumed run keeps. Their spans were sent by an earlier attempt."""
        self._kept = len(steps)
        self.changed_fields.update(_fields_changed(steps))

    def close_step(self, span: Span, step: RecordedStep) -> None:
        """Fill in a step's span, and end it."""
        entry, failed_ns = step.entry, step.failed_ns
        if span.is_recording():
            span.set_attributes(self.step_attributes(step))
            if failed_ns:
                errors = zip(entry["errors"][-len(failed_ns) :], failed_ns, strict=True)
                for attempt, (error, at) in enumerate(errors, 1):
                    # An error beyond the attempts is the fallback's, or a condition's.
                    numbered = {"wavetrail.attempt": attempt} if attempt <= entry["attempts"] else {}
                    span.add_event("exception", {**self._exception(error), **numbered}, min(at, entry["end_ns"]))
                if entry["status"] == "error":
                    self._mark_failed(span, entry["errors"][-1])
        span.end(entry["end_ns"])

    def carry(self, step: RecordedStep) -> None:
        """List a step that a resumed run reuses on the run's span, since the step's own span was sent already."""
        entry, attributes = step.entry, self.step_attributes(step._replace(failed_ns=()))
        told = orjson.dumps([entry["span_id"], entry["start_ns"], entry["end_ns"], attributes])
        if len(told) <= self._room:
            self._room -= len(told)
            self._carried.append(orjson.Fragment(told))

    def step_attributes(self, recorded: RecordedStep) -> dict[str, Any]:
        """The attributes of a step's span."""
        step, edges = recorded.entry, recorded.edges or ()
        targets: list[str] = []
        attributes = {
            "wavetrail.run.id": self._run_id,
            "wavetrail.trace_id": self._trace_id,
            "wavetrail.node": step["node"],
            "wavetrail.wave": step["wave"],
            "wavetrail.lap": step["lap"],
            "wavetrail.attempts": step["attempts"],
            "wavetrail.state.changed": recorded.changed,
            "wavetrail.next": targets,
        }
        is_particular = not _PARTICULAR_PARTS.isdisjoint(step)
        for edge in edges:
            is_particular |= edge.get("kind") == "route"
            if edge["target"]:
                targets.append(edge["target"])
        if is_particular:
            attributes |= {f"wavetrail.{name}": fact for name, fact in particulars(step, edges).items()}
        attributes["wavetrail.state.diff"], cut = outgoing(recorded.patch, with_values=self._with_values)
        if cut:
            attributes["wavetrail.state.cut"] = True
        if step["status"] != "ok":
            attributes["wavetrail.status"] = step["status"]
        rest: dict[str, Any] = {"at": recorded.position, "edges": step.get("edges", ())}
        if recorded.scope:
            rest["in"] = recorded.scope
        if inside := recorded.inside:
            opening = outgoing(orjson.dumps(inside["opening"]), with_values=self._with_values)[0]
            rest["inside"] = inside | {"opening": orjson.Fragment(opening)}
        for name in _PLAIN_PARTS:
            if part := step[name]:
                rest[name] = part
        if not _RARE_PARTS.isdisjoint(step):
            rest |= self._rare_parts(step, len(recorded.failed_ns))
        attributes["wavetrail.step"] = orjson.dumps(rest).decode()
        return attributes

    def _rare_parts(self, step: Json, events: int) -> dict[str, Any]:
        """The parts of `wavetrail.step` that few steps have. The last `events` errors are span events instead."""
        errors, spans = step.get("errors", []), step.get("spans", [])
        untraced = [
            {part: fact for part, fact in span.items() if fact is not None and part not in PAYLOAD_PARTS}
            | {"attributes": self._fields(span["attributes"]), "error": span.get("error") and self._text(span["error"])}
            for span in spans
            if not span.get("traced", True)
        ]
        parts = {name: step.get(name) for name in ("sets", "last", "stopped", "answered", "after_stall", "preset")} | {
            "update": None if step.get("update") is None else self._fields(step["update"]),
            "errors": [self._exception(error) for error in errors[: len(errors) - events]],
            "spans": untraced,
            "traced": len(spans) - len(untraced),
        }
        moved = {"item_id": step["item_id"]} if "item_id" in step else {}
        return {name: part for name, part in parts.items() if part} | moved

    def close_run(self, span: Span, summary: Json, body: Json, end_ns: int) -> None:
        """Fill in the run's span, and end it."""
        if span.is_recording():
            loops = [{key: loop.get(key) for key in ("head", "laps", "reason")} for loop in body["loops"]]
            span.set_attributes(
                {
                    "wavetrail.run.id": self._run_id,
                    "wavetrail.trace_id": self._trace_id,
                    "gen_ai.operation.name": "invoke_workflow",
                    "gen_ai.workflow.name": summary["name"],
                    "wavetrail.source": summary["source"],
                    "wavetrail.status": summary["status"],
                    "wavetrail.graph": orjson.dumps(body["graph"]).decode(),
                    "wavetrail.loops": orjson.dumps(loops).decode(),
                    "wavetrail.input": _truncated(_as_patch(body["input"]), self._with_values, MAX_INPUT_BYTES)[0],
                    "wavetrail.run": orjson.dumps(self._rest_of_run(summary, body)).decode(),
                }
            )
            if summary["tags"] and self._with_values:
                span.set_attribute("wavetrail.tags", orjson.dumps(summary["tags"]).decode())
            if self._with_values:
                span.set_attributes({name: summary[part] for name, part in WHOSE_RUN.items() if summary.get(part)})
            if body["error"]:
                span.add_event("exception", self._exception(body["error"]), end_ns)
                self._mark_failed(span, body["error"])
        span.end(end_ns)

    def _rest_of_run(self, summary: Json, body: Json) -> dict[str, Any]:
        """The JSON of the `wavetrail.run` attribute."""
        questions = {one["id"]: one["question"] for one in body.get("questions", ())}
        parent, state = body.get("parent"), body["state"]
        always = {name: summary[name] for name in ("step_count", "start_ns", "end_ns")} | {
            "span_id": body["span_id"],
            "changed": sorted(self.changed_fields),
            "state": {field: checksum(value) if self._with_values else None for field, value in state.items()},
        }
        sometimes = {
            "parent_span_id": body.get("parent_span_id"),
            "kept": self._kept,
            "loops": body["loops"],
            "failed_node": body["error"] and body["error"].get("node"),
            "questions": questions and self._fields(questions),
            "answers": body.get("answers") and self._fields(body["answers"]),
            "edits": [{**edit, "values": self._fields(edit["values"])} for edit in body.get("edits", ())],
            "parent": parent and {**parent, "edit": self._fields(parent["edit"])},
            "prices": stored_prices(summary),
            "late_edges": self.late_edges,
            "carried": self._carried,
        }
        return always | {name: part for name, part in sometimes.items() if part}

    def _fields(self, fields: Json) -> orjson.Fragment:
        return orjson.Fragment(_truncated(_as_patch(fields), self._with_values)[0])

    def _text(self, problem: str) -> str:
        """An error's text, or a placeholder if values are not captured, since the text may quote the state."""
        return problem if self._with_values else "error"

    def _exception(self, error: Json) -> dict[str, str]:
        event = {"exception.type": error["type"]}
        if self._with_values:
            event |= {"exception.message": error["message"], "exception.stacktrace": error["traceback"]}
        return event

    def _mark_failed(self, span: Span, error: Json) -> None:
        span.set_attribute("error.type", error["type"])
        span.set_status(StatusCode.ERROR, self._exception(error).get("exception.message") or error["type"])


def outgoing(patch: bytes, *, with_values: bool) -> tuple[str, bool]:
    """A patch as it may leave the process, and whether it was cut to fit."""
    if with_values and len(patch) <= MAX_DIFF_BYTES:
        return patch.decode(), False
    return _truncated(orjson.loads(patch), with_values)


def _truncated(patch: list[Any], with_values: bool, limit: int = MAX_DIFF_BYTES) -> tuple[str, bool]:
    if not with_values:
        patch = [{"op": op["op"], "path": op["path"]} for op in patch]
    text = orjson.dumps(patch)
    return (text.decode(), False) if len(text) <= limit else (_cut([*patch], len(text), limit), True)


def particulars(step: Json, edges: Sequence[Json]) -> dict[str, Any]:
    """The facts that only some steps have, under the names that spans and log events share. None is a user's value."""
    found = {name: step[name] for name in ("queued_ns", "degraded", "ahead") if step.get(name)}
    if step.get("item") is not None:
        found["item"] = step["item"]
    if routes := [edge.get("label", "") for edge in edges if edge.get("kind") == "route"]:
        found["route"] = routes
    if step.get("preset"):
        found["preset"] = [*step["preset"]]
    return found


def checksum(value: Any) -> int:
    """A field's checksum, by which the importer tells whether the diffs that it got add up to the last value."""
    return zlib.crc32(orjson.dumps(value))


def _fields_changed(steps: Iterable[Json]) -> Iterable[str]:
    for step in steps:
        yield from patches.fields(step.get("patch", ()))
        yield from _fields_changed(step.get("steps", ()))


def _as_patch(fields: Json) -> list[Any]:
    return [{"op": "add", "path": patches.pointer(key), "value": value} for key, value in fields.items()]


def _cut(patch: list[Any], size: int, limit: int) -> str:
    """Cut a patch to `limit` bytes: shorten its largest values, and then count in a last operation those left out."""
    values = [orjson.dumps(op.get("value")) for op in patch]
    room = limit - 100
    excess = size - room
    for at in sorted(range(len(patch)), key=lambda at: -len(values[at])):
        if excess <= 0 or len(values[at]) <= _LONGEST_CUT_VALUE:
            break
        whole = patch[at]
        text = patches.joined(whole["value"])
        start = text if isinstance(text, str) else values[at][:4000].decode(errors="ignore")
        patch[at] = whole | {"value": start[:_LONGEST_CUT_VALUE] + "…", "cut": True}
        excess -= len(values[at]) - len(orjson.dumps(patch[at]["value"])) - len(',"cut":true')
    for at, op in enumerate(patch):
        if (room := room - len(orjson.dumps(op)) - 1) < 0:
            patch[at:] = [{"op": "test", "path": "", "cut": True, "omitted": len(patch) - at}]
            break
    return orjson.dumps(patch).decode()
