"""The graphs that one worker serves, with the store and the context that it runs them with."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wavetrail.errors import WavetrailError
from wavetrail.graph.builder import Builder
from wavetrail.graph.plan import Plan
from wavetrail.record.events import Json
from wavetrail.stores import absolute, open_store
from wavetrail.temporal.blobs import BlobCache, LruCache
from wavetrail.temporal.codec import Unpacker, version_of


class NotServed(WavetrailError):
    """This worker cannot take part in a run, though another might."""


class ServedGraph:
    """A graph's plan, with its version and the `Unpacker` for its values."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.version, self.unpacker = plan, version_of(plan), Unpacker(plan)


class Catalog:
    """What `wavetrail worker` was started with."""

    def __init__(self, graphs: Iterable[Builder], store: str | Path | None, context: Any) -> None:
        self.graphs = {graph.name: ServedGraph(graph._plan()) for graph in graphs}
        self.store, self.context = absolute(store), context
        self._cache = LruCache()

    def graph(self, job: Json) -> ServedGraph:
        """The graph that a workflow's job names. Raises `NotServed` if it is missing here, or has another version."""
        name, version = job["graph"], job["version"]
        if (served := self.graphs.get(name)) is None:
            raise NotServed(
                f"A worker on this task queue has no graph {name!r}, only {', '.join(map(repr, [*self.graphs][:10]))}. "
                "Name the graph to `wavetrail worker`, or give it a task queue of its own."
            )
        if served.version != version:
            raise NotServed(
                f"A worker has another version of graph {name!r}: its nodes and edges are {served.version}, and the "
                f"run's are {version}. Restart the workers with the same code, or give each version a task queue."
            )
        return served

    def blobs(self, run_id: str, token: str = "") -> BlobCache:
        """The blobs of one request, read through the cache that all of this worker's runs share."""
        return BlobCache(open_store(self.store), run_id, token, self._cache)
