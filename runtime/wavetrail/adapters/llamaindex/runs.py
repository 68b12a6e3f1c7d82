"""Translate one run of a workflow into a `Watch`. A step follows the steps that emitted the events it was given."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from workflows.errors import WorkflowCancelledByUser
from workflows.events import Event, IdleReleasedEvent, StepFailedEvent, StopEvent
from workflows.runtime.control_loop.runner import _ControlLoopRunner
from workflows.runtime.types.results import (
    AddWaiter,
    DeleteCollectedEvent,
    RetryAttempt,
    StepWorkerFailed,
    StepWorkerResult,
    StepWorkerState,
)
from workflows.runtime.types.ticks import TickStepResult

from wavetrail.adapters.llamaindex.shape import shape_of
from wavetrail.adapters.llamaindex.state import LatestEvents, WatchedStore, data_of, event_fields
from wavetrail.adapters.llamaindex.work import EventOrigins, WorkItem, current_work, guard
from wavetrail.adapters.options import WatchOptions
from wavetrail.adapters.watch import Watch
from wavetrail.adapters.watched_graph import CANCELLATIONS, WatchedStep
from wavetrail.state.values import copy


class WorkflowRun:
    """One watched run of a workflow. All its methods are called on the workflow's event loop."""

    @classmethod
    async def start(cls, runner: _ControlLoopRunner, event: Event | None, options: WatchOptions) -> WorkflowRun:
        """Begin the record. There is no start `event` when a saved context is resumed."""
        own = runner.adapter.get_state_store()
        assert own is not None, "its runtime has no state store"
        store = WatchedStore(own)
        return cls(runner, event, options, store, await store.fields())

    def __init__(
        self,
        runner: _ControlLoopRunner,
        start: Event | None,
        options: WatchOptions,
        store: WatchedStore,
        stored: dict[str, Any],
    ) -> None:
        self._runner, self._start, self._detectors = runner, start, options.detectors
        self._store, self._stored = store, stored
        self._events, self._sent = LatestEvents(), EventOrigins()
        self._open: dict[tuple[str, str | None], WorkItem] = {}
        self._calls: dict[str | None, StepWorkerState] = {}
        self._ended: list[WatchedStep] = []
        self._empty_fan_out: list[WatchedStep] = []
        self._judged: set[tuple[str, int]] = set()
        self._last_wave = 0

        self._events.add([] if start is None else [start], 0)
        workflow = runner.workflow
        name = options.name or workflow._workflow_name or type(workflow).__name__
        state = stored | self._events.fields()
        attributes = {name: value for name, value in vars(workflow).items() if not name.startswith("_")}
        self._watch = Watch(name, "llamaindex", state, shape_of(workflow), options.tags, attributes)
        store.attach()

    async def call(
        self, state: StepWorkerState, event: Event, bound: Mapping[str, Event] | None, retry: RetryAttempt
    ) -> StopEvent | None:
        """Note that a step is about to be called. If this returns an event, the run is to end with it instead."""
        node = state.step_name
        work = self._open.get((node, state.work_item_id))
        if work is None:
            batch = state.collection_release_payload
            given = batch.events if batch else [*bound.values()] if bound else [event]
            after, outside = self._causes(given)
            wave = self._wave(state, event, after)
            if self._detectors and (last := await self._stalled(node, after, wave, given)) is not None:
                return StopEvent(result=last)
            work = WorkItem(self._watch.begin(node, after, wave=wave), event, self._sent, outside)
            self._open[node, state.work_item_id] = work
            self._last_wave = max(self._last_wave, wave)
        self._calls[state.invocation_id] = state
        work.waiting = None
        work.step.facts["attempts"] = work.step.told.attempt = retry.retry_number + 1
        work.step.active.make_current()
        current_work.set(work)
        return None

    def _causes(self, given: Sequence[Event]) -> tuple[list[WatchedStep], list[Event]]:
        """The steps that led to these events, and those of the events that came from outside."""
        sent = self._sent
        after, outside = self._emitters(given) if given else [*self._empty_fan_out], []
        for event in given:
            if isinstance(event, StepFailedEvent):
                after += filter(None, [self._watch.step_that_raised(event.exception)])
            elif event is not self._start and id(event) not in sent.origins:
                outside.append(event)
                after += sent.askers(event)
        return [*dict.fromkeys(after)], outside

    def _emitters(self, events: Iterable[Event]) -> list[WatchedStep]:
        origins = self._sent.origins
        return [*dict.fromkeys(origins[id(event)].work.step for event in events if id(event) in origins)]

    def _wave(self, state: StepWorkerState, event: Event, after: Sequence[WatchedStep]) -> int:
        if not after:
            return 1 if event is self._start else self._last_wave + 1
        collected = self._emitters(each for buffer in state.collected_events.values() for each in buffer)
        return max(step.wave for step in (*after, *collected)) + 1

    async def _stalled(
        self, node: str, after: Sequence[WatchedStep], wave: int, given: Sequence[Event]
    ) -> dict[str, Any] | None:
        """The last state, if this step would begin a lap that the detectors do not allow."""
        if (node, wave) in self._judged:  # The items of a fan-out are one lap.
            return None
        self._judged.add((node, wave))
        state = await self._store.fields() | self._events.fields()
        for event in given:  # It is not in the state yet if it came from outside, or its sender is still running.
            origin = self._sent.origins.get(id(event))
            if not isinstance(event, StepFailedEvent) and (origin is None or origin.work in self._open.values()):
                state |= event_fields(event)
        return copy(state) if self._watch.verdict(node, after, state, self._detectors, wave=wave) else None

    async def returned(self, tick: TickStepResult) -> None:
        """Take the results of a call, and end its step unless LlamaIndex will call it again."""
        state = self._calls.pop(tick.invocation_id, None)
        if state is None:
            return
        key = state.step_name, state.work_item_id
        work, error = self._open[key], None
        for result in tick.result:
            if isinstance(result, StepWorkerFailed):
                error = result.exception
                if result.retry_decision and result.retry_decision.delay is not None:
                    work.step.attempt_failed(error)
                    return
            elif isinstance(result, AddWaiter):
                asked = result.waiter_event
                work.waiting = {"waiting_for": result.event_type.__name__} | (data_of(asked) if asked else {})
                return
        broker = self._runner.state
        going = broker.workers[tick.step_id].in_progress
        if broker.is_running and any(call.work_item_id == state.work_item_id for call in going):
            return  # The events that it collects changed while it ran, so it is called again.
        self._take_results(work, state, tick.result)
        del self._open[key]
        await self._look_at_store(work)
        self._end(work, error=error)
        if not work.counts:  # It leads nowhere, so its span need not wait for its edges.
            work.step.record_edges()

    def _take_results(self, work: WorkItem, state: StepWorkerState, results: Iterable[object]) -> None:
        for waiter in state.collected_waiters:
            if waiter.work_item_id == state.work_item_id and (answer := waiter.resolved_event) is not None:
                self._sent.questions = [each for each in self._sent.questions if each[0] is not work]
                if id(answer) not in self._sent.origins:
                    work.events.append(answer)
        for result in results:
            if isinstance(result, DeleteCollectedEvent):
                work.step.follow(self._emitters(state.collected_events.get(result.event_id, ())))
            elif isinstance(result, StepWorkerResult) and result.result is not None:
                work.emit(result.result)
            elif isinstance(result, StepWorkerResult) and result.fanned_out:
                self._empty_fan_out = [work.step]

    async def _look_at_store(self, work: WorkItem) -> None:
        """Read the store as a step ends. Fields that only other running steps wrote are left for those steps."""
        theirs = {field for other in self._open.values() for field in other.written} - work.written
        now = {field: value for field, value in (await self._store.fields()).items() if field not in theirs}
        self._stored = now | {field: value for field, value in self._stored.items() if field in theirs}

    def _end(self, work: WorkItem, *, error: BaseException | None = None, paused: bool = False) -> None:
        step = work.step
        self._events.add(work.events, step.wave)
        carried = self._events.fields()
        step.graph.mark_merged([*carried, *self._store.merged])  # Events are queued, so none overwrites another.
        if (origin := self._sent.origins.get(id(work.trigger))) and origin.item is not None:
            step.facts["item"] = origin.item
        if any(issubclass(cls, StopEvent) for cls in work.counts):
            step.take_edge(None)
        work.record_streams()
        step.end(self._stored | carried, error=error, paused=paused)
        self._ended.append(step)

    async def finish(self, outcome: StopEvent | BaseException) -> None:
        """End the run. One that is cancelled while it only waits for a person is paused: its context may be saved."""
        error = outcome if isinstance(outcome, BaseException) else None
        questions = None
        if isinstance(outcome, WorkflowCancelledByUser | IdleReleasedEvent):
            error = asyncio.CancelledError()
        with guard:
            self._store.detach()
            if isinstance(error, CANCELLATIONS) and (questions := self._questions()):
                error = None
            while self._open:
                work = self._open.pop(next(iter(self._open)))
                await self._look_at_store(work)
                self._end(work, error=None if questions else asyncio.CancelledError(), paused=bool(questions))
            for step in self._ended:  # Or those that were cut short would be taken to have reached the end.
                step.record_edges()
        with guard:
            self._watch.finish(error, questions=questions)

    def _questions(self) -> dict[str, Any] | None:
        """The run's open questions, or None if it has none or some step is still working."""
        if not all(work.waiting for work in self._open.values()):
            return None
        asked = [(work, data_of(event)) for work, event in self._sent.questions if not work.waiting]
        asked += [(work, work.waiting) for work in self._open.values() if work.waiting]
        return {f"{work.step.node}:{at}": question for at, (work, question) in enumerate(asked, 1)} or None
