"""Serves the dashboard on loopback, in this process, so that nothing is left behind when it ends."""

from __future__ import annotations

import contextlib
import errno
import importlib.util
import signal
import socket
import threading
import webbrowser
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final
from urllib.parse import urlencode

from wavetrail import stores
from wavetrail.errors import WavetrailError
from wavetrail.otel.importer.jaeger import address as jaeger_address
from wavetrail_dashboard.actions import Actions
from wavetrail_dashboard.sources import Source, Sources

if TYPE_CHECKING:
    from wavetrail import Graph

DEFAULT_PORT: Final = 8501
_ADDRESS: Final = "127.0.0.1"


def serve(
    path: Path | None,
    *,
    port: int | None,
    browser: bool,
    run: str | None = None,
    jaeger: str | None = None,
    graphs: Mapping[str, Graph] | None = None,
    context: Any = None,
) -> int:
    """Print the dashboard's URL, and serve it until Ctrl-C or SIGTERM. Returns the exit status.

    `path` is a store's folder or a snapshot file, and None is the configured store. `run` is the run to
    open first. Port 0 is any free one. `jaeger` is where traces are linked to, and fetched from when asked.
    The page may resume and fork the runs of `graphs`, which are by name, and their nodes get `context`.
    """
    if not all(importlib.util.find_spec(name) for name in ("streamlit", "pygraphviz")):
        raise WavetrailError('The dashboard needs its extra: pip install "wavetrail[dashboard]"')
    sources, jaeger = _sources(path), jaeger_address(jaeger)
    query = f"?{urlencode({'run': stores.find(sources.store, run)})}" if run else ""
    actions = Actions(graphs or {}, context, path if path and path.is_dir() else None)
    key = f"#key={actions.key}" if graphs else ""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _listen(port) as listener, contextlib.suppress(KeyboardInterrupt):
            from wavetrail_dashboard import api, server

            url = f"http://{_ADDRESS}:{listener.getsockname()[1]}/{query}{key}"
            print(f"Dashboard: {url}  (Ctrl-C stops it)", flush=True)
            if browser:  # On a thread, because some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
            server.run(listener, api.Api(sources, actions, jaeger))
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _sources(path: Path | None) -> Sources:
    if path is None or path.is_dir():
        return Sources(stores.open_store(path))
    home = Source("file", str(path.absolute()))
    sources = Sources(stores.open_store(), home)
    sources.snapshot(sources.find(home))  # A bad file is reported in the terminal, before a browser opens.
    return sources


def _listen(port: int | None) -> socket.socket:
    """A listening socket. Browsers can connect at once, and are answered when the server is up."""
    try:
        return socket.create_server((_ADDRESS, DEFAULT_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        busy = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        raise WavetrailError(
            f"Port {port} {'is in use' if busy else f'cannot be used ({error})'}. "
            "Choose another with --port, or leave it out to get a free one."
        ) from None
