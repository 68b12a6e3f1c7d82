"""The Recorder: the one way from a running workflow to its journal, spans, logs and metrics.

Whatever runs the workflow sends it `record.events`, with real values and from any thread. It diffs, masks and encodes
them once, and hands the result to its sinks. An event about a step or a scope that has ended is ignored, so a thread
that was left behind cannot change the state. Only its calls are still recorded, since they were paid for.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import orjson

from wavetrail.errors import RecordError
from wavetrail.record import events, exceptions, journal
from wavetrail.record.active import ActiveStep
from wavetrail.record.answers import learn_answers
from wavetrail.record.calls import CallLog, CallOptions
from wavetrail.record.differ import StateDiffer
from wavetrail.record.encoder import Encoder
from wavetrail.record.events import TOP, Event, Json
from wavetrail.record.header import Header, encode_fields
from wavetrail.record.journal import entry_body
from wavetrail.record.journal_sink import JournalSink
from wavetrail.record.late_calls import LateCall
from wavetrail.record.links import PlainObjects, first_free_number
from wavetrail.record.long_text import stored_texts
from wavetrail.record.masking import Masker, mask_numbers
from wavetrail.record.remask import relabelled, rename
from wavetrail.record.saved_objects import saved_objects
from wavetrail.record.scalars import clean
from wavetrail.record.scopes import OpenStep, Scope
from wavetrail.record.sinks import RecordedStep, Sink, Tracing, Writer
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Change


class Recorder:
    """Records one run. `recording.start_recording` makes one with the sinks that the settings ask for."""

    def __init__(
        self,
        run: events.RunStarted,
        run_id: str,
        start_ns: int,
        masker: Masker,
        tracing: Tracing,
        writer: Writer,
        sinks: Sequence[Sink],
        *,
        logs_values: bool = True,
        calls: CallOptions,
    ) -> None:
        self.id, self.masker, self.tracing = run_id, masker, tracing
        self.snapshot = b""
        """The run's snapshot, once it has ended."""
        self.lock = threading.RLock()
        """Held while an event is taken in. Hold it to send several events as one."""
        self._writer, self._sinks, self._logs_values = writer, sinks, logs_values
        self._is_ours = is_ours = run.source == "wavetrail"
        self._objects = PlainObjects()
        self._encoder = Encoder(masker, exact=is_ours, objects=self._objects if is_ours else None)
        self._journal = JournalSink(
            writer, masker, self.lock, keeps_secrets=is_ours, replaces_stored=run.earlier is not None
        )
        self._entries = self._journal.entries
        self._calls = CallLog(self._entries, masker, tracing, calls)
        self._call_options, self._is_ending_step = calls, False
        self._steps: dict[str, OpenStep] = {}
        # Taken before the stored secrets are recalled, since a crashed run's journal may still hold some of them.
        self._masked_for = masker.version
        if run.earlier:
            stored = orjson.dumps([run.earlier.record, [*run.earlier.secrets]])
            self._objects.adopt(run.earlier.objects, first_free_number(stored))
            if b'"$type":"text"' in stored:
                given = {"patch": [{"op": "add", "path": "", "value": run.earlier.record["input"]}]}
                for pieces in stored_texts([given, *run.earlier.record["steps"]], {}):
                    masker.in_pieces.add(pieces)
            masker.recall(run.earlier.secrets, max(mask_numbers(stored), default=0))
            learn_answers(masker, run.earlier.record, run.earlier.secrets, run.answers or {})
        for record, secrets in run.lineage:
            masker.inherit(secrets.values())
            learn_answers(masker, record, secrets, run.answers or {})
        if run.context is not None:
            masker.learn_from(run.context)
        differ = StateDiffer(self._encoder, {} if run.earlier else run.state)
        self._top = Scope(TOP, run.shape, differ, dict(run.state), tracing.context)
        self._scopes = {TOP: self._top}
        self._header = Header(run, run_id, start_ns, differ.state, self._encoder, tracing)
        self.summary = self._header.summary
        self.trace_id: str = self.summary["trace_id"]
        self.parent_id: str | None = self.summary.get("parent_id")
        self._write(self._top, b"run", {"summary": self.summary, "body": self._header.body})
        if run.earlier:
            self._go_on_from(run.earlier)

    def _go_on_from(self, earlier: events.EarlierRecord) -> None:
        for step in earlier.steps:
            self._write(self._top, b"step", step, step["span_id"])
        # The results are in no scope, so that they show as steps only once they have been committed again.
        for result in earlier.results:
            self._entries.append((b"result", orjson.dumps(result | {"spans": []}), b"kept", b""))
        for step in (*earlier.steps, *earlier.results):
            self.tracing.unique_id(step.get("span_id", ""))  # No new step may take the id of an earlier one.
        self._calls.go_on_from(earlier)
        self._top.differ.go_on_from(earlier.state)
        self._top.step_count = len(earlier.steps)

    def replace_input(self, state: Mapping[str, Any]) -> None:
        """Set the input of a run that had to begin before that was known. Call it before the first step."""
        with self.lock:
            top, header = self._top, self._header
            top.differ, top.values = StateDiffer(self._encoder, state), dict(state)
            header.body["input"] = dict(top.differ.state)
            self._journal.replace_header(entry_body({"summary": self.summary, "body": header.body}))

    def _write(self, scope: Scope, kind: bytes, body: Any, step_id: str = "") -> None:
        self._entries.append((kind, entry_body(body), scope.within, step_id.encode()))

    # Taking events in

    def start_step(self, event: events.StepStarted) -> ActiveStep:
        """Record that a step has started, and open its span."""
        scope_name, node, wave, lap, after, facts, _, _ = event
        if not node.isascii():
            event = event._replace(node=(node := clean(node)))
        start_ns = facts.get("start_ns") or time.time_ns()
        with self.lock:
            scope = self._scopes.get(scope_name)
            parent = (scope or self._top).context
            span, step_id = self.tracing.start_step(event, parent, start_ns)
            active = ActiveStep(self, event, step_id, span, parent)
            if scope is not None:
                entry = {
                    "node": node,
                    "wave": wave,
                    "span_id": step_id,
                    "status": "running",
                    "lap": lap,
                    "attempts": 1,
                    "start_ns": start_ns,
                    "after": after,
                }
                if facts:
                    entry.update(facts)
                self._steps[step_id] = scope.open_steps[step_id] = OpenStep(active, scope, entry)
                self._entries.append((b"began", entry_body(entry), scope.within, step_id.encode()))
        return active

    def record(self, event: Event) -> None:
        """Take in an event. Its first field names the step or the scope that it is about."""
        if type(event) is events.SpanEnded:
            return self._span_ended(event)
        handler, is_about_step = self._HANDLERS[type(event)]
        with self.lock:
            if (subject := (self._steps if is_about_step else self._scopes).get(event[0])) is not None:
                handler(self, subject, event)

    def _attempt_failed(self, step: OpenStep, event: events.AttemptFailed) -> None:
        error = exceptions.describe(event.error, self.masker)
        if event.traceback is not None:
            error["traceback"] = exceptions.safe_text(event.traceback, self.masker)
        step.entry["errors"] = [*step.entry.get("errors", ()), error]
        step.failed_ns += (time.time_ns(),)

    def _span_ended(self, event: events.SpanEnded) -> None:
        """A call goes to the store at once, since it was paid for even if the process dies before its step ends."""
        with self.lock:
            if (span := self._calls.add(event)) is None:
                return
            if step := self._steps.get(event.step):
                step.spans = step.spans or []
                step.spans.append(span)
            else:
                for sink in self._sinks:
                    sink.span_ended_outside(event.step, span | event.place)
            # A call that ends with its step is written with it, since nothing may wait for a store under the lock.
            if span.get("kind", "other") == "other" or self._is_ending_step:
                return
            if not (has_ended := bool(self.snapshot)):
                self._journal.hand_over()
        if has_ended:
            self._writer.amend(LateCall(event, self.trace_id, self.masker, self._call_options))
        else:
            self._writer.flush_soon()

    def _step_finished(self, step: OpenStep, event: events.StepFinished) -> None:
        update = step.scope.large_updates.compact(encode_fields(self._encoder, event.update), self._encoder.long_texts)
        entry = {**step.entry, **event.facts, "status": "ok", "update": update, "end_ns": event.end_ns}
        entry |= event.result or {}
        rename(entry, self.masker.field, self.masker.text)
        self._write(step.scope, b"result" if event.result else b"began", entry, event.step)

    def _step_ended(self, step: OpenStep, event: events.StepEnded) -> None:
        step_id, status, end_ns, changes, reads, writes, condition_reads, edges, facts, unapplied = event
        scope, entry, masker = step.scope, step.entry, self.masker
        if step.active.open_calls:
            self._is_ending_step = True
            step.active.end_open_calls()
            self._is_ending_step = False
        del self._steps[step_id], scope.open_steps[step_id]
        if step.inside:
            self._close(step.inside)
        patch, changed = scope.differ.update(changes)
        for change in changes:
            scope.values[change.field] = change.value
        if facts:
            entry.update(facts)
        entry["status"], entry["end_ns"] = status, end_ns or time.time_ns()
        entry["reads"], entry["condition_reads"] = reads, condition_reads
        entry["writes"] = writes = changed if writes is None else writes
        if unapplied is not None:
            entry["update"] = encode_fields(self._encoder, unapplied)
        if edges is not None:
            entry["edges"] = edges
        if masker.version or masker.masks or not "".join([*reads, *writes, *condition_reads]).isascii():
            rename(entry, lambda field: masker.field(clean(field)), masker.text)
        diff = orjson.dumps(patch)
        self._entries.append((b"step", journal.step_body(entry, diff), scope.within, step_id.encode()))
        scope.step_count += 1
        if self._sinks:
            self._tell_sinks(step, diff, changed, edges)

    def _tell_sinks(self, step: OpenStep, patch: bytes, changed: list[str], edges: Sequence[int] | None) -> None:
        scope, active = step.scope, step.active
        taken = None if edges is None else self._taken(scope, edges)
        inside = step.inside.outline() if step.inside else None
        entry = step.entry | {"spans": step.spans} if step.spans else step.entry
        recorded = RecordedStep(
            entry, patch, changed, taken, step.failed_ns, scope.step_count - 1, scope.name, inside,
            active.span, active.parent, active.started.was_sent,
        )  # fmt: skip
        if taken is None:
            scope.unrouted[active.id] = recorded
        for sink in self._sinks:
            sink.step_ended(recorded)

    def _taken(self, scope: Scope, edges: Sequence[int]) -> list[Json]:
        """The edges at these positions. A route's label is masked, since it goes out in spans and log events."""
        taken = [*map(scope.shape["edges"].__getitem__, edges)]
        for at, edge in enumerate(taken):
            if edge.get("kind") == "route":
                taken[at] = edge | {"label": self.masker.text(edge.get("label", ""))}
        return taken

    def _edges_taken(self, scope: Scope, event: events.EdgesTaken) -> None:
        edges = [*event.edges]
        if edges:
            self._write(scope, b"more", {"edges": edges}, event.step)
        step = scope.unrouted.pop(event.step, None)
        for sink in self._sinks:
            if step:
                sink.edges_taken(step._replace(entry=step.entry | {"edges": edges}, edges=self._taken(scope, edges)))
            elif edges:
                sink.edges_revised(event.step, edges)

    def _subgraph_started(self, step: OpenStep, event: events.SubgraphStarted) -> None:
        if step.inside:
            self._close(step.inside)
        outer, state = step.scope, event.state
        changes = [Change(field, MISSING) for field in outer.values if field not in state]
        # The engine's values never change, so one that is the same object needs no second look. A watched one may.
        seen = outer.values if self._is_ours else {}
        changes += [Change(field, value) for field, value in state.items() if seen.get(field, MISSING) is not value]
        differ, context, within = outer.differ.fork(), step.active.context(), event.step.encode()
        scope = step.inside = self._scopes[event.scope] = Scope(
            event.scope, event.shape, differ, dict(state), context, within
        )
        opening = orjson.Fragment(orjson.dumps(differ.update(changes)[0]))
        scope.opening = {"base": outer.step_count, "opening": opening}
        self._write(scope, b"open", scope.opening)
        if not event.is_declared:
            self._graph_grew(scope, events.GraphGrew(event.scope, event.shape))

    def _graph_grew(self, scope: Scope, event: events.GraphGrew) -> None:
        scope.shape = event.shape
        graph = orjson.Fragment(orjson.dumps(relabelled(event.shape, self.masker.text)))
        scope.opening = {**scope.opening, "graph": graph}
        self._write(scope, b"graph", graph)

    def _lap_started(self, scope: Scope, event: events.LapStarted) -> None:
        self._take_loop(scope, {"stay": event.loop, "head": clean(event.head), "wave": event.wave})

    def _loop_ended(self, scope: Scope, event: events.LoopEnded) -> None:
        _, loop, reason, last_wave, exit_to = event
        news = {"stay": loop, "reason": reason, "last_wave": last_wave, "exit_to": exit_to and clean(exit_to)}
        self._take_loop(scope, news)

    def _take_loop(self, scope: Scope, news: Json) -> None:
        self._entries.append((b"loop", entry_body(news), scope.within, b""))
        scope.loops.take(news)

    def _loops_recounted(self, scope: Scope, event: events.LoopsRecounted) -> None:
        self._write(scope, b"loops", event.loops)
        scope.loops.replace(orjson.loads(self._entries[-1][1]))  # A copy, since later laps add to it.

    _HANDLERS: ClassVar[dict[type, tuple[Callable[[Any, Any, Any], None], bool]]] = {
        events.AttemptFailed: (_attempt_failed, True),
        events.StepFinished: (_step_finished, True),
        events.StepEnded: (_step_ended, True),
        events.SubgraphStarted: (_subgraph_started, True),
        events.EdgesTaken: (_edges_taken, False),
        events.GraphGrew: (_graph_grew, False),
        events.LapStarted: (_lap_started, False),
        events.LoopEnded: (_loop_ended, False),
        events.LoopsRecounted: (_loops_recounted, False),
    }
    """For each kind of event, its handler, and whether the event is about a step rather than a scope."""

    def _close(self, scope: Scope) -> None:
        """End a scope. Its steps that are still running are recorded as cancelled."""
        if scope.name not in self._scopes:
            return
        for step_id in [*scope.unrouted]:
            self._edges_taken(scope, events.EdgesTaken(scope.name, step_id, ()))
        for step_id, step in [*scope.open_steps.items()]:
            self._step_ended(step, events.StepEnded(step_id, "cancelled"))
        del self._scopes[scope.name]
        for sink in self._sinks:
            sink.scope_ended(scope.loops.as_json())

    # Writing to the store

    @property
    def is_stored(self) -> bool:
        """Whether the run is reaching a store."""
        return self._writer.is_stored

    @property
    def flush_would_wait(self) -> bool:
        """Whether `flush` and `end` may have to wait for a store, and so must not be called on an event loop."""
        return self._writer.would_wait

    def flush(self) -> None:
        """Hand the store all that has happened. Raises `RecordError` if a store that is relied on fails."""
        with self.lock:
            self._journal.hand_over()
        self._writer.flush()

    def end(self, event: events.RunEnded) -> None:
        """End the run, and store its snapshot.

        If that raises `RecordError`, the run has not ended, and is for the caller to end as failed. It is not raised
        for a run that failed or was cancelled, since what ended that one matters more.
        """
        if event.status == "paused" and self._is_ours:
            self._writer.rely()
        with self.lock:
            self._finish_journal(event)
        try:
            self._writer.flush()
        except RecordError:
            if event.status not in ("failed", "cancelled"):
                raise
        for sink in self._sinks:
            sink.run_ended(self.summary, self._header.body)

    def _finish_journal(self, event: events.RunEnded) -> None:
        top, header = self._top, self._header
        self._close(top)
        header.end(event, top.shape, top.differ.state, time.time_ns())
        if self.masker.version != self._masked_for:
            self._journal.mask_again()
            header.mask_again(self._entries[0][1])
        contents = journal.Contents(self._entries, top.loops)
        self.summary["step_count"], header.body["loops"] = len(contents.steps), contents.loops
        if resumable := journal.is_resumable(self.summary):
            header.body["results"] = contents.results()
        self._calls.finish(contents, self.summary, header.body)
        self.snapshot = journal.assemble(self.summary, header.body, contents.steps)
        self._journal.finish(self.snapshot, header.body.get("objects"), resumable=resumable)

    def halt(self) -> None:
        """End the run as cancelled, from any thread, in a process that is about to die. No step can start after it."""
        self.lock.acquire()
        if self.snapshot:
            self._writer.flush()
        else:
            self.end(events.RunEnded("cancelled"))

    # What else the run's owner needs

    @property
    def error(self) -> Json | None:
        """Why the run failed, as a masked `record.models.Error`."""
        return self._header.body.get("error")

    def recorded_state(self) -> Json:
        """The run's state as the record has it now."""
        with self.lock:
            state: Json = self.masker.again(self._top.differ.state)
            return state

    def would_change(self, scope: str, changes: Sequence[Change]) -> bool:
        """Whether these changes would give a step a patch that is not empty."""
        with self.lock:
            return scope in self._scopes and bool(self._scopes[scope].differ.fork().update(changes)[0])

    def kinds_of_spans(self, step_id: str) -> set[str]:
        """The kinds of the spans that have ended inside a running step so far."""
        with self.lock:
            step = self._steps.get(step_id)
            return {span.get("kind", "other") for span in step.spans or ()} if step else set()

    def release_objects(self) -> None:
        """Let go of the plain objects that the run no longer holds. Call it between waves."""
        if self._objects.by_number:
            with self.lock:
                self._objects.release_unused()

    def save_objects(self, replaced: Mapping[str, Any]) -> Json:
        """Add the run's plain objects to its record, for a pause. Gives all the JSON that a resume would read.

        `replaced` are earlier values of fields, which it would read too.
        """
        with self.lock:
            body = self._header.body
            values = {"state": self._top.differ.state, "replaced": encode_fields(self._encoder, replaced)}
            if objects := saved_objects(self._encoder):
                body["objects"] = objects
            return {"objects": {}, **body, **values, "results": journal.Contents(self._entries).results()}

    def warn(self, message: str, error: BaseException | None = None) -> None:
        """Tell the user of something that does not end the run. Secrets are masked."""
        if error is not None:  # Its text may quote the state.
            message += f" {type(error).__name__}" + (f": {exceptions.message_of(error)}" if self._logs_values else "")
        message = exceptions.safe_text(message, self.masker)
        shown = [sink.warn(message) for sink in self._sinks]
        if not any(shown):
            logging.getLogger("wavetrail").warning("%s", message)
