"""The Recorder: the one way from a running workflow to the store, the spans and the logs.

Whatever runs the workflow reports steps and laps with their real values. All that leaves here has been
encoded and masked. Steps take their place in the record in the order in which they end.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from opentelemetry import context as otel_context
from opentelemetry import trace

from wavetrail import settings
from wavetrail.errors import RecordError
from wavetrail.record import journal
from wavetrail.record.encoding import Encoder
from wavetrail.record.masking import Masker
from wavetrail.record.mirror import Change, Mirror
from wavetrail.record.scalars import clean
from wavetrail.record.values import MISSING
from wavetrail.telemetry import failures, logs
from wavetrail.telemetry.keeping import Keeper
from wavetrail.telemetry.scope import OWNER_KEY
from wavetrail.telemetry.spans import RunSpans

_LONGEST_ATTRIBUTE = 2_000


class Recorder:
    def __init__(
        self,
        name: str,
        shape: dict[str, Any],
        state: Mapping[str, Any],
        *,
        source: str = "wavetrail",
        tags: Mapping[str, Any] | None = None,
        store: str | Path | None = None,
        context: Any = None,
    ) -> None:
        """Begin a run. `shape` is a `record.models.Shape` as JSON. Of `context`, only secrets are noted."""
        options = settings.current()
        self.id = os.urandom(6).hex()
        self.snapshot = b""
        """The run's snapshot, once it has ended."""
        self._log = logs.event_log(options.log)
        self._log_is_on_stderr = options.log in ("console", "json", "structlog")
        self._with_values = options.capture != "keys"

        self._masker = Masker()
        if context is not None:
            self._masker.learn_from(context)
        self._encoder = Encoder(self._masker)
        self._mirror = Mirror(self._encoder, state)
        tags = Mirror(self._encoder, {str(key): value for key, value in tags.items()}).state if tags else {}
        self._secrets_at_start = self._masker.sought
        self._keeper = Keeper(self.id, store or options.store, self._masker)

        start_ns = time.time_ns()
        self._spans = RunSpans(clean(name), self.id, source, start_ns, with_values=self._with_values)
        self.summary: dict[str, Any] = {
            "id": self.id,
            "trace_id": self._spans.trace_id,
            "name": clean(name),
            "status": "running",
            "source": source,
            "start_ns": start_ns,
            "end_ns": None,
            "step_count": 0,
            "tags": tags,
        }
        self._body: dict[str, Any] = {
            "span_id": self._spans.span_id,
            "parent_span_id": self._spans.parent_span_id,
            "graph": shape,
            "input": orjson.Fragment(orjson.dumps(self._mirror.state)),
        }
        self._loops: dict[int, dict[str, Any]] = {}
        self._write(b"run", orjson.dumps({"summary": self.summary, "body": self._body}))

    def begin(self, node: str, wave: int, lap: int = 1, *, after: Sequence[int] = ()) -> StepRecord:
        """Begin a step. `after` has the positions of the steps that led to it."""
        return StepRecord(self, clean(node), wave, lap, after)

    def lap(self, stay: int, head: str, wave: int) -> None:
        """A stay in a loop begins a lap in `wave`."""
        if (loop := self._loops.get(stay)) is None:
            loop = self._loops[stay] = {"head": clean(head), "laps": 0, "reason": None, "waves": []}
        loop["waves"].append(wave)
        loop["laps"] += 1
        self._write(b"loop", orjson.dumps({"stay": stay, "head": loop["head"], "wave": wave}))

    def end_loop(self, stay: int, reason: str, last_wave: int, exit_to: str | None = None) -> None:
        news = {"reason": reason, "last_wave": last_wave, "exit_to": exit_to and clean(exit_to)}
        self._loops[stay].update(news)
        self._write(b"loop", orjson.dumps({"stay": stay, **news}))

    def flush(self) -> None:
        """Hand the store all that has happened. Raises `RecordError` if a store that is relied on fails."""
        self._keeper.flush()

    def finish(self, status: str) -> None:
        """End the run. If that raises `RecordError`, the run has not ended, and `fail` is what is left."""
        try:
            self._store(status)
        except RecordError:
            if status != "cancelled":  # What cancelled the run matters more.
                raise
        self._close()

    def fail(self, message: str, cause: BaseException, node: str | None = None) -> str:
        """End the run as failed. Gives `message` with its secrets masked."""
        message = failures.safe_text(message, self._masker)
        error = failures.describe(cause, self._masker) | {"message": message, "node": node and clean(node)}
        with suppress(RecordError):  # The first failure is the one to report.
            self._store("failed", error)
        self._close()
        return message

    def warn(self, message: str, error: BaseException | None = None) -> None:
        if error is not None:  # Its text may quote the state.
            message += f" {type(error).__name__}" + (f": {failures.message_of(error)}" if self._with_values else "")
        message = failures.safe_text(message, self._masker)
        if self._log is not None:
            self._emit("warning", message)
        if not self._log_is_on_stderr:
            logs.logger.warning("%s", message)

    def _write(self, kind: bytes, entry: bytes) -> None:
        self._keeper.entries.append((kind, entry))

    def _store(self, status: str, error: dict[str, Any] | None = None) -> None:
        self._body |= {"state": self._mirror.state, "loops": list(self._loops.values()), "error": error}
        if self._masker.sought is not self._secrets_at_start:
            self._keeper.mask_again()
            began = orjson.loads(self._keeper.entries[0][1])
            self.summary["tags"] = began["summary"]["tags"]
            self._body |= {"input": began["body"]["input"], "state": self._masker.again(self._mirror.state)}
        steps = [entry for kind, entry in self._keeper.entries if kind == b"step"]
        self.summary |= {"status": status, "end_ns": time.time_ns(), "step_count": len(steps)}
        self.snapshot = journal.assemble(self.summary, self._body, steps)
        self._keeper.finish(self.snapshot)

    def _close(self) -> None:
        self._spans.close(self.summary, self._body)
        if self._log is not None:
            self._emit("info", "run", name=self.summary["name"], status=self.summary["status"])

    def _emit(self, level: str, event: str, **fields: Any) -> None:
        try:
            getattr(self._log, level)(event, run_id=self.id, trace_id=self._spans.trace_id, **fields)
        except (OSError, ValueError) as error:  # A full disk or a closed stream must not end the run.
            self._log = None
            logs.logger.warning("The log cannot be written (%s). Run %s goes on without it.", error, self.id)


class StepRecord:
    """A step from its beginning to its end."""

    __slots__ = ("__weakref__", "_entry", "_recorder", "_span", "span_id", "trace_id")

    def __init__(self, recorder: Recorder, node: str, wave: int, lap: int, after: Sequence[int]) -> None:
        spans, start_ns = recorder._spans, time.time_ns()
        self._recorder = recorder
        self._span = spans.open_step(node, spans.context, start_ns)
        self.trace_id = spans.trace_id
        self.span_id = f"{self._span.get_span_context().span_id:016x}"
        self._entry: dict[str, Any] = {
            "node": node,
            "wave": wave,
            "span_id": self.span_id,
            "status": "running",
            "lap": lap,
            "attempts": 1,
            "start_ns": start_ns,
            "after": after,
        }
        recorder._write(b"began", orjson.dumps(self._entry))

    def make_current(self) -> None:
        """Put the spans and log lines of this context below the step. The context must be the step's own."""
        inside = trace.set_span_in_context(self._span, self._recorder._spans.context)
        otel_context.attach(otel_context.set_value(OWNER_KEY, self, inside))
        entry = self._entry
        logs.bind({"trace_id": self.trace_id, "span_id": self.span_id, "node": entry["node"], "wave": entry["wave"]})

    def add_span(self, span: dict[str, Any]) -> None:
        masker = self._recorder._masker
        encoder = Encoder(masker)  # Its own, since this is called on the step's thread.
        span["attributes"] = {
            clean(name): _shortened(encoder.encode(list(value) if type(value) is tuple else value, name))
            for name, value in span["attributes"].items()
        }
        for name in ("name", "model", "error"):
            span[name] = span[name] and clean(masker.text(span[name]))
        self._entry.setdefault("spans", []).append(span)

    def attempt_failed(self, error: BaseException) -> None:
        self._entry.setdefault("errors", []).append(failures.describe(error, self._recorder._masker))

    def hold(self, update: Mapping[str, Any], end_ns: int) -> None:
        """The step has finished, but must wait for its wave. What it wrote is kept in case the process dies."""
        recorder = self._recorder
        written = Mirror(recorder._encoder, {f: v for f, v in update.items() if v is not MISSING}).state
        recorder._write(b"began", orjson.dumps(self._entry | {"status": "ok", "end_ns": end_ns, "update": written}))

    def end(
        self,
        status: str,
        changes: Iterable[Change] = (),
        *,
        reads: Iterable[str] = (),
        writes: Iterable[str] = (),
        condition_reads: Iterable[str] = (),
        edges: Sequence[int] = (),
        end_ns: int | None = None,
    ) -> None:
        recorder, entry = self._recorder, self._entry
        patch, changed = recorder._mirror.update(changes)
        diff = orjson.dumps(patch)
        entry["status"] = status
        entry["end_ns"] = end_ns or time.time_ns()
        entry["reads"] = [*map(clean, reads)]
        entry["writes"] = [*map(clean, writes)]
        entry["condition_reads"] = [*map(clean, condition_reads)]
        entry["edges"] = edges
        entry["patch"] = orjson.Fragment(diff)
        recorder._write(b"step", orjson.dumps(entry))

        all_edges = recorder._body["graph"]["edges"]
        triggered = [target for edge in edges if (target := all_edges[edge]["target"])]
        recorder._spans.close_step(self._span, entry, diff, changed, triggered)
        if recorder._log is not None:
            self._log(diff)

    def _log(self, diff: bytes) -> None:
        recorder, entry = self._recorder, self._entry
        fields = {name: entry[name] for name in ("span_id", "node", "wave", "lap", "status", "reads", "writes")}
        fields |= {"start": logs.timestamp(entry["start_ns"]), "end": logs.timestamp(entry["end_ns"])}
        if entry["status"] == "error":
            error = entry["errors"][-1]
            fields["error"] = f"{error['type']}: {error['message']}" if recorder._with_values else error["type"]
        level = "error" if entry["status"] == "error" else "info"
        recorder._emit(level, "step", **fields, diff=orjson.loads(recorder._spans.outgoing(diff)[0]))


def _shortened(value: Any) -> Any:
    """A model's span often repeats the whole history, which would make the record grow with its square."""
    too_long = isinstance(value, str) and len(value) > _LONGEST_ATTRIBUTE
    return value[:_LONGEST_ATTRIBUTE] + "…" if too_long else value
