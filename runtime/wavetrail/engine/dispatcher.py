"""Decide which of a graph's steps may start, as the run's `concurrency`, each `Limit` and the process's threads allow.

No thread ever waits for a limit. A node that is refused stays in line while the others take turns, so a wide fan-out
cannot keep a sibling from starting. While in line it holds nothing that a running step could be waiting for, except
for as long as a rate makes it wait.
"""

from __future__ import annotations

import time
from collections import deque

from wavetrail.engine.executors import Executor
from wavetrail.engine.node_run import NodeRun
from wavetrail.engine.step import GraphContext, Step
from wavetrail.engine.tasks import Outcome
from wavetrail.graph.plan import PlannedNode
from wavetrail.graph.policies import Limit, Slots


class Dispatcher:
    def __init__(self, graph: GraphContext, executor: Executor[Step], *, may_inline: bool) -> None:
        """`may_inline` allows a lone step to run on the runner's own thread or task."""
        self.waiting: deque[NodeRun] = deque()
        self.running: dict[Step, NodeRun] = {}
        self.reused: list[tuple[Step, Outcome]] = []
        """The running steps that had finished before the run was resumed. The runner takes these."""
        self.alarm: float | None = None
        """When to try again, on the monotonic clock, if a rate or a polling interval is holding a node back."""
        self._graph, self._executor, self._may_inline = graph, executor, may_inline
        self._lines: set[Slots] = set()
        """The slots that this graph's nodes are in line for."""
        self._holding: set[NodeRun] = set()
        """The waiting nodes that hold some of their slots."""
        self._pools: dict[PlannedNode, Slots] = {}

    @property
    def can_inline(self) -> bool:
        """Whether the one running step is all that there is to do, and so may run on the runner's thread or task."""
        return self._may_inline and len(self.running) == 1 and not self.waiting

    def admit(self) -> list[Step]:
        """Make the steps that may start now. The caller has to run them."""
        waiting, running, run = self.waiting, self.running, self._graph.run
        lined_up, self._lines, self.alarm = self._lines, set(), None
        starting, refused = [], []
        while waiting and len(running) < run.options.concurrency:
            node_run = waiting.popleft()
            if not node_run.unstarted:
                self._give_back(node_run)
            elif run.pending and run.pending.results and (reused := node_run.reuse_step(run.pending)):
                running[reused[0]] = node_run
                self.reused.append(reused)
                if node_run.unstarted:
                    waiting.appendleft(node_run)
            elif self._take_slots(node_run):
                running[step := node_run.start_step()] = node_run
                starting.append(step)
                if node_run.unstarted:
                    waiting.append(node_run)
            else:
                refused.append(node_run)
        if waiting:
            self._note_queue()
        if refused:
            waiting.extendleft(reversed(refused))
        if lined_up or self._lines:
            self._leave_lines(lined_up, is_waiting=bool(refused))
        return starting

    def _leave_lines(self, earlier: set[Slots], *, is_waiting: bool) -> None:
        """Give up the places in line that no refused node will claim, since they would hold up other runs for ever."""
        joined = earlier | self._lines
        if not is_waiting:
            self._lines = set()
        for slots in joined - self._lines:
            slots.leave(self._executor.wake)

    def _note_queue(self) -> None:
        """The run's concurrency is used up, perhaps by subgraphs that need the slots that a waiting node holds."""
        while self._holding:
            self._give_back(self._holding.pop())
        for node_run in reversed(self.waiting):
            if node_run.queued_since_ns:
                break
            node_run.queued_since_ns = time.time_ns()

    def _take_slots(self, node_run: NodeRun) -> bool:
        """Take all that the node's next step needs. False if it has to wait."""
        if node_run.not_before and node_run.not_before > time.monotonic():
            self._set_alarm(node_run.not_before)
            return False
        is_alone = not (self.running or self.waiting or node_run.steps or node_run.unstarted > 1)
        if limit := node_run.task.planned.node.limit:
            is_admitted = self._take_limited(node_run, limit, is_alone)
        else:
            is_admitted = self._take_shared(node_run, is_alone)
        if not is_admitted:
            node_run.queued_since_ns = node_run.queued_since_ns or time.time_ns()
        return is_admitted

    def _take_shared(self, node_run: NodeRun, is_alone: bool) -> bool:
        """Take one of the run's slots, and for a sync node one of the process's threads: both or neither."""
        planned, run = node_run.task.planned, self._graph.run
        if planned.inside:  # The steps inside it take their own.
            return True
        if not (is_alone and self._graph.parent is None) and not self._take(node_run, run.slots):
            return False
        on_callers_thread = is_alone and self._may_inline and self._executor.blocks_caller and not planned.node.timeout
        if on_callers_thread or planned.is_async or not run.thread_slots:
            return True
        for slots in run.thread_slots:
            if self._take(node_run, slots):
                return True
        self._give(node_run, run.slots)
        return False

    def _take_limited(self, node_run: NodeRun, limit: Limit, is_alone: bool) -> bool:
        gate = limit.gate(self._executor.blocked) if limit.per_second else None
        self._holding.add(node_run)
        if not self._take(node_run, self._pool(node_run.task.planned, limit)):
            return False
        if gate and not self._take(node_run, gate):
            return False
        if not self._take_shared(node_run, is_alone):
            self._give_back(node_run)
            return False
        if wait := limit.admit():
            for slots in (self._graph.run.slots, *self._graph.run.thread_slots):
                self._give(node_run, slots)
            self._set_alarm(time.monotonic() + wait)
            return False
        self._give(node_run, gate)
        self._holding.discard(node_run)
        return True

    def _take(self, node_run: NodeRun, slots: Slots) -> bool:
        if slots in node_run.slots:
            return True
        if slots.take(self._executor.wake):
            node_run.slots.append(slots)
            return True
        self._lines.add(slots)
        return False

    def _give(self, node_run: NodeRun, slots: Slots | None) -> None:
        if slots and slots in node_run.slots:
            node_run.slots.remove(slots)
            slots.give()

    def _give_back(self, node_run: NodeRun) -> None:
        self._holding.discard(node_run)
        while node_run.slots:
            node_run.slots.pop().give()

    def _pool(self, planned: PlannedNode, limit: Limit) -> Slots:
        """A node's slots of its `Limit`. Subgraphs have a pool of their own, as has a run that blocks an event loop."""
        if planned not in self._pools:
            around: list[Slots] = []
            caller = self._graph.caller
            while caller:
                around += (slots for slots in caller.slots if slots not in caller.graph.run.thread_slots)
                caller = caller.graph.caller
            self._pools[planned] = limit.slots((planned.inside is None, self._executor.blocked), around)
        return self._pools[planned]

    def _set_alarm(self, moment: float) -> None:
        self.alarm = min(moment, self.alarm or moment)

    def start_no_more(self, but_wave: int | None = None) -> None:
        """Give up what is waiting. In `but_wave` each node still starts, so that a failing wave has one path."""
        for node_run in list(self.waiting):
            if node_run.task.wave != but_wave or node_run.steps:
                node_run.start_no_more()
                self._give_back(node_run)
                self.waiting.remove(node_run)

    async def cancel(self) -> None:
        """Cancel what is running, and give back every slot and every place in line."""
        self.start_no_more()
        while self._lines:
            self._lines.pop().leave(self._executor.wake)
        steps, self.running = [*self.running], {}
        for step in steps:
            step.cancel()
        try:
            await self._executor.cancel()
        finally:
            for step in steps:
                step.release()
