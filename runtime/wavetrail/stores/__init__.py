"""Where runs are kept, and how a store and a run in it are named."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Final

from wavetrail import settings
from wavetrail.errors import RecordError
from wavetrail.stores.base import Journal, Store, Taken, Unreadable, no_such_run, without_password
from wavetrail.stores.folder import FolderStore
from wavetrail.stores.memory import MemoryStore

__all__ = ["Journal", "Store", "Taken", "Unreadable", "absolute", "find", "is_remote", "open_store", "shown"]

DEFAULT_FOLDER: Final = ".wavetrail"

_BY_NAME: Final = {"memory": MemoryStore(), "off": MemoryStore(keep=False)}

_EXTRAS: Final = {"postgresql": "postgres", "postgres": "postgres", "redis": "redis", "rediss": "redis"}
"""For each kind of address, the extra that it needs. The store's module and class are named after that."""


def open_store(spec: str | Path | None = None) -> Store:
    """The store that `spec` names: a folder, a server's address, `memory` or `off`. By default, the configured one."""
    spec = _or_configured(spec)
    if isinstance(spec, str):
        if spec in _BY_NAME:
            return _BY_NAME[spec]
        if "://" in spec:
            return _on_server(spec)
    return FolderStore(spec)


def is_remote(spec: str | Path | None) -> bool:
    """Whether using the store that `spec` names means waiting for a server."""
    spec = _or_configured(spec)
    return isinstance(spec, str) and "://" in spec


def _or_configured(spec: str | Path | None) -> str | Path:
    return spec or settings.current().store or DEFAULT_FOLDER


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
    store: Store = getattr(module, f"{extra.title()}Store")(address)
    return store


def absolute(spec: str | Path | None) -> str:
    """What names the same store from any folder. An address keeps its password, so this is not for showing."""
    spec = _or_configured(spec)
    if isinstance(spec, str) and (spec in _BY_NAME or "://" in spec):
        return spec
    return FolderStore(spec).location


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
