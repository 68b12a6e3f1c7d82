"""What is remembered of a `@node` call, and of a `laps` loop, until the record has all of it."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from typing import Any

from wavetrail.adapters.inferred_graph import InferredLoopRun
from wavetrail.adapters.watched_graph import WatchedGraph, WatchedStep
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Change


class PlainStep:
    """A step, and what is known so far of what it changed."""

    def __init__(
        self, watched: WatchedStep, after: list[PlainStep], before: dict[str, Any], mentions: Collection[str] = ()
    ) -> None:
        self.watched, self.after = watched, after
        self.before = before
        """The state's fields when the step began."""
        self.mentions = mentions
        """The names and strings in the node's code."""
        self.takes_state = False
        self.arguments: dict[str, Any] = {}
        """The node's arguments, other than the state."""
        self.as_given: dict[str, Any] = {}
        """A copy of `arguments` from before the call. The node and its caller may go on to edit them."""
        self.as_returned: Any = None
        """A copy of its result, if that may be recorded apart from the state."""
        self.edits: dict[str, None] = {}
        """The fields that changed while it ran."""
        self.yields: set[str] = set()
        """The fields of the dicts that it has yielded."""
        self.result: Any = None
        self.update: dict[str, Any] = {}
        """The fields of its result."""
        self.changes: list[Change] = []
        self.start_ns, self.end_ns = time.time_ns(), 0

    def wrote(self, field: str, state: Any) -> bool:
        """Whether the step's result has a new value for `field`, or has become the `state` and lacks the field."""
        if field not in self.update:
            return self.result is state and field in self.before
        return self.update[field] is not self.before.get(field, MISSING)

    def record_call(self) -> None:
        """Record the arguments and the result that are no part of the state, as a call inside the step."""
        result = self.result if self.as_returned is None else self.as_returned
        attributes = self.as_given | ({} if result is None else {"return": result})
        self.watched.add_call(f"{self.watched.node}()", self.start_ns, self.end_ns, attributes=attributes)


class DeclaredLoop:
    """One run of a `laps` loop, in the record. Its head is the first step that runs in it."""

    def __init__(self, graph: WatchedGraph) -> None:
        self.lap = 0
        """The lap that the program is in."""
        self.has_ended = self.was_left = False
        self._graph = graph
        self._run: InferredLoopRun | None = None
        self._recorded_lap = 0

    @property
    def lap_is_empty(self) -> bool:
        """Whether the current lap has had no step yet."""
        return self._recorded_lap < self.lap

    def add_node(self, node: str, after: Sequence[WatchedStep]) -> None:
        """Make `node` a part of the loop, before its step begins."""
        inferred = self._graph.inferred
        if self._recorded_lap and self.lap_is_empty:  # The edge into a new lap must not be found as a second loop.
            inferred.ignore_for_loops([(cause.node, node) for cause in after])
        self._run = inferred.declare_loop(self._run, node)

    def add_step(self, step: WatchedStep) -> None:
        """Count a step that has begun in the loop. The first of a lap records that lap."""
        assert self._run
        if self.lap_is_empty:
            self._recorded_lap = self.lap
            self._run.waves.append(step.wave)
            self._graph.record_lap(self._run, step.wave)
        self._run.last_wave = max(self._run.last_wave, step.wave)

    def stop(self, reason: str) -> None:
        """Record that a detector or a limit stopped the loop."""
        if self._run:
            self._graph.stop_loop(self._run, reason)

    def leave(self, node: str) -> None:
        """Record that the workflow has gone on to `node` after the loop."""
        if self._run and not self.was_left:
            self._graph.leave_loop(self._run, node)
        self.was_left = True
