"""A worker's side of a step: build the engine's own `Step` from its order, run it, and store its result."""

from __future__ import annotations

import json
import time
from contextvars import Context
from types import SimpleNamespace
from typing import Any, cast

from wavetrail import settings
from wavetrail.engine.edits import Edit, EditedWave
from wavetrail.engine.executors import SyncHost, complete
from wavetrail.engine.frames import Frame, Shared
from wavetrail.engine.options import Options
from wavetrail.engine.pending import Finished, Kept
from wavetrail.engine.scheduler import Outcome, Task
from wavetrail.engine.steps import Step
from wavetrail.engine.subgraphs import run_inside
from wavetrail.graph.policies import Slots
from wavetrail.otel.traces import secrets_of
from wavetrail.record.masking import Masker
from wavetrail.state.state import State
from wavetrail.temporal import results, tracing
from wavetrail.temporal.packing import Json
from wavetrail.temporal.serving import Served
from wavetrail.temporal.shipping import Shelf
from wavetrail.temporal.tape import Tape, TapedLevel, TapedRecord


class Performance:
    def __init__(self, served: Served, shelf: Shelf, ticket: str, context: Any) -> None:
        self._served, self._shelf, self._ticket, self._context = served, shelf, ticket, context
        self._host: SyncHost[Step] = SyncHost()
        self._step: Step | None = None
        self._cancelled = False

    def run(self, *, may_have_run: bool) -> bytes | None:
        """Blocks its thread, and gives the result. None if it has been cancelled, or has a stored result already."""
        shelf, order, result = self._shelf, f"order-{self._ticket}", f"result-{self._ticket}"
        found = shelf.take([order, result] if may_have_run else [order])
        if result in found:
            return None
        if order not in found:
            raise shelf.missing()
        step, tape = self._prepare(json.loads(found[order]))
        self._step = step
        known = secrets_of(int(tape.trace_id, 16))  # For as long as it is held, they are masked in the node's spans.
        known.add(tape.masker)
        if not self._cancelled:
            step.start(on_callers_thread=True)
            self._host.start(step, inline=True)
            complete(self._host.finished(None))
        if self._cancelled:
            complete(self._host.cancel())
            return None
        return results.write(step, tape)

    def store(self, result: bytes) -> None:
        self._shelf.put({f"result-{self._ticket}": result})
        self._shelf.keep_at_hand(f"result-{self._ticket}", result)

    def run_and_store(self, *, may_have_run: bool) -> None:
        if result := self.run(may_have_run=may_have_run):
            self.store(result)

    def cancel(self) -> None:
        """From any thread. An async node is cancelled, and a sync one is left behind."""
        self._cancelled = True
        if self._step:
            self._step.abandon()
        self._host.wake()

    def _prepare(self, order: Json) -> tuple[Step, Tape]:
        references = [*order["extras"], *order["state"].values()]
        item, answers, inside, edits, *values = self._shelf.values(references, self._served.unpacker)
        state = State(dict(zip(order["state"], values, strict=True)))
        masker = Masker(settings.current().mask)
        masker.seek(order["secrets"], always=True)
        masker.learn_from(self._context)
        tracing.collect_inner_spans()
        tape = Tape(order["trace"][0], order["trace"][1], masker)

        options = Options(context=self._context, **order["options"])
        recorder: Any = SimpleNamespace(
            id=self._shelf.run_id, is_kept=True, summary={"parent_id": order["parent_id"]}, flush=lambda: None
        )
        kept = Kept({where: Finished(*each) for where, each in inside.items()}, answers=answers)
        run = Shared(recorder, options, Slots(options.concurrency), None, run_inside, kept)
        plan, reducers, step = self._served.plan, dict[str, Any](), None
        for depth, (node, wave, lap, index, attempt, item_id) in enumerate(order["path"]):  # Outermost first.
            entry = {"node": node, "wave": wave, "span_id": self._ticket, "start_ns": time.time_ns()}
            record, reducers, planned = TapedRecord(tape, entry), reducers | plan.reducers, plan.nodes[node]
            frame = Frame(run, plan, cast(Any, TapedLevel(tape, record)), reducers, state.values, step, step, depth)
            task = Task(planned, wave, lap, state, {})
            step = Step(task, frame, cast(Any, record), [], None, Context(), Outcome(), set(), index, item, attempt)
            step.item_id = item_id
            plan = planned.inside or plan
        assert step is not None
        if edits:
            step.frame.edited = EditedWave(step.task.wave, State(edits[0]), [Edit(*each) for each in edits[1]])
        return step, tape
