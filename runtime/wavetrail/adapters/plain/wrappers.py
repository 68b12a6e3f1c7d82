"""The wrapper for each kind of function, which keeps a `FunctionCall` open until the function's work is done."""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, TypeAlias

from wavetrail.adapters.patching import Function
from wavetrail.adapters.plain.calls import FunctionCall, guard

Begin: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], FunctionCall | None]


def wrapper_for(code: Any) -> Callable[[Function, Begin], Function]:
    """The function that wraps `code` in a function of the same kind."""
    if inspect.iscoroutinefunction(code):
        return _coroutine
    if inspect.isgeneratorfunction(code):
        return _generator
    return _async_generator if inspect.isasyncgenfunction(code) else _function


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
        return _returned(call, result)

    return wrapper


async def _finish(call: FunctionCall, work: Any, *, resumed: bool = False) -> Any:
    if resumed:
        call.resume()
    try:
        result = await call.wait(work)
    except BaseException as error:
        with guard:
            call.end(None, error)
        raise
    return _returned(call, result)


def _returned(call: FunctionCall, result: Any) -> Any:
    """End a call whose function has returned, unless it is a workflow's and the result is a generator yet to run."""
    if not (call.is_workflow and _is_unstarted(result)):
        with guard:
            call.end(result, None)
        return result

    def resume(*_: object) -> FunctionCall:
        if_never_read.detach()
        call.resume()
        return call

    call.suspend()
    items = (_generator if type(result) is GeneratorType else _async_generator)(lambda: result, resume)()
    items.__name__, items.__qualname__ = result.__name__, result.__qualname__
    if_never_read = weakref.finalize(items, call.cancel)
    if_never_read.atexit = False
    return items


def _is_unstarted(value: Any) -> bool:
    """Whether `value` is a sync or an async generator that nobody has begun to read."""
    if type(value) is GeneratorType:
        return inspect.getgeneratorstate(value) == inspect.GEN_CREATED
    if type(value) is not AsyncGeneratorType or (frame := value.ag_frame) is None:
        return False
    return frame.f_lineno == frame.f_code.co_firstlineno  # Python 3.11 has no `getasyncgenstate`.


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
