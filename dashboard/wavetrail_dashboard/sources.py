"""Where the page's runs come from: the store, a file, or an upload. Free of Streamlit and of HTTP."""

from __future__ import annotations

import logging
import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from wavetrail import stores
from wavetrail.errors import RecordError, WavetrailError
from wavetrail.otel.importer import Imported, is_trace, runs_in
from wavetrail.record.models import Snapshot
from wavetrail.record.reader import as_utf8, parse
from wavetrail.record.sizes import check_size
from wavetrail.stores import stored_snapshot


class Source(NamedTuple):
    kind: Literal["run", "file", "upload"]
    name: str
    """A run as the command line names it, a file's path, or an uploaded file's name."""
    content: bytes = b""
    pick: str = ""
    """The id of one of the runs in a trace. By default, the first."""


class SourceVersion(NamedTuple):
    """A source at one moment. Whatever is derived from it may be cached under it."""

    source: Source
    revision: Hashable


class Sources:
    """Finds and parses runs for all browser tabs. A snapshot is parsed once for as long as its source is unchanged."""

    def __init__(self, store: stores.Store, home: Source | None = None) -> None:
        self.store = store
        self._home = home
        self.snapshot = lru_cache(maxsize=4)(self._parse)
        self.traced = lru_cache(maxsize=2)(self._import)

    def find(self, source: Source) -> SourceVersion:
        """The current version of a source. Raises `RecordError` if there is nothing by that name."""
        if source.kind == "upload":
            return SourceVersion(source, None)
        if source.kind == "run":
            run_id = stores.find(self.store, source.name)
            return SourceVersion(Source("run", run_id), self.store.revision(run_id))
        with _reading(source):
            status = _path(source).stat()
        if not _path(source).is_file():  # Reading a pipe or a device might never end.
            raise RecordError(f"{source.name} is not a file. Give the path of a snapshot's JSON file.")
        check_size(status.st_size, source.name)
        return SourceVersion(source, (status.st_mtime_ns, status.st_size))

    def default(self, run_ids: Iterable[str]) -> SourceVersion | None:
        """The file that the dashboard was started on, else the first of `run_ids` that can be read."""
        if self._home:
            return self.find(self._home)
        for run_id in run_ids:
            with suppress(RecordError):
                self.snapshot(version := SourceVersion(Source("run", run_id), self.store.revision(run_id)))
                return version
        return None

    def json(self, version: SourceVersion) -> bytes:
        """The snapshot as it was written, in UTF-8, with any fields that this Wavetrail does not know."""
        return run.json if (run := self._picked(version)) else as_utf8(self._read(version.source))

    def _import(self, version: SourceVersion) -> list[Imported]:
        """The runs in a file or an upload, if it is a trace."""
        source = version.source
        return runs_in(data, source.name) if source.kind != "run" and is_trace(data := self._read(source)) else []

    def _picked(self, version: SourceVersion) -> Imported | None:
        runs = self.traced(version)
        return next((run for run in runs if run.snapshot.id == version.source.pick), runs[0] if runs else None)

    def _read(self, source: Source) -> bytes:
        if source.kind == "run":
            return self.store.read(source.name)
        with _reading(source):
            return _path(source).read_bytes() if source.kind == "file" else source.content

    def _parse(self, version: SourceVersion) -> Snapshot:
        if run := self._picked(version):
            return run.snapshot
        source = version.source
        if source.kind == "run":
            return stored_snapshot(self.store, source.name)
        return parse(self._read(source), source.name)


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turns an unexpected exception into a `WavetrailError`, so that one odd snapshot breaks nothing else."""
    try:
        yield
    except WavetrailError:
        raise
    except Exception as error:
        logging.getLogger(__name__).exception("Cannot show %r", what)
        raise WavetrailError(
            f"Wavetrail cannot show {what} ({error!r}). Please report it, with the traceback in the terminal."
        ) from error


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:  # A path with a NUL in it is a ValueError.
        reason = getattr(error, "strerror", None) or error
        raise RecordError(f"Cannot read {source.name}: {reason}. Check the path.") from error


def _path(source: Source) -> Path:
    # Windows puts quotes around a path that is copied from the file manager.
    return Path(os.path.expanduser(source.name.strip('"')))
