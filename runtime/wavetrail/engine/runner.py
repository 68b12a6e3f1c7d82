"""The one loop that runs a graph: ask the scheduler for a wave, have the executor run it, commit it, and record it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from inspect import isawaitable
from typing import Any

from wavetrail.engine.commits import Commit, Committer
from wavetrail.engine.dispatcher import Dispatcher
from wavetrail.engine.edits import Edit, EditedWave
from wavetrail.engine.executors import Executor, Work
from wavetrail.engine.lookahead import Lookahead
from wavetrail.engine.node_run import NodeRun
from wavetrail.engine.run_step import decide_for_items, run_step
from wavetrail.engine.scheduler import Scheduler
from wavetrail.engine.step import GraphContext, Step
from wavetrail.engine.tasks import Failure, Outcome, Paused, Task
from wavetrail.errors import RuleError
from wavetrail.graph.plan import PlannedNode
from wavetrail.state.values import copy
from wavetrail.state.view import View


class Runner:
    """Runs the run's own graph, or one subgraph, to its end."""

    def __init__(
        self,
        graph: GraphContext,
        scheduler: Scheduler,
        executor: Executor[Step],
        *,
        deadline: float | None = None,
        edits: Sequence[tuple[int, Edit]] = (),
        between_waves: Callable[[], None] | None = None,
    ) -> None:
        """`edits` are those that came while a subgraph was under way, each with the wave that it had reached."""
        self.tasks: Sequence[Task] = ()
        """The tasks of the latest wave."""
        self._graph, self._scheduler, self._executor = graph, scheduler, executor
        self._deadline, self._edits, self._between_waves = deadline, [*edits], between_waves
        self._recorder, self._feed = graph.run.recorder, graph.run.feed
        self._hook = None if graph.parent else graph.run.options.on_node
        self._committer = Committer(graph, scheduler, keeps_commits=self._hook is not None)
        # A step on the runner's own thread or task would keep it from seeing a deadline, or a consumer's leaving.
        may_inline = graph.parent is not None or (deadline is None and self._feed is None)
        self._dispatcher = Dispatcher(graph, executor, may_inline=may_inline)
        self._owns_slots = may_inline and graph.parent is None and graph.run.pending is None
        """Whether a lone step would find the run's slots free, and could have no result from before a resume."""
        self._inline: tuple[Step, Work[Step]] | None = None
        """A step that has been submitted, and that the runner is to run itself."""
        self._lookahead = Lookahead(scheduler) if graph.plan.has_declared_reads else None
        self._wave: list[NodeRun] = []
        """The nodes of the wave in hand, until it is committed."""
        self._ahead: dict[tuple[PlannedNode, int], NodeRun] = {}
        """The nodes that have started before their waves, by node and wave."""
        self._is_interrupted = self._hook_has_failed = False

    @property
    def outcomes(self) -> list[Outcome]:
        """What a subgraph has committed, in order."""
        return self._committer.outcomes

    async def run(self, due: Sequence[Task] = ()) -> None:
        """`due` is the rest of a wave that was begun before. Raises `Failure`, `Paused`, or whatever cancelled it."""
        # A task's cancellation does not reach a `run()` that blocks a thread, so the step around it has to.
        around = self._graph.caller.nested if self._graph.caller and self._executor.blocks_caller else set()
        around.add(self._interrupt)
        try:
            await self._executor.drive(self._run(due), self._interrupt)
        finally:
            around.discard(self._interrupt)

    async def _run(self, due: Sequence[Task]) -> None:
        try:
            try:
                self._committer.record_loops()
                tasks = due or self._next_wave()
                while tasks:
                    await self._run_wave(tasks)
                    tasks = self._next_wave()
            except (Failure, Paused):
                self._lookahead = None
                self._dispatcher.start_no_more()
                while self._dispatcher.running:  # What ran ahead finishes, and is recorded.
                    await self._advance()
                raise
        except BaseException:
            await self._abandon()
            raise

    def _next_wave(self) -> list[Task]:
        try:
            return self._scheduler.next_wave()
        except RuleError as error:
            raise Failure(str(error), error.__cause__ or error, error.node) from None
        finally:
            if self._scheduler.news:
                self._committer.record_loops()

    async def _run_wave(self, tasks: Sequence[Task]) -> None:
        if self._edits and self._edits[0][0] <= tasks[0].wave:
            tasks = self._take_edits(tasks)
        self.tasks = tasks
        if self._between_waves:
            self._between_waves()
        while self._feed and not self._feed.is_wanted(self._executor.wake):
            await self._advance()
        planned = tasks[0].planned
        is_alone = len(tasks) == 1 and self._owns_slots and planned.is_unlimited and not self._ahead
        if is_alone and self._executor.can_inline(planned.is_async) and not self._is_interrupted:
            wave = self._wave = [NodeRun(tasks[0], self._graph)]
            await self._run_alone(wave[0])
        else:
            wave = self._wave = [*map(self._node_run_of, tasks)]
        for node_run in wave:
            while not node_run.is_done:
                await self._advance()
        self._wave = []
        self._committer.commit_wave(wave)
        if commits := self._committer.commits:
            self._committer.commits = []
            for commit in commits:
                await self._call_hook(commit)
        if self._committer.unsuccessful:
            raise _ending(self._committer.unsuccessful)

    async def _run_alone(self, node_run: NodeRun) -> None:
        """Run a step that has nothing to wait for or to share, and so need not queue with the dispatcher."""
        executor, step = self._executor, node_run.start_step()
        self._dispatcher.running[step] = node_run
        step.on_callers_thread, step.on_loop = executor.blocks_caller, not executor.blocks_caller
        if waiting := self._flush():
            await waiting
        outcome = await executor.run_inline(step, run_step)
        if not self._is_interrupted:
            self._take(step, outcome)

    def _flush(self) -> Awaitable[None] | None:
        """Decide, write down, then act: no step starts before the store has all that led to it.

        If that would block an event loop, the write is given back to be awaited.
        """
        if not self._executor.blocks_caller and self._recorder.flush_would_wait:
            return self._executor.wait_for_store(self._recorder.flush, self._graph.run.options.store)
        self._recorder.flush()
        return None

    def _node_run_of(self, task: Task) -> NodeRun:
        """A task's run. It joins the line here, unless it has started ahead."""
        if self._ahead and (node_run := self._ahead.pop((task.planned, task.wave), None)):
            node_run.task = task
            return node_run
        self._dispatcher.waiting.append(node_run := NodeRun(task, self._graph))
        return node_run

    async def _advance(self) -> None:
        """Start the steps that can start, and take in the next that finishes."""
        dispatcher, executor, deadline = self._dispatcher, self._executor, self._deadline
        if deadline is not None and time.monotonic() >= deadline:
            await self._time_out()
        if self._is_interrupted:
            raise asyncio.CancelledError
        steps = dispatcher.admit()
        if waiting := self._flush():
            await waiting
        for step in steps:
            step.choose_place(may_use_callers_thread=dispatcher.can_inline and executor.blocks_caller)
            if self._feed:
                step.tell(self._feed, "start", step.item.position if step.item else None)
            self._submit(step, run_step)
        if dispatcher.reused:
            reused, dispatcher.reused = dispatcher.reused, []
            for step, outcome in reused:
                self._take(step, outcome, is_reused=True)
            return
        if (finished := await self._next_finished(deadline)) and not self._is_interrupted:
            self._take(*finished)

    def _submit(self, step: Step, work: Work[Step]) -> None:
        if self._dispatcher.can_inline and self._executor.can_inline(step.on_loop):
            self._inline = step, work
        else:
            self._executor.submit(step, work)

    async def _next_finished(self, deadline: float | None) -> tuple[Step, Outcome] | None:
        if self._inline:
            (step, work), self._inline = self._inline, None
            return step, await self._executor.run_inline(step, work)
        if (alarm := self._dispatcher.alarm) is not None:
            deadline = min(alarm, deadline or alarm)
        return await self._executor.next_finished(deadline)

    def _take(self, step: Step, outcome: Outcome, is_reused: bool = False) -> None:
        """Take in the outcome of a step, or of a fan-out's conditions."""
        if outcome.error is not None and isinstance(outcome.error, KeyboardInterrupt | SystemExit):
            raise outcome.error
        dispatcher, is_first_outcome = self._dispatcher, step.outcome is None
        node_run = dispatcher.running.pop(step)
        writes = node_run.take(step, outcome)
        if is_first_outcome:
            if step.slots:
                step.release()
            if len(self._wave) > 1 or step.item or self._ahead or self._graph.parent:  # It has others to wait for.
                self._committer.write_down(step)
            if self._feed and not is_reused:
                step.tell(self._feed, "end", copy(outcome.updates()), outcome.status)
        if writes is not None:
            last = node_run.steps[-1]
            dispatcher.running[last] = node_run
            last.on_loop, last.context = False, last.context.copy()
            self._submit(last, partial(decide_for_items, writes))
        if self._wave and (node_run.has_failed or self._lookahead):
            self._look_around(node_run)

    def _look_around(self, node_run: NodeRun) -> None:
        """React to a step that has finished: start no more after a failure, or start what can now run ahead."""
        wave, dispatcher = node_run.task.wave, self._dispatcher
        if node_run.has_failed and wave == self.tasks[0].wave:
            dispatcher.start_no_more(but_wave=wave)
            self._lookahead = None
        elif self._lookahead is None or self._edits:  # No step may run ahead on values that are yet to be edited.
            return
        elif node_run.has_failed or node_run.has_paused:
            self._lookahead.failed_in(wave)
        elif node_run.is_done and (dispatcher.running or dispatcher.waiting or self._ahead):
            begun = {(each.task.planned, each.task.wave): each for each in self._wave} | self._ahead
            for task in self._lookahead.due(self.tasks, begun, wave):
                dispatcher.waiting.append(ahead := NodeRun(task, self._graph, is_ahead=True))
                self._ahead[task.planned, task.wave] = ahead

    def _take_edits(self, tasks: Sequence[Task]) -> list[Task]:
        """Apply the edits that are due in this wave. The writes that they overrule do not pass out to the parent."""
        wave, before, taken = tasks[0].wave, self._scheduler.state, []
        while self._edits and self._edits[0][0] <= wave:
            edit = self._edits.pop(0)[1]
            own = {write.field for outcome in self.outcomes for write in outcome.writes} - edit.overrules
            taken.append(edit := replace(edit, values={f: value for f, value in edit.values.items() if f not in own}))
            self._scheduler.edit(edit.values)
            for outcome in self.outcomes:
                outcome.writes = [write for write in outcome.writes if write.field not in edit.overrules]
        self._graph.edited = EditedWave(wave, before, taken)
        return [replace(task, state=self._scheduler.state) for task in tasks]

    async def _call_hook(self, commit: Commit) -> None:
        assert self._hook is not None
        task = commit.step.task
        try:
            told = self._hook(task.wave, task.planned.node.name, View(commit.before), View(commit.after))
            if isawaitable(told):
                await self._executor.wait(told)
        except Exception as error:
            if not self._hook_has_failed:
                self._hook_has_failed = True
                self._recorder.warn("The run goes on, but on_node raised", error)

    # Ending early

    def _interrupt(self) -> None:
        """The run, or the step that called it, has been given up. It may be called from any thread."""
        self._is_interrupted = True
        for step in list(self._dispatcher.running):
            step.cancel()
        self._executor.wake()

    async def _time_out(self) -> None:
        late = [each.task for each in (*self._wave, *self._ahead.values()) if not each.is_done] or self.tasks
        names = [task.planned.node.name for task in late]
        message = (
            f"It reached its time limit of {self._graph.run.options.timeout:g} s before "
            f"{', '.join(map(repr, names[:5]))} had finished, in wave {late[0].wave}. To allow longer, pass a larger "
            "timeout= to run."
        )
        await self._abandon()
        raise Failure(message, TimeoutError(message), names[0])

    async def _abandon(self) -> None:
        """Cancel what is running, and record all that had begun."""
        try:
            await self._dispatcher.cancel()
        finally:
            # A stream may have held back a wave, some of whose nodes ran ahead.
            held_back = (self._ahead.pop((task.planned, task.wave), None) for task in self.tasks)
            wave, self._wave = self._wave or [*filter(None, held_back)], []
            self._committer.commit_wave(wave)
            for node_run in sorted(self._ahead.values(), key=lambda each: (each.task.wave, each.task.planned.order)):
                for step in node_run.steps:
                    self._committer.end_unapplied(step)
            self._ahead.clear()


def _ending(unsuccessful: Sequence[tuple[str, Outcome]]) -> BaseException:
    """What ends a graph whose wave had these outcomes: the first failure, or else a pause on all the questions."""
    questions: dict[str, Any] = {}
    for node, outcome in unsuccessful:
        if isinstance(outcome.error, Paused):
            questions |= outcome.error.questions
        elif outcome.error is not None:
            return Failure(outcome.explanation, outcome.error, node)
    return Paused(questions)
