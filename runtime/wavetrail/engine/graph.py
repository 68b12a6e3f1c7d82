"""`Graph`: what users declare, with the ways to run it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator
from typing import Any, Unpack

from wavetrail.engine import streams
from wavetrail.engine.execution import Execution
from wavetrail.engine.hosts import AsyncHost, SyncHost, complete
from wavetrail.engine.options import RunOptions, as_options, as_state
from wavetrail.engine.streams import Event
from wavetrail.graph.builder import Builder
from wavetrail.run import Run


class Graph(Builder):
    """A workflow: nodes that update a shared state, and the edges that say what runs next.

    `state` is a pydantic model, a dataclass or a TypedDict. `reducers` maps a field to a function `fn(old, update)`
    that merges what nodes return for it. One graph can serve any number of runs at once.
    """

    def run(self, state: Any = None, **options: Unpack[RunOptions]) -> Run:
        """Run the graph on `state`, which is left as it is. Raises `RunFailed` if the run fails."""
        return complete(self._execution(state, options).run(SyncHost()))

    async def arun(self, state: Any = None, **options: Unpack[RunOptions]) -> Run:
        """`run` on the caller's event loop. Sync nodes run on threads, so that they do not block it."""
        return await self._execution(state, options).run(AsyncHost())

    def stream(self, state: Any = None, **options: Unpack[RunOptions]) -> Generator[Event | Run, None, None]:
        """`run`, yielding an `Event` as each step starts, emits and ends, and last the `Run`. To leave is to cancel."""
        return streams.stream(self._execution(state, options).run)

    def astream(self, state: Any = None, **options: Unpack[RunOptions]) -> AsyncGenerator[Event | Run, None]:
        """`stream` on the caller's event loop."""
        return streams.astream(self._execution(state, options).run)

    def _execution(self, state: Any, options: RunOptions) -> Execution:
        return Execution(self._plan(), as_state(state), as_options(options))

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart."""
        from wavetrail.insight.mermaid import to_mermaid
        from wavetrail.record.models import Shape

        return to_mermaid(Shape.model_validate(self._plan().shape))
