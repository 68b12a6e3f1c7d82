"""A node's turn in one wave: one step, or a step for each item and then the node's conditions."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Set
from contextvars import Context, copy_context
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wavetrail.engine.addresses import ItemId
from wavetrail.engine.frames import Paused, running
from wavetrail.engine.pending import Kept, address
from wavetrail.engine.routing import decide
from wavetrail.engine.scheduler import Outcome, Task
from wavetrail.engine.steps import Step
from wavetrail.errors import RuleError
from wavetrail.state.values import MISSING

if TYPE_CHECKING:
    from wavetrail.engine.executors import Resolve
    from wavetrail.engine.frames import Frame
    from wavetrail.graph.policies import Slots


class Turn:
    __slots__ = (
        *("_ahead", "_frame", "_ids", "_items", "_refusal", "done", "due_ns", "failed"),
        *("held", "left", "not_before", "paused", "running", "steps", "task"),
    )

    def __init__(self, task: Task, frame: Frame, ahead: bool) -> None:
        self.task, self._frame, self._ahead = task, frame, ahead
        self.steps: list[Step] = []
        self.running = 0
        self.done = self.failed = self.paused = False
        self.held: list[Slots] = []
        """What has been taken so far for its next step."""
        self.due_ns = 0
        """Since when a limit has kept its next step waiting."""
        self.not_before = 0.0
        self._items: list[Any] = []
        self._ids: list[ItemId] | None = None
        """The items' ids, if an edit has moved them from their positions."""
        self._refusal: RuleError | None = None
        planned = task.planned
        if planned.heads and task.lap > 1 and planned.heads.rules.poll_interval:
            self.not_before = time.monotonic() + planned.heads.rules.poll_interval
        if planned.node.each is not None:
            self._take_items(planned.node.each)
        self._items = self._items if len(self._items) > task.first_item else []
        self.left = len(self._items) - task.first_item if self._items else 1
        """How many steps have yet to start."""

    def _take_items(self, field: str) -> None:
        items = self.task.state.values.get(field, MISSING)
        if isinstance(items, Collection) and not isinstance(items, str | bytes | Mapping | Set):  # No order.
            self._items = list(items)
            if edited := self._frame.edits_in(self.task.wave):
                self._ids = edited.item_ids(field)
        else:
            found = "the state lacks" if items is MISSING else f"holds a {type(items).__name__}"
            self._refusal = RuleError(f"each= names {field!r}, which {found}. It must be a list of the items.")

    @property
    def outcomes(self) -> list[Outcome] | None:
        """None until it has succeeded."""
        return [step.outcome for step in self.steps] if self.done and not (self.failed or self.paused) else None

    @property
    def _index(self) -> int | None:
        """Of its next step's item."""
        return self.task.first_item + len(self.steps) if self._items else None

    @property
    def _item_id(self) -> ItemId:
        index = self._index
        return index if index is None or self._ids is None else self._ids[index]

    def next_step(self, **parts: Any) -> Step:
        task, index, item_id, frame = self.task, self._index, self._item_id, self._frame
        if index is not None:
            parts |= {"item": index} if item_id == index else {"item": index, "item_id": item_id}
        if self.due_ns:
            parts.setdefault("queued_ns", time.time_ns() - self.due_ns)
        if self._ahead:
            parts["ahead"] = True
        kept = None if frame.parent else frame.run.kept
        if kept and (errors := kept.errors.pop((task.wave, task.planned.node.name, item_id), None)):
            parts.setdefault("errors", errors)
        begin = workers.recorder_of(frame, task, item_id) if (workers := frame.run.workers) else frame.level.begin
        record = begin(task.planned.node.name, task.wave, task.lap, after=() if self._ahead else task.after, **parts)
        step = Step(task, frame, record, self.held, self._refusal, copy_context(), Outcome(), set())
        if index is not None:
            step.index, step.item, step.item_id = index, self._items[index], item_id
        self.steps.append(step)
        self.held, self.left, self.running = [], self.left - 1, self.running + 1
        return step

    def reused_step(self, kept: Kept) -> Step | None:
        """Its next step, if that had finished before the run was resumed."""
        found = kept.finished.pop(address(self._frame.parent, self.task, self._item_id, attempts=True), None)
        if found is None:
            return None
        step = self.next_step(**found.parts())
        step.end_ns, step.is_reused = found.result["end_ns"], True
        try:
            step.outcome = found.outcome(self.task, self._frame.reducers)
        except RuleError as error:
            step.fail(error)
        step.before_edit = found.result.get("before_edit")
        return step

    def take(self, job: Step | Decision) -> Decision | None:
        """Take in a job that has finished. What it gives has to be run next."""
        self.running -= 1
        if isinstance(job.error, Paused):  # The other items go on, so that all the questions are asked at once.
            self.paused = True
        elif job.error is not None:
            self.failed, self.left = True, 0
        if self.running or self.left:
            return None
        to_decide = self._items and isinstance(job, Step) and not (self.failed or self.paused)
        if to_decide and not any(step.outcome.stop for step in self.steps):
            self.running += 1
            return self._decision()
        self._settle_writes()
        self.done = True
        return None

    def _decision(self) -> Decision:
        """A fan-out that had finished before an edit decides as it did then. Any other decides on the edited state."""
        numbers = [step.before_edit for step in self.steps if step.before_edit is not None]
        edited, last = self._frame.edits_in(self.task.wave), self.steps[-1]
        if edited and len(numbers) == len(self.steps) and self._ids is None:
            last.task = replace(self.task, state=edited.state_before(max(numbers)))
            self._start_into_afresh()
        else:
            last.task = self.task
            self._settle_writes()
        return Decision(self.steps)

    def prepare_items(self) -> None:
        """Get the items' steps ready to be committed, also if the turn was cut short."""
        if self._items and self.outcomes is not None:
            self.steps[-1].record.entry["last"] = True
        self._settle_writes()

    def _settle_writes(self) -> None:
        """Drop the writes that an edit overrules. Results then add to an edited `into`, and replace any other."""
        node, dropped = self.task.planned.node, set[str]()
        if edited := self._frame.edits_in(self.task.wave):
            for step in self.steps:
                # With `into` the same as `each`, the edit was of the items and not of their results.
                fields = edited.overruled_from(step.before_edit) - {node.each if node.each == node.into else None}
                step.outcome.writes = [write for write in step.outcome.writes if write.field not in fields]
                step.outcome.applied = None
                dropped |= fields
        if node.into is not None and node.into not in dropped:
            self._start_into_afresh()

    def _start_into_afresh(self) -> None:
        """Let the first result replace what `into` held, unless that has a reducer or a forked run's results."""
        into = self.task.planned.node.into
        if into is not None and into not in self._frame.reducers and not self.task.first_item:
            first = next((step.outcome for step in self.steps if step.status == "ok"), Outcome())
            first.writes = [replace(write, fed=False) if write.field == into else write for write in first.writes]

    def start_no_more(self) -> None:
        if self.left:
            self.failed, self.left, self.done = True, 0, not self.running


class Decision:
    """The job that tests a fan-out's conditions, once. They are recorded with its last item."""

    is_async = False

    def __init__(self, steps: list[Step]) -> None:
        self._steps, self._last = steps, steps[-1]
        self.context: Context = self._last.context.copy()
        self.error: BaseException | None = None

    async def run(self, resolve: Resolve) -> None:
        running.set(last := self._last)
        together = Outcome(writes=[write for step in self._steps for write in step.outcome.writes])
        try:
            await decide(last, together, resolve)
            last.outcome.taken, last.outcome.condition_reads = together.taken, together.condition_reads
            last.outcome.decided = True
        except BaseException as error:
            last.fail(error)
            self.error = last.error
