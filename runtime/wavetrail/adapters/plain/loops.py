"""`laps`: a hand-written loop that ends when its state stops changing.

The verdict needs no run, so the loop ends at the same lap whether or not it is being recorded.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, Final

from wavetrail.adapters.inferred_graph import InferredLoopRun
from wavetrail.adapters.plain import branches
from wavetrail.adapters.plain.branches import Branch
from wavetrail.adapters.plain.calls import guard
from wavetrail.adapters.plain.functions import fields_now
from wavetrail.adapters.watch import WatchedStep
from wavetrail.convergence import FUSE_LAPS, Converge, Detector, Unchanged, detectors, first_reason, widest_window
from wavetrail.errors import WavetrailError
from wavetrail.state.values import MISSING, copy

_DEFAULT_DETECTOR: Final = Unchanged()
_NOTE: Final = "laps()"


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
    return _laps(state, max_laps, detectors(converge))


def _laps(given: Any, max_laps: int | None, judges: Sequence[Detector]) -> Iterator[int]:
    is_function = callable(given) and fields_now(given) is None
    history: deque[dict[str, Any]] = deque(maxlen=widest_window(judges))
    branch, reason = branches.current_branch(), None
    loop = branch and LapsRecord(branch)
    try:
        for lap in count(1):
            state = given() if is_function else given
            fields = None
            if loop:
                with guard:
                    fields = loop.between_laps(state, shown=is_function or lap == 1)
            if judges:
                history.append(copy(fields or fields_now(state) or {"value": state}))
                if lap > 1:
                    reason = first_reason(judges, list(history), history[-1].keys() | history[-2].keys())
            if not reason and lap > 1 and lap - 1 == max_laps:
                reason = "max_laps"
            if reason:
                return
            if lap > FUSE_LAPS and max_laps is None and _may_be_stalled(judges, history):
                reason = "fuse"
                raise WavetrailError(
                    f"laps() has gone round {lap - 1} times, and its state has stopped changing, apart from live "
                    "objects whose contents cannot be seen. To allow more laps, pass max_laps=. To stop such a loop "
                    "sooner, leave those fields out with converge=Unchanged(ignore=[…])."
                )
            if loop:
                loop.lap = lap
            yield lap
    finally:
        if loop:
            with guard:
                loop.end(reason)


def _may_be_stalled(judges: Sequence[Detector], history: Sequence[dict[str, Any]]) -> bool:
    """Whether only a live object keeps the loop going. Without a fuse, a real stall of this kind would never end."""
    return any(isinstance(each, Unchanged) and each.visible_reason([*history], history[-1].keys()) for each in judges)


class LapsRecord:
    """The record of one stay in a `laps` loop. Its head is the first step that runs in it."""

    def __init__(self, branch: Branch) -> None:
        self.lap = 0
        self.ended = self.left = False
        self._branch, self._body = branch, branch.body
        self._loop_run: InferredLoopRun | None = None
        self._counted = 0
        self._follows_state = False

    def between_laps(self, state: Any, *, shown: bool) -> dict[str, Any] | None:
        """Bring the record up to date. Gives the state's fields, which nodes may have moved to another object."""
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
            if not self.lap:
                body.catch_up(branch, branch.frontier.steps, shown=self._follows_state)
                body.record_own_changes(branch, "(before laps)")
                branch.loops += (self,)
                guess = {}
            else:
                guess = self._end_lap(shown=shown and self._follows_state)
            return branch.seen | guess if self._follows_state else None

    def _end_lap(self, *, shown: bool) -> dict[str, Any]:
        branch, body = self._branch, self._body
        if not (body.look(branch) or shown) and (guess := body.guess(branch, branch.frontier.steps)):
            return guess  # The next node will show what became of these updates.
        body.catch_up(branch, branch.frontier.steps, shown=True)
        empty = self._counted < self.lap
        body.record_own_changes(branch, "(lap)" if empty else "(end of lap)", always=empty)
        return {}

    def claim(self, node: str, after: Sequence[WatchedStep]) -> None:
        inferred = self._body.graph.inferred
        if 0 < self._counted < self.lap:
            inferred.excuse([(cause.node, node) for cause in after])
        self._loop_run = inferred.claim(self._loop_run, node)

    def count(self, step: WatchedStep) -> None:
        assert self._loop_run
        if self._counted < self.lap:
            self._counted = self.lap
            self._body.graph.begin_lap(self._loop_run, step.wave)
        self._loop_run.last_wave = max(self._loop_run.last_wave, step.wave)

    def end(self, reason: str | None) -> None:
        """With no `reason` it was left by `break`, `return` or an exception, and only what follows will tell."""
        body = self._body
        with body.lock:
            if not body.closed:
                if reason is None and self.lap:
                    self._branch.join()
                    if self._counted < self.lap:
                        self._end_lap(shown=False)
                if reason and self._loop_run:
                    body.graph.stop(self._loop_run, reason)
                if not self._follows_state and body.stateful:
                    body.pending.note(_NOTE, MISSING)
            self.ended = True

    def leave(self, node: str) -> None:
        """The workflow has gone on to `node`."""
        if self._loop_run and not self.left:
            self._body.graph.leave(self._loop_run, node)
        self.left = True
