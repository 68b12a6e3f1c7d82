"""Works out when the steps of one graph ran, what held each back, and how long the run needed to take.

A barrier wait is a wait for a node that the step did not depend on: the node did not lead to the step, could not
have, and wrote nothing that the step read. Waiting for one's own inputs at a join is not a barrier wait.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING

from wavetrail.insight.causes import StepGroup, groups_by_wave

if TYPE_CHECKING:
    from wavetrail.record.models import Shape, Snapshot, Step

_END = attrgetter("end")


@dataclass(slots=True, eq=False)
class Slot:
    """A step in time: `barrier` nanoseconds of waiting, then `queue`, and then it runs from `start` to `end`."""

    position: int
    start: int
    end: int
    queue: int
    barrier: int = 0
    held_by: Slot | None = None
    """The step whose end allowed this one to start."""
    avoidable: int = 0
    """How much sooner the step would have ended if no step had waited at a barrier."""


@dataclass(frozen=True, slots=True)
class Schedule:
    start: int
    end: int
    slots: list[Slot]
    """One for each step. A step that has not ended lasts until the last moment on record."""

    def critical_path(self) -> list[Slot]:
        """The chain of steps that ends with the last to finish, in which each step was held back by the one before."""
        path, slot = [], max(reversed(self.slots), key=_END, default=None)
        while slot:
            path.append(slot)
            slot = slot.held_by
        return path[::-1]

    @property
    def avoidable(self) -> int:
        """How much shorter the run would have been with no barriers."""
        ends = [(slot.end, slot.end - slot.avoidable) for slot in self.slots] or [(0, 0)]
        return max(end for end, _ in ends) - max(sooner for _, sooner in ends)


def schedule(run: Snapshot) -> Schedule:
    began = [step.start_ns - step.queued_ns for step in run.steps if step.start_ns]
    start = min(filter(None, [run.start_ns, *began]), default=0)
    end = max(start, run.end_ns or 0, _last_moment(run.steps))
    slots = []
    for position, step in enumerate(run.steps):
        first = step.start_ns or start
        last = max(first, step.end_ns or end) if step.start_ns else first
        slots.append(Slot(position, first, last, min(step.queued_ns, first - start)))
    _link(run, slots, start)
    return Schedule(start, end, slots)


def _last_moment(steps: Sequence[Step]) -> int:
    ends = (max(step.end_ns or step.start_ns, _last_moment(step.steps) if step.steps else 0) for step in steps)
    return max([0, *ends, *(span.end_ns for step in steps for span in step.spans)])


def _link(run: Snapshot, slots: list[Slot], origin: int) -> None:
    upstream = _Upstream(run.graph)
    last_of: dict[StepGroup, Slot] = {}
    writers: dict[str, Slot] = {}
    straggler: Slot | None = None  # The last to end of all the waves so far.
    for wave in groups_by_wave(run.steps):
        for group in wave:
            causes = [last_of[cause] for cause in group.causes]
            if straggler and straggler not in causes:
                feeders = upstream.of(group.node)
                causes += [straggler] if run.steps[straggler.position].node in feeders else []
            for at in group.steps:
                step = run.steps[at]
                sources = [writers[field] for field in (*step.reads, *step.condition_reads) if field in writers]
                _place(slots[at], causes + sources, straggler, origin)
            if len(group.steps) > 1:
                _chain([slots[at] for at in group.steps])
            last_of[group] = max((slots[at] for at in group.steps), key=_END)
        for slot in sorted((slots[at] for group in wave for at in group.steps), key=_END):
            for field in run.steps[slot.position].writes:
                writers[field] = slot
            if straggler is None or slot.end >= straggler.end:
                straggler = slot


def _place(slot: Slot, needs: list[Slot], straggler: Slot | None, origin: int) -> None:
    let_go = slot.start - slot.queue
    needs = [need for need in needs if need.end <= slot.start]
    slot.held_by = max(needs, key=_END, default=None)
    if slot.held_by is None:
        return
    # A step that ran ahead began before the straggler ended, and so did not wait for it.
    if straggler and slot.held_by.end < straggler.end <= let_go:
        slot.barrier, slot.held_by = straggler.end - slot.held_by.end, straggler
    slot.avoidable = slot.held_by.end - max(origin, *(need.end - need.avoidable for need in needs))


def _chain(items: list[Slot]) -> None:
    """Links each queued item of a fan-out to the item whose end freed its place, so the wait counts as the node's."""
    by_end = sorted(items, key=_END)
    for slot in items:
        done = bisect_left(by_end, slot.start, key=_END)
        if done and by_end[done - 1].end > slot.start - slot.queue:
            slot.barrier, slot.held_by = 0, by_end[done - 1]


class _Upstream:
    """The nodes that a join may have to wait for: those that reach it without a new lap of a loop around it."""

    def __init__(self, graph: Shape) -> None:
        self._loops = graph.loops
        self._sources: dict[str | None, set[str]] = defaultdict(set)
        for edge in graph.edges:
            self._sources[edge.target].add(edge.source)
        self._known: dict[str, set[str]] = {}

    def of(self, node: str) -> set[str]:
        if node not in self._known:
            laps = {loop.head: set(loop.nodes) for loop in self._loops if node in loop.nodes}
            found = self._known[node] = set()
            due = [node]
            while due:
                target = due.pop()
                new = self._sources[target] - found - laps.get(target, set())
                found |= new
                due += new
        return self._known[node]
