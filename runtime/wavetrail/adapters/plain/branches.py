"""Which steps a new step follows.

A strand is code that runs in sequence: a function's body, an asyncio task, or a job in a thread pool. It starts from
where its creator stood, and its creator carries on from its last steps once it has finished.

A strand is handed over at the moment that a task or a job is created, by the code that creates it. So a thread that
serves two workflows, or none, is never mistaken about whose job it is running. Python has no hook for that moment,
which is why three methods of the standard library are wrapped. Outside a workflow they do just what they did.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from wavetrail.adapters.plain.body import Body, PlainStep
    from wavetrail.adapters.plain.loops import LapsRecord


class BranchSource(Protocol):
    def branch(self) -> Branch | None:
        """The strand that a node called here belongs to. None once the run has ended."""


branch_source: ContextVar[BranchSource | None] = ContextVar("wavetrail_place", default=None)
_numbers = count()


@dataclass(slots=True, eq=False)
class Frontier:
    """The steps that nothing follows yet. Strands that fork from one point share it."""

    steps: list[PlainStep]


class Branch:
    def __init__(self, body: Body, state: Any, seen: dict[str, Any], parent: Branch | None = None) -> None:
        self.body, self.parent, self.number = body, parent, next(_numbers)
        self.state = state
        """The object that it last used as the state, if any."""
        self.seen = seen
        """That object's fields at the last look."""
        self.frontier: Frontier = parent.frontier if parent else Frontier([])
        self.loops: tuple[LapsRecord, ...] = parent.loops if parent else ()
        self._origin = self.frontier
        self._done = False
        self._pool: int | None = None
        self._finished: dict[Branch, None] = {}
        self._collected: list[Branch] = []

    def branch(self) -> Branch | None:
        if not self.body.closed:
            return self
        return self.body.outer and self.body.outer.branch()  # A task may outlive the node that started it.

    def fork(self, pool: int | None = None) -> Branch:
        """A quick job may end before the next is submitted, and leads to it only if its result was taken."""
        with self.body.lock:
            self.join(collected_only=pool is not None and pool == self._pool)
            self._pool = pool
            self.body.forks += 1
            return Branch(self.body, self.state, self.seen, self)

    def finish(self) -> None:
        with self.body.lock:
            if self._done:
                return
            self.join()
            self._done = True
            self.body.forks -= 1
            while self.parent and self.parent._done:
                self.parent = self.parent.parent
            if self.parent and self.frontier is not self._origin:
                self.parent._finished[self] = None

    def collect(self) -> None:
        with self.body.lock:
            if self.parent and self in self.parent._finished:
                del self.parent._finished[self]
                self.parent._collected.append(self)

    def join(self, *, collected_only: bool = False) -> None:
        """Carry on from the forks that have finished."""
        if not (self._collected or (self._finished and not collected_only)):
            return
        forks, self._collected = self._collected, []
        if not collected_only:
            forks += self._finished
            self._finished = {}
        passed = {step for origin in {fork._origin for fork in forks} for step in origin.steps}
        forks.sort(key=lambda fork: fork.number)
        steps = dict.fromkeys(step for each in (self, *forks) for step in each.frontier.steps)
        self.frontier = Frontier([step for step in steps if step not in passed])

    def advance(self, step: PlainStep, after: list[PlainStep]) -> None:
        """Steps that overlap in one strand, as a generator and its consumer's do, both stay in front."""
        steps = self.frontier.steps
        self.frontier = Frontier([step] if steps is after else [*(each for each in steps if each not in after), step])


def current_branch() -> Branch | None:
    found = branch_source.get()
    return found.branch() if found else None


def _create_task(original: Callable[..., Any]) -> Callable[..., Any]:
    def create_task(loop: Any, *args: Any, **kwargs: Any) -> Any:
        if (branch := current_branch()) is None:
            return original(loop, *args, **kwargs)
        fork = branch.fork()
        task = _run_in(fork, original, loop, *args, **kwargs)
        task.add_done_callback(lambda _: fork.finish())
        return task

    return create_task


def _submit(original: Callable[..., Any]) -> Callable[..., Any]:
    def submit(pool: Any, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (branch := current_branch()) is None:
            return original(pool, fn, *args, **kwargs)
        fork = branch.fork(id(pool))

        @wraps(fn, updated=())
        def job(*args: Any, **kwargs: Any) -> Any:
            try:
                return _run_in(fork, fn, *args, **kwargs)
            finally:
                fork.finish()

        # Where threads inherit their creator's context, a new worker must not inherit this workflow.
        future = _run_in(None, original, pool, job, *args, **kwargs)
        future._wavetrail_branch = fork
        future.add_done_callback(lambda _: fork.finish())  # It may be cancelled before it runs.
        return future

    return submit


def _result(original: Callable[..., Any]) -> Callable[..., Any]:
    def result(future: Any, timeout: float | None = None) -> Any:
        try:
            return original(future, timeout)
        finally:
            if fork := getattr(future, "_wavetrail_branch", None):
                fork.collect()
            del future  # Or an exception would keep it alive, through this frame.

    return result


def _run_in(where: BranchSource | None, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = branch_source.set(where)
    try:
        return fn(*args, **kwargs)
    finally:
        branch_source.reset(token)


_wrapping = threading.Lock()


def follow_forks() -> None:
    """Wrap the methods that create tasks and jobs, unless they are wrapped already."""
    methods: list[tuple[type, str, Callable[[Any], Any]]] = [
        (ThreadPoolExecutor, "submit", _submit),
        (Future, "result", _result),
        (asyncio.BaseEventLoop, "create_task", _create_task),
    ]
    if loop := asyncio._get_running_loop():  # That of uvloop is no `BaseEventLoop`.
        methods.append((type(loop), "create_task", _create_task))
    with _wrapping:
        for cls, name, wrap in methods:
            if not hasattr(original := getattr(cls, name), "_wavetrail_forks"):
                wrapper: Any = wraps(original)(wrap(original))
                wrapper._wavetrail_forks = True
                setattr(cls, name, wrapper)
