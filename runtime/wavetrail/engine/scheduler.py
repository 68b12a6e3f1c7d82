"""Decides which nodes run in which wave, and what the state is afterwards.

It has no I/O, clock or threads. Its driver asks for a wave, runs the tasks in whatever way it likes, and
commits their outcomes in the order given. So the path, the waves and the state depend only on the outcomes,
never on which came first.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from wavetrail.engine.conflicts import Conflicts
from wavetrail.engine.loop_run import Stay
from wavetrail.errors import RuleError
from wavetrail.graph.parts import Edge
from wavetrail.graph.plan import Loop, Plan, PlannedNode
from wavetrail.state.state import State
from wavetrail.state.writes import Change, Reducer, Write

_FIELD = attrgetter("field")


@dataclass(slots=True)
class Task:
    """A step that is due."""

    planned: PlannedNode
    wave: int
    lap: int
    state: State
    causes: dict[int, int]
    """The steps that led directly to it, each with its lineage."""
    first_item: int = 0
    so_far: State | None = None
    """The state after the items before the first, for a fork from the middle of a fan-out."""

    @property
    def after(self) -> list[int]:
        """Its causes' positions. A fork's first steps have causes in its parent, which count from below 0."""
        steps = sorted(self.causes)
        return [step for step in steps if step >= 0] if steps and steps[0] < 0 else steps


@dataclass(slots=True)
class Outcome:
    """What a step did. One that failed has only its reads."""

    reads: Sequence[str] = ()
    writes: Sequence[Write] = ()
    condition_reads: Sequence[str] = ()
    taken: Sequence[Edge] = ()
    applied: tuple[State, State, list[Change]] | None = None
    """A state, and what the writes made of it, if the conditions needed that. It saves doing so again."""
    decided: bool = False
    """Whether its edges were tested."""
    stop: str | None = None
    """Why its subgraph was stopped, if it was."""
    gathered: Any = None
    """What its subgraph gives to `into`."""
    stalled_loop: str | None = None
    """The `Scheduler.stalled_loop` of its subgraph."""
    answered: bool = False
    """Whether it, or a step of its subgraph, got a person's answer."""


@dataclass(slots=True)
class LoopNews:
    """A stay has begun a lap in `wave`, or has ended for `reason`."""

    stay: Stay
    wave: int = 0
    reason: str | None = None


@dataclass(slots=True)
class Trigger:
    fired: set[int] = field(default_factory=set)
    causes: dict[int, int] = field(default_factory=dict)


class Scheduler:
    def __init__(self, plan: Plan, state: State, reducers: Mapping[str, Reducer], max_waves: int | None = None) -> None:
        self.state = state
        self.news: list[LoopNews] = []
        """For the driver to take."""
        self.stops: list[str] = []
        """Why the run will end as `stopped`, if it will."""
        self.stalled_loop: str | None = None
        """The head of the first loop that was stopped although it has no `set_loop`, here or in a subgraph."""
        self.preset: list[tuple[str, Change]] = []
        """Changes that no step made, each with its cause. For the driver to take."""
        self._plan, self._reducers = plan, reducers
        self._max_waves = max_waves
        self._wave = self._steps = self._stays = 0
        self._triggered = {name: Trigger() for name in plan.entries}
        self._going: dict[Loop, Stay] = {}
        self._cut_off: set[str] = set()
        """The nodes downstream of a loop that was stopped with nowhere to go."""
        self._lineage_by_node: dict[str, int] = {}
        self._conflicts = Conflicts(reducers)
        self._last_waves: dict[PlannedNode, int] = {}
        self._items_lineage = 0

    @property
    def has_conflict(self) -> bool:
        return bool(self._conflicts.found)

    def next_wave(self) -> list[Task]:
        """The next wave's tasks, and none at the end. Raises `RuleError` if the run has to fail."""
        if self._conflicts.found:
            raise self._conflicts.error()
        ready = self._ready()
        if ready:
            self._check_fuse(ready)
            self._wave += 1
        left = self.state.values  # No loop's record of its laps depends on whether another was reset first.
        for planned in ready:
            if planned.heads:
                self._begin_lap(planned.heads, left)
        return [*map(self._start, ready)]

    def commit(self, task: Task, outcome: Outcome, *, last: bool = True) -> list[Change]:
        """Apply a step's outcome. If a reducer refuses it, `RuleError` is raised and nothing has changed.

        A fan-out commits each of its items, and what follows the node follows from the `last`.
        """
        if outcome.applied and self.state is outcome.applied[0]:
            _, self.state, changes = outcome.applied
        else:
            self.state, changes = self.state.apply(outcome.writes, self._reducers)

        planned, name, step, writes = task.planned, task.planned.node.name, self._steps, outcome.writes
        self._steps += 1
        ancestors = self._lineage_by_node.get(name, 0)
        for lineage in task.causes.values():
            ancestors |= lineage
        if (into := planned.node.into) is not None and into not in self._reducers:  # The items write it as one.
            whole = [Write(into, self._collected(into))] if last and writes else []
            writes = [*(write for write in writes if write.field != into), *whole]
        lineage = self._conflicts.note(name, ancestors, writes) | self._items_lineage
        self._items_lineage = 0 if last else lineage

        for stay in self._stays_around(planned):
            stay.fields.update(outcome.reads, outcome.condition_reads, map(_FIELD, outcome.writes))
            stay.condition_reads.update(outcome.condition_reads)
            if outcome.answered:
                stay.answered_lap = stay.laps
            if last:
                for cause in task.causes:
                    stay.tails.pop(cause, None)
                stay.tails[step] = lineage
        if last:
            self._lineage_by_node[name] = lineage
        for edge in outcome.taken:
            self._fire(edge, {step: lineage})
        if outcome.stop:
            self.stalled_loop = self.stalled_loop or outcome.stalled_loop
            self._give_up(planned, outcome.stop)
        elif outcome.decided and not outcome.taken and len(planned.edges) > 1:
            self.stops.append(
                f"no condition held on the edges out of {name!r}. Cover the missing case, or add an edge to END "
                "if ending there is meant."
            )
        return changes

    def _collected(self, field: str) -> Any:
        """What a fan-out has collected in `field`, for comparing with parallel writes."""
        return self.state.values.get(field)

    def edit(self, values: Mapping[str, Any]) -> None:
        """Set fields past their reducers, as a person asked. That settles any conflict over them."""
        self.state = self.state.apply([Write(field, value) for field, value in values.items()], {})[0]
        self._conflicts.overrule(values)
        self.preset = [(why, change) for why, change in self.preset if change.field not in values]
        self.preset += [("edit", Change(field, value)) for field, value in values.items()]

    def _give_up(self, planned: PlannedNode, why: str) -> None:
        """Nothing downstream of the node runs any more."""
        self.stops.append(why)
        self._cut_off |= self._plan.downstream(planned)
        self._triggered = {name: each for name, each in self._triggered.items() if name not in self._cut_off}

    def _fire(self, edge: Edge, causes: dict[int, int]) -> None:
        if edge.target is not None and edge.target not in self._cut_off:
            if (trigger := self._triggered.get(edge.target)) is None:
                self._triggered[edge.target] = Trigger({edge.index}, causes)
            else:
                trigger.fired.add(edge.index)
                trigger.causes.update(causes)

    def _ready(self) -> list[PlannedNode]:
        """The triggered nodes that nothing holds, once the loops that must stop have been stopped."""
        nodes, cleared = self._plan.nodes, set()
        while True:
            self._end_finished_loops()
            ready = [*map(nodes.__getitem__, self._triggered)]
            if len(ready) > 1:
                ready = sorted((p for p in ready if not (self._wave and self._is_held(p))), key=lambda p: p.order)
            for planned in ready:
                if planned.heads in self._going and planned not in cleared:
                    stay = self._going[planned.heads]
                    if reason := self._verdict(stay):
                        self._stop(stay, reason)
                        break  # That may free a join, or trigger a node that holds one.
                    cleared.add(planned)
            else:
                return ready

    def _verdict(self, stay: Stay) -> str | None:
        return stay.verdict(self.state.values)

    def _end_finished_loops(self) -> None:
        for stay in [*self._going.values()]:
            if stay.loop.members.isdisjoint(self._triggered):
                self._end(stay, "exited")

    def _is_held(self, planned: PlannedNode) -> bool:
        name, triggered = planned.node.name, self._triggered
        if planned.heads in self._going and any(n != name and n in planned.heads.members for n in triggered):
            return True  # The lap has yet to drain.
        open_inlets = [edge_in for edge_in in planned.incoming if edge_in.index not in triggered[name].fired]
        if not open_inlets or planned.node.join == "any":
            return False
        going = tuple(loop.head for loop in planned.loops if loop in self._going and loop is not planned.heads)
        return any(
            not triggered.keys().isdisjoint(self._plan.feeders(planned, edge_in, going)) for edge_in in open_inlets
        )

    def _stop(self, stay: Stay, reason: str) -> None:
        trigger = self._triggered.pop(stay.loop.head)
        self._end(stay, reason)
        if not stay.loop.is_declared:
            self.stalled_loop = self.stalled_loop or stay.loop.head
        if stay.loop.exit:
            self._fire(stay.loop.exit, trigger.causes | stay.tails)
        else:
            self._give_up(self._plan.nodes[stay.loop.head], stay.why_stopped(reason))

    def _end(self, stay: Stay, reason: str) -> None:
        del self._going[stay.loop]
        self.news.append(LoopNews(stay, reason=reason))

    def _check_fuse(self, ready: list[PlannedNode]) -> None:
        if self._max_waves is None:
            for planned in ready:
                stay = self._going.get(planned.heads) if planned.heads else None
                if stay and stay.blows_fuse:
                    self._end(stay, "fuse")
                    raise RuleError(
                        f"{stay.why_fused()} To allow more laps, add set_loop({stay.loop.head!r}, max_laps=…) or "
                        "pass max_waves= to run."
                    )
        elif self._wave >= self._max_waves:
            going = list(self._going.values())
            for stay in going:
                self._end(stay, "fuse")
            due = ", ".join(repr(planned.node.name) for planned in ready[:5])
            loops = "".join(f" {stay.why_fused()}" for stay in going)
            raise RuleError(
                f"It has used its max_waves of {self._max_waves}, with {due} still to run.{loops} To allow more, "
                "pass a larger max_waves= to run."
            )

    def _start(self, planned: PlannedNode) -> Task:
        causes, lap = self._triggered.pop(planned.node.name).causes, 1
        self._last_waves[planned] = self._wave
        for stay in self._stays_around(planned):
            if stay.loop is planned.heads:
                causes.update(stay.tails)
            stay.last_wave, lap = self._wave, stay.laps
        return Task(planned, self._wave, lap, self.state, causes)

    def _begin_lap(self, loop: Loop, left: Mapping[str, Any]) -> None:
        if (stay := self._going.get(loop)) is None:
            stay = self._going[loop] = Stay(loop, self._stays)
            self._stays += 1
        if resets := stay.begin_lap(left, self._wave):
            self.state, changes = self.state.apply(resets, {})
            self.preset += [("reset", change) for change in changes]
        self.news.append(LoopNews(stay, wave=self._wave))

    def _stays_around(self, planned: PlannedNode) -> Iterable[Stay]:
        """A loop that is entered at its side has no stay until its head runs."""
        return filter(None, map(self._going.get, planned.loops))
