"""Where runs are kept, and how a store and a run in it are named."""

from __future__ import annotations

from pathlib import Path
from typing import Final

from wavetrail import settings
from wavetrail.errors import RecordError
from wavetrail.stores.base import Journal, Store, Taken, Unreadable, no_such_run
from wavetrail.stores.folder import FolderStore
from wavetrail.stores.memory import MemoryStore

__all__ = ["Journal", "Store", "Taken", "Unreadable", "absolute", "find", "open_store"]

DEFAULT_FOLDER: Final = ".wavetrail"

_BY_NAME: Final = {"memory": MemoryStore(), "off": MemoryStore(keep=False)}


def open_store(spec: str | Path | None = None) -> Store:
    """The store that `spec` names: a folder, `memory` or `off`. With no `spec`, the configured one."""
    spec = spec or settings.current().store or DEFAULT_FOLDER
    if isinstance(spec, str):
        if spec in _BY_NAME:
            return _BY_NAME[spec]
        if "://" in spec:  # The rest of the address may hold a password, so it is not repeated.
            scheme = spec.partition("://")[0]
            raise RecordError(f"There is no store for {scheme}:// addresses. Name a folder, 'memory' or 'off'.")
    return FolderStore(spec)


def absolute(spec: str | Path | None) -> str:
    """What names the same store from any folder."""
    store = open_store(spec)
    return next((name for name, named in _BY_NAME.items() if named is store), store.location)


def find(store: Store, name: str) -> str:
    """The id of the run that `name` means: an id, a trace id, the start of either, or `last`."""
    if store.revision(name) is not None:
        return name
    listed = store.summaries()
    readable = [run for run in listed if not isinstance(run, Unreadable)]
    if name == "last":
        if not readable:
            raise RecordError(f"There are no runs in {store.location}. Run a graph, or try `wavetrail demo`.")
        return readable[0].id
    matches = [run.id for run in listed if run.id.startswith(name)]
    matches = matches or [run.id for run in readable if run.trace_id.startswith(name.lower())]
    if not name or not matches:
        raise no_such_run(store, name)
    if len(matches) > 1:
        some = ", ".join(matches[:5]) + (", …" if len(matches) > 5 else "")
        raise RecordError(f"{name!r} could mean {len(matches)} runs: {some}. Give one's whole id.")
    return matches[0]
