"""`configure`: the one call that sets options for the whole process."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from wavetrail import settings
from wavetrail.stores import open_store
from wavetrail.telemetry import logs, provider


def configure(
    *,
    store: str | Path | None = None,
    otlp: str | bool | None = None,
    service: str | None = None,
    log: str | Path | None = None,
    capture: Literal["values", "keys"] | None = None,
    keep_days: float | None = None,
) -> None:
    """Set options for all later runs. Calling it is optional, and an option left out stays as it was.

    - `store`: a folder, a `postgresql://` or `redis://` address, `memory` or `off`.
    - `otlp`: an OTLP endpoint to send spans to, True for the standard one, or False for none.
    - `service`: the service name that the spans go under.
    - `log`: where each step's event goes: `console`, `json`, `structlog`, a file's path, or `off`.
    - `capture`: `keys` sends spans and logs the changed paths without their values.
    - `keep_days`: delete runs that ended longer ago than this, from the stores that the process writes to.

    If the application has no global tracer provider, this installs one.
    """
    open_store(store)  # Both raise here, rather than in the first run, if they are given nonsense.
    logs.event_log(log)
    given = {"store": store, "otlp": otlp, "service": service, "log": log, "capture": capture, "keep_days": keep_days}
    settings.update(**{name: value for name, value in given.items() if value is not None})
    provider.install()
