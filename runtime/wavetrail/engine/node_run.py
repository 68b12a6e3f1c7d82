"""A node's run in one wave: one step, or for a fan-out, a step for each item and then the node's conditions."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from typing import Any

from wavetrail.engine.addresses import ItemId
from wavetrail.engine.node_call import items_of
from wavetrail.engine.pending import Pending
from wavetrail.engine.run_step import failed
from wavetrail.engine.step import GraphContext, Item, Step
from wavetrail.engine.tasks import Outcome, Paused, Task
from wavetrail.errors import RuleError
from wavetrail.graph.policies import Slots
from wavetrail.record.events import StepFacts, StepStarted
from wavetrail.state.writes import Write


class NodeRun:
    """Makes a task's steps as the dispatcher admits them, and takes their outcomes in."""

    # Most nodes have one step and no limit, so these keep the values that they have here.
    is_done = has_failed = has_paused = False
    running = 0
    unstarted = 1
    queued_since_ns = 0
    """When a limit began to keep the node's next step waiting, or 0."""
    not_before = 0.0
    """For a loop that polls, the time on the monotonic clock before which it must not start."""
    _items: Sequence[Any] = ()
    _ids: Sequence[ItemId] | None = None
    """The items' ids, if an edit has moved them from their positions."""

    def __init__(self, task: Task, graph: GraphContext, is_ahead: bool = False) -> None:
        """`is_ahead` says that the node starts before its wave."""
        self.task, self.is_ahead, self._graph = task, is_ahead, graph
        self.steps: list[Step] = []
        self.slots: list[Slots] = []
        """The slots that have been taken so far for the node's next step."""
        planned = task.planned
        if planned.heads and planned.heads.rules.poll_interval and task.lap > 1:
            self.not_before = time.monotonic() + planned.heads.rules.poll_interval
        if planned.node.each is not None:
            self._find_items(planned.node.each)

    def _find_items(self, each: str) -> None:
        with suppress(RuleError):  # Then it has one step with no item, which fails with that error.
            if (left := len(items := items_of(self.task)) - self.task.first_item) > 0:
                edited = self._graph.edits_in(self.task.wave)
                self._items, self._ids, self.unstarted = items, edited.item_ids(each) if edited else None, left

    @property
    def outcomes(self) -> list[Outcome] | None:
        """The outcomes of the node's steps, once they have all succeeded."""
        if not self.is_done or self.has_failed or self.has_paused:
            return None
        return [step.outcome for step in self.steps if step.outcome]

    def _next_item(self) -> Item:
        at = self.task.first_item + len(self.steps)
        return Item(at, at if self._ids is None else self._ids[at], self._items[at])

    def start_step(self, carried: StepFacts | None = None, span_id: str | None = None) -> Step:
        """Make the node's next step, and record that it has started. `carried` are its facts from before a resume."""
        task, graph, item = self.task, self._graph, self._next_item() if self._items else None
        facts: StepFacts = {}
        if item:
            facts = {"item": item.position}
            if item.id != item.position:
                facts["item_id"] = item.id
        if self.queued_since_ns:
            facts["queued_ns"] = time.time_ns() - self.queued_since_ns
        if self.is_ahead:
            facts["ahead"] = True
        name, pending = task.planned.node.name, graph.run.pending
        if pending and not graph.parent and (errors := pending.errors.pop((task.wave, name, item and item.id), None)):
            facts["errors"] = errors
        if carried:
            facts |= carried
        after = () if self.is_ahead else task.after
        started = StepStarted(graph.scope, name, task.wave, task.lap, after, facts, span_id, span_id is not None)
        step = Step(task, graph, item, graph.run.recorder.start_step(started), self.slots, copy_context())
        self.steps.append(step)
        self.slots, self.unstarted, self.running = [], self.unstarted - 1, self.running + 1
        return step

    def reuse_step(self, pending: Pending) -> tuple[Step, Outcome] | None:
        """The node's next step with its outcome, if that step had finished before the run was resumed."""
        address = self._graph.address_of(self.task, self._next_item().id if self._items else None, attempts=True)
        if (found := pending.results.pop(address, None)) is None:
            return None
        step = self.start_step(found.facts(), found.result.get("span_id"))
        step.is_written_down = True
        try:
            return step, found.outcome(self.task, self._graph.reducers)
        except RuleError as error:
            return step, failed(step, error)

    def take(self, step: Step, outcome: Outcome) -> Sequence[Write] | None:
        """Take in a step's outcome. If a fan-out's conditions are now due, gives the writes to test them on."""
        was_deciding, step.outcome = step.outcome is not None, outcome
        self.running -= 1
        if outcome.error is not None:
            if isinstance(outcome.error, Paused):  # The other items go on, so that all their questions come at once.
                self.has_paused = True
            else:
                self.has_failed, self.unstarted = True, 0
        if self.running or self.unstarted:
            return None
        if self._items and not (was_deciding or self.has_failed or self.has_paused):
            outcomes = [step.outcome for step in self.steps if step.outcome]
            if not any(outcome.stop for outcome in outcomes):
                self.running += 1
                return self._writes_to_decide_on(outcomes)
        self.is_done = True
        if self._graph.edited or self.task.planned.node.into is not None:
            self.settle_writes()
        return None

    def _writes_to_decide_on(self, outcomes: list[Outcome]) -> list[Write]:
        """A fan-out that had finished before an edit decides as it did then. Any other decides on the edited state."""
        numbers = [outcome.before_edit for outcome in outcomes if outcome.before_edit is not None]
        edited, last = self._graph.edits_in(self.task.wave), self.steps[-1]
        if edited and len(numbers) == len(outcomes) and self._ids is None:
            last.task = replace(self.task, state=edited.state_before(max(numbers)))
            self._start_into_afresh()
        else:
            last.task = self.task
            self.settle_writes()
        return [write for outcome in outcomes for write in outcome.writes]

    def settle_writes(self) -> None:
        """Drop the writes that an edit overrules. Results then add to an edited `into`, and replace any other."""
        node, dropped = self.task.planned.node, set[str]()
        if edited := self._graph.edits_in(self.task.wave):
            for outcome in (step.outcome for step in self.steps if step.outcome):
                # With `into` the same as `each`, the edit was of the items and not of their results.
                fields = edited.overruled_from(outcome.before_edit) - {node.each if node.each == node.into else None}
                outcome.writes, outcome.applied = [write for write in outcome.writes if write.field not in fields], None
                dropped |= fields
        if node.into not in dropped:
            self._start_into_afresh()

    def _start_into_afresh(self) -> None:
        """Let the first result replace what `into` held, unless that has a reducer or a forked run's results."""
        into = self.task.planned.node.into
        if into is not None and into not in self._graph.reducers and not self.task.first_item:
            first = next((step.outcome for step in self.steps if step.outcome and not step.outcome.error), Outcome())
            first.writes = [replace(write, fed=False) if write.field == into else write for write in first.writes]

    def start_no_more(self) -> None:
        """Give up the steps that have yet to start."""
        if self.unstarted:
            self.has_failed, self.unstarted, self.is_done = True, 0, not self.running
