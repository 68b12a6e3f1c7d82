"""Drive one graph to its end: ask the scheduler for a wave, have it run, and commit it in the scheduler's order."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from inspect import isawaitable
from typing import Any

from wavetrail.engine.dispatcher import Launcher
from wavetrail.engine.edits import Edit, EditedWave
from wavetrail.engine.executors import Host
from wavetrail.engine.frames import Failure, Frame, Paused
from wavetrail.engine.lookahead import Lookahead
from wavetrail.engine.node_run import Turn
from wavetrail.engine.scheduler import Outcome, Scheduler, Task
from wavetrail.engine.steps import Step
from wavetrail.errors import RuleError
from wavetrail.graph.plan import PlannedNode
from wavetrail.record.scalars import clean
from wavetrail.state.state import State
from wavetrail.state.view import View
from wavetrail.state.writes import Write


class Driver:
    def __init__(
        self, frame: Frame, scheduler: Scheduler, host: Host[Any], edits: Sequence[tuple[int, Edit]] = ()
    ) -> None:
        """`edits` are those that came while a subgraph was under way, each with the wave that it had reached."""
        self._edits = [*edits]
        options, is_top = frame.run.options, frame.parent is None
        self.outcomes: list[Outcome] = []
        """A subgraph's committed outcomes, in order."""
        self.replaced: dict[str, Any] = {}
        """After a pause, the values that its wave began with and that finished steps have replaced."""
        self._frame, self._host = frame, host
        self._scheduler = scheduler
        self.stops = self._scheduler.stops
        self._deadline = time.monotonic() + options.timeout if is_top and options.timeout else None
        if self._deadline is not None and frame.run.workers:
            self._deadline -= frame.run.workers.spent
        self._launcher = Launcher(frame, host, may_block=not is_top or not (options.timeout or frame.run.feed))
        self._lookahead = Lookahead(self._scheduler) if frame.plan.has_declared_reads else None
        self._turns: dict[tuple[PlannedNode, int], Turn] = {}
        """Those that have yet to be committed, by node and wave."""
        self._tasks: list[Task] = []
        self._hook = options.on_node if is_top else None
        self._hook_failed = False
        self._objects = frame.level.out.encoder.objects if is_top else None

    @property
    def state(self) -> State:
        return self._scheduler.state

    async def run(self, due: Sequence[Task] = ()) -> None:
        """`due` is the rest of a wave that was begun before. Raises `Failure`, `Paused`, or whatever cancelled it."""
        await self._host.drive(self._run(due), self._launcher.interrupt)

    async def _run(self, due: Sequence[Task]) -> None:
        try:
            try:
                if due:
                    self._tell_loop_news()
                    await self._run_wave(list(due))
                while tasks := self._next_wave():
                    await self._run_wave(tasks)
            except (Failure, Paused):
                self._lookahead = None
                self._launcher.start_no_more()
                while self._launcher.running:  # What ran ahead finishes, and is recorded.
                    await self._wait()
                raise
        except BaseException:
            await self._abandon()
            raise
        finally:
            self._launcher.close()

    def _next_wave(self) -> list[Task]:
        try:
            return self._scheduler.next_wave()
        except RuleError as error:
            raise Failure(str(error), error.__cause__ or error, error.node) from None
        finally:
            self._tell_loop_news()

    def _tell_loop_news(self) -> None:
        level, news = self._frame.level, self._scheduler.news
        for each in news:
            stay, reason = each.stay, each.reason
            if reason is None:
                level.lap(stay.index, stay.loop.head, each.wave)
            else:
                stopped = reason not in ("exited", "fuse") and stay.loop.exit
                level.end_loop(stay.index, reason, stay.last_wave, stopped.target if stopped else None)
        news.clear()

    async def _run_wave(self, tasks: list[Task]) -> None:
        if self._edits and self._edits[0][0] <= tasks[0].wave:
            tasks = self._take_edits(tasks)
        self._tasks, feed = tasks, self._frame.run.feed
        if self._objects and self._objects.by_number:
            with self._frame.level.out.lock:
                self._objects.release_unused()
        while feed and not feed.is_wanted(self._host.wake):
            await self._wait()
        for turn in [*map(self._turn_of, tasks)]:
            while not turn.done:
                await self._wait()
        committed = self._commit_wave()
        if self._hook:
            for step, before, after in committed:
                await self._tell_hook(step, before, after)
        questions: dict[str, Any] = {}
        for step, _, _ in committed:
            if isinstance(step.error, Paused):
                questions |= step.error.questions
            elif step.error is not None:
                raise Failure(step.explain(), step.error, step.task.planned.node.name)
        if questions:
            now = self.state.values
            self.replaced = {f: old for f, old in tasks[0].state.values.items() if f not in now or old is not now[f]}
            raise Paused(questions)

    def _take_edits(self, tasks: list[Task]) -> list[Task]:
        """Apply the edits that are due in this wave. The writes that they overrule do not pass out to the parent."""
        wave, before, taken = tasks[0].wave, self._scheduler.state, []
        while self._edits and self._edits[0][0] <= wave:
            edit = self._edits.pop(0)[1]
            own = {write.field for outcome in self.outcomes for write in outcome.writes} - edit.overrules
            taken.append(edit := replace(edit, values={f: value for f, value in edit.values.items() if f not in own}))
            self._scheduler.edit(edit.values)
            for outcome in self.outcomes:
                outcome.writes = [write for write in outcome.writes if write.field not in edit.overrules]
        self._frame.edited = EditedWave(wave, before, taken)
        return [replace(task, state=self._scheduler.state) for task in tasks]

    def _turn_of(self, task: Task, ahead: bool = False) -> Turn:
        """It is begun here, unless it has run ahead."""
        if (turn := self._turns.get(key := (task.planned, task.wave))) is None:
            turn = self._turns[key] = Turn(task, self._frame, ahead)
            self._launcher.add(turn)
        return turn

    async def _wait(self) -> None:
        """Start what can start, and take in the next thing that happens."""
        if self._deadline is not None and time.monotonic() >= self._deadline:
            self._launcher.start_no_more()
            failure = self._timed_out()
            await self._abandon()
            raise failure
        if (turn := await self._launcher.next_finished(self._deadline)) is None or not self._tasks:
            return
        if turn.failed and turn.task.wave == self._tasks[0].wave:
            self._launcher.start_no_more(but_wave=turn.task.wave)
            self._lookahead = None
        elif self._lookahead and (turn.failed or turn.paused):
            self._lookahead.failed_in(turn.task.wave)
        elif self._edits:  # No step may run ahead on values that are yet to be edited.
            return
        elif self._lookahead and turn.done and (self._launcher.is_busy or len(self._turns) > len(self._tasks)):
            for task in self._lookahead.due(self._tasks, self._turns, turn.task.wave):
                self._turn_of(task, ahead=True)

    def _commit_wave(self) -> list[tuple[Step, State | None, State | None]]:
        """Each step, with the states around it if a hook wants them."""
        scheduler = self._scheduler
        committed: list[tuple[Step, State | None, State | None]] = []
        tasks, self._tasks, ends_well = self._tasks, [], True
        for task in tasks:
            if turn := self._turns.pop((task.planned, task.wave), None):
                if task.planned.node.each is not None:
                    turn.prepare_items()
                for step in turn.steps:
                    before = scheduler.state
                    self._commit(task, step, last=step is turn.steps[-1])
                    committed.append((step, before, scheduler.state) if self._hook else (step, None, None))
                    ends_well &= step.finished and step.error is None
                turn.steps.clear()  # They refer to each other, and would keep old states alive until a collection.
            ends_well &= turn is not None and not turn.failed
        # In each of these cases, resuming will commit the wave again.
        if not ends_well or scheduler.has_conflict or scheduler.stalled_loop:
            for step, _, _ in committed:
                step.keep_result()
        return committed

    def _commit(self, task: Task, step: Step, *, last: bool) -> None:
        scheduler, frame, entry = self._scheduler, self._frame, step.record.entry
        outcome = step.outcome if step.finished else Outcome()
        try:
            changes = scheduler.commit(task, outcome, last=last)
        except RuleError as error:
            step.fail(error)
            changes = scheduler.commit(task, outcome := step.outcome, last=last)
        if scheduler.preset:
            entry["preset"] = {clean(change.field): why for why, change in scheduler.preset}
            changes = [*(change for _, change in scheduler.preset), *changes]
            if frame.parent:  # Or the parent's reducers would be fed what has been reset.
                resets = [Write(each.field, each.value) for why, each in scheduler.preset if why == "reset"]
                self.outcomes.append(Outcome(writes=resets))
            scheduler.preset.clear()
        if entry.pop("ahead", False):
            entry["after"] = task.after
        if frame.parent:
            self.outcomes.append(outcome)
        elif scheduler.stalled_loop:
            entry["after_stall"] = clean(scheduler.stalled_loop)
        with frame.level.out.lock:  # A subgraph that is running ahead may be opening its record.
            frame.recorded = scheduler.state.values
            step.end_record(outcome, changes)

    async def _abandon(self) -> None:
        """Cancel what is running, and record all that had begun."""
        try:
            await self._launcher.cancel()
        finally:
            self._commit_wave()
            for _, turn in sorted(self._turns.items(), key=lambda pair: (pair[0][1], pair[0][0].order)):
                for step in turn.steps:
                    step.end_unapplied()
            self._turns.clear()

    async def _tell_hook(self, step: Step, before: Any, after: Any) -> None:
        if step.error is not None or self._hook is None:
            return
        try:
            told = self._hook(step.task.wave, step.task.planned.node.name, View(before), View(after))
            if isawaitable(told):
                await self._host.resolve(told)
        except Exception as error:
            if not self._hook_failed:
                self._hook_failed = True
                self._frame.run.recorder.warn("The run goes on, but on_node raised", error)

    def _timed_out(self) -> Failure:
        late = [turn.task for turn in self._turns.values() if not turn.done] or self._tasks
        names = [task.planned.node.name for task in late]
        message = (
            f"It reached its time limit of {self._frame.run.options.timeout:g} s before "
            f"{', '.join(map(repr, names[:5]))} had finished, in wave {late[0].wave}. To allow longer, pass a larger "
            "timeout= to run."
        )
        return Failure(message, TimeoutError(message), names[0])
