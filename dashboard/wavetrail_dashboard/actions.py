"""Resumes and forks runs for the page, each on a thread of this process.

It is handed its graphs, already loaded, by the command line. A run's name only chooses among those.
"""

from __future__ import annotations

import logging
import secrets
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from wavetrail.errors import WavetrailError
from wavetrail.run import RunFailed

if TYPE_CHECKING:
    from wavetrail import Graph
    from wavetrail.record.models import Summary

_PATIENCE: Final = 1.0
"""A run that ends within this many seconds is shown ended, with no flicker of it running."""


@dataclass(frozen=True, slots=True)
class Actions:
    graphs: Mapping[str, Graph]
    context: Any
    store: str | Path | None
    key: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    """The secret in the printed address. Any local account can reach the port, so running code needs this too."""

    def admit(self, key: str) -> None:
        if not secrets.compare_digest(key.encode(errors="replace"), self.key.encode()):
            raise WavetrailError(
                "This tab may only read runs. Open the address that `wavetrail dashboard` printed, with its #key."
            )

    def resume(self, run: Summary, **given: Any) -> str:
        _start(self._graph(run).resume_stream(run.id, store=self.store, context=self.context, **given))
        return run.id

    def fork(self, run: Summary, **given: Any) -> str:
        """Starts a fork of the run, and returns the fork's id."""
        graph, run_id = self._graph(run), secrets.token_hex(6)
        _start(graph.fork_stream(run.id, run_id=run_id, store=self.store, context=self.context, **given))
        return run_id

    def _graph(self, run: Summary) -> Graph:
        if run.name not in self.graphs:
            raise WavetrailError(f"The dashboard has no graph called {run.name!r}. Start it with --graph MODULE:NAME.")
        return self.graphs[run.name]


def _start(events: Iterator[object]) -> None:
    """Runs a stream of events to its end on a thread. Returns once the run has started, and raises if it is refused."""
    started: Future[None] = Future()

    def follow() -> None:
        try:
            next(events)
            started.set_result(None)
            for _ in events:
                pass
        except RunFailed:
            pass
        except BaseException as error:
            if started.done():
                logging.getLogger(__name__).exception("A run that the dashboard started has ended abruptly")
            else:
                started.set_exception(error)
        if not started.done():
            started.set_result(None)

    thread = threading.Thread(target=follow, name="wavetrail-dashboard-run", daemon=True)
    thread.start()
    started.result()
    thread.join(_PATIENCE)
