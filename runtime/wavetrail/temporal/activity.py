"""A worker's side of a step: build the engine's own `Step` from its order, run it, and store its result."""

from __future__ import annotations

import json
import time
from contextvars import Context
from typing import Any

from wavetrail import settings
from wavetrail.engine.edits import EditedWave
from wavetrail.engine.executors import ThreadExecutor, complete
from wavetrail.engine.options import Options
from wavetrail.engine.pending import Pending, PendingResult
from wavetrail.engine.run_step import run_step
from wavetrail.engine.step import Attempt, GraphContext, Item, RunContext, Step
from wavetrail.engine.subgraphs import run_subgraph
from wavetrail.engine.tasks import Outcome, Task
from wavetrail.graph.policies import Slots
from wavetrail.otel.spans import collect_inner_spans
from wavetrail.otel.trace_secrets import secrets_of
from wavetrail.record.events import Json, StepStarted
from wavetrail.record.masking import Masker
from wavetrail.state.state import State
from wavetrail.temporal import step_result
from wavetrail.temporal.blobs import BlobCache
from wavetrail.temporal.buffer import EventBuffer
from wavetrail.temporal.calls import StepCalls
from wavetrail.temporal.catalog import ServedGraph


class StepActivity:
    """One Temporal attempt at a step's activity. The node's own retries all happen inside one such attempt."""

    def __init__(self, served: ServedGraph, blobs: BlobCache, ticket: str, context: Any) -> None:
        self._served, self._blobs, self._ticket, self._context = served, blobs, ticket, context
        self._executor: ThreadExecutor[Step] = ThreadExecutor()
        self._step: Step | None = None
        self._is_cancelled = False

    def run(self, *, may_have_run: bool) -> bytes | None:
        """Run the step on this thread, and return its encoded result.

        Returns None if the step was cancelled, or if an earlier attempt has stored its result. That result is only
        looked for if the step `may_have_run`.
        """
        blobs, order, result = self._blobs, f"order-{self._ticket}", f"result-{self._ticket}"
        found = blobs.take([order, result] if may_have_run else [order])
        if result in found:
            return None
        if order not in found:
            raise blobs.missing()
        step, buffer = self._prepare(json.loads(found[order]))
        if may_have_run:
            buffer.events += buffer.calls.stored()
        self._step, start_ns = step, time.time_ns()
        finished: tuple[Step, Outcome] | None = None
        # The node's own spans are masked with the trace's secrets, for as long as this reference keeps those alive.
        known = secrets_of(int(buffer.trace_id, 16))
        known.add(buffer.masker)
        if not self._is_cancelled:
            step.choose_place(may_use_callers_thread=True)
            if self._executor.can_inline(step.on_loop):
                finished = step, complete(self._executor.run_inline(step, run_step))
            else:
                self._executor.submit(step, run_step)
                finished = complete(self._executor.next_finished(None))
        if self._is_cancelled or finished is None:
            complete(self._executor.cancel())
            return None
        outcome = finished[1]
        outcome.facts["start_ns"] = start_ns
        step.record.end_open_calls()
        buffer.calls.has_result_gone = True
        return step_result.write(step, outcome, buffer)

    def store(self, result: bytes) -> None:
        """Store the step's result for the run's owner to read."""
        self._blobs.put({f"result-{self._ticket}": result})
        self._blobs.cache(f"result-{self._ticket}", result)

    def run_and_store(self, *, may_have_run: bool) -> None:
        if result := self.run(may_have_run=may_have_run):
            self.store(result)

    def cancel(self) -> None:
        """Cancel the step, from any thread. An async node is cancelled, and a sync one is left to finish unheard."""
        self._is_cancelled = True
        if self._step:
            self._step.cancel()
        self._executor.wake()

    def _prepare(self, order: Json) -> tuple[Step, EventBuffer]:
        """Build the `Step` that an order describes. In a subgraph, the steps around it are rebuilt too."""
        references = [*order["extras"], *order["state"].values()]
        item, answers, inside, edits, *values = self._blobs.values(references, self._served.unpacker)
        state = State(dict(zip(order["state"], values, strict=True)))
        masker = Masker(settings.current().mask)
        masker.seek(order["secrets"], always=True)
        masker.learn_from(self._context)
        collect_inner_spans()
        trace_id, flags = order["trace"]
        calls = StepCalls(self._blobs, self._ticket, trace_id, masker)
        buffer = EventBuffer(self._blobs.run_id, order["parent_id"], trace_id, flags, masker, calls)

        options = Options(context=self._context, **order["options"])
        pending = Pending({address: PendingResult(*each) for address, each in inside.items()}, answers=answers)
        run = RunContext(buffer, options, Slots(options.concurrency), run_subgraph, pending)
        plan, reducers, step = self._served.plan, dict[str, Any](), None
        for depth, (node, wave, lap, position_and_id, attempt) in enumerate(order["path"]):  # Outermost first.
            reducers, planned = reducers | plan.reducers, plan.nodes[node]
            graph = GraphContext(run, plan, reducers, parent=step, caller=step, depth=depth)
            record = buffer.started_elsewhere(StepStarted(graph.scope, node, wave, lap, ()), self._ticket)
            own_item = position_and_id and Item(position_and_id[0], position_and_id[1], item)
            step = Step(Task(planned, wave, lap, state, {}), graph, own_item, record, [], Context())
            step.attempt, plan = Attempt(step, {}, attempt), planned.inside or plan
        assert step is not None
        if edits:
            step.graph.edited = EditedWave(step.task.wave, State(edits[0]), edits[1])
        return step, buffer
