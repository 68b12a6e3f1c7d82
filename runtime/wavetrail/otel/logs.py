"""Log events. The application's own logging and structlog set-up is never changed.

Warnings go to the standard `wavetrail` logger, which prints them on standard error unless the application
says otherwise. Steps are structlog events, and are written only where `log=` or `WAVETRAIL_LOG` asks for them.
"""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from wavetrail.errors import WavetrailError

logger = logging.getLogger("wavetrail")

_ID_NAMES = ("trace_id", "span_id", "node", "wave")
_ids: ContextVar[Mapping[str, Any] | None] = ContextVar("wavetrail_log_ids", default=None)


def bind(ids: Mapping[str, Any]) -> None:
    """Let the lines that are logged in this context carry a step's ids."""
    _ids.set(ids)
    # An application that has not imported structlog has no lines of its own to add them to.
    if structlog_context := sys.modules.get("structlog.contextvars"):
        structlog_context.bind_contextvars(**ids)


class bound:
    """Like `bind`, for the length of a `with` block."""

    def __init__(self, ids: Mapping[str, Any]) -> None:
        self._ids = ids

    def __enter__(self) -> None:
        self._token, self._structlog = _ids.set(self._ids), sys.modules.get("structlog.contextvars")
        self._tokens = self._structlog.bind_contextvars(**self._ids) if self._structlog else {}

    def __exit__(self, *_: object) -> None:
        _ids.reset(self._token)
        if self._structlog:
            self._structlog.reset_contextvars(**self._tokens)


def log_ids(record: logging.LogRecord) -> bool:
    """A `logging` filter that gives each line `trace_id`, `span_id`, `node` and `wave`, or "" outside nodes."""
    ids = _ids.get() or {}
    for name in _ID_NAMES:
        setattr(record, name, ids.get(name, ""))
    return True


def timestamp(time_ns: int) -> str:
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
