"""Find the steps that can start before their wave: those that are sure to run, on reads that are already settled.

A copy of the scheduler runs on with the outcomes that are known. A step whose outcome is not known becomes a
blocker, and so does any node that a blocker could still trigger or hold. Nothing is guessed, so no work is ever
thrown away, and the real scheduler still commits every step in its own order. Like the scheduler, this is pure.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Final, Protocol

from wavetrail.engine.scheduler import Scheduler
from wavetrail.engine.tasks import Outcome, Task
from wavetrail.errors import RuleError
from wavetrail.graph.plan import PlannedNode
from wavetrail.state.writes import Write

HORIZON: Final = 256
"""How many waves ahead a step may run. It bounds the results that are held, and the cost of looking."""


class Begun(Protocol):
    @property
    def outcomes(self) -> Sequence[Outcome] | None: ...


class Lookahead:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._marks: dict[int, tuple[_Shadow, list[Task]]] = {}
        """Where each wave ahead began, so that a look need only start at the wave that has news."""
        self._last_wave = math.inf
        """The earliest wave in which a step has failed. The run gets no further."""

    def failed_in(self, wave: int) -> None:
        self._last_wave = min(wave, self._last_wave)

    def due(self, tasks: Sequence[Task], begun: Mapping[tuple[PlannedNode, int], Begun], news_in: int) -> list[Task]:
        """The tasks of later waves that may start now.

        `tasks` are the current wave's, `begun` has every node that has started and is not committed, and `news_in` is
        the wave in which a node has just finished.
        """
        now = tasks[0].wave
        self._marks = {wave: mark for wave, mark in self._marks.items() if now < wave <= news_in}
        start, tasks = self._marks[max(self._marks)] if self._marks else (self._scheduler, tasks)
        shadow, found = _Shadow(start), []
        try:
            while tasks and tasks[0].wave < min(now + HORIZON, self._last_wave):
                known = [
                    (task, turn.outcomes if (turn := begun.get((task.planned, task.wave))) else None) for task in tasks
                ]
                if tasks := shadow.go_on(known):
                    found += [
                        task for task in tasks if task.planned in shadow.free and (task.planned, task.wave) not in begun
                    ]
                    self._marks[tasks[0].wave] = _Shadow(shadow), tasks
        except RuleError:  # The run will fail there, when it gets there.
            pass
        return found


class _Shadow(Scheduler):
    """A copy of the scheduler that goes on past the steps whose outcomes are not known."""

    def __init__(self, source: Scheduler) -> None:
        self._blockers: dict[str, int] = {}
        """The nodes whose outcome is not known, with the earliest wave of each."""
        self.restore(source)
        self.news, self.stops, self.preset = [], [], []
        self.free: set[PlannedNode] = set()
        """The nodes of the copy's latest wave that may start now."""

    def _note_writes(self, task: Task, writes: Sequence[Write], last: bool) -> int:
        return 0  # Conflicts are for the real scheduler to find.

    def go_on(self, known: list[tuple[Task, Sequence[Outcome] | None]]) -> list[Task]:
        """Take in a wave as far as it is known, and give the next."""
        following = set(self._triggered)
        for task, outcomes in known:
            if outcomes is None:
                self._blockers.setdefault(task.planned.node.name, task.wave)
            else:
                following.update(edge.target for edge in outcomes[-1].taken if edge.target is not None)
        if all(self._is_in_doubt(self._plan.nodes[name]) for name in following):
            return []  # As at the join of a wide fan-out, which is spared the cost of all those commits.
        for task, outcomes in known:
            for outcome in outcomes or ():
                self.commit(task, outcome, last=outcomes is not None and outcome is outcomes[-1])
        self.free = set()
        return self.next_wave()

    def _end_finished_loops(self) -> None:
        """Also turn each triggered node that a blocker could still hold or stop into a blocker itself."""
        nodes = self._plan.nodes
        while doubtful := [n for n in self._triggered if self._is_in_doubt(nodes[n]) or self._awaits_verdict(nodes[n])]:
            for name in doubtful:
                self._untrigger(name)
                self._blockers.setdefault(name, self._wave + 1)
        for run in list(self._going.values()):
            if run.loop.members.isdisjoint(self._triggered) and run.loop.members.isdisjoint(self._blockers):
                self._end(run, "exited")

    def _laps_around(self, planned: PlannedNode) -> tuple[str, ...]:
        """The heads that cannot run again before the node has."""
        return tuple(o.head for o in planned.loops if o in self._going and o.is_sealed and o is not planned.heads)

    def _is_in_doubt(self, planned: PlannedNode) -> bool:
        heads = self._laps_around(planned)
        ancestors = self._plan.ancestors(planned, heads)
        return any(name in ancestors and name not in heads for name in self._blockers)

    def _awaits_verdict(self, planned: PlannedNode) -> bool:
        run = self._going.get(planned.heads) if planned.heads else None
        detectors = run.loop.rules.detectors if run else ()
        return any(self._may_change(planned, each.looks_at(run.fields), self._wave + 1) for each in detectors if run)

    def _start(self, planned: PlannedNode) -> Task:
        if planned.needs is not None and not self._may_change(planned, planned.needs, self._wave):
            self.free.add(planned)
        return super()._start(planned)

    def _may_change(self, planned: PlannedNode, fields: Collection[str] | None, wave: int) -> bool:
        """Whether a step that is not known could change one of `fields`, or any if that is None, before `wave` runs."""
        if fields is not None and not fields:
            return False
        seen = {*self._laps_around(planned), *self._held_by(planned)}
        todo = sorted((earliest, name) for name, earliest in self._blockers.items())
        while todo and todo[0][0] <= wave:
            earliest, name = heapq.heappop(todo)
            if name not in seen:
                seen.add(name)
                other = self._plan.nodes[name]
                # A reset comes as its wave begins, so even the head's siblings see it.
                writes = (
                    other.may_write if earliest < wave else frozenset(other.heads.rules.reset if other.heads else ())
                )
                if writes is None or (writes if fields is None else not writes.isdisjoint(fields)):
                    return True
                for following in self._plan.successors[name]:
                    heapq.heappush(todo, (earliest + 1, following))
        return False

    def _held_by(self, planned: PlannedNode) -> Collection[str]:
        """The joins that have been waiting for the node, as they have unless it has already run in this lap."""
        run = self._going.get(planned.loops[-1]) if planned.loops else None
        if planned.heads or self._last_waves.get(planned, 0) >= (run.lap_wave if run else 1):
            return ()
        return self._plan.waiting_for(planned)
