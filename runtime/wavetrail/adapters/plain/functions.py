"""What a decorated function is called, and which of its arguments is the state."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from wavetrail.adapters.change_tracker import fields_of


def fields_now(state: Any) -> dict[str, Any] | None:
    """A state's fields as they are now, or None if it is no state. Another thread may be editing it."""
    fields = fields_of(state.copy() if type(state) is dict else state)
    return fields if fields is None or type(fields) is dict else dict(fields)


class DecoratedFunction:
    """What is read once from a function when it is decorated: its name, its parameters and the words in its code."""

    def __init__(self, fn: Callable[..., Any], name: str | None) -> None:
        inner = inspect.unwrap(fn.func if isinstance(fn, partial) else fn)
        self.name: str = name or getattr(inner, "__name__", type(inner).__name__)
        code = getattr(inner, "__code__", None)
        self.mentions = {word for word in (*code.co_consts, *code.co_names) if type(word) is str} if code else set()
        """The names and strings in its code, among which are usually the fields that it edits."""
        try:
            parameters = list(inspect.signature(fn).parameters.values())
        except ValueError:  # Some built-in functions have no signature.
            parameters = []
        self._names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
        self._first = next((each.name for each in parameters if each.name not in ("self", "cls")), None)
        self._is_method = self._names[:1] in (["self"], ["cls"])

    def read(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[str, Any, dict[str, Any]]:
        """The name and the value of the argument that may be the state, and all the arguments but `self`."""
        arguments = dict(zip(self._names, args, strict=False))
        if len(args) > len(self._names):
            arguments |= {f"args[{at}]": value for at, value in enumerate(args[len(self._names) :])}
        arguments |= kwargs
        owner = arguments.pop(self._names[0], None) if self._is_method else None
        first = self._first if self._first in arguments else "args[0]"
        return first, arguments.get(first) if arguments else owner, arguments
