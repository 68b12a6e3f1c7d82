"""Log events. The application's own logging and structlog set-up is never changed.

Warnings go to the standard `wavetrail` logger, which prints them on standard error unless the application
says otherwise. Steps are structlog events, and are written only where `log=` or `WAVETRAIL_LOG` asks for them.
"""

from __future__ import annotations

import logging
import os
import sys
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

import orjson

from wavetrail.errors import WavetrailError
from wavetrail.otel.attributes import outgoing, particulars
from wavetrail.record.active import active_step
from wavetrail.record.events import Json
from wavetrail.record.sinks import RecordedStep, Sink

logger = logging.getLogger("wavetrail")

_ID_NAMES = ("trace_id", "span_id", "node", "wave")
_LOGGED = ("span_id", "node", "wave", "lap", "attempts", "status", "reads", "writes")


def log_ids(record: logging.LogRecord) -> bool:
    """A `logging` filter that gives each line `trace_id`, `span_id`, `node` and `wave`, or "" outside nodes."""
    ids = step.log_ids() if (step := active_step()) else {}
    for name in _ID_NAMES:
        setattr(record, name, ids.get(name, ""))
    return True


class LogSink(Sink):
    """Writes a structlog event for each step of a run, for each warning, and for the run's end."""

    def __init__(
        self, log: Any, destination: str | Path | None, run_id: str, trace_id: str, *, with_values: bool
    ) -> None:
        self._log, self._with_values = log, with_values
        self._is_on_stderr = destination in ("console", "json", "structlog")
        self._ids = {"run_id": run_id, "trace_id": trace_id}

    def step_ended(self, step: RecordedStep) -> None:
        entry = step.entry
        fields = {name: entry[name] for name in _LOGGED} | particulars(entry, step.edges or ())
        fields |= {"start": _timestamp(entry["start_ns"]), "end": _timestamp(entry["end_ns"])}
        errors = [f"{e['type']}: {e['message']}" if self._with_values else e["type"] for e in entry.get("errors", ())]
        level = "warning" if errors or "degraded" in fields else "info"
        if entry["status"] == "error":
            level, fields["error"] = "error", errors.pop()
        if errors:
            fields["failed_attempts"] = errors
        self._emit(level, "step", **fields, diff=orjson.loads(outgoing(step.patch, with_values=self._with_values)[0]))

    def run_ended(self, summary: Json, body: Json) -> None:
        self._emit("info", "run", name=summary["name"], status=summary["status"])

    def warn(self, message: str) -> bool:
        self._emit("warning", message)
        return self._is_on_stderr

    def _emit(self, level: str, event: str, **fields: Any) -> None:
        if self._log is None:
            return
        try:
            getattr(self._log, level)(event, **self._ids, **fields)
        except (OSError, ValueError) as error:  # A full disk or a closed stream must not end the run.
            self._log = None
            logger.warning("The log cannot be written (%s). Run %s goes on without it.", error, self._ids["run_id"])


def _timestamp(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns / 1e9, UTC).isoformat()


def event_log(destination: str | Path | None) -> Any:
    """The structlog logger for `console`, `json`, `structlog` or a file's path. None if there is to be none."""
    if destination in (None, "off"):
        return None
    import structlog

    if destination == "structlog":
        return structlog.get_logger("wavetrail")
    to_stderr = destination in ("console", "json")
    renderer: Any = structlog.processors.JSONRenderer(ensure_ascii=False)
    if destination == "console":
        renderer = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)
    return structlog.BoundLogger(
        structlog.WriteLogger(sys.stderr if to_stderr else _log_file(os.path.abspath(destination or ""))),
        [structlog.processors.add_log_level, renderer],
        {},
    )


@lru_cache(maxsize=8)
def _log_file(path: str) -> TextIO:
    try:
        return open(path, "a", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600))
    except OSError as error:
        raise WavetrailError(
            f"The log file {path} cannot be opened: {error.strerror}. log= and WAVETRAIL_LOG take 'console', "
            "'json', 'structlog', or a file in a folder that exists."
        ) from None
