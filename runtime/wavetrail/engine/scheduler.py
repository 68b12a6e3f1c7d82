"""Decides which nodes run in which wave, and what the state is afterwards.

It has no I/O, clock or threads. The runner asks it for a wave, runs the tasks in whatever way it likes, and commits
their outcomes in the order given. So the path, the waves and the state depend only on the outcomes, and never on which
step finished first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from wavetrail.convergence.monitor import LoopMonitor
from wavetrail.engine.conflicts import Conflicts
from wavetrail.engine.loop_run import LoopRun
from wavetrail.engine.tasks import Outcome, Task
from wavetrail.errors import RuleError
from wavetrail.graph.parts import Edge
from wavetrail.graph.plan import Loop, Plan, PlannedNode
from wavetrail.state.state import State
from wavetrail.state.writes import Change, Reducer, Write

_FIELD, _ORDER = attrgetter("field"), attrgetter("order")


class LoopNews(NamedTuple):
    """A loop run has begun a lap in `wave`, or has ended for `reason`."""

    run: LoopRun
    wave: int = 0
    reason: str | None = None


class Scheduler:
    def __init__(self, plan: Plan, state: State, reducers: Mapping[str, Reducer], max_waves: int | None = None) -> None:
        self.state = state
        self.news: list[LoopNews] = []
        """What has happened to loops. The runner takes these to the record."""
        self.preset: list[tuple[str, Change]] = []
        """Changes that no step made, each with its cause: `reset` or `edit`. The runner takes these too."""
        self.stops: list[str] = []
        """Why the run will end as `stopped`, if it will."""
        self.stalled_loop: str | None = None
        """The head of the first loop that was stopped although it has no `set_loop`, here or in a subgraph."""
        self._plan, self._reducers, self._max_waves = plan, reducers, max_waves
        self._wave = self._steps = self._loop_runs = 0
        self._triggered: dict[str, dict[int, int]] = {name: {} for name in plan.entries}
        """The nodes that an edge has led to and that have yet to run, each with the `Task.causes` so far."""
        self._fired: dict[str, int] = {}
        """For each triggered node, the edges into it that have been taken, as bits."""
        self._going: dict[Loop, LoopRun] = {}
        self._cut_off: set[str] = set()
        """The nodes downstream of a loop that was stopped with nowhere to go."""
        self._last_waves: dict[PlannedNode, int] = {}
        self._conflicts = Conflicts(reducers)
        self._lineages: dict[str, int] = {}
        """The lineage of each node's latest step."""
        self._items_lineage = 0
        """The lineages of the items that have been committed, while a fan-out is being committed."""
        self._is_alone = False
        """Whether the wave has one task and no other node is triggered, so that every later step follows from it."""

    def restore(self, source: Scheduler) -> None:
        """Go on from where `source` stands, sharing nothing with it that either will change."""
        vars(self).update({name: part.copy() if hasattr(part, "copy") else part for name, part in vars(source).items()})
        self._triggered = {name: dict(causes) for name, causes in source._triggered.items()}
        self._going = {loop: run.copy() for loop, run in source._going.items()}

    def copy(self) -> Scheduler:
        """A scheduler that goes its own way from here."""
        twin = object.__new__(type(self))
        twin.restore(self)
        return twin

    @property
    def has_conflict(self) -> bool:
        return bool(self._conflicts.found)

    # Giving out a wave

    def next_wave(self) -> list[Task]:
        """The next wave's tasks, and none at the end. Raises `RuleError` if the run has to fail."""
        if self._conflicts.found:
            raise self._conflicts.error()
        if not (ready := self._ready()):
            return []
        self._check_fuse(ready)
        self._wave += 1
        self._is_alone = len(self._triggered) == 1
        left = self.state.values  # No loop's record of its laps depends on whether another was reset first.
        for planned in ready:
            if planned.heads:
                self._begin_lap(planned.heads, left)
        return [*map(self._start, ready)]

    def _ready(self) -> list[PlannedNode]:
        """The triggered nodes that nothing holds, once the loops that must stop have been stopped."""
        going, cleared = self._going, []
        while True:
            self._end_finished_loops()
            ready = [*map(self._plan.nodes.__getitem__, self._triggered)]
            if len(ready) > 1:
                ready = sorted((each for each in ready if not (self._wave and self._is_held(each))), key=_ORDER)
            for planned in ready:
                if planned.heads in going and planned not in cleared:
                    if reason := self._verdict(going[planned.heads]):
                        self._stop(going[planned.heads], reason)
                        break  # That may free a join, or trigger a node that holds one.
                    cleared.append(planned)
            else:
                return ready

    def _is_held(self, planned: PlannedNode) -> bool:
        """Whether a node must wait: a join for a branch that may still arrive, or a head for its lap to finish."""
        name, triggered = planned.node.name, self._triggered
        if planned.heads in self._going and any(n != name and n in planned.heads.members for n in triggered):
            return True
        fired = self._fired.get(name, 0)
        awaited = [edge for edge in planned.incoming if not fired >> edge.index & 1]
        if not awaited or planned.node.join == "any":
            return False
        going = tuple(loop.head for loop in planned.loops if loop in self._going and loop is not planned.heads)
        return any(not triggered.keys().isdisjoint(self._plan.feeders(planned, edge, going)) for edge in awaited)

    def _start(self, planned: PlannedNode) -> Task:
        causes, lap, wave = self._untrigger(planned.node.name), 1, self._wave
        self._last_waves[planned] = wave
        for loop in planned.loops:
            if run := self._going.get(loop):  # A loop that is entered at its side has no run until its head runs.
                if loop is planned.heads:
                    causes.update(run.tails)
                run.last_wave, lap = wave, run.monitor.laps
        return Task(planned, wave, lap, self.state, causes)

    def _untrigger(self, name: str) -> dict[int, int]:
        self._fired.pop(name, None)
        return self._triggered.pop(name)

    # Taking outcomes in

    def commit(self, task: Task, outcome: Outcome, *, last: bool = True) -> list[Change]:
        """Apply a step's outcome. If a reducer refuses it, `RuleError` is raised and nothing has changed.

        A fan-out commits each of its items, and what follows the node follows from the `last`.
        """
        if outcome.applied and self.state is outcome.applied[0]:
            _, self.state, changes = outcome.applied
        else:
            self.state, changes = self.state.apply(outcome.writes, self._reducers)
        planned, step = task.planned, self._steps
        self._steps += 1
        lineage = self._note_writes(task, outcome.writes, last)
        for loop in planned.loops:
            if run := self._going.get(loop):
                run.fields.update(outcome.reads, outcome.condition_reads, map(_FIELD, outcome.writes))
                run.condition_reads.update(outcome.condition_reads)
                if "answered" in outcome.facts:
                    run.monitor.note_answer()
                if last:
                    for cause in task.causes:
                        run.tails.pop(cause, None)
                    run.tails[step] = lineage
        for edge in outcome.taken:
            self._fire(edge, {step: lineage})
        if outcome.subgraph and outcome.subgraph.stop:
            self.stalled_loop = self.stalled_loop or outcome.subgraph.stalled_loop
            self._give_up(planned, outcome.subgraph.stop)
        elif outcome.decided and not outcome.taken and len(planned.edges) > 1:
            self.stops.append(
                f"no condition held on the edges out of {planned.node.name!r}. Cover the missing case, or add an "
                "edge to END if ending there is meant."
            )
        return changes

    def _note_writes(self, task: Task, writes: Sequence[Write], last: bool) -> int:
        """Look for conflicts with parallel steps' writes, and give the step's lineage."""
        node, conflicts = task.planned.node, self._conflicts
        if self._is_alone and not conflicts.everyone and node.each is None:
            return 0  # Every step so far led to this one, and every later one follows from it.
        ancestors = self._lineages.get(node.name, 0)
        for lineage in task.causes.values():
            ancestors |= lineage
        if node.into is not None and node.into not in self._reducers:  # The items write it as one.
            whole = [Write(node.into, self._collected(node.into))] if last and writes else []
            writes = [*(write for write in writes if write.field != node.into), *whole]
        lineage = conflicts.note(node.name, ancestors, writes) | self._items_lineage
        self._items_lineage = 0 if last else lineage
        if not last:
            return lineage
        if self._is_alone and lineage == conflicts.everyone and not conflicts.found:
            self._forget_lineages()
            return 0
        self._lineages[node.name] = lineage
        return lineage

    def _forget_lineages(self) -> None:
        """Start the lineages afresh, once no later step can be parallel to an earlier one. That keeps them short."""
        self._conflicts, self._lineages = Conflicts(self._reducers), {}
        for run in self._going.values():
            run.tails = dict.fromkeys(run.tails, 0)

    def _collected(self, field: str) -> Any:
        """What a fan-out has collected in `field`, for comparing with parallel writes."""
        return self.state.values.get(field)

    def _fire(self, edge: Edge, causes: dict[int, int]) -> None:
        if (target := edge.target) is not None and target not in self._cut_off:
            self._fired[target] = self._fired.get(target, 0) | 1 << edge.index
            if self._triggered.setdefault(target, causes) is not causes:
                self._triggered[target].update(causes)

    def edit(self, values: Mapping[str, Any]) -> None:
        """Set fields past their reducers, as a person asked. That settles any conflict over them."""
        self.state = self.state.apply([Write(field, value) for field, value in values.items()], {})[0]
        self._conflicts.overrule(values)
        self.preset = [(why, change) for why, change in self.preset if change.field not in values]
        self.preset += [("edit", Change(field, value)) for field, value in values.items()]

    # Loops

    def _begin_lap(self, loop: Loop, left: Mapping[str, Any]) -> None:
        if (run := self._going.get(loop)) is None:
            monitor = LoopMonitor(loop.rules.detectors, loop.rules.max_laps)
            run = self._going[loop] = LoopRun(loop, self._loop_runs, monitor)
            self._loop_runs += 1
        if resets := run.begin_lap(left, self._wave):
            self.state, changes = self.state.apply(resets, {})
            self.preset += [("reset", change) for change in changes]
        self.news.append(LoopNews(run, self._wave))

    def _verdict(self, run: LoopRun) -> str | None:
        return run.verdict(self.state.values)

    def _end_finished_loops(self) -> None:
        for loop, run in [*self._going.items()]:
            if loop.members.isdisjoint(self._triggered):
                if run.is_cut_short:  # It has no reason of its own, as when the run fails inside it.
                    del self._going[loop]
                else:
                    self._end(run, "exited")

    def _stop(self, run: LoopRun, reason: str) -> None:
        causes = self._untrigger(run.loop.head)
        self._end(run, reason)
        if not run.loop.is_declared:
            self.stalled_loop = self.stalled_loop or run.loop.head
        if run.loop.exit:
            self._fire(run.loop.exit, causes | run.tails)
        else:
            self._give_up(self._plan.nodes[run.loop.head], run.why_stopped(reason))

    def _end(self, run: LoopRun, reason: str) -> None:
        del self._going[run.loop]
        self.news.append(LoopNews(run, reason=reason))

    def _give_up(self, planned: PlannedNode, why: str) -> None:
        """Run nothing downstream of a node any more."""
        self.stops.append(why)
        self._cut_off |= self._plan.downstream(planned)
        for loop in self._going.keys() & planned.loops:
            self._going[loop].is_cut_short = True
        for name in self._cut_off & self._triggered.keys():
            self._untrigger(name)

    def _check_fuse(self, ready: list[PlannedNode]) -> None:
        """Fail a run that has used its `max_waves`, or with none, a loop that has used the laps of the fuse."""
        if self._max_waves is None:
            for planned in ready:
                if planned.heads in self._going and (run := self._going[planned.heads]).monitor.blows_fuse:
                    self._end(run, "fuse")
                    raise RuleError(
                        f"{run.why_fused()} To allow more laps, add set_loop({run.loop.head!r}, max_laps=…) or "
                        "pass max_waves= to run."
                    )
        elif self._wave >= self._max_waves:
            going = list(self._going.values())
            for run in going:
                self._end(run, "fuse")
            due = ", ".join(repr(planned.node.name) for planned in ready[:5])
            loops = "".join(f" {run.why_fused()}" for run in going)
            raise RuleError(
                f"It has used its max_waves of {self._max_waves}, with {due} still to run.{loops} To allow more, "
                "pass a larger max_waves= to run."
            )
