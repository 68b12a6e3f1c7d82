"""`@workflow` and `@node`. A wrapper is the same kind of function as what it wraps, with the same signature."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, TypeAlias, TypeVar, overload
from weakref import WeakKeyDictionary

from wavetrail.adapters.plain.calls import begin_node, begin_workflow
from wavetrail.adapters.plain.functions import DecoratedFunction
from wavetrail.adapters.plain.wrappers import Begin, wrapper_for

F = TypeVar("F", bound=Callable[..., Any])
Function: TypeAlias = Callable[..., Any]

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
    wrapper: Any = wraps(fn, updated=("__dict__",) if code is fn else ())(
        wrapper_for(code)(fn, beginning(DecoratedFunction(fn, name)))
    )
    wrapper._wavetrail_name = name
    _wrappers[wrapper] = decorator
    return wrapper
