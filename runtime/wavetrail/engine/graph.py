"""`Graph`: what users declare, with the ways to run it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Mapping
from functools import partial
from typing import Any, TypeAlias, Unpack

from wavetrail.engine import streams
from wavetrail.engine.elsewhere import Delegation, Request
from wavetrail.engine.execution import Execution, checked_input, fresh
from wavetrail.engine.executors import AsyncHost, SyncHost, complete
from wavetrail.engine.options import RunOptions, as_options, as_state
from wavetrail.engine.resume import start as resuming
from wavetrail.engine.streams import Event
from wavetrail.errors import WavetrailError
from wavetrail.graph.builder import Builder
from wavetrail.run import Run

Fields: TypeAlias = Mapping[str, Any] | None


class Graph(Builder):
    """A workflow: nodes that update a shared state, and the edges that say what runs next.

    `state` is a pydantic model, a dataclass or a TypedDict. `reducers` maps a field to a function `fn(old, update)`
    that merges what nodes return for it. One graph can serve any number of runs at once.
    """

    def run(self, state: Any = None, **options: Unpack[RunOptions]) -> Run:
        """Run the graph on `state`, which is left as it is. Raises `RunFailed`, or its subclass `RunStopped`."""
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

    def resume(
        self, run: str | Run, /, *, edit: Fields = None, answers: Fields = None, **options: Unpack[RunOptions]
    ) -> Run:
        """Go on with a paused, failed, cancelled or crashed run, or after `RunStopped`. `answers` are by id."""
        return complete(self._resume(run, edit, answers, options).run(SyncHost()))

    async def aresume(
        self, run: str | Run, /, *, edit: Fields = None, answers: Fields = None, **options: Unpack[RunOptions]
    ) -> Run:
        """`resume` on the caller's event loop."""
        return await self._resume(run, edit, answers, options).run(AsyncHost())

    def resume_stream(
        self, run: str | Run, /, *, edit: Fields = None, answers: Fields = None, **options: Unpack[RunOptions]
    ) -> Generator[Event | Run, None, None]:
        """`resume` as a stream."""
        return streams.stream(self._resume(run, edit, answers, options).run)

    def aresume_stream(
        self, run: str | Run, /, *, edit: Fields = None, answers: Fields = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event | Run, None]:
        """`resume` as a stream on the caller's event loop."""
        return streams.astream(self._resume(run, edit, answers, options).run)

    def fork(
        self,
        run: str | Run,
        /,
        *,
        step: int,
        edit: Fields = None,
        answers: Fields = None,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Begin a new run with a stored run's `step`, from the state before it plus `edit`."""
        return complete(self._fork(run, step, edit, answers, options).run(SyncHost()))

    async def afork(
        self,
        run: str | Run,
        /,
        *,
        step: int,
        edit: Fields = None,
        answers: Fields = None,
        **options: Unpack[RunOptions],
    ) -> Run:
        """`fork` on the caller's event loop."""
        return await self._fork(run, step, edit, answers, options).run(AsyncHost())

    def fork_stream(
        self,
        run: str | Run,
        /,
        *,
        step: int,
        edit: Fields = None,
        answers: Fields = None,
        **options: Unpack[RunOptions],
    ) -> Generator[Event | Run, None, None]:
        """`fork` as a stream."""
        return streams.stream(self._fork(run, step, edit, answers, options).run)

    def afork_stream(
        self,
        run: str | Run,
        /,
        *,
        step: int,
        edit: Fields = None,
        answers: Fields = None,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Event | Run, None]:
        """`fork` as a stream on the caller's event loop."""
        return streams.astream(self._fork(run, step, edit, answers, options).run)

    def _execution(self, state: Any, given: RunOptions) -> Execution | Delegation:
        plan, fields, options = self._plan(), as_state(state), as_options(given)
        values = checked_input(plan, fields)
        if options.executor:
            return Delegation(options.executor, plan, options, Request("run", values, [*fields]))
        if options.run_id is None:
            return Execution(plan, options, lambda: fresh(plan, values, options))
        return Execution(plan, options, partial(resuming.once, plan, values, [*fields], options))

    def _resume(self, run: str | Run, edit: Fields, answers: Fields, given: RunOptions) -> Execution | Delegation:
        plan, options, (edit, answers) = self._plan(), as_options(given), _changes(edit, answers)
        if options.executor:
            return Delegation(options.executor, plan, options, Request("resume", edit, [], answers, _name(run)))
        return Execution(plan, options, partial(resuming.resume, plan, _name(run), edit, answers, options))

    def _fork(
        self, run: str | Run, step: int, edit: Fields, answers: Fields, given: RunOptions
    ) -> Execution | Delegation:
        plan, options, (edit, answers) = self._plan(), as_options(given), _changes(edit, answers)
        if options.executor:
            return Delegation(options.executor, plan, options, Request("fork", edit, [], answers, _name(run), step))
        return Execution(plan, options, partial(resuming.fork, plan, _name(run), step, edit, answers, options))

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart."""
        from wavetrail.insight.mermaid import to_mermaid
        from wavetrail.record.models import Shape

        return to_mermaid(Shape.model_validate(self._plan().shape))


def _name(run: str | Run) -> str:
    if not isinstance(run, str | Run):
        raise WavetrailError(f"A run is given as a Run or by its id, not as {run!r:.200}.")
    return run if isinstance(run, str) else run.id


def _changes(edit: Fields, answers: Fields) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    for name, given, key in (("edit", edit, "'field'"), ("answers", answers, "run.questions[0].id")):
        if given is not None and not (isinstance(given, Mapping) and all(isinstance(each, str) for each in given)):
            raise WavetrailError(f"{name} must be a dict such as {{{key}: value}}.")
    return edit or {}, answers or {}
