"""`Graph`: what users declare, with the ways to run it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Mapping
from functools import partial
from typing import Any, TypeAlias, Unpack

from wavetrail.engine import streams
from wavetrail.engine.execution import checked_input, execute
from wavetrail.engine.executors import AsyncioExecutor, Executor, ThreadExecutor, complete
from wavetrail.engine.options import Cluster, Options, Request, RunOptions, as_options, as_state
from wavetrail.engine.resume.start import begin
from wavetrail.engine.streams import Event, Feed, Start
from wavetrail.errors import WavetrailError
from wavetrail.graph.builder import Builder
from wavetrail.graph.plan import Plan
from wavetrail.run import Run

Fields: TypeAlias = Mapping[str, Any] | None


class Graph(Builder):
    """A workflow: nodes that update a shared state, and the edges that say what runs next.

    `state` is a pydantic model, a dataclass or a TypedDict. `reducers` maps a field to a function `fn(old, update)`
    that merges what nodes return for it. One graph can serve any number of runs at once.
    """

    def run(self, state: Any = None, **options: Unpack[RunOptions]) -> Run:
        """Run the graph on `state`, which is left as it is. Raises `RunFailed`, or its subclass `RunStopped`."""
        return complete(self._run(state, options)(ThreadExecutor(), None))

    async def arun(self, state: Any = None, **options: Unpack[RunOptions]) -> Run:
        """`run` on the caller's event loop. Sync nodes run on threads, so that they do not block it."""
        return await self._run(state, options)(AsyncioExecutor(), None)

    def stream(self, state: Any = None, **options: Unpack[RunOptions]) -> Generator[Event | Run, None, None]:
        """`run`, yielding an `Event` as each step starts, emits and ends, and last the `Run`. To leave is to cancel."""
        return streams.stream(self._run(state, options))

    def astream(self, state: Any = None, **options: Unpack[RunOptions]) -> AsyncGenerator[Event | Run, None]:
        """`stream` on the caller's event loop."""
        return streams.astream(self._run(state, options))

    def resume(
        self, run: str | Run, /, *, edit: Fields = None, answers: Fields = None, **options: Unpack[RunOptions]
    ) -> Run:
        """Go on with a paused, failed, cancelled or crashed run, or after `RunStopped`. `answers` are by id."""
        return complete(self._resume(run, edit, answers, options)(ThreadExecutor(), None))

    async def aresume(
        self, run: str | Run, /, *, edit: Fields = None, answers: Fields = None, **options: Unpack[RunOptions]
    ) -> Run:
        """`resume` on the caller's event loop."""
        return await self._resume(run, edit, answers, options)(AsyncioExecutor(), None)

    def resume_stream(
        self, run: str | Run, /, *, edit: Fields = None, answers: Fields = None, **options: Unpack[RunOptions]
    ) -> Generator[Event | Run, None, None]:
        """`resume` as a stream."""
        return streams.stream(self._resume(run, edit, answers, options))

    def aresume_stream(
        self, run: str | Run, /, *, edit: Fields = None, answers: Fields = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event | Run, None]:
        """`resume` as a stream on the caller's event loop."""
        return streams.astream(self._resume(run, edit, answers, options))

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
        return complete(self._fork(run, step, edit, answers, options)(ThreadExecutor(), None))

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
        return await self._fork(run, step, edit, answers, options)(AsyncioExecutor(), None)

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
        return streams.stream(self._fork(run, step, edit, answers, options))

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
        return streams.astream(self._fork(run, step, edit, answers, options))

    def _run(self, state: Any, options: RunOptions) -> Start:
        plan, fields = self._plan(), as_state(state)
        return _starter(plan, as_options(options), Request("run", checked_input(plan, fields), [*fields]))

    def _resume(self, run: str | Run, edit: Fields, answers: Fields, options: RunOptions) -> Start:
        edit, answers = _changes(edit, answers)
        return _starter(self._plan(), as_options(options), Request("resume", edit, [], answers, _name(run)))

    def _fork(self, run: str | Run, step: int, edit: Fields, answers: Fields, options: RunOptions) -> Start:
        edit, answers = _changes(edit, answers)
        return _starter(self._plan(), as_options(options), Request("fork", edit, [], answers, _name(run), step))

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart."""
        from wavetrail.insight.mermaid import to_mermaid
        from wavetrail.record.models import Shape

        return to_mermaid(Shape.model_validate(self._plan().shape))


def _starter(plan: Plan, options: Options, request: Request) -> Start:
    """What runs a request. Nothing is recorded until it is called, which for a stream may be never."""
    if options.executor:
        return partial(_hand_over, options.executor, plan, options, request)
    reads_store = request.kind != "run" or options.run_id is not None
    return partial(execute, plan, options, partial(begin, plan, request, options), reads_store=reads_store)


async def _hand_over(
    cluster: Cluster, plan: Plan, options: Options, request: Request, executor: Executor[Any], feed: Feed | None
) -> Run:
    """Have a run done on other machines, and wait for it."""
    if feed:
        raise WavetrailError(
            "A run with an executor= cannot be streamed, since its steps run in other processes. Call run, and "
            "follow it in the dashboard or with wavetrail.load."
        )
    try:
        run: Run = await executor.wait(cluster.execute(plan, options, request))
    except KeyboardInterrupt:
        await executor.cancel()  # Gives the cluster a moment to pass it on.
        raise
    return run


def _name(run: str | Run) -> str:
    if not isinstance(run, str | Run):
        raise WavetrailError(f"A run is given as a Run or by its id, not as {run!r:.200}.")
    return run if isinstance(run, str) else run.id


def _changes(edit: Fields, answers: Fields) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    for name, given, key in (("edit", edit, "'field'"), ("answers", answers, "run.questions[0].id")):
        if given is not None and not (isinstance(given, Mapping) and all(isinstance(each, str) for each in given)):
            raise WavetrailError(f"{name} must be a dict such as {{{key}: value}}.")
    return edit or {}, answers or {}
