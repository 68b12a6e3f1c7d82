"""The owner's side of a step: the `Executor` that hands it to a worker as an activity, and takes in its result.

A step's *ticket* is a hash of its position in the run, so every owner of the run gives it the same one. The ticket is
the step's span id, and names two blobs: its *order*, which has all that a worker needs to run it, and its result. So a
result finds its step even after the run has moved to another owner.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from opentelemetry.trace import get_current_span

from wavetrail.engine import threads
from wavetrail.engine.execution import ReadyRun
from wavetrail.engine.executors import AsyncioExecutor, Work
from wavetrail.engine.pending import Pending
from wavetrail.engine.run_step import failed
from wavetrail.engine.step import Step
from wavetrail.engine.tasks import Outcome
from wavetrail.errors import WavetrailError
from wavetrail.record.active import ActiveStep
from wavetrail.record.events import Event, Json, StepStarted
from wavetrail.temporal import step_result
from wavetrail.temporal.blobs import BlobCache, ReferenceWriter
from wavetrail.temporal.calls import StepCalls
from wavetrail.temporal.codec import Unpacker


class OwnersRecorder:
    """Wraps the run's Recorder: it gives steps their tickets as ids, and drops events once the run has moved."""

    flush_would_wait = False

    def __init__(self, ready: ReadyRun, token: str) -> None:
        recorder = self._recorder = ready.recorder
        self.id, self.trace_id, self.parent_id = recorder.id, recorder.trace_id, recorder.parent_id
        self.masker, self.warn = recorder.masker, recorder.warn
        self._token, self.is_handed_over = token, False
        unsettled = ready.pending.unsettled if ready.pending else ()
        self._earlier = {step.get("span_id"): step for step in _at_any_depth(unsettled)}
        """The steps that an earlier owner had begun, by ticket."""

    @property
    def is_stored(self) -> bool:
        return self._recorder.is_stored

    def start_step(self, event: StepStarted) -> ActiveStep:
        if event.id is None:
            item = event.facts.get("item_id", event.facts.get("item"))
            place = f"{self._token}{event.scope}/{event.wave}:{item}:{event.node!a}"
            event = event._replace(id=hashlib.sha256(place.encode()).hexdigest()[:16])
            if earlier := self._earlier.get(event.id):
                facts = event.facts.copy()
                facts.setdefault("start_ns", earlier["start_ns"])
                event = event._replace(facts=facts, was_sent="patch" in earlier)
        return self._recorder.start_step(event)

    def record(self, event: Event) -> None:
        if not self.is_handed_over:
            self._recorder.record(event)

    def flush(self) -> None:
        """Does nothing: no node starts before `RunAttempt.advance` has written the journal, off the event loop."""

    def hand_over(self) -> None:
        """Record nothing more."""
        self.is_handed_over = True
        self._recorder.tracing.abandon()


@dataclass(slots=True)
class WaitingStep:
    """A step whose result has yet to come from a worker."""

    step: Step
    executor: ActivityExecutor
    order: bytes | None
    """The step's order, or None once that has been stored."""
    may_have_run: bool
    """Whether an activity may have run the step before, so that a worker should look for its result first."""

    @property
    def node(self) -> str:
        return self.step.record.started.node


class RemoteSteps:
    """The steps of one run and its subgraphs that are with workers. It must be used on one event loop."""

    def __init__(
        self, ready: ReadyRun, blobs: BlobCache, unpacker: Unpacker, notify: Callable[[], None], *, taken_over: bool
    ) -> None:
        """`notify` is called when `waiting` or `given_up` has gained a step."""
        self.recorder = OwnersRecorder(ready, blobs.token)
        self.waiting: dict[str, WaitingStep] = {}
        """The steps whose results have yet to come, by ticket."""
        self.given_up: set[str] = set()
        """The tickets of cancelled steps, whose activities the workflow should cancel."""
        self.at_rest = asyncio.Event()
        """Set while the run can do nothing more until a worker sends a result."""
        self._busy = 1
        """How many runners and local steps can go on without a result. At first, the run's own runner can."""
        self._blobs, self._unpacker, self._notify, self._taken_over = blobs, unpacker, notify, taken_over
        self._pending = ready.pending or Pending()
        self._flags = int(get_current_span(ready.recorder.tracing.context).get_span_context().trace_flags)
        self._references = ReferenceWriter(self.recorder.masker)

    def count_busy(self, change: int) -> None:
        """Change the number of runners and local steps that can go on. At zero, the run is `at_rest`."""
        self._busy += change
        self.at_rest.clear() if self._busy else self.at_rest.set()

    def send(self, step: Step, executor: ActivityExecutor) -> None:
        """Offer a step to the workers. Raises `RuleError` if its state cannot be sent to another process."""
        self.waiting[step.record.id] = WaitingStep(step, executor, self._order(step), self._taken_over)
        self._notify()

    def deliver(self, ticket: str, result: bytes | WavetrailError) -> None:
        """Hand a step's result, or why it has none, to the runner that waits for it."""
        waiting = self.waiting.pop(ticket)
        try:
            if isinstance(result, WavetrailError):
                raise result
            outcome = step_result.read(result, waiting.step, self._unpacker)
        except WavetrailError as error:
            outcome = failed(waiting.step, error)
        waiting.executor.finish(waiting.step, outcome)

    async def give_up(self, executor: ActivityExecutor) -> None:
        """Have the workers cancel the steps of one graph, and record the calls that those have made."""
        if tickets := [ticket for ticket, each in self.waiting.items() if each.executor is executor]:
            for ticket in tickets:
                del self.waiting[ticket]
            self.given_up.update(tickets)
            self._notify()
        recorder = self.recorder
        for ticket in () if recorder.is_handed_over else tickets:
            calls = StepCalls(self._blobs, ticket, recorder.trace_id, recorder.masker)
            for call in await threads.awaited(calls.give_up):
                recorder.record(call)

    def _order(self, step: Step) -> bytes:
        """Encode all that `StepActivity` needs to run a step. Values are replaced by references to blobs."""
        refer, options, pending = self._references.reference, step.graph.run.options, self._pending
        path, item = [], None
        within: Step | None = step
        while within:
            task, attempt = within.task, within.attempt.number if within.attempt else 1
            path.append([task.planned.node.name, task.wave, task.lap, within.item and within.item[:2], attempt])
            if item is None and within.item:
                item = refer("its item", within.item.value)
            within = within.graph.parent
        own = step.address(attempts=True) if pending.results else ""
        inside = {at: [each.result, each.update] for at, each in pending.results.items() if at.startswith(own)}
        edited = step.graph.edits_in(step.task.wave) if inside else None
        edits = edited and [edited.before.values, [*edited.edits]]
        extras = [
            item or ["null"],
            refer("an answer", pending.answers),
            refer("a result", inside),
            refer("an edit", edits),
        ]
        order = {
            "path": path[::-1],
            "state": {field: refer(f"field {field!r}", value) for field, value in step.task.state.values.items()},
            "extras": extras,
            "secrets": [*self._references.secrets],
            "trace": [self.recorder.trace_id, self._flags],
            "options": {"max_waves": options.max_waves, "concurrency": options.concurrency},
            "parent_id": self.recorder.parent_id,
        }
        return json.dumps(order).encode()

    def take_orders(self) -> dict[str, bytes]:
        """The blobs of the new orders and of the values that they refer to, which the caller has to store."""
        blobs, self._references.unsent = self._references.unsent, {}
        for ticket, waiting in self.waiting.items():
            if waiting.order:
                self._blobs.cache(f"order-{ticket}", waiting.order)
                blobs[f"order-{ticket}"], waiting.order = waiting.order, None
        return blobs


class ActivityExecutor(AsyncioExecutor[Step]):
    """Runs nodes as Temporal activities. Subgraphs, and the conditions of fan-outs, stay with the owner."""

    def __init__(self, steps: RemoteSteps) -> None:
        super().__init__()
        self._steps = steps
        self._local: set[Step] = set()
        self._is_resting = False

    def can_inline(self, on_loop: bool) -> bool:
        return False

    def submit(self, step: Step, work: Work[Step]) -> None:
        planned = step.task.planned
        if step.outcome or planned.inside or (planned.node.each is not None and step.item is None):
            self._local.add(step)
            self._steps.count_busy(+1)
            return super().submit(step, work)
        try:
            self._steps.send(step, self)
        except WavetrailError as error:
            self.finish(step, failed(step, error))

    def finish(self, step: Step, outcome: Outcome) -> None:
        """Give the runner the outcome of a step that was sent to a worker."""
        self._report((step, outcome))

    async def cancel(self) -> None:
        await self._steps.give_up(self)
        await super().cancel()

    async def _wait_for_news(self, deadline: float | None) -> None:
        self._set_resting(True)
        try:
            await super()._wait_for_news(deadline)
        finally:
            self._set_resting(False)

    def _take_news(self, finished: tuple[Step, Outcome] | None) -> None:
        self._set_resting(False)
        if finished and finished[0] in self._local:
            self._local.remove(finished[0])
            self._steps.count_busy(-1)
        super()._take_news(finished)

    def _set_resting(self, is_resting: bool) -> None:
        if is_resting != self._is_resting:
            self._is_resting = is_resting
            self._steps.count_busy(-1 if is_resting else +1)


def _at_any_depth(steps: Iterable[Json]) -> Iterator[Json]:
    for step in steps:
        yield step
        yield from _at_any_depth(step.get("steps", ()))
