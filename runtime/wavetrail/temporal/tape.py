"""What a step tells its record on a worker is noted on a tape, which the run's owner plays into the real record.

So only the owner masks and writes. A graph that a node returns exists on that worker alone: it runs there, and its
steps are on the node's tape.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from opentelemetry import context as otel_context
from opentelemetry import trace

from wavetrail.engine.steps import Step
from wavetrail.engine.subgraphs import differences
from wavetrail.otel import logs
from wavetrail.otel.levels import Level
from wavetrail.otel.scope import OWNER_KEY
from wavetrail.record import exceptions
from wavetrail.record.masking import Masker
from wavetrail.state.writes import Change
from wavetrail.temporal import tracing
from wavetrail.temporal.packing import Json, Unpacker, pack_error


class Tape:
    def __init__(self, trace_id: str, flags: int, masker: Masker) -> None:
        self.trace_id, self.flags, self.masker = trace_id, flags, masker
        self.notes: list[list[Any]] = []
        """Each is what happened, the span id of the step that it happened to or in, and its details."""


class TapedRecord:
    """Stands in for a `StepRecord`."""

    def __init__(self, tape: Tape, entry: Json) -> None:
        self._tape, self.entry = tape, entry
        self.span_id, self.trace_id, self.masker = entry["span_id"], tape.trace_id, tape.masker

    def note(self, what: str, *details: Any) -> None:
        self._tape.notes.append([what, self.span_id, *details])

    def make_current(self) -> None:
        span = tracing.stand_in(self.trace_id, self.span_id, self._tape.flags)
        otel_context.attach(trace.set_span_in_context(span, otel_context.Context({OWNER_KEY: self})))
        logs.bind({"trace_id": self.trace_id} | {name: self.entry[name] for name in ("span_id", "node", "wave")})

    def add_span(self, span: Json) -> None:
        if span["error"]:
            self.masker.learn_environment()
        self.note("span", span)

    def attempt_failed(self, error: BaseException) -> None:
        self.masker.learn_environment()
        self.note("failed", pack_error(error))

    def open(self, shape: Json, changes: Iterable[Change] = (), *, declared: bool = False) -> TapedLevel:
        self.note("open", shape, [[*change] for change in changes], declared)
        return TapedLevel(self._tape, self)

    def hold(self, update: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        self.note("hold", dict(self.entry), update, parts)

    def keep_update(self, update: Mapping[str, Any]) -> None:
        self.note("update", update)

    def end(self, status: str, changes: Iterable[Change], *, end_ns: int | None, **lists: Iterable[Any]) -> None:
        parts = {name: [*each] for name, each in lists.items()} | {"end_ns": end_ns or time.time_ns()}
        self.note("end", dict(self.entry), status, [[*change] for change in changes], parts)


class TapedLevel:
    """Stands in for a `Level`."""

    def __init__(self, tape: Tape, of: TapedRecord) -> None:
        self._tape, self._of = tape, of
        self.out = SimpleNamespace(lock=threading.RLock())

    def begin(self, node: str, wave: int, lap: int, *, after: Sequence[int], **parts: Any) -> TapedRecord:
        entry = {"node": node, "wave": wave, "span_id": os.urandom(8).hex(), "start_ns": time.time_ns(), **parts}
        self._of.note("begin", dict(entry), lap, [*after], "span_id" in parts)
        return TapedRecord(self._tape, entry)

    def lap(self, *news: Any) -> None:
        self._of.note("lap", *news)

    def end_loop(self, *news: Any) -> None:
        self._of.note("end_loop", *news)


def play(notes: list[list[Any]], step: Step, unpacker: Unpacker, flags: int) -> None:
    records, levels = {step.record.span_id: step.record}, dict[str, Level]()
    for what, of, *details in notes:
        record = records[of]
        if what in ("hold", "end"):
            record.entry.pop("ahead", None)
            record.entry |= {k: v for k, v in details.pop(0).items() if k not in ("node", "errors", "spans")}
        match [what, *details]:
            case ["span", span]:
                record.add_span(span)
            case ["failed", error]:
                record.attempt_failed(unpacker.error(error))
                record.entry["errors"][-1]["traceback"] = exceptions.safe_text(error["told"], record.masker)
            case ["open", shape, changes, declared]:
                # The worker went by the state that the step saw, which the record may be behind or ahead of.
                own = differences(step.frame.recorded, step.task.state.values) if record is step.record else []
                by_field = {change.field: change for change in [*own, *map(Change._make, changes)]}
                levels[of] = record.open(shape, by_field.values(), declared=declared)
            case ["begin", entry, lap, after, had_span]:
                inner = records[entry["span_id"]] = levels[of].begin(lap=lap, after=after, **entry)
                if not had_span:
                    tracing.open_span(inner, record.otel_context(), flags)
            case ["lap", *news]:
                levels[of].lap(*news)
            case ["end_loop", *news]:
                levels[of].end_loop(*news)
            case ["hold", update, parts]:
                record.hold(update, parts)
            case ["update", update]:
                record.keep_update(update)
            case ["end", status, changes, parts]:
                record.end(status, map(Change._make, changes), **parts)
