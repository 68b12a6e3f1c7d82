"""Turn the steps that an adapter reports into the Recorder's events.

An adapter says only when each step begins and ends, and which steps it follows from. The waves, the edges taken, the
loops and their laps are worked out from that.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, cast

from wavetrail.adapters.change_tracker import ChangeTracker
from wavetrail.adapters.inferred_graph import InferredGraph, InferredLoopRun
from wavetrail.convergence import Detector
from wavetrail.convergence.monitor import LoopMonitor
from wavetrail.record import events
from wavetrail.record.active import ActiveStep, WatchedNode
from wavetrail.record.events import StepFacts
from wavetrail.record.recorder import Recorder
from wavetrail.record.scalars import clean
from wavetrail.state.values import copy
from wavetrail.state.writes import Change

CANCELLATIONS = (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit, SystemExit)
"""The exceptions that end a step or a run as cancelled, and not as failed."""


class WatchedGraph:
    """The run's own graph, or a subgraph that one of its steps runs."""

    def __init__(self, recorder: Recorder, scope: str, inferred: InferredGraph, state: Mapping[str, Any]) -> None:
        self.recorder, self.lock, self.scope = recorder, recorder.lock, scope
        self.inferred, self.tracker = inferred, ChangeTracker(state)
        self.stopped = self.closed = False
        self.failures: list[tuple[BaseException, WatchedStep]] = []
        """What each failed step raised. An adapter may drop those that were handled, to free their tracebacks."""
        self.detector_error: Exception | None = None
        """What one of the user's detectors raised in `verdict`, for an adapter that can hand that to the user."""
        self._step_count = 0
        self._unrouted: dict[WatchedStep, None] = {}
        """The steps that have ended, but whose edges have yet to be recorded."""
        self._monitors: dict[str, LoopMonitor] = {}

    def begin(
        self,
        node: str,
        after: Sequence[WatchedStep] = (),
        *,
        wave: int | None = None,
        lap: int | None = None,
        **facts: Any,
    ) -> WatchedStep:
        """Begin a step that follows from `after`. Its wave is by default one past theirs. `facts` are `StepFacts`."""
        with self.lock:
            wave, causes = self._connect(node, after, wave)
            counted_lap, lap_began_in = self.inferred.add_step(node, wave, causes)
            if lap_began_in:
                self.record_lap(lap_began_in, wave)
            known = []
            for cause in after:
                cause.take_edge(node)
                if cause.position is not None:
                    known.append(cause.position)
            started = events.StepStarted(self.scope, node, wave, lap or counted_lap, known, cast(StepFacts, facts))
            step = WatchedStep(self, self.recorder.start_step(started), node, wave, after)
            self.recorder.flush()
        return step

    def _connect(self, node: str, after: Sequence[WatchedStep], wave: int | None) -> tuple[int, list[str]]:
        """Add the edges from the steps `after` to `node`. Returns the wave of its step, and those steps' nodes."""
        causes = list({cause.node: None for cause in after})
        self.inferred.connect(node, causes)
        if self.inferred.has_grown:
            self._record_growth()
        return wave or max((cause.wave for cause in after), default=0) + 1, causes

    def _record_growth(self) -> None:
        """Record what the inferred graph has learnt since this was last called."""
        inferred = self.inferred
        self.recorder.record(events.GraphGrew(self.scope, inferred.shape))
        if inferred.was_recounted:
            self.recorder.record(events.LoopsRecounted(self.scope, [each.as_json() for each in inferred.loop_runs]))
        inferred.has_grown = inferred.was_recounted = False

    def step_that_raised(self, error: BaseException) -> WatchedStep | None:
        """The last step that failed with this very exception, if any did."""
        return next((step for raised, step in reversed(self.failures) if raised is error), None)

    def mark_merged(self, fields: Iterable[str]) -> None:
        """Record that parallel writes to these fields lose nothing, as if the fields had a reducer."""
        with self.lock:
            shape = self.inferred.shape
            if new := {*map(clean, fields)}.difference(shape["reducers"]):
                shape["reducers"] += sorted(new)
                self.recorder.record(events.GraphGrew(self.scope, shape))

    def verdict(
        self,
        node: str,
        after: Sequence[WatchedStep],
        state: Mapping[str, Any],
        detectors: Sequence[Detector],
        *,
        wave: int | None = None,
        fields: Collection[str] | None = None,
    ) -> str | None:
        """Why the step that is due would begin a pointless lap, if it would. The adapter must then not run it.

        Call it before each `begin` if the user gave detectors. They look at `fields`, by default the whole state.
        """
        with self.lock:
            wave, causes = self._connect(node, after, wave)
            snapshot = copy(dict(state))
            loop_run = self.inferred.lap_due(node, wave, causes)
            if loop_run is None:  # Any node may yet prove to be a loop's head, and this step then begins its first lap.
                self._monitors[node] = LoopMonitor(detectors)
                self._monitors[node].begin_lap(snapshot)
                return None
            try:
                reason = self._monitors[node].verdict(snapshot, state.keys() if fields is None else fields)
            except Exception as error:
                self.detector_error = error
                raise
            finally:  # The lap runs also if a detector fails, and the next verdict must know its state.
                self._monitors[node].begin_lap(snapshot)
            if reason:
                for cause in after:  # As in the engine, the edge has fired, and it is the lap that is refused.
                    cause.take_edge(node)
                self.inferred.cut_short_at(node)
                self.stop_loop(loop_run, reason)
            return reason

    def record_lap(self, loop_run: InferredLoopRun, wave: int) -> None:
        """Record that a lap began in `wave`."""
        self.recorder.record(events.LapStarted(self.scope, loop_run.index, loop_run.head, wave))

    def stop_loop(self, loop_run: InferredLoopRun, reason: str) -> None:
        """Record that a loop was stopped, and with it this graph, unless `leave_loop` follows."""
        loop_run.reason, self.stopped = reason, True
        self._record_loop_end(loop_run, reason)

    def leave_loop(self, loop_run: InferredLoopRun, node: str) -> None:
        """Record that the graph goes on with `node` after a declared loop, and so is not stopped if the loop was."""
        loop_run.was_left = True
        if loop_run.reason:
            loop_run.exit_to, self.stopped = node, False
            self._record_loop_end(loop_run, loop_run.reason)

    def _record_loop_end(self, loop_run: InferredLoopRun, reason: str) -> None:
        self.recorder.record(events.LoopEnded(self.scope, loop_run.index, reason, loop_run.last_wave, loop_run.exit_to))

    def close(self, *, reached_end: bool, fused: bool = False) -> None:
        """Record the last edges, and end the loops that are still going. `fused`: a limit on steps ended the graph."""
        self.closed, reached_end = True, reached_end and not fused
        self.failures.clear()
        for step in list(self._unrouted):
            if reached_end and not step.edges and not step.reports_own_end:
                step.take_edge(None)
            step.record_edges()
        for loop_run in self.inferred.loop_runs:
            if loop_run.reason is None and (loop_run.was_left or (reached_end and not loop_run.was_cut_short)):
                self._record_loop_end(loop_run, "exited")
            elif loop_run.reason is None and fused:
                self._record_loop_end(loop_run, "fuse")


class WatchedStep:
    """One step of a `WatchedGraph`, which makes it in `begin`."""

    def __init__(
        self, graph: WatchedGraph, active: ActiveStep, node: str, wave: int, after: Sequence[WatchedStep]
    ) -> None:
        self.graph, self.active, self.node, self.wave = graph, active, node, wave
        self.told = active.watched = WatchedNode(active.id)
        """What `current()` tells the step's node."""
        self.edges: list[int] = []
        """The edges that it took, by their positions in the graph's shape."""
        self.facts: StepFacts = {}
        """What has become known of the step since it began, such as its attempts. It is recorded when the step ends."""
        self.position: int | None = None
        """Its place among its graph's steps, once it has ended."""
        self.reports_own_end = False
        """If set, the step is not taken to have led to the end merely because nothing followed it."""
        self.subgraph: WatchedGraph | None = None
        self._subgraph_count = 0
        self._after = after

    def open_subgraph(self, state: Mapping[str, Any], shape: Mapping[str, Any] | None = None) -> WatchedGraph:
        """Begin a graph that the step runs, from `state`. It takes the place of any that an earlier attempt ran."""
        graph, inferred = self.graph, InferredGraph(shape or {})
        with graph.lock:
            self._subgraph_count += 1
            scope = f"{self.active.id}.{self._subgraph_count}"
            graph.recorder.record(events.SubgraphStarted(self.active.id, scope, inferred.shape, state))
            self.subgraph = WatchedGraph(graph.recorder, scope, inferred, state)
        return self.subgraph

    def attempt_failed(self, error: BaseException) -> None:
        """Record an attempt that raised `error` and will be followed by another."""
        self.graph.recorder.record(events.AttemptFailed(self.active.id, error))

    def add_call(self, name: str, start_ns: int, end_ns: int, **parts: Any) -> None:
        """Record a call inside the step that had no OpenTelemetry span. `parts` are a `record.models.Span`'s."""
        span = {"name": name, "span_id": os.urandom(8).hex(), "parent_id": self.active.id, "traced": False}
        span |= {"start_ns": start_ns, "end_ns": end_ns, "model": None, "error": None, "attributes": {}}
        self.active.add_span(span | parts)

    def finished(self, update: Mapping[str, Any], end_ns: int) -> None:
        """Show the step as finished while it waits for its siblings, with the `update` that it has yet to apply."""
        self.graph.recorder.record(events.StepFinished(self.active.id, update, end_ns))

    def end(
        self,
        state: Mapping[str, Any] | None = None,
        *,
        changes: Sequence[Change] = (),
        error: BaseException | None = None,
        paused: bool = False,
        reads: Iterable[str] = (),
        writes: Iterable[str] | None = None,
        end_ns: int | None = None,
        leads_to: Iterable[str | None] | None = None,
        unapplied: Mapping[str, Any] | None = None,
        flush: bool = True,
    ) -> None:
        """End the step, with the `state` after it, or else with the `changes` that the adapter has found itself.

        `leads_to` has the nodes that it triggered, or None for the end, if the framework tells them by now.
        `unapplied` is what it wrote, if its wave failed before that reached the state.
        With `flush=False`, the store gets the step with the next event that is flushed.
        """
        graph = self.graph
        with graph.lock:
            if self.position is not None:
                return
            status = "paused" if paused else "ok"
            if isinstance(error, CANCELLATIONS):
                status = "cancelled"
            elif error is not None and not paused:
                status = "error"
                graph.failures.append((error, self))
                self.attempt_failed(error)
            if self.subgraph and not self.subgraph.closed:
                self.subgraph.close(reached_end=status == "ok")
                graph.stopped |= self.subgraph.stopped
            # A cause that is still running, having sent an event and gone on, has no place in the record yet.
            self.facts["after"] = [cause.position for cause in self._after if cause.position is not None]
            if state is not None:
                changes = graph.tracker.changes(state)
            for node in leads_to or ():
                if not self.take_edge(node) and node is not None:
                    graph._connect(node, [self], None)
                    self.take_edge(node)
            edges = None if leads_to is None else self.edges
            written = None if writes is None else [*writes]
            graph.recorder.record(
                events.StepEnded(
                    self.active.id, status, end_ns, changes, [*reads], written, (), edges, self.facts, unapplied or None
                )
            )
            self.position, graph._step_count = graph._step_count, graph._step_count + 1
            if edges is None:
                graph._unrouted[self] = None
            for cause in self._after:  # By now the other steps that it led to have begun.
                cause.record_edges()
            self._after = ()
            if flush:
                graph.recorder.flush()

    def follow(self, causes: Sequence[WatchedStep]) -> None:
        """Add to the steps that this one follows from, while it is still running."""
        with self.graph.lock:
            self._after = [*dict.fromkeys([*causes, *self._after])]
            wave, _ = self.graph._connect(self.node, self._after, None)
            self.wave = self.facts["wave"] = max(self.wave, wave)
            for cause in causes:
                cause.take_edge(self.node)

    def take_route(self, target: str | None, label: str) -> None:
        """Note that the step chose the route `label`, once the step of `target` has begun. None is the end."""
        with self.graph.lock:
            self.graph.inferred.label_route(self.node, target, label)
            if self.graph.inferred.has_grown:
                self.graph._record_growth()
            self.take_edge(target)

    def take_edge(self, target: str | None) -> bool:
        """Note that the step took its edge to `target`, where None is the end. Returns whether the edge exists."""
        edge = self.graph.inferred.edges.get((self.node, target))
        if edge is not None and edge not in self.edges:
            self.edges.append(edge)
            if self.position is not None:
                self.graph._unrouted[self] = None
        return edge is not None

    def record_edges(self) -> None:
        """Record the edges that an ended step has taken so far. Its span is sent only then, since it names them."""
        if self in self.graph._unrouted:
            del self.graph._unrouted[self]
            self.graph.recorder.record(events.EdgesTaken(self.graph.scope, self.active.id, self.edges))
