"""`@workflow` and `@node`. A wrapper is the same kind of function as what it wraps, with the same signature."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial, wraps
from types import CoroutineType
from typing import Any, TypeAlias, TypeVar, overload
from weakref import WeakKeyDictionary

from wavetrail.adapters.plain.calls import FunctionCall, begin_node, begin_workflow, guard
from wavetrail.adapters.plain.functions import DecoratedFunction

F = TypeVar("F", bound=Callable[..., Any])
Function: TypeAlias = Callable[..., Any]
Begin: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], FunctionCall | None]

_wrappers: WeakKeyDictionary[Function, str] = WeakKeyDictionary()
"""The name of the decorator that made each wrapper."""


@overload
def workflow(fn: F, /, *, name: str | None = None, tags: Mapping[str, Any] | None = None) -> F: ...
@overload
def workflow(*, name: str | None = None, tags: Mapping[str, Any] | None = None) -> Callable[[F], F]: ...
def workflow(fn: Any = None, /, *, name: str | None = None, tags: Mapping[str, Any] | None = None) -> Any:
    """Record each call as a run, whose steps are the `@node` functions that it calls.

    A first argument that is a dict, a model or a dataclass is the state. Otherwise the arguments and the result are
    recorded. The function behaves as it did.
    """
    if fn is None:
        return partial(workflow, name=name, tags=tags)
    return _decorate(fn, "workflow", name, lambda function: partial(begin_workflow, function, tags))


@overload
def node(fn: F, /, *, name: str | None = None) -> F: ...
@overload
def node(*, name: str | None = None) -> Callable[[F], F]: ...
def node(fn: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call as a step of the `@workflow` that makes it. Outside a workflow the function just runs."""
    if fn is None:
        return partial(node, name=name)
    return _decorate(fn, "node", name, lambda function: partial(begin_node, function))


def _decorate(fn: Any, decorator: str, name: str | None, beginning: Callable[[DecoratedFunction], Begin]) -> Any:
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(_decorate(fn.__func__, decorator, name, beginning))
    if not callable(fn) or isinstance(fn, type):
        raise TypeError(f'@{decorator} takes a function, not {fn!r}. To name one, write @{decorator}(name="...").')
    if not isinstance(name, str | None):
        raise TypeError(f"name= takes a string, not {name!r}.")
    made = getattr(fn, "__func__", fn)
    if inspect.isfunction(made) and _wrappers.get(made) == decorator:  # Decorating twice records once.
        inner = inspect.unwrap(made, stop=lambda each: each is not made)
        fn, name = inner.__get__(fn.__self__) if inspect.ismethod(fn) else inner, name or fn._wavetrail_name
    code = fn if inspect.isroutine(fn) or isinstance(fn, partial) else fn.__call__
    wrap = next((wrap for is_kind, wrap in _KINDS if is_kind(code)), _function)
    wrapper: Any = wraps(fn, updated=("__dict__",) if code is fn else ())(
        wrap(fn, beginning(DecoratedFunction(fn, name)))
    )
    wrapper._wavetrail_name = name
    _wrappers[wrapper] = decorator
    return wrapper


def _function(fn: Function, begin: Begin) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (call := begin(args, kwargs)) is None:
            return fn(*args, **kwargs)
        try:
            with call:
                result = fn(*args, **kwargs)
        except BaseException as error:
            with guard:
                call.end(None, error)
            raise
        if type(result) is CoroutineType:  # As from a lambda around an async function: the work is still to come.
            call.suspend()
            return _finish(call, result, resumed=True)
        with guard:
            call.end(result, None)
        return result

    return wrapper


async def _finish(call: FunctionCall, work: Any, *, resumed: bool = False) -> Any:
    if resumed:
        call.resume()
    with guard.reporting(call.end) as outcome:
        outcome.result = await call.wait(work)
    return outcome.result


def _coroutine(fn: Function, begin: Begin) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        work = fn(*args, **kwargs)
        call = begin(args, kwargs)
        return await (work if call is None else _finish(call, work))

    return wrapper


def _generator(fn: Function, begin: Begin) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        items = fn(*args, **kwargs)
        if (call := begin(args, kwargs)) is None:
            return (yield from items)
        with guard.reporting(call.end) as outcome:
            outcome.result = yield from call.drive(items, items=True)
        return outcome.result

    return wrapper


def _async_generator(fn: Function, begin: Begin) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        items = fn(*args, **kwargs)
        call = begin(args, kwargs)
        wait = call.wait if call else lambda work: work
        work = _first_step(items)
        with guard.reporting(call.end) if call else nullcontext():
            while True:
                try:
                    item = await wait(work)
                except StopAsyncIteration:
                    break
                try:
                    with call.handing_out(item) if call else nullcontext():
                        work = items.asend((yield item))
                except GeneratorExit:
                    await wait(items.aclose())
                    raise
                except BaseException as error:
                    work = items.athrow(error)

    return wrapper


def _first_step(items: Any) -> Any:
    """Start an async generator unknown to the event loop, which would else close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return items.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


_KINDS: list[tuple[Callable[[Any], bool], Callable[[Function, Begin], Function]]] = [
    (inspect.iscoroutinefunction, _coroutine),
    (inspect.isgeneratorfunction, _generator),
    (inspect.isasyncgenfunction, _async_generator),
]
