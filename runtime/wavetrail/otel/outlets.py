"""Where one run's news goes: its store, its spans and its log. Every level and step of the run shares one."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from wavetrail import settings
from wavetrail.otel import logs, metrics
from wavetrail.otel.attributes import particulars
from wavetrail.otel.keeping import Keeper
from wavetrail.otel.spans import RunSpans
from wavetrail.otel.traces import secrets_of
from wavetrail.record import exceptions
from wavetrail.record.encoding import Encoder
from wavetrail.record.links import PlainObjects
from wavetrail.record.masking.current import masker_below_step
from wavetrail.stores import Journal

_LOGGED = ("span_id", "node", "wave", "lap", "attempts", "status", "reads", "writes")


class Outlets:
    def __init__(
        self, run_id: str, name: str, source: str, start_ns: int, store: str | Path | None, owned: Journal | None
    ) -> None:
        options = settings.current()
        self.run_id = run_id
        self.lock = threading.RLock()
        """Guards the encoder, the mirrors and the keeper."""
        self.masker = masker_below_step(options.mask)  # A node hands the run that it starts secrets under any name.
        can_resume = source == "wavetrail"
        self.encoder = Encoder(self.masker, exact=can_resume, objects=PlainObjects() if can_resume else None)
        self.keeper = Keeper(run_id, store or options.store, self.masker, owned, may_fail_the_run=source == "wavetrail")
        self.log = logs.event_log(options.log)
        self._log_is_on_stderr = options.log in ("console", "json", "structlog")
        self._with_values = options.capture != "keys"
        self.metrics = metrics.for_run(name, source)
        self.spans = RunSpans(name, run_id, start_ns, with_values=self._with_values)
        if self.spans.span.is_recording():
            self._trace = secrets_of(self.spans.span.get_span_context().trace_id)
            self._trace.add(self.masker)

    def warn(self, message: str, error: BaseException | None = None) -> None:
        if error is not None:  # Its text may quote the state.
            message += f" {type(error).__name__}" + (f": {exceptions.message_of(error)}" if self._with_values else "")
        message = exceptions.safe_text(message, self.masker)
        if self.log is not None:
            self.emit("warning", message)
        if not self._log_is_on_stderr:
            logs.logger.warning("%s", message)

    def log_step(self, step: Mapping[str, Any], diff: bytes, edges: Sequence[Mapping[str, Any]]) -> None:
        fields = {name: step[name] for name in _LOGGED} | particulars(step, edges)
        fields |= {"start": logs.timestamp(step["start_ns"]), "end": logs.timestamp(step["end_ns"])}
        errors = [f"{e['type']}: {e['message']}" if self._with_values else e["type"] for e in step.get("errors", ())]
        level = "warning" if errors or "degraded" in fields else "info"
        if step["status"] == "error":
            level, fields["error"] = "error", errors.pop()
        if errors:
            fields["failed_attempts"] = errors
        self.emit(level, "step", **fields, diff=orjson.loads(self.spans.outgoing(diff)[0]))

    def emit(self, level: str, event: str, **fields: Any) -> None:
        try:
            getattr(self.log, level)(event, run_id=self.run_id, trace_id=self.spans.trace_id, **fields)
        except (OSError, ValueError) as error:  # A full disk or a closed stream must not end the run.
            self.log = None
            logs.logger.warning("The log cannot be written (%s). Run %s goes on without it.", error, self.run_id)
