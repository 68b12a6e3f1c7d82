"""What every adapter reports to: steps as they begin and end, each with the steps that it follows from.

From that alone come the waves, the edges taken, the loops and their laps. Any thread may report. These methods can
raise, so an adapter calls them inside a `Guard`.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wavetrail.adapters.tracking import Tracker
from wavetrail.adapters.trail import Stay, Trail
from wavetrail.convergence import Detector, first_reason, widest_window
from wavetrail.otel.levels import Level
from wavetrail.otel.recorder import Recorder
from wavetrail.otel.steps import StepRecord
from wavetrail.record.differ import StateDiffer
from wavetrail.record.exceptions import message_of
from wavetrail.record.scalars import clean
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
        trail = Trail(shape or {})
        self.recorder = Recorder(name, trail.shape, state, source=source, tags=tags, context=context)
        self.top = WatchedGraph(self.recorder, self.recorder.top, trail, state)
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
                recorder.finish("cancelled")
            elif error is not None:
                who = f"Node {top.failed!r}" if top.failed else "The workflow"
                recorder.fail(f"{who} raised {type(error).__name__}: {message_of(error)}", error, top.failed)
            elif questions is not None:
                recorder.finish("paused", questions)
            else:
                recorder.finish("stopped" if top.stopped else "completed")


class WatchedGraph:
    """The run's own graph, or a subgraph that one of its steps runs."""

    def __init__(self, recorder: Recorder, level: Level, trail: Trail, state: Mapping[str, Any]) -> None:
        self.out, self.lock = level.out, level.out.lock
        self.tracker = Tracker(state)
        self.stopped = self.closed = False
        self.failed: str | None = None
        """The node of the last step that failed."""
        self._recorder, self._level, self._trail = recorder, level, trail
        self._unsettled: dict[WatchedStep, None] = {}
        self._histories: dict[Stay | str, deque[Mapping[str, Any]]] = {}

    def begin(
        self,
        node: str,
        after: Sequence[WatchedStep] = (),
        *,
        wave: int | None = None,
        lap: int | None = None,
        **parts: Any,
    ) -> WatchedStep:
        """With no `wave`, it is one past the latest of `after`. `parts` are more of a `record.models.Step`."""
        with self.lock:
            wave, causes = self._connect(node, after, wave)
            counted, began = self._trail.add(node, wave, causes)
            if began:
                self._level.lap(began.index, node, wave)
            for cause in after:
                cause.take(self._trail.edge(cause.node, node))
            known = [cause.record.position for cause in after if cause.record.position is not None]
            step = WatchedStep(
                self, self._level.begin(node, wave, lap or counted, after=known, **parts), node, wave, after
            )
            self._recorder.flush()
        return step

    def _connect(self, node: str, after: Sequence[WatchedStep], wave: int | None) -> tuple[int, list[str]]:
        trail, causes = self._trail, list(dict.fromkeys(cause.node for cause in after))
        trail.connect(node, causes)
        if trail.grown:
            self._level.reshape(trail.shape)
        if trail.recounted:
            self._level.write(b"loops", [stay.as_json() for stay in trail.stays])
        trail.grown = trail.recounted = False
        return wave or max((cause.wave for cause in after), default=0) + 1, causes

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
            stay = self._trail.lap_due(node, wave, causes)
            if stay is None:  # It may yet prove to be a loop's head.
                self._histories[node] = deque([copy(dict(state))], widest_window(detectors))
                return None
            history = self._histories[node]
            history.append(copy(dict(state)))
            reason = first_reason(detectors, [*history], state.keys())
            if reason:
                for cause in after:  # As in the engine, the edge has fired, and it is the lap that is refused.
                    cause.take(self._trail.edge(cause.node, node))
                self.stop(stay, reason)
            return reason

    def edge(self, source: str, target: str | None) -> int | None:
        return self._trail.edge(source, target)

    def merges(self, fields: Iterable[str]) -> None:
        """These fields have turned out to lose no parallel write, as if they had a reducer."""
        with self.lock:
            shape = self._trail.shape
            if new := {*map(clean, fields)}.difference(shape["reducers"]):
                shape["reducers"] += sorted(new)
                self._level.reshape(shape)

    @property
    def trail(self) -> Trail:
        return self._trail

    def would_change(self, changes: Sequence[Change]) -> bool:
        return bool(self._level.mirror.fork().update(changes)[0])

    def begin_lap(self, stay: Stay, wave: int) -> None:
        """For a stay that was claimed from the trail."""
        stay.waves.append(wave)
        self._level.lap(stay.index, stay.head, wave)

    def leave(self, stay: Stay, node: str) -> None:
        """The run goes on with `node` after a claimed stay, so it is not stopped even if the stay was."""
        stay.left = True
        if stay.reason:
            stay.exit_to, self.stopped = node, False
            self._level.end_loop(stay.index, stay.reason, stay.last_wave, node)

    def stop(self, stay: Stay, reason: str) -> None:
        stay.reason, self.stopped = reason, True
        self._level.end_loop(stay.index, reason, stay.last_wave)

    def close(self, reason: str | None) -> None:
        """`reason` is for the loops that were still going: `exited` if the graph came to its end."""
        self.closed = True
        for step in list(self._unsettled):
            if reason == "exited" and not step.edges and not step.tells_route:
                step.take(self._trail.edge(step.node, None))
            step.settle()
        for stay in self._trail.stays:
            if stay.reason is None and (why := "exited" if stay.left else reason):
                self._level.end_loop(stay.index, why, stay.last_wave)


class WatchedStep:
    def __init__(
        self, graph: WatchedGraph, record: StepRecord, node: str, wave: int, after: Sequence[WatchedStep]
    ) -> None:
        self.graph, self.record, self.node, self.wave = graph, record, node, wave
        self.edges: list[int] = []
        self.tells_route = False
        """If set, the step is not taken to have led to the end merely because nothing followed it."""
        self.inside: WatchedGraph | None = None
        self._after = after

    def open(self, state: Mapping[str, Any], shape: Mapping[str, Any] | None = None) -> WatchedGraph:
        """The step runs a graph of its own, which begins with `state`."""
        graph, trail = self.graph, Trail(shape or {})
        with graph.lock:
            changes = [Change(field, MISSING) for field in graph.tracker.fields() if field not in state]
            changes += [Change(field, value) for field, value in state.items()]
            self.inside = WatchedGraph(graph._recorder, self.record.open(trail.shape, changes), trail, state)
        return self.inside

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
        graph, record = self.graph, self.record
        with graph.lock:
            if record.position is not None:
                return
            status = "paused" if paused else "ok" if error is None else "error"
            if isinstance(error, CANCELLATIONS):
                status = "cancelled"
            elif status == "error" and error is not None:
                graph.failed = self.node
                record.attempt_failed(error)
            if self.inside and not self.inside.closed:
                self.inside.close("exited" if status == "ok" else None)
                graph.stopped |= self.inside.stopped
            # A cause that is still running, having sent an event and gone on, has no place in the record yet.
            ended = [cause for cause in self._after if cause.record.position is not None]
            record.entry["after"] = [cause.record.position for cause in ended]
            changes = changes if state is None else graph.tracker.changes(state, whole=whole)
            if unapplied:
                record.entry["update"] = StateDiffer(graph.out.encoder, unapplied).state
            for node in leads_to or ():
                if node is not None and graph.edge(self.node, node) is None:
                    graph._connect(node, [self], None)
                self.take(graph.edge(self.node, node))
            edges = None if leads_to is None else self.edges
            record.end(status, changes, reads=reads, writes=writes, edges=edges, end_ns=end_ns)
            if edges is None:
                graph._unsettled[self] = None
            for cause in ended:  # By now the other steps that it led to have begun.
                cause.settle()
            self._after = ()
            if flush:
                graph._recorder.flush()

    def route(self, target: str | None, label: str) -> None:
        """It is a router that chose `label`. Report that once the step of `target` has begun, or None for the end."""
        graph, trail = self.graph, self.graph._trail
        with graph.lock:
            self.take(trail.route(self.node, target, label))
            if trail.grown:
                graph._level.reshape(trail.shape)
                trail.grown = False

    def follow(self, causes: Sequence[WatchedStep]) -> None:
        """More steps have turned out to lead to this one, which is still running."""
        with self.graph.lock:
            self._after = [*dict.fromkeys([*causes, *self._after])]
            wave, _ = self.graph._connect(self.node, self._after, None)
            self.wave = self.record.entry["wave"] = max(self.wave, wave)
            for cause in causes:
                cause.take(self.graph.edge(cause.node, self.node))

    def take(self, edge: int | None) -> None:
        if edge is not None and edge not in self.edges:
            self.edges.append(edge)
            if self.record.position is not None:
                self.graph._unsettled[self] = None

    def settle(self) -> None:
        if self.graph._unsettled.pop(self, MISSING) is None:
            self.record.settle(self.edges)
