"""Where the page's runs come from: the store, a file, or an upload. Free of Streamlit."""

from __future__ import annotations

import json
import os
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from wavetrail import stores
from wavetrail.errors import RecordError
from wavetrail.insight.replay import heading, replay
from wavetrail.insight.text import safe
from wavetrail.record.reading import check_size, parse


class Source(NamedTuple):
    kind: Literal["run", "file", "upload"]
    name: str
    """A run as the command line names it, a file's path, or an uploaded file's name."""
    content: bytes = b""


class Opened(NamedTuple):
    source: Source
    replay: str
    """`insight.replay`'s view, as JSON."""


class Sources:
    """Shared by every browser tab. A replay is derived once for as long as its source stays the same."""

    def __init__(self, store: stores.Store, home: Source | None = None) -> None:
        self.store = store
        self._home = home
        self._replay = lru_cache(maxsize=8)(self._derive)

    def runs(self) -> list[dict[str, Any]]:
        """A row for each run in the store, newest first."""
        return [
            {"id": run.id, "name": safe(run.id), "status": "unreadable", "reason": safe(run.reason)}
            if isinstance(run, stores.Unreadable)
            else heading(run)
            for run in self.store.summaries()
        ]

    def open(self, source: Source) -> Opened:
        """Raises `RecordError` if `source` holds no run."""
        try:
            if source.kind == "run":
                source = Source("run", stores.find(self.store, source.name))
            return Opened(source, self._replay(source, self._revision(source)))
        except (OSError, ValueError) as error:  # A path with a NUL in it is a ValueError.
            reason = getattr(error, "strerror", None) or error
            raise RecordError(f"Cannot read {source.name}: {reason}. Check the path.") from error

    def default(self, runs: list[dict[str, Any]]) -> Source | None:
        """The file that the dashboard was started on, else the newest of `runs` that can be read."""
        return self._home or next((Source("run", run["id"]) for run in runs if "reason" not in run), None)

    def _revision(self, source: Source) -> Hashable:
        if source.kind != "file":
            return self.store.revision(source.name) if source.kind == "run" else None
        path = _path(source)
        status = path.stat()
        if not path.is_file():  # Reading a pipe or a device might never end.
            raise RecordError(f"{source.name} is not a file. Give the path of a snapshot's JSON file.")
        check_size(status.st_size, source.name)
        return status.st_mtime_ns, status.st_size

    def _derive(self, source: Source, _revision: Hashable) -> str:
        if source.kind == "run":
            snapshot = parse(self.store.read(source.name), f"Run {source.name} in {self.store.location}")
        else:
            snapshot = parse(_path(source).read_bytes() if source.kind == "file" else source.content, source.name)
        return json.dumps(replay(snapshot), ensure_ascii=False, separators=(",", ":"))


def _path(source: Source) -> Path:
    # Windows puts quotes around a path that is copied from the file manager.
    return Path(os.path.expanduser(source.name.strip('"')))
