"""Know which workflow and branch the running code belongs to, also in the tasks and jobs that a workflow starts.

A context variable holds the answer. A task or a job must get its own branch at the moment that it is created, since it
follows the steps that had ended by then, and a pool's thread inherits no context at all. Python has no hook for that
moment, so three methods of the standard library are wrapped for as long as some workflow is running.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, Protocol

from opentelemetry import context as otel_context

from wavetrail.adapters.patching import Function, Patch, TemporaryPatches
from wavetrail.adapters.plain.body import Body
from wavetrail.adapters.plain.branches import Branch
from wavetrail.record.active import CurrentContext
from wavetrail.sessions import current_session


class Position(NamedTuple):
    """Where in a workflow some code runs: a branch of a body."""

    body: Body
    branch: Branch
    outer: Position | None = None
    """Where the node was called from, if the body is a node's."""

    def position(self) -> Position | None:
        """This position, or the one around it if its body has ended. A task may outlive the node that started it."""
        return self.outer and self.outer.position() if self.body.closed else self

    def fork(self, pool: int | None = None) -> Position:
        """The position of a task or a job that is created here."""
        with self.body.lock:
            self.body.forks += 1
            return Position(self.body, self.branch.fork(pool), self.outer)

    def finish(self) -> None:
        """End a position that `fork` made. A second call does nothing."""
        with self.body.lock:
            if not self.branch.is_done:
                self.body.forks -= 1
                self.branch.finish()


class Caller(Protocol):
    """Whatever can call a node: a call of a workflow or of another node, or a task or a job that one of those began."""

    def position(self) -> Position | None:
        """Where the steps that it calls belong. None if they are not to be recorded."""


current_caller: ContextVar[Caller | None] = ContextVar("wavetrail_caller", default=None)
_patches = TemporaryPatches()


def current_position() -> Position | None:
    """Where a node that is called now belongs. None outside a workflow."""
    caller = current_caller.get()
    return caller.position() if caller else None


def follow_forks(workflow: object) -> Callable[[], object]:
    """Give new tasks and jobs their own branches, until the function that is returned is called or `workflow` is freed.

    A workflow is freed without ending if it returned a coroutine that nobody awaited.
    """
    patches = [
        Patch(ThreadPoolExecutor, "submit", _submit),
        Patch(Future, "result", _result),
        Patch(asyncio.BaseEventLoop, "create_task", _create_task),
    ]
    if loop := asyncio._get_running_loop():  # uvloop's is no `BaseEventLoop`.
        patches.append(Patch(type(loop), "create_task", _create_task))
    release = weakref.finalize(workflow, _patches.release)
    _patches.acquire(patches)
    return release


def _create_task(original: Function) -> Function:
    def create_task(loop: Any, *args: Any, **kwargs: Any) -> Any:
        if (position := current_position()) is None:
            return original(loop, *args, **kwargs)
        fork = position.fork()
        task = _run_as(fork, original, loop, *args, **kwargs)
        task.add_done_callback(lambda _: fork.finish())
        return task

    return create_task


def _submit(original: Function) -> Function:
    def submit(pool: Any, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
        if (position := current_position()) is None:
            return original(pool, fn, *args, **kwargs)
        fork, spans, session = position.fork(id(pool)), otel_context.get_current(), current_session.get()

        @wraps(fn, updated=())
        def job(*args: Any, **kwargs: Any) -> Any:
            token = current_session.set(session)
            try:
                with CurrentContext(spans):  # The job's model calls belong to the step or the body that submitted it.
                    return _run_as(fork, fn, *args, **kwargs)
            finally:
                current_session.reset(token)
                fork.finish()

        # Where threads inherit their creator's context, a new worker must not inherit this workflow.
        future = _run_as(None, original, pool, job, *args, **kwargs)
        future._wavetrail_fork = fork
        future.add_done_callback(lambda _: fork.finish())  # It may be cancelled before it runs.
        return future

    return submit


def _result(original: Function) -> Function:
    def result(future: Any, timeout: float | None = None) -> Any:
        try:
            return original(future, timeout)
        finally:
            if fork := getattr(future, "_wavetrail_fork", None):
                with fork.body.lock:
                    fork.branch.collect()
            del future  # Or an exception would keep it alive, through this frame.

    return result


def _run_as(caller: Caller | None, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    token = current_caller.set(caller)
    try:
        return fn(*args, **kwargs)
    finally:
        current_caller.reset(token)
