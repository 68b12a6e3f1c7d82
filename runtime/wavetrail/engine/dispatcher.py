"""Start one graph's steps as their limits allow, and collect them as they finish.

No thread ever waits for a limit. A node that is refused stays in line while the others take turns, so a wide
fan-out cannot keep a sibling from starting. While in line it holds nothing that a running step could be waiting for,
except for as long as a rate makes it wait.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from typing import Any

from wavetrail.engine.executors import Host, SyncHost
from wavetrail.engine.frames import Frame
from wavetrail.engine.node_run import Decision, Turn
from wavetrail.engine.steps import Step
from wavetrail.graph.plan import PlannedNode
from wavetrail.graph.policies import Limit, Slots


class Launcher:
    def __init__(self, frame: Frame, host: Host[Any], *, may_block: bool) -> None:
        """`may_block` allows a lone step to run on the driver's own thread or task."""
        self.running: dict[Step | Decision, Turn] = {}
        self._frame, self._host, self._may_block = frame, host, may_block
        self._waiting: deque[Turn] = deque()
        self._lines: set[Slots] = set()
        self._holding: set[Turn] = set()
        self._pools: dict[PlannedNode, Slots] = {}
        self._alarm: float | None = None
        self._interrupted = False
        self._is_sync = isinstance(host, SyncHost)
        if frame.caller and self._is_sync:
            frame.caller.nested.add(self.interrupt)

    def close(self) -> None:
        if self._frame.caller:
            self._frame.caller.nested.discard(self.interrupt)

    def interrupt(self) -> None:
        """The run, or the step that called it, has been given up. Called from any thread."""
        self._interrupted = True
        for job in list(self.running):
            if isinstance(job, Step):
                job.abandon()
        self._host.wake()

    @property
    def is_busy(self) -> bool:
        return bool(self.running or self._waiting)

    def add(self, turn: Turn) -> None:
        self._waiting.append(turn)

    async def next_finished(self, deadline: float | None) -> Turn | None:
        """Start what can start, and wait. Gives the turn of a step that finished, or None on other news."""
        if self._interrupted:
            raise asyncio.CancelledError
        self._launch()
        if self._alarm is not None:
            deadline = min(self._alarm, deadline or self._alarm)
        if (job := await self._host.finished(deadline)) is None or self._interrupted:
            return None
        if isinstance(job.error, KeyboardInterrupt | SystemExit):
            raise job.error
        turn = self.running.pop(job)
        if isinstance(job, Step):
            job.finished = True
        decision = turn.take(job)
        if isinstance(job, Step):
            job.finish(has_to_wait=decision is not None or self.is_busy)
        if decision:
            self.running[decision] = turn
            self._host.start(decision, inline=self._may_block and len(self.running) == 1 and not self._waiting)
        return turn

    def _launch(self) -> None:
        waiting, running, run = self._waiting, self.running, self._frame.run
        lined_up, self._lines, self._alarm = self._lines, set(), None
        starting, refused = [], []
        while waiting and len(running) < run.options.concurrency:
            turn = waiting.popleft()
            if not turn.left:
                self._give_back(turn)
            elif run.kept and run.kept.finished and (step := turn.reused_step(run.kept)):
                running[step] = turn
                self._host.hand_back(step)
                if turn.left:
                    waiting.appendleft(turn)
            elif self._admit(turn):
                running[step := turn.next_step()] = turn
                starting.append(step)
                if turn.left:
                    waiting.append(turn)
            else:
                refused.append(turn)
        if waiting:
            self._note_queue()
        if refused:
            waiting.extendleft(reversed(refused))
        for slots in lined_up and lined_up - self._lines:  # A place that will not be claimed would hold up others.
            slots.leave(self._host.wake)

        run.recorder.flush()  # Decide, write down, then act.
        inline = self._may_block and len(running) == 1 and not waiting
        for step in starting:
            step.start(on_callers_thread=inline and self._is_sync)
            self._host.start(step, inline=inline)

    def _note_queue(self) -> None:
        """The run's concurrency is used up, perhaps by subgraphs that need what a waiting turn holds."""
        while self._holding:
            self._give_back(self._holding.pop())
        for turn in reversed(self._waiting):
            if turn.due_ns:
                break
            turn.due_ns = time.time_ns()

    def _admit(self, turn: Turn) -> bool:
        if turn.not_before and turn.not_before > time.monotonic():
            self._set_alarm(turn.not_before)
            return False
        planned = turn.task.planned
        if limit := planned.node.limit:
            admitted = self._admit_limited(turn, limit)
        elif self._frame.parent is None and not (turn.steps or turn.left > 1 or self.running or self._waiting):
            return True  # It is all that the run has to do, so it needs no slot.
        else:
            admitted = planned.inside is not None or self._take(turn, self._frame.run.slots)
        if not admitted:
            turn.due_ns = turn.due_ns or time.time_ns()
        return admitted

    def _admit_limited(self, turn: Turn, limit: Limit) -> bool:
        planned, of_run = turn.task.planned, self._frame.run.slots
        gate = limit.gate(self._host.blocked) if limit.per_second else None
        self._holding.add(turn)
        if not self._take(turn, self._pool(planned, limit)) or (gate and not self._take(turn, gate)):
            return False
        if planned.inside is None and not self._take(turn, of_run):
            self._give_back(turn)
            return False
        if wait := limit.admit():
            self._give(turn, of_run)
            self._set_alarm(time.monotonic() + wait)
            return False
        self._give(turn, gate)
        self._holding.discard(turn)
        return True

    def _take(self, turn: Turn, slots: Slots) -> bool:
        if slots in turn.held:
            return True
        if slots.take(self._host.wake):
            turn.held.append(slots)
            return True
        self._lines.add(slots)
        return False

    def _give(self, turn: Turn, slots: Slots | None) -> None:
        if slots and slots in turn.held:
            turn.held.remove(slots)
            slots.give()

    def _pool(self, planned: PlannedNode, limit: Limit) -> Slots:
        """Subgraphs count apart from the nodes that do the work, and a run apart from the event loop it blocks."""
        if planned not in self._pools:
            around: list[Slots] = []
            caller = self._frame.caller
            while caller:
                around += caller.held
                caller = caller.frame.caller
            self._pools[planned] = limit.slots((planned.inside is None, self._host.blocked), around)
        return self._pools[planned]

    def _set_alarm(self, moment: float) -> None:
        self._alarm = min(moment, self._alarm or moment)

    def _give_back(self, turn: Turn) -> None:
        self._holding.discard(turn)
        while turn.held:
            turn.held.pop().give()

    def start_no_more(self, but_wave: int | None = None) -> None:
        """A wave that fails still runs each of its nodes, so that its path is the same every time. Items are spared."""
        for turn in list(self._waiting):
            if turn.task.wave != but_wave or turn.steps:
                turn.start_no_more()
                self._give_back(turn)
                self._waiting.remove(turn)

    async def cancel(self) -> None:
        self.start_no_more()
        while self._lines:
            self._lines.pop().leave(self._host.wake)
        steps = [job for job in self.running if isinstance(job, Step)]
        self.running.clear()
        for step in steps:
            step.abandon()
        try:
            await self._host.cancel()
        finally:
            for step in steps:
                step.release()
