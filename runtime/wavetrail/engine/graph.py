"""`Graph`: what users declare, with the ways to run it."""

from __future__ import annotations

from typing import Any, Unpack

from wavetrail.engine.execution import Execution
from wavetrail.engine.hosts import AsyncHost, SyncHost, complete
from wavetrail.engine.options import RunOptions, as_options, as_state
from wavetrail.graph.builder import Builder
from wavetrail.run import Run


class Graph(Builder):
    """A workflow: nodes that update a shared state, and the edges that say what runs next.

    `reducers` maps a field to a function `fn(old, update)` that merges what nodes return for it. One graph
    can serve any number of runs at once.
    """

    def run(self, state: Any = None, **options: Unpack[RunOptions]) -> Run:
        """Run the graph on `state`, which is left as it is. Raises `RunFailed` if the run fails."""
        return complete(Execution(self._plan(), as_state(state), as_options(options), SyncHost()).run())

    async def arun(self, state: Any = None, **options: Unpack[RunOptions]) -> Run:
        """`run` on the caller's event loop. Sync nodes run on threads, so that they do not block it."""
        return await Execution(self._plan(), as_state(state), as_options(options), AsyncHost()).run()

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart."""
        from wavetrail.insight.mermaid import to_mermaid
        from wavetrail.record.models import Shape

        return to_mermaid(Shape.model_validate(self._plan().shape))
