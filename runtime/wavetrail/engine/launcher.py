"""Start one graph's steps as their limits allow, and collect them as they finish.

No thread ever waits for a limit. A node that is refused stays in line while the others take turns, so a wide
fan-out cannot keep a sibling from starting.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Hashable
from typing import Any

from wavetrail.engine.frames import Frame
from wavetrail.engine.hosts import Host, SyncHost
from wavetrail.engine.steps import Step
from wavetrail.engine.turns import Decision, Turn
from wavetrail.graph.plan import Place
from wavetrail.graph.policies import Slots


class Launcher:
    def __init__(self, frame: Frame, host: Host[Any], *, may_block: bool) -> None:
        """`may_block` allows a lone step to run on the driver's own thread or task."""
        self.running: dict[Step | Decision, Turn] = {}
        self._frame, self._host, self._may_block = frame, host, may_block
        self._waiting: deque[Turn] = deque()
        self._lines: set[Slots] = set()
        self._holding: set[Turn] = set()
        self._alarm: float | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self.running or self._waiting)

    def add(self, turn: Turn) -> None:
        self._waiting.append(turn)

    async def next_finished(self, deadline: float | None) -> Turn | None:
        """Start what can start, and wait. Gives the turn of a step that finished, or None on other news."""
        self._launch()
        if self._alarm is not None:
            deadline = min(self._alarm, deadline or self._alarm)
        if (job := await self._host.finished(deadline)) is None:
            return None
        if isinstance(job.error, KeyboardInterrupt | SystemExit):
            raise job.error
        turn = self.running.pop(job)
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
            elif self._admit(turn):
                running[step := turn.next_step()] = turn
                starting.append(step)
                if turn.left:
                    waiting.append(turn)
            else:
                refused.append(turn)
        if waiting:
            self._note_queue()
        waiting.extendleft(reversed(refused))
        for slots in lined_up - self._lines:  # A place in line that will not be claimed would hold up the others.
            slots.leave(self._host.wake)

        run.recorder.flush()  # Decide, write down, then act.
        inline = self._may_block and len(running) == 1 and not waiting
        for step in starting:
            step.start(on_callers_thread=inline and isinstance(self._host, SyncHost))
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
        place, slots = turn.task.place, self._frame.run.slots
        if turn.not_before and turn.not_before > time.monotonic():
            self._set_alarm(turn.not_before)
            return False
        limit = place.node.limit
        admitted = not limit or bool(turn.held) or self._take(turn, limit.slots(self._pool(place)))
        admitted = admitted and (place.inside is not None or self._take(turn, slots))
        if admitted and limit and (wait := limit.admit()):
            if place.inside is None:
                turn.held.pop().give()
            self._set_alarm(time.monotonic() + wait)
            admitted = False
        if not admitted:
            turn.due_ns = turn.due_ns or time.time_ns()
            self._holding.add(turn)
        return admitted

    def _take(self, turn: Turn, slots: Slots) -> bool:
        if slots.take(self._host.wake):
            turn.held.append(slots)
            return True
        self._lines.add(slots)
        return False

    def _pool(self, place: Place) -> Hashable:
        """A step must never wait for a slot that is held by a step which is waiting for it."""
        around, caller = [], self._frame.caller
        while caller:
            around.append(caller)
            caller = caller.frame.caller
        if place.inside:
            return "subgraphs", len(around)
        return sum(
            bool(s.held) and not s.task.place.inside and s.task.place.node.limit is place.node.limit for s in around
        )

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
            step.abandoned = True
        try:
            await self._host.cancel()
        finally:
            for step in steps:
                step.release()
