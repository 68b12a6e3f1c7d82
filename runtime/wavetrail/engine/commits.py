"""Commit a wave's steps to the scheduler in their order, and tell the record what each did."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextvars import Context
from operator import attrgetter
from typing import NamedTuple

from wavetrail.engine.node_run import NodeRun
from wavetrail.engine.pending import as_result
from wavetrail.engine.run_step import failed
from wavetrail.engine.scheduler import Scheduler
from wavetrail.engine.step import GraphContext, Step
from wavetrail.engine.tasks import Outcome, Paused
from wavetrail.errors import RuleError
from wavetrail.record.events import AttemptFailed, LapStarted, LoopEnded, StepEnded, StepFinished
from wavetrail.record.scalars import clean
from wavetrail.state.state import State
from wavetrail.state.writes import Change, Write

_FIELD, _INDEX = attrgetter("field"), attrgetter("index")
_NO_CONTEXT = Context()


class Commit(NamedTuple):
    """A step that succeeded, with the states around it."""

    step: Step
    before: State
    after: State


class Committer:
    """Commits the steps of one graph."""

    def __init__(self, graph: GraphContext, scheduler: Scheduler, *, keeps_commits: bool) -> None:
        """`keeps_commits` is for a hook. Without one, a wide wave need not hold on to every version of the state."""
        self.outcomes: list[Outcome] = []
        """In a subgraph, all that has been committed, in order. The parent's step is made from these."""
        self.unsuccessful: list[tuple[str, Outcome]] = []
        """The node and the outcome of each step that failed or paused."""
        self.commits: list[Commit] | None = [] if keeps_commits else None
        """The steps that succeeded, until the runner takes them."""
        self._graph, self._scheduler, self._recorder = graph, scheduler, graph.run.recorder

    def record_loops(self) -> None:
        """Tell the record of the laps that the scheduler has begun, and of the loops that it has ended."""
        scope = self._graph.scope
        for run, wave, reason in self._scheduler.news:
            if reason is None:
                self._recorder.record(LapStarted(scope, run.number, run.loop.head, wave))
            else:
                exit_to = run.loop.exit.target if run.loop.exit and reason not in ("exited", "fuse") else None
                self._recorder.record(LoopEnded(scope, run.number, reason, run.last_wave, exit_to))
        self._scheduler.news.clear()

    def write_down(self, step: Step) -> None:
        """Record a finished step's result before its wave ends, so that it never runs again.

        A step that ran a subgraph has no result of its own: resuming rebuilds it from those of the steps inside it.
        """
        if (outcome := step.outcome) is None or outcome.error is not None or step.is_written_down:
            return
        step.is_written_down = True
        result = None if outcome.subgraph else as_result(outcome, step.address(attempts=True), self._graph.reducers)
        self._recorder.record(StepFinished(step.record.id, outcome.updates(), outcome.end_ns, outcome.facts, result))

    def commit_wave(self, node_runs: Iterable[NodeRun]) -> None:
        """Commit every step of a wave that has started, finished or not."""
        for node_run in node_runs:
            steps = node_run.steps
            if node_run.task.planned.node.each is not None:
                node_run.settle_writes()
                if (outcomes := node_run.outcomes) and steps[-1].item:
                    outcomes[-1].facts = outcomes[-1].facts | {"last": True}
            for step in steps:
                self._commit(node_run, step, step is steps[-1])

    def _commit(self, node_run: NodeRun, step: Step, last: bool) -> None:
        scheduler, task, before = self._scheduler, node_run.task, self._scheduler.state
        outcome = step.outcome or Outcome(facts=step.attempt.facts.copy() if step.attempt else {})
        try:
            changes = scheduler.commit(task, outcome, last=last)
        except RuleError as error:  # A reducer has refused its update.
            if step.is_written_down:  # A resumed run has to run it again, and not offer the same update.
                retraction = {"address": step.address(attempts=True), "retracted": True}
                self._recorder.record(StepFinished(step.record.id, {}, outcome.end_ns, result=retraction))
            outcome = step.outcome = failed(step, error, outcome)
            changes = scheduler.commit(task, outcome, last=last)
        if scheduler.preset:
            changes = [*self._take_preset(outcome), *changes]
        if node_run.is_ahead:
            outcome.facts = outcome.facts | {"ahead": False, "after": task.after}
        if self._graph.parent:
            self.outcomes.append(outcome)
        elif scheduler.stalled_loop:
            outcome.facts = outcome.facts | {"after_stall": clean(scheduler.stalled_loop)}
        if scheduler.stalled_loop or scheduler.has_conflict:  # Resuming will commit its wave again.
            self.write_down(step)
        if outcome.error is not None:
            self.unsuccessful.append((task.planned.node.name, outcome))
        elif self.commits is not None and step.outcome:
            self.commits.append(Commit(step, before, scheduler.state))
        self._end(step, outcome, changes)

    def _take_preset(self, outcome: Outcome) -> list[Change]:
        """The changes of a reset or an edit. They are recorded with the next step that is committed."""
        preset, self._scheduler.preset = self._scheduler.preset, []
        outcome.facts = outcome.facts | {"preset": {clean(change.field): why for why, change in preset}}
        if self._graph.parent:  # Or the parent's reducers would be fed what has been reset.
            resets = [Write(change.field, change.value) for why, change in preset if why == "reset"]
            self.outcomes.append(Outcome(writes=resets))
        return [change for _, change in preset]

    def end_unapplied(self, step: Step) -> None:
        """Record a step that ran ahead of a wave that the run never reached."""
        self.write_down(step)
        outcome = step.outcome or Outcome()
        self._end(step, outcome, (), is_unapplied=step.outcome is not None and outcome.error is None)

    def _end(self, step: Step, outcome: Outcome, changes: Sequence[Change], *, is_unapplied: bool = False) -> None:
        step_id, facts, writes = step.record.id, outcome.facts, outcome.writes
        status = "cancelled" if step.outcome is None else "ok" if outcome.error is None else outcome.status
        if status == "cancelled" and (feed := self._graph.run.feed):
            step.tell(feed, "end", {}, status)
        if outcome.error is not None and not isinstance(outcome.error, Paused):
            self._recorder.record(AttemptFailed(step_id, outcome.error))
        if outcome.subgraph and outcome.subgraph.stop:
            facts = facts | {"stopped": True}
        reducers = self._graph.reducers
        if reducers and (sets := [clean(write.field) for write in writes if not write.fed and write.field in reducers]):
            facts = facts | {"sets": sets}
        fields, edges = [*map(_FIELD, writes)], [*map(_INDEX, outcome.taken)]
        if len(fields) > 1:
            fields = [*dict.fromkeys(fields)]
        self._recorder.record(
            StepEnded(
                step_id, status, outcome.end_ns, changes, outcome.reads, fields, outcome.condition_reads, edges, facts,
                outcome.updates() if is_unapplied else None,
            )
        )  # fmt: skip
        # Break the cycles from the step to its context and its attempt and back, so that old states are freed at once.
        step.context, step.attempt = _NO_CONTEXT, step.attempt if step.outcome is None else None
