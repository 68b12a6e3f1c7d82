"""One call of a `@workflow` or a `@node`, from its beginning to its end.

The function runs in its caller's own context, so that the variables that it sets are seen as they always were. Only
the place, the span and the log ids are put in each time that its code resumes, and taken out when it suspends.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import Token
from types import coroutine
from typing import Any

from opentelemetry import context as otel_context

from wavetrail.adapters.guard import Guard
from wavetrail.adapters.plain import branches
from wavetrail.adapters.plain.body import Body
from wavetrail.adapters.plain.branches import Branch, BranchSource
from wavetrail.adapters.plain.functions import DecoratedFunction, fields_now
from wavetrail.adapters.watch import Watch
from wavetrail.record.active import ActiveStep, BoundLogIds
from wavetrail.record.journal import MAX_NESTING

guard = Guard("plain Python")

_MOST_ITEMS = 100
"""How many of a generator's items are kept as its result. It may never end."""


class FunctionCall(ABC):
    """`with call:` goes around each stretch of the function's code."""

    _spans: otel_context.Context
    _step: ActiveStep | None = None
    _tokens: tuple[Token[BranchSource | None], Any, AbstractContextManager[None] | None]
    _items: list[Any] | None = None

    @abstractmethod
    def branch(self) -> Branch | None: ...

    def __enter__(self) -> None:
        if ids := BoundLogIds(self._step) if self._step else None:
            ids.__enter__()
        self._tokens = branches.branch_source.set(self), otel_context.attach(self._spans), ids

    def __exit__(self, *_: object) -> None:
        branch_source, spans, ids = self._tokens
        self._spans = otel_context.get_current()  # The function may be inside a span of its own.
        otel_context.detach(spans)
        branches.branch_source.reset(branch_source)
        if ids:
            ids.__exit__(None, None, None)

    def suspend(self) -> None:  # noqa: B027
        """Other code is about to run."""

    def resume(self) -> None:  # noqa: B027
        """Other code has run."""

    def yielded(self, item: Any) -> None:
        if self._items is None:
            self._items = []
        if len(self._items) < _MOST_ITEMS:
            self._items.append(item)

    @contextmanager
    def handing_out(self, item: Any) -> Iterator[None]:
        """Goes around the `yield` of an async generator."""
        self.yielded(item)
        self.suspend()
        try:
            yield
        finally:
            self.resume()

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        with guard:
            self._end(self._items if result is None else result, error)

    @abstractmethod
    def _end(self, result: Any, error: BaseException | None) -> None: ...

    def drive(self, steps: Any, *, items: bool = False) -> Generator[Any, Any, Any]:
        """As `yield from steps`, for a generator of `items` or for what an awaitable yields to its event loop."""
        advance, value = steps.send, None
        while True:
            try:
                with self:
                    out = advance(value)
            except StopIteration as stop:
                return stop.value
            if items:
                self.yielded(out)
            self.suspend()
            try:
                advance, value = steps.send, (yield out)
            except GeneratorExit:
                with self:
                    steps.close()
                raise
            except BaseException as error:
                advance, value = steps.throw, error
            self.resume()

    @coroutine
    def wait(self, awaitable: Any) -> Generator[Any, Any, Any]:
        return (yield from self.drive(awaitable))


class WorkflowCall(FunctionCall):
    def __init__(self, function: DecoratedFunction, tags: Mapping[str, Any] | None, args: Any, kwargs: Any) -> None:
        branches.follow_forks()
        _, state, arguments = function.read(args, kwargs)
        fields = fields_now(state)
        others = None if fields is None else {name: value for name, value in arguments.items() if value is not state}
        recorded = arguments if fields is None else fields
        watch = self._watch = Watch(function.name, "python", recorded, tags=tags, context=others or None)
        self._body = Body(watch.top.lock, None if fields is None else state, arguments, None, lambda _: watch.top)
        self._body.open()
        self._spans = watch.recorder.tracing.context

    def branch(self) -> Branch | None:
        return self._body.root.branch()

    def _end(self, result: Any, error: BaseException | None) -> None:
        body = self._body
        with body.lock, guard:
            body.close(result)
            if error is not body.failure:  # The workflow had caught what its node raised.
                body.graph.failed = None
            body.failure = None
        self._watch.finish(error)


class NodeCall(FunctionCall):
    def __init__(self, function: DecoratedFunction, branch: Branch, args: Any, kwargs: Any) -> None:
        self._outer, self._body = branch, branch.body
        self._inside: Body | None = None
        self._ended = False
        with self._body.lock:
            entry = self._entry = self._body.begin(
                branch, function.name, function.mentions, function.read(args, kwargs)
            )
            self._body.running.append(entry)
            self._state = branch.state if entry.takes_state else None
        record = entry.step.record
        if entry.arguments:  # They are recorded only after its error and its spans, which may quote them.
            record.target.masker.learn_from(entry.arguments)
        self._spans = record.context(otel_context.get_current())
        self._step = record

    def branch(self) -> Branch | None:
        """The nodes that a node calls are its subgraph."""
        with self._body.lock:
            if self._ended or self._body.closed:
                return self._outer.branch()
            if self._body.depth == MAX_NESTING:  # Deeper calls just run, inside this step.
                return None
            if self._inside is None:
                entry = self._entry
                self._inside = Body(self._body.lock, self._state, entry.arguments, self._outer, entry.step.open)
            return self._inside.root

    def yielded(self, item: Any) -> None:
        super().yielded(item)
        if type(item) is dict:  # Its consumer may apply it as an update.
            self._entry.yields |= item.keys()

    def suspend(self) -> None:
        body, entry = self._body, self._entry
        with guard, body.lock:
            if not body.closed:
                body.running.remove(entry)
                if body.forks or self._items:
                    body.look(self._outer, entry)

    def resume(self) -> None:
        body, entry = self._body, self._entry
        with guard, body.lock:
            if not body.closed:
                if body.forks or self._items:
                    entry.edits |= dict.fromkeys(field for field in body.look(self._outer) if field in entry.yields)
                body.running.append(entry)

    def _end(self, result: Any, error: BaseException | None) -> None:
        body, entry = self._body, self._entry
        with body.lock:
            self._ended = True
            if body.closed:
                return
            if entry in body.running:
                body.running.remove(entry)
            if self._inside:
                self._inside.close(result)
            if error:
                body.failure = error
            body.end(entry, result, error)


def begin_node(function: DecoratedFunction, args: Any, kwargs: Any) -> FunctionCall | None:
    """None if the call is not recorded."""
    if branch := branches.current_branch():
        with guard:
            return NodeCall(function, branch, args, kwargs)
    return None


def begin_workflow(
    function: DecoratedFunction, tags: Mapping[str, Any] | None, args: Any, kwargs: Any
) -> FunctionCall | None:
    """A workflow that another calls is a step of that one."""
    if branches.current_branch():
        return begin_node(function, args, kwargs)
    with guard:
        return WorkflowCall(function, tags, args, kwargs)
    return None
