"""The spans of a run and of its steps.

With no tracer provider, or a disabled one, spans record nothing but still have ids of their own, because the
record and the logs go by those.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Final

import orjson
from opentelemetry import context, trace
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, StatusCode, TraceFlags

from wavetrail.telemetry.chance import give_own_ids
from wavetrail.telemetry.provider import run_ended, tracer_provider
from wavetrail.telemetry.scope import SCOPE

MAX_DIFF_BYTES: Final = 16_384

_LONGEST_CUT_VALUE = 400


@lru_cache(maxsize=4)
def _tracer(provider: trace.TracerProvider) -> trace.Tracer:
    if hasattr(provider, "add_span_processor"):
        from wavetrail.telemetry.inner import InnerSpans

        provider.add_span_processor(InnerSpans())
    tracer = provider.get_tracer(SCOPE)
    give_own_ids(tracer)
    return tracer


def _random_id(size: int) -> int:
    return int.from_bytes(os.urandom(size)) or 1


class RunSpans:
    """The span of a run, which opens below whatever span is current, and the means to open its steps'."""

    def __init__(self, name: str, run_id: str, source: str, start_ns: int, *, with_values: bool) -> None:
        self._with_values = with_values
        provider = tracer_provider()
        self._tracer = None if provider is None else _tracer(provider)
        outer = trace.get_current_span().get_span_context()
        self.span: Span = trace.INVALID_SPAN
        if self._tracer is not None:
            self.span = self._tracer.start_span(f"invoke_workflow {name}", start_time=start_ns)
        if self.span.get_span_context().span_id in (0, outer.span_id):
            self._tracer = None
            self.span = _silent_span(outer)
        ids = self.span.get_span_context()
        self.trace_id, self.span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
        self.parent_span_id = f"{outer.span_id:016x}" if outer.is_valid else None
        self.context = trace.set_span_in_context(self.span)
        self._identity = {"wavetrail.run.id": run_id, "wavetrail.trace_id": self.trace_id}
        self._about = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": name,
            "wavetrail.source": source,
        }

    def open_step(self, node: str, parent: context.Context, start_ns: int) -> Span:
        if self._tracer is None:
            return _silent_span(self.span.get_span_context())
        return self._tracer.start_span(node, parent, start_time=start_ns)

    def close_step(
        self,
        span: Span,
        step: Mapping[str, Any],
        diff: bytes,
        changed: Sequence[str],
        edges: Sequence[Mapping[str, Any]],
        failed_ns: Sequence[int],
    ) -> None:
        """`edges` are those that it took, and `failed_ns` has the time of each of its errors."""
        if span.is_recording():
            attributes = {
                **self._identity,
                "wavetrail.node": step["node"],
                "wavetrail.wave": step["wave"],
                "wavetrail.lap": step["lap"],
                "wavetrail.attempts": step["attempts"],
                "wavetrail.state.changed": changed,
                "wavetrail.next": [edge["target"] for edge in edges if edge["target"]],
            }
            for name, fact in particulars(step, edges).items():
                attributes[f"wavetrail.{name}"] = fact
            attributes["wavetrail.state.diff"], cut = self.outgoing(diff)
            if cut:
                attributes["wavetrail.state.cut"] = True
            if step["status"] != "ok":
                attributes["wavetrail.status"] = step["status"]
            span.set_attributes(attributes)
            for attempt, (error, at) in enumerate(
                zip(step.get("errors", ())[-len(failed_ns) :], failed_ns, strict=False), 1
            ):
                # An error beyond the attempts is the fallback's, or a condition's.
                numbered = {"wavetrail.attempt": attempt} if attempt <= step["attempts"] else {}
                span.add_event("exception", {**self._exception(error), **numbered}, min(at, step["end_ns"]))
            if step["status"] == "error":
                self._mark_failed(span, step["errors"][-1])
        span.end(step["end_ns"])

    def close(self, summary: Mapping[str, Any], body: Mapping[str, Any]) -> None:
        span = self.span
        if span.is_recording():
            loops = [{key: loop.get(key) for key in ("head", "laps", "reason")} for loop in body["loops"]]
            span.set_attributes(
                {
                    **self._identity,
                    **self._about,
                    "wavetrail.status": summary["status"],
                    "wavetrail.graph": orjson.dumps(body["graph"]).decode(),
                    "wavetrail.loops": orjson.dumps(loops).decode(),
                }
            )
            if summary["tags"] and self._with_values:
                span.set_attribute("wavetrail.tags", orjson.dumps(summary["tags"]).decode())
            if body["error"]:
                span.add_event("exception", self._exception(body["error"]), summary["end_ns"])
                self._mark_failed(span, body["error"])
        span.end(summary["end_ns"])
        run_ended()

    def outgoing(self, diff: bytes) -> tuple[str, bool]:
        """A patch as it may leave the process, and whether it was cut to fit."""
        if not self._with_values:
            diff = orjson.dumps([{"op": op["op"], "path": op["path"]} for op in orjson.loads(diff)])
        return (diff.decode(), False) if len(diff) <= MAX_DIFF_BYTES else (_cut(diff), True)

    def _exception(self, error: Mapping[str, Any]) -> dict[str, str]:
        # An error's text may quote the state, so it counts as a value.
        event = {"exception.type": error["type"]}
        if self._with_values:
            event |= {"exception.message": error["message"], "exception.stacktrace": error["traceback"]}
        return event

    def _mark_failed(self, span: Span, error: Mapping[str, Any]) -> None:
        span.set_attribute("error.type", error["type"])
        span.set_status(StatusCode.ERROR, self._exception(error).get("exception.message") or error["type"])


def particulars(step: Mapping[str, Any], edges: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What only some steps have, under the names that spans and log events share. None of it is a user's value."""
    found = {name: step[name] for name in ("queued_ns", "degraded", "ahead") if step.get(name)}
    if step.get("item") is not None:
        found["item"] = step["item"]
    if routes := [edge.get("label", "") for edge in edges if edge.get("kind") == "route"]:
        found["route"] = routes
    if "preset" in step:
        found["preset"] = [*step["preset"]]
    return found


def _silent_span(parent: SpanContext) -> Span:
    if not parent.is_valid:
        return NonRecordingSpan(SpanContext(_random_id(16), _random_id(8), False, TraceFlags(TraceFlags.SAMPLED)))
    return NonRecordingSpan(SpanContext(parent.trace_id, _random_id(8), False, parent.trace_flags, parent.trace_state))


def _cut(diff: bytes) -> str:
    """The operations that fit. One that lost its value has `cut`, and a last one counts any left out."""
    patch = orjson.loads(diff)
    kept: list[dict[str, Any]] = []
    room = MAX_DIFF_BYTES - 100
    for op in patch:
        if len(value := orjson.dumps(op.get("value"))) > _LONGEST_CUT_VALUE:
            start = op["value"] if isinstance(op["value"], str) else value[:4000].decode(errors="ignore")
            op = op | {"value": start[:_LONGEST_CUT_VALUE] + "…", "cut": True}
        if (room := room - len(orjson.dumps(op)) - 1) < 0:
            kept.append({"op": "test", "path": "", "cut": True, "omitted": len(patch) - len(kept)})
            break
        kept.append(op)
    return orjson.dumps(kept).decode()
