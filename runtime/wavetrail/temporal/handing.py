"""The owner's side of a step: write its order, and wait for its result.

A step's ticket follows from its address, so every owner of a run gives it the same one. It names the step's order
and its result, and is its span's id. That is how a result finds its step after the run has changed hands.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN

from wavetrail.engine.addresses import ItemId
from wavetrail.engine.execution import Beginning
from wavetrail.engine.frames import Frame
from wavetrail.engine.pending import Kept, address
from wavetrail.engine.scheduler import Task
from wavetrail.engine.steps import Step
from wavetrail.otel.steps import StepRecord
from wavetrail.temporal import results, tape, tracing
from wavetrail.temporal.packing import Json, Unpacker
from wavetrail.temporal.shipping import Shelf, Shipper


@dataclass(slots=True)
class Handed:
    node: str
    result: asyncio.Future[bytes]
    order: bytes | None
    """Until it has been stored."""
    may_have_run: bool


class Handing:
    """An `engine.elsewhere.Workers`. It is used on one event loop."""

    def __init__(
        self, beginning: Beginning, shelf: Shelf, unpacker: Unpacker, tell: Callable[[], None], *, taken_over: bool
    ) -> None:
        """`tell` is called when `waiting` or `given_up` has gained a step."""
        self.has_left, self.spent = False, 0.0
        self.waiting: dict[str, Handed] = {}
        """By ticket."""
        self.given_up: set[str] = set()
        self._shelf, self._unpacker, self._tell, self._taken_over = shelf, unpacker, tell, taken_over
        self._recorder, self._owned, self._kept = beginning.recorder, beginning.owned, beginning.kept or Kept()
        self._out = beginning.recorder.top.out
        self._flags = int(self._out.spans.span.get_span_context().trace_flags)
        self._shipper = Shipper(self._out.masker)
        self._earlier = {step.get("span_id"): step for step in _at_any_depth(self._kept.unsettled)}
        self._records: WeakSet[StepRecord] = WeakSet()

    def recorder_of(self, frame: Frame, task: Task, item: ItemId) -> Callable[..., StepRecord]:
        def begin(*planned: Any, **parts: Any) -> StepRecord:
            if "span_id" in parts:
                return frame.level.begin(*planned, **parts)
            where = address(frame.parent, task, item, attempts=True)
            ticket = hashlib.sha256(f"{self._shelf.token}{where}".encode()).hexdigest()[:16]
            is_reused, earlier = "start_ns" in parts, self._earlier.get(ticket, {})
            if earlier:
                parts.setdefault("start_ns", earlier["start_ns"])
            self._records.add(record := frame.level.begin(*planned, span_id=ticket, **parts))
            if is_reused or task.planned.inside or (task.planned.node.each is not None and item is None):
                self._open_span(record, frame)
            return record

        return begin

    def _open_span(self, record: StepRecord, frame: Frame) -> None:
        """Unless an earlier owner has sent it."""
        if not self.has_left and "patch" not in self._earlier.get(record.span_id, ()):
            tracing.open_span(record, self._below(frame), self._flags)

    def _below(self, frame: Frame) -> Context:
        return frame.parent.record.otel_context() if frame.parent else self._out.spans.context

    async def run(self, step: Step) -> None:
        ticket, result = step.record.span_id, asyncio.get_running_loop().create_future()
        try:
            self.waiting[ticket] = Handed(step.record.entry["node"], result, self._order(step), self._taken_over)
            self._tell()
            notes = results.read(await result, step, self._unpacker)
        except asyncio.CancelledError:
            self.waiting.pop(ticket, None)
            self.given_up.add(ticket)
            self._tell()
            raise
        finally:
            self._open_span(step.record, step.frame)  # Only now is it known when the step began.
        tape.play(notes, step, self._unpacker, self._flags)

    def _order(self, step: Step) -> bytes:
        """What `performing` needs."""
        ship, options, kept = self._shipper.reference, step.frame.run.options, self._kept
        path, item, within = [], None, step
        while True:
            task = within.task
            path.append([task.planned.node.name, task.wave, task.lap, within.index, within.attempt, within.item_id])
            if item is None and within.index is not None:
                item = ship("its item", within.item)
            if within.frame.parent is None:
                break
            within = within.frame.parent
        own = address(step.frame.parent, step.task, step.item_id, attempts=True) if kept.finished else ""
        inside = {where: [each.result, each.update] for where, each in kept.finished.items() if where.startswith(own)}
        edited = step.frame.edits_in(step.task.wave) if inside else None
        edits = edited and [
            edited.before.values,
            [[e.number, e.values, e.overrules, e.subgraphs] for e in edited.edits],
        ]
        order = {
            "path": path[::-1],
            "state": {field: ship(f"field {field!r}", value) for field, value in step.task.state.values.items()},
            "extras": [
                item or ["null"],
                ship("an answer", kept.answers),
                ship("a result", inside),
                ship("an edit", edits),
            ],
            "secrets": [*self._shipper.secrets],
            "trace": [step.record.trace_id, self._flags],
            "options": {"max_waves": options.max_waves, "concurrency": options.concurrency},
            "parent_id": self._recorder.summary.get("parent_id"),
        }
        return json.dumps(order).encode()

    def store_orders(self, also: dict[str, bytes]) -> None:
        parcels, self._shipper.unsent = self._shipper.unsent | also, {}
        for ticket, handed in self.waiting.items():
            if handed.order:
                self._shelf.keep_at_hand(f"order-{ticket}", handed.order)
                parcels[f"order-{ticket}"], handed.order = handed.order, None
        if parcels:
            self._shelf.put(parcels)

    def leave(self) -> None:
        """Let go of the run as it stands. The steps that have not ended are the next owner's to record and to send."""
        self.has_left = True
        self._out.log = self._out.metrics = None
        for record in self._records:
            record.span = INVALID_SPAN
        self._out.spans.span.end(time.time_ns())
        if self._owned:
            self._owned.abandon()


def _at_any_depth(steps: Iterable[Json]) -> Iterator[Json]:
    for step in steps:
        yield step
        yield from _at_any_depth(step.get("steps", ()))
