"""One call of a `@workflow` or a `@node`, from its beginning to its end.

The function runs in its caller's own context, so that the variables that it sets are seen as they always were. Only
the current caller, the span and the log ids are set each time that its code resumes, and reset when it suspends.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from contextvars import Token
from types import coroutine
from typing import Any

from wavetrail.adapters.exits import cancel_at_exit
from wavetrail.adapters.guard import Guard
from wavetrail.adapters.plain.body import Body
from wavetrail.adapters.plain.forks import Caller, Position, current_caller, current_position, follow_forks
from wavetrail.adapters.plain.functions import DecoratedFunction, fields_now
from wavetrail.adapters.watch import Watch
from wavetrail.record.active import CurrentContext
from wavetrail.record.journal import MAX_NESTING

guard = Guard("plain Python")

_MOST_ITEMS = 100
"""How many of a generator's items are kept as its result. It may never end."""


class FunctionCall(ABC):
    """One call of a decorated function. `with call:` goes around each stretch of the function's code."""

    _spans: CurrentContext
    _token: Token[Caller | None]
    _items: list[Any] | None = None
    is_workflow = False
    """A workflow that returns a generator goes on until that ends, since the generator's code calls its nodes."""

    @abstractmethod
    def position(self) -> Position | None:
        """Where the nodes that the function calls belong. None if they are not to be recorded."""

    def __enter__(self) -> None:
        self._token = current_caller.set(self)
        self._spans.__enter__()

    def __exit__(self, *_: object) -> None:
        self._spans.__exit__()
        current_caller.reset(self._token)

    def suspend(self) -> None:  # noqa: B027
        """Note that the function is about to yield or await, so that other code may change the state."""

    def resume(self) -> None:  # noqa: B027
        """Note that the function is about to go on, after other code has run."""

    def yielded(self, item: Any) -> None:
        if self._items is None:
            self._items = []
        if len(self._items) < _MOST_ITEMS:
            self._items.append(item)

    @contextmanager
    def handing_out(self, item: Any) -> Iterator[None]:
        """Suspend the call around an async generator's `yield` of `item`."""
        self.yielded(item)
        self.suspend()
        try:
            yield
        finally:
            self.resume()

    @abstractmethod
    def end(self, result: Any, error: BaseException | None) -> None:
        """Note that the function has returned or raised. Call it inside `guard`."""

    def cancel(self) -> None:
        """End a call that nothing will resume."""
        with guard:
            self.end(None, GeneratorExit())

    def drive(self, steps: Any, *, items: bool = False) -> Generator[Any, Any, Any]:
        """Do what `yield from steps` does, inside this call. `items` says that `steps` is no awaitable, but yields."""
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
        """Await `awaitable` inside this call."""
        return (yield from self.drive(awaitable))


class WorkflowCall(FunctionCall):
    """A call of a `@workflow` from outside any other, which is a run."""

    is_workflow = True

    def __init__(self, function: DecoratedFunction, tags: Mapping[str, Any] | None, args: Any, kwargs: Any) -> None:
        _, state, arguments = function.read(args, kwargs)
        fields = fields_now(state)
        others = None if fields is None else {name: value for name, value in arguments.items() if value is not state}
        recorded = arguments if fields is None else fields
        watch = self._watch = Watch(function.name, "python", recorded, tags=tags, context=others or None)
        self._body = Body(watch.lock, None if fields is None else state, arguments, lambda _: watch)
        self._body.open()
        self._spans = watch.body.current()
        self._root = Position(self._body, self._body.root)
        self._stop_following_forks = follow_forks(self)
        cancel_at_exit(self)

    def position(self) -> Position | None:
        return self._root.position()

    def end(self, result: Any, error: BaseException | None) -> None:
        self._stop_following_forks()
        with self._body.lock, guard:
            if not self._body.closed:
                # A generator that failed has no result. Its items would be a step after the one at fault.
                self._body.close(self._items if result is None and not isinstance(error, Exception) else result)
        self._watch.finish(error)


class NodeCall(FunctionCall):
    """A call of a `@node`, or of a `@workflow` inside another, which is a step."""

    def __init__(self, function: DecoratedFunction, outer: Position, args: Any, kwargs: Any) -> None:
        self._outer, self._body, branch = outer, outer.body, outer.branch
        self._inside: Position | None = None
        self._ended = False
        with self._body.lock:
            entry = self._entry = self._body.begin(
                branch, function.name, function.mentions, function.read(args, kwargs)
            )
            self._body.running.append(entry)
            self._state = branch.state if entry.takes_state else None
        active = entry.watched.active
        if entry.arguments:  # They are recorded only after its error and its spans, which may quote them.
            active.target.masker.learn_from(entry.arguments)
        self._spans = active.current()

    def position(self) -> Position | None:
        """The position inside the node's own body, which is made on first use. The nodes it calls are its subgraph."""
        with self._body.lock:
            if self._ended or self._body.closed:
                return self._outer.position()
            if self._body.depth == MAX_NESTING:  # Deeper calls just run, inside this step.
                return None
            if self._inside is None:
                entry = self._entry
                depth = self._body.depth + 1
                body = Body(self._body.lock, self._state, entry.arguments, entry.watched.open_subgraph, depth)
                self._inside = Position(body, body.root, self._outer)
            return self._inside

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
                    body.look(self._outer.branch, entry)

    def resume(self) -> None:
        body, entry = self._body, self._entry
        with guard, body.lock:
            if not body.closed:
                if body.forks or self._items:
                    entry.edits |= dict.fromkeys(
                        field for field in body.look(self._outer.branch) if field in entry.yields
                    )
                body.running.append(entry)

    def end(self, result: Any, error: BaseException | None) -> None:
        body, entry = self._body, self._entry
        result = self._items if result is None else result
        with body.lock:
            self._ended = True
            if body.closed:
                return
            if entry in body.running:
                body.running.remove(entry)
            if self._inside:
                self._inside.body.close(result)
            body.end(self._outer.branch, entry, result, error)


def begin_node(function: DecoratedFunction, args: Any, kwargs: Any) -> FunctionCall | None:
    """Begin the step of a node that is being called. Returns None if the call is not recorded."""
    if position := current_position():
        with guard:
            return NodeCall(function, position, args, kwargs)
    return None


def begin_workflow(
    function: DecoratedFunction, tags: Mapping[str, Any] | None, args: Any, kwargs: Any
) -> FunctionCall | None:
    """Begin the run of a workflow that is being called, or a step if another workflow calls it."""
    if position := current_position():
        with guard:
            step = NodeCall(function, position, args, kwargs)
            step.is_workflow = True
            return step
    else:
        with guard:
            return WorkflowCall(function, tags, args, kwargs)
    return None
