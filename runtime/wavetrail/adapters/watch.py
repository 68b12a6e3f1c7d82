"""What every adapter reports to: steps as they begin and end, each with the steps that it follows from.

From that alone come the waves, the edges taken, the loops and their laps. Any thread may report. These methods can
raise, so an adapter calls them inside a `Guard`.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from wavetrail.adapters.change_tracker import ChangeTracker
from wavetrail.adapters.inferred_graph import InferredGraph, InferredLoopRun
from wavetrail.convergence import Detector, first_reason, widest_window
from wavetrail.record import events
from wavetrail.record.active import ActiveStep
from wavetrail.record.events import TOP, RunEnded, RunError, RunStarted, StepFacts
from wavetrail.record.exceptions import message_of
from wavetrail.record.recorder import Recorder
from wavetrail.record.scalars import clean
from wavetrail.recording import start_recording
from wavetrail.state.values import MISSING, copy
from wavetrail.state.writes import Change

CANCELLATIONS = (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit, SystemExit)


class Watch:
    """One run. `shape` is as much of a `record.models.Shape` as the framework declares, as JSON."""

    def __init__(
        self,
        name: str,
        source: str,
        state: Mapping[str, Any],
        shape: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
        context: Any = None,
    ) -> None:
        """`context` is what the workflow has besides its state. Only its secrets are noted."""
        inferred = InferredGraph(shape or {})
        self.recorder = start_recording(RunStarted(name, inferred.shape, state, source, tags=tags, context=context))
        self.top = WatchedGraph(self.recorder, TOP, inferred, state)
        self.recorder.flush()

    def finish(
        self, error: BaseException | None = None, *, questions: Mapping[str, Any] | None = None, fused: bool = False
    ) -> None:
        """End the run, once: failed or cancelled by `error`, paused on `questions`, else stopped or completed.

        `fused` says that the error is the framework's own limit on steps.
        """
        top, recorder = self.top, self.recorder
        if isinstance(error, SystemExit) and not error.code:
            error = None
        with top.lock:
            if top.closed:
                return
            top.close("fuse" if fused else None if error or questions is not None else "exited")
            if isinstance(error, CANCELLATIONS):
                recorder.end(RunEnded("cancelled"))
            elif error is not None:
                who = f"Node {top.failed!r}" if top.failed else "The workflow"
                message = f"{who} raised {type(error).__name__}: {message_of(error)}"
                recorder.end(RunEnded("failed", RunError(message, error, top.failed)))
            elif questions is not None:
                recorder.end(
                    RunEnded("paused", questions={key: {"question": asked} for key, asked in questions.items()})
                )
            else:
                recorder.end(RunEnded("stopped" if top.stopped else "completed"))


class WatchedGraph:
    """The run's own graph, or a subgraph that one of its steps runs."""

    def __init__(self, recorder: Recorder, scope: str, inferred: InferredGraph, state: Mapping[str, Any]) -> None:
        self.recorder, self.lock, self._scope = recorder, recorder.lock, scope
        self._ended = 0
        self.tracker = ChangeTracker(state)
        self.stopped = self.closed = False
        self.failed: str | None = None
        """The node of the last step that failed."""
        self._inferred = inferred
        self._unsettled: dict[WatchedStep, None] = {}
        self._histories: dict[InferredLoopRun | str, deque[Mapping[str, Any]]] = {}

    def begin(
        self,
        node: str,
        after: Sequence[WatchedStep] = (),
        *,
        wave: int | None = None,
        lap: int | None = None,
        **facts: Any,
    ) -> WatchedStep:
        """With no `wave`, it is one past the latest of `after`. `facts` are `StepFacts`."""
        with self.lock:
            wave, causes = self._connect(node, after, wave)
            counted, began = self._inferred.add(node, wave, causes)
            if began:
                self.recorder.record(events.LapStarted(self._scope, began.index, node, wave))
            for cause in after:
                cause.take(self._inferred.edge(cause.node, node))
            known = [cause.position for cause in after if cause.position is not None]
            started = events.StepStarted(self._scope, node, wave, lap or counted, known, cast(StepFacts, facts))
            step = WatchedStep(self, self.recorder.start_step(started), node, wave, after)
            self.recorder.flush()
        return step

    def _connect(self, node: str, after: Sequence[WatchedStep], wave: int | None) -> tuple[int, list[str]]:
        inferred, causes = self._inferred, list(dict.fromkeys(cause.node for cause in after))
        inferred.connect(node, causes)
        if inferred.grown:
            self._record_shape()
        if inferred.recounted:
            self.recorder.record(
                events.LoopsRecounted(self._scope, [loop_run.as_json() for loop_run in inferred.loop_runs])
            )
        inferred.grown = inferred.recounted = False
        return wave or max((cause.wave for cause in after), default=0) + 1, causes

    def _record_shape(self) -> None:
        self.recorder.record(events.GraphGrew(self._scope, self._inferred.shape))

    def _end_loop(self, loop_run: InferredLoopRun, reason: str, exit_to: str | None = None) -> None:
        self.recorder.record(events.LoopEnded(self._scope, loop_run.index, reason, loop_run.last_wave, exit_to))

    def verdict(
        self,
        node: str,
        after: Sequence[WatchedStep],
        state: Mapping[str, Any],
        detectors: Sequence[Detector],
        *,
        wave: int | None = None,
    ) -> str | None:
        """Ask before each `begin`, if the user wants loops stopped. Given a reason, the adapter must stop the run."""
        with self.lock:
            wave, causes = self._connect(node, after, wave)
            loop_run = self._inferred.lap_due(node, wave, causes)
            if loop_run is None:  # It may yet prove to be a loop's head.
                self._histories[node] = deque([copy(dict(state))], widest_window(detectors))
                return None
            history = self._histories[node]
            history.append(copy(dict(state)))
            reason = first_reason(detectors, [*history], state.keys())
            if reason:
                for cause in after:  # As in the engine, the edge has fired, and it is the lap that is refused.
                    cause.take(self._inferred.edge(cause.node, node))
                self.stop(loop_run, reason)
            return reason

    def edge(self, source: str, target: str | None) -> int | None:
        return self._inferred.edge(source, target)

    def merges(self, fields: Iterable[str]) -> None:
        """These fields have turned out to lose no parallel write, as if they had a reducer."""
        with self.lock:
            shape = self._inferred.shape
            if new := {*map(clean, fields)}.difference(shape["reducers"]):
                shape["reducers"] += sorted(new)
                self._record_shape()

    @property
    def inferred(self) -> InferredGraph:
        return self._inferred

    def would_change(self, changes: Sequence[Change]) -> bool:
        return self.recorder.would_change(self._scope, changes)

    def begin_lap(self, loop_run: InferredLoopRun, wave: int) -> None:
        """For a stay that was claimed from the trail."""
        loop_run.waves.append(wave)
        self.recorder.record(events.LapStarted(self._scope, loop_run.index, loop_run.head, wave))

    def leave(self, loop_run: InferredLoopRun, node: str) -> None:
        """The run goes on with `node` after a claimed stay, so it is not stopped even if the stay was."""
        loop_run.left = True
        if loop_run.reason:
            loop_run.exit_to, self.stopped = node, False
            self._end_loop(loop_run, loop_run.reason, node)

    def stop(self, loop_run: InferredLoopRun, reason: str) -> None:
        loop_run.reason, self.stopped = reason, True
        self._end_loop(loop_run, reason)

    def close(self, reason: str | None) -> None:
        """`reason` is for the loops that were still going: `exited` if the graph came to its end."""
        self.closed = True
        for step in list(self._unsettled):
            if reason == "exited" and not step.edges and not step.tells_route:
                step.take(self._inferred.edge(step.node, None))
            step.settle()
        for loop_run in self._inferred.loop_runs:
            if loop_run.reason is None and (why := "exited" if loop_run.left else reason):
                self._end_loop(loop_run, why)


class WatchedStep:
    def __init__(
        self, graph: WatchedGraph, record: ActiveStep, node: str, wave: int, after: Sequence[WatchedStep]
    ) -> None:
        self.graph, self.record, self.node, self.wave = graph, record, node, wave
        self.edges: list[int] = []
        self.facts: StepFacts = {}
        """What has become known of the step since it began, such as its attempts. It is recorded when the step ends."""
        self.position: int | None = None
        """Its place among its graph's steps, once it has ended."""
        self._subgraphs = 0
        self.tells_route = False
        """If set, the step is not taken to have led to the end merely because nothing followed it."""
        self.inside: WatchedGraph | None = None
        self._after = after

    def open(self, state: Mapping[str, Any], shape: Mapping[str, Any] | None = None) -> WatchedGraph:
        """The step runs a graph of its own, which begins with `state`."""
        graph, inferred = self.graph, InferredGraph(shape or {})
        with graph.lock:
            self._subgraphs += 1
            scope = f"{self.record.id}.{self._subgraphs}"
            graph.recorder.record(events.SubgraphStarted(self.record.id, scope, inferred.shape, state))
            self.inside = WatchedGraph(graph.recorder, scope, inferred, state)
        return self.inside

    def attempt_failed(self, error: BaseException) -> None:
        self.graph.recorder.record(events.AttemptFailed(self.record.id, error))

    def finished(self, update: Mapping[str, Any], end_ns: int) -> None:
        """Show the step as finished while it waits for its siblings, with the `update` that it has yet to apply."""
        self.graph.recorder.record(events.StepFinished(self.record.id, update, end_ns))

    def end(
        self,
        state: Mapping[str, Any] | None = None,
        *,
        whole: bool = True,
        error: BaseException | None = None,
        paused: bool = False,
        reads: Iterable[str] = (),
        writes: Iterable[str] | None = None,
        end_ns: int | None = None,
        changes: Sequence[Change] = (),
        flush: bool = True,
        leads_to: Iterable[str | None] | None = None,
        unapplied: Mapping[str, Any] | None = None,
    ) -> None:
        """`state` is the state after the step, or with `whole=False` only the fields that it may have changed.

        With no `state`, `changes` are those that the adapter has found itself.
        `leads_to` has the nodes that it triggered, or None for the end, if the framework tells them by now.
        `unapplied` is what it wrote, if its wave failed before that reached the state.
        """
        graph = self.graph
        with graph.lock:
            if self.position is not None:
                return
            status = "paused" if paused else "ok" if error is None else "error"
            if isinstance(error, CANCELLATIONS):
                status = "cancelled"
            elif status == "error" and error is not None:
                graph.failed = self.node
                self.attempt_failed(error)
            if self.inside and not self.inside.closed:
                self.inside.close("exited" if status == "ok" else None)
                graph.stopped |= self.inside.stopped
            # A cause that is still running, having sent an event and gone on, has no place in the record yet.
            ended = [cause for cause in self._after if cause.position is not None]
            self.facts["after"] = [cause.position for cause in self._after if cause.position is not None]
            changes = changes if state is None else graph.tracker.changes(state, whole=whole)
            for node in leads_to or ():
                if node is not None and graph.edge(self.node, node) is None:
                    graph._connect(node, [self], None)
                self.take(graph.edge(self.node, node))
            edges = None if leads_to is None else self.edges
            written = None if writes is None else [*writes]
            graph.recorder.record(
                events.StepEnded(
                    self.record.id, status, end_ns, changes, [*reads], written, (), edges, self.facts, unapplied or None
                )
            )
            self.position, graph._ended = graph._ended, graph._ended + 1
            if edges is None:
                graph._unsettled[self] = None
            for cause in ended:  # By now the other steps that it led to have begun.
                cause.settle()
            self._after = ()
            if flush:
                graph.recorder.flush()

    def route(self, target: str | None, label: str) -> None:
        """It is a router that chose `label`. Report that once the step of `target` has begun, or None for the end."""
        graph, inferred = self.graph, self.graph._inferred
        with graph.lock:
            self.take(inferred.route(self.node, target, label))
            if inferred.grown:
                graph._record_shape()
                inferred.grown = False

    def follow(self, causes: Sequence[WatchedStep]) -> None:
        """More steps have turned out to lead to this one, which is still running."""
        with self.graph.lock:
            self._after = [*dict.fromkeys([*causes, *self._after])]
            wave, _ = self.graph._connect(self.node, self._after, None)
            self.wave = self.facts["wave"] = max(self.wave, wave)
            for cause in causes:
                cause.take(self.graph.edge(cause.node, self.node))

    def take(self, edge: int | None) -> None:
        if edge is not None and edge not in self.edges:
            self.edges.append(edge)
            if self.position is not None:
                self.graph._unsettled[self] = None

    def settle(self) -> None:
        if self.graph._unsettled.pop(self, MISSING) is None:
            self.graph.recorder.record(events.EdgesTaken(self.graph._scope, self.record.id, self.edges))
