"""`laps`: a hand-written loop that ends when its state stops changing.

The verdict needs no run, so the loop ends at the same lap whether or not it is being recorded.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Final

from wavetrail.adapters.plain.calls import guard
from wavetrail.adapters.plain.forks import Position, current_position
from wavetrail.adapters.plain.functions import fields_now
from wavetrail.adapters.plain.steps import DeclaredLoop
from wavetrail.convergence import Converge, Unchanged, detectors
from wavetrail.convergence.monitor import LoopMonitor
from wavetrail.errors import WavetrailError
from wavetrail.state.values import MISSING, copy

_DEFAULT_DETECTOR: Final = Unchanged()
_NOTE: Final = "laps()"
"""The field that records what `laps` was given, if that is not the workflow's state."""


def laps(state: Any, *, max_laps: int | None = None, converge: Converge = _DEFAULT_DETECTOR) -> Iterator[int]:
    """Count laps from 1, until `converge` finds that `state` has stopped changing, or for `max_laps`.

    `state` is a dict, a model, a dataclass or a list. If the loop itself puts a new value in the variable, pass a
    function that gives it: `laps(lambda: draft)`.
    """
    if max_laps is not None and (type(max_laps) is not int or max_laps < 1):
        raise ValueError(f"max_laps is a number of laps, 1 or more, not {max_laps!r}.")
    if fields_now(state) is None and not (callable(state) or isinstance(state, list | set | deque | dict)):
        raise TypeError(
            f"laps() cannot see changes in a {type(state).__name__}. Pass a dict, a model, a dataclass or a list, or "
            "a function that gives the current value, as in laps(lambda: draft)."
        )
    return _laps(state, LoopMonitor(detectors(converge), max_laps))


def _laps(given: Any, monitor: LoopMonitor) -> Iterator[int]:
    is_function = callable(given) and fields_now(given) is None
    position, reason = current_position(), None
    record = position and _LapsRecord(position)
    snapshot: dict[str, Any] = {}
    try:
        while True:
            state, fields = given() if is_function else given, None
            if record:
                with guard:
                    fields = record.between_laps(state, shown=is_function or not monitor.laps)
            previous = snapshot
            if monitor.detectors:
                snapshot = copy(fields or fields_now(state) or {"value": state})
            if monitor.laps and (reason := monitor.verdict(snapshot, snapshot.keys() | previous.keys())):
                return
            if monitor.blows_fuse and _may_be_stalled(monitor, snapshot):
                reason = "fuse"
                raise WavetrailError(
                    f"laps() has gone round {monitor.laps} times, and its state has stopped changing, apart from live "
                    "objects whose contents cannot be seen. To allow more laps, pass max_laps=. To stop such a loop "
                    "sooner, leave those fields out with converge=Unchanged(ignore=[…])."
                )
            monitor.begin_lap(snapshot)
            if record and record.loop:
                record.loop.lap = monitor.laps
            yield monitor.laps
    finally:
        if record:
            with guard:
                record.end(reason)


def _may_be_stalled(monitor: LoopMonitor, state: Mapping[str, Any]) -> bool:
    """Whether only a live object keeps the loop going. Without a fuse, a real stall of this kind would never end."""
    history = [*monitor.history, state]
    return any(isinstance(each, Unchanged) and each.visible_reason(history, state.keys()) for each in monitor.detectors)


class _LapsRecord:
    """Keeps the record up to date between the laps of one `laps` loop inside a workflow."""

    def __init__(self, position: Position) -> None:
        self.loop: DeclaredLoop | None = None
        self._branch, self._body = position.branch, position.body
        self._follows_state = False
        """Whether what `laps` was given is the workflow's state."""

    def between_laps(self, state: Any, *, shown: bool) -> dict[str, Any] | None:
        """End the last lap's steps. `shown` says that `state` is the object that the loop's variable holds now.

        If the loop follows the workflow's state, this returns its fields, which nodes may have moved to another object.
        """
        branch, body = self._branch, self._body
        with body.lock:
            if body.closed:
                return None
            body.open()
            branch.join()
            if shown:
                self._follows_state = body.adopt(branch, state)
            if not self._follows_state:
                body.pending.note(_NOTE, state)
            if self.loop:
                guess = self._end_lap(self.loop, shown=shown and self._follows_state)
            else:
                body.catch_up(branch, branch.frontier.steps, shown=self._follows_state)
                body.record_own_changes(branch, "(before laps)")
                self.loop, guess = DeclaredLoop(body.graph), {}
                branch.loops += (self.loop,)
            return branch.seen | guess if self._follows_state else None

    def _end_lap(self, loop: DeclaredLoop, *, shown: bool) -> dict[str, Any]:
        """End a lap's steps, unless the caller has yet to show what it made of their updates. Returns any such."""
        branch, body = self._branch, self._body
        if not (body.look(branch) or shown) and (guess := body.guess(branch, branch.frontier.steps)):
            return guess
        body.catch_up(branch, branch.frontier.steps, shown=True)
        body.record_own_changes(branch, "(lap)" if loop.lap_is_empty else "(end of lap)", always=loop.lap_is_empty)
        return {}

    def end(self, reason: str | None) -> None:
        """End the loop: stopped for `reason`, or with none left by `break`, `return` or an exception."""
        body, loop = self._body, self.loop
        if loop is None:
            return
        with body.lock:
            if not body.closed:
                if reason:
                    loop.stop(reason)
                else:
                    self._branch.join()
                    if loop.lap_is_empty:
                        self._end_lap(loop, shown=False)
                if not self._follows_state and body.stateful:
                    body.pending.note(_NOTE, MISSING)
            loop.has_ended = True
