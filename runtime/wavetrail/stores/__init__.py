"""Where runs are kept. This module opens a store by its name, and finds a run in it.

`Store` gives runs as snapshots and summaries, over a `Backend` that holds only bytes: `folder`, `memory`, `postgres` or
`redis`. A run reaches its store through `writer`.
"""

from __future__ import annotations

import os
import threading
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Final

from wavetrail import settings
from wavetrail.errors import RecordError
from wavetrail.stores import posix
from wavetrail.stores.backend import Backend, Taken, has_owner, is_run_id, no_such_run, without_password
from wavetrail.stores.buffer import buffer_for
from wavetrail.stores.folder import FolderBackend
from wavetrail.stores.memory import MemoryBackend
from wavetrail.stores.store import Journal, Store, Unreadable, matching, stored_snapshot

__all__ = [
    "Journal",
    "Store",
    "Taken",
    "Unreadable",
    "absolute",
    "find",
    "has_owner",
    "is_remote",
    "is_run_id",
    "matching",
    "open_store",
    "shown",
    "stored_snapshot",
    "without_password",
]

DEFAULT_FOLDER: Final = ".wavetrail"

IN_MEMORY: Final = {"memory": Store(MemoryBackend()), "off": Store(MemoryBackend(keep=False))}
"""The stores that never wait for a disk or a server, by name."""

_EXTRAS: Final = {"postgresql": "postgres", "postgres": "postgres", "redis": "redis", "rediss": "redis"}
"""For each kind of address, the extra that it needs. The backend's package and class are named after that."""

_opening = threading.RLock()
"""Held while a server's client is imported. A child that was forked in the middle of that could never import it."""
posix.at_fork(before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_opening._at_fork_reinit)  # type: ignore[attr-defined]


def open_store(spec: str | Path | None = None) -> Store:
    """The store that `spec` names: a folder, a server's address, `memory` or `off`. By default, the configured one.

    Opening a store touches no disk and connects to nothing.
    """
    return open_absolute(absolute(spec))


def open_absolute(name: str) -> Store:
    """The store with a name that `absolute` gave."""
    if "://" not in name:
        return IN_MEMORY.get(name) or _in_folder(name)
    with _opening:
        return _on_server(name)


def absolute(spec: str | Path | None) -> str:
    """A name for the store that holds in any working folder. An address keeps its password, so never show this."""
    spec = spec or settings.current().store or DEFAULT_FOLDER
    if isinstance(spec, str) and (spec in IN_MEMORY or "://" in spec):
        return spec
    path = os.path.expanduser(spec)
    return _normalised("" if os.path.isabs(path) else os.getcwd(), path)


def is_remote(spec: str | Path | None) -> bool:
    """Whether the store that `spec` names is a server."""
    spec = spec or settings.current().store
    return isinstance(spec, str) and "://" in spec


@lru_cache(256)
def _normalised(working_folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(working_folder, path))


@lru_cache(256)
def _in_folder(folder: str) -> Store:
    return _store(FolderBackend(folder), folder)


@cache
def _on_server(address: str) -> Store:
    """One store for each address, so that runs share its connections."""
    scheme = address.partition("://")[0]  # The rest may hold a password, so it is not repeated.
    if (extra := _EXTRAS.get(scheme)) is None:
        raise RecordError(
            f"There is no store for {scheme}:// addresses. Name a folder, postgresql://…, redis://…, 'memory' or 'off'."
        )
    try:
        module = import_module(f"{__name__}.{extra}")
    except ImportError as error:
        raise RecordError(f"A {scheme}:// store needs an extra: pip install 'wavetrail[{extra}]'") from error
    return _store(getattr(module, f"{extra.title()}Backend")(address), address)


def _store(backend: Backend, name: str) -> Store:
    return Store(backend, before_reading=lambda: buffer_for(name).wait_for_writes())


def shown(spec: str) -> str:
    """A store's name as it may be printed."""
    return without_password(spec) if "://" in spec else spec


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
