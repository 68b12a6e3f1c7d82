"""Works out when the steps of one graph ran, what held each back, and how long the run needed to take.

A barrier wait is a wait for a node that the step did not depend on: the node did not lead to the step, could not
have, and wrote nothing that the step read. Waiting for one's own inputs at a join is not a barrier wait.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from wavetrail.insight.causes import StepGroup, groups_by_wave
from wavetrail.insight.scopes import RunScope
from wavetrail.insight.spans import NestedSpan
from wavetrail.insight.walk import Visit
from wavetrail.record.models import Shape, Snapshot, Step
from wavetrail.walks import reach

_END = attrgetter("end")


@dataclass(slots=True, eq=False)
class Bar:
    """A step on the timeline. Times are nanoseconds from the start of the whole run."""

    visit: Visit
    start: int
    end: int
    queue: int
    """How long a concurrency limit kept the step waiting, just before `start`."""
    barrier: int = 0
    """How long the step waited at the wave's barrier for `held_by`, which it did not depend on."""
    held_by: Bar | None = None
    """The step whose end allowed this one to start."""
    avoidable: int = 0
    """How much sooner the step would have ended if no step had waited at a barrier."""
    critical: bool = False
    spans: list[NestedSpan] = field(default_factory=list)
    inner: list[Bar] = field(default_factory=list)

    @property
    def waits(self) -> list[Wait]:
        """The step's wait at the barrier and then its wait in a queue, if it had them."""
        found = []
        if self.barrier and self.held_by:
            found.append(Wait(self, self.held_by.end - self.barrier, self.held_by.end, self.held_by))
        if self.queue:
            found.append(Wait(self, self.start - self.queue, self.start, None))
        return found


class Wait(NamedTuple):
    """A stretch of time in which a step was ready but did not run."""

    bar: Bar
    start: int
    end: int
    blocker: Bar | None
    """The unrelated step that it waited for at the barrier, or None for a wait in a queue."""

    @property
    def length(self) -> int:
        return self.end - self.start


@dataclass(frozen=True, slots=True)
class Schedule:
    duration: int
    bars: list[Bar]
    """One for each step. A step that has not ended lasts until the last moment on record."""

    def critical_path(self) -> list[Bar]:
        """The chain of steps that ends with the last to finish, in which each step was held back by the one before."""
        path, bar = [], max(reversed(self.bars), key=_END, default=None)
        while bar:
            path.append(bar)
            bar = bar.held_by
        return path[::-1]

    @property
    def avoidable(self) -> int:
        """How much shorter the run would have been with no barriers."""
        ends = [(bar.end, bar.end - bar.avoidable) for bar in self.bars] or [(0, 0)]
        return max(end for end, _ in ends) - max(sooner for _, sooner in ends)


def start_of(run: Snapshot) -> int:
    """When a run or a subgraph began, in nanoseconds since the epoch."""
    began = [step.start_ns - step.queued_ns for step in run.steps if step.start_ns]
    return min(filter(None, [run.start_ns, *began]), default=0)


def schedule(scope: RunScope, origin: int = 0) -> Schedule:
    """Places a scope's steps in time, counted from `origin`."""
    run, start = scope.run, start_of(scope.run)
    end = max(start, run.end_ns or 0, _last_moment(run.steps))
    bars = []
    for visit in scope.visits:
        step = visit.step
        first = step.start_ns or start
        last = max(first, step.end_ns or end) if step.start_ns else first
        bars.append(Bar(visit, first - origin, last - origin, min(step.queued_ns, first - start)))
    _link(run, bars, start - origin)
    return Schedule(end - start, bars)


def _last_moment(steps: Sequence[Step]) -> int:
    ends = (max(step.end_ns or step.start_ns, _last_moment(step.steps) if step.steps else 0) for step in steps)
    return max([0, *ends, *(span.end_ns for step in steps for span in step.spans)])


def _link(run: Snapshot, bars: list[Bar], start: int) -> None:
    upstream = _upstream(run.graph)
    last_of: dict[StepGroup, Bar] = {}
    writers: dict[str, Bar] = {}
    straggler: Bar | None = None  # The last to end of all the waves so far.
    for wave in groups_by_wave(run.steps):
        for group in wave:
            causes = [last_of[cause] for cause in group.causes]
            if straggler and straggler not in causes and straggler.visit.step.node in upstream(group.node):
                causes.append(straggler)
            for at in group.steps:
                step = run.steps[at]
                sources = [writers[name] for name in (*step.reads, *step.condition_reads) if name in writers]
                _place(bars[at], causes + sources, straggler, start)
            if len(group.steps) > 1:
                _chain([bars[at] for at in group.steps])
            last_of[group] = max((bars[at] for at in group.steps), key=_END)
        for bar in sorted((bars[at] for group in wave for at in group.steps), key=_END):
            for name in bar.visit.step.writes:
                writers[name] = bar
            if straggler is None or bar.end >= straggler.end:
                straggler = bar


def _place(bar: Bar, needs: list[Bar], straggler: Bar | None, start: int) -> None:
    let_go = bar.start - bar.queue
    needs = [need for need in needs if need.end <= bar.start]
    bar.held_by = max(needs, key=_END, default=None)
    if bar.held_by is None:
        return
    # A step that ran ahead began before the straggler ended, and so did not wait for it.
    if straggler and bar.held_by.end < straggler.end <= let_go:
        bar.barrier, bar.held_by = straggler.end - bar.held_by.end, straggler
    bar.avoidable = bar.held_by.end - max(start, *(need.end - need.avoidable for need in needs))


def _chain(items: list[Bar]) -> None:
    """Links each queued item of a fan-out to the item whose end freed its place, so the wait counts as the node's."""
    by_end = sorted(items, key=_END)
    for bar in items:
        done = bisect_left(by_end, bar.start, key=_END)
        if done and by_end[done - 1].end > bar.start - bar.queue:
            bar.barrier, bar.held_by = 0, by_end[done - 1]


def _upstream(graph: Shape) -> Callable[[str], set[str]]:
    """A function that gives the nodes that a join may wait for: those that reach it within a lap of its loops."""
    sources: dict[str | None, set[str]] = defaultdict(set)
    for edge in graph.edges:
        sources[edge.target].add(edge.source)

    @cache
    def of(node: str) -> set[str]:
        laps = {loop.head: loop.nodes for loop in graph.loops if node in loop.nodes}
        return reach(sources[node].difference(laps.get(node, ())), lambda to: sources[to].difference(laps.get(to, ())))

    return of
