"""Replace methods of other libraries' classes, where they have no public hook. No other module does that.

An adapter only lists its `Patch`es. A framework's patches stay, since an instrumented workflow may be run at any time.
The standard library's are undone when the last plain workflow ends. Outside a watched workflow, every wrapper must
only pass the call on.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from wavetrail.adapters.frameworks import Framework
from wavetrail.errors import WavetrailError

Function: TypeAlias = Callable[..., Any]

_lock = threading.RLock()  # Reentrant, because the garbage collector may end a workflow while the lock is held.
_attached: set[Framework] = set()


class Patch(NamedTuple):
    """A function of a class or a module, and how to wrap it."""

    owner: Any
    name: str
    wrap: Callable[[Function], Function]
    """Given the original function, returns the one that takes its place."""


class _AppliedPatch:
    """A patch that has been put in place, with what is needed to take it out again."""

    def __init__(self, patch: Patch) -> None:
        self._owner, self._name = patch.owner, patch.name
        self._replaced = vars(patch.owner).get(patch.name)
        """What the owner itself had under the name. None if it inherited the function."""
        original = getattr(patch.owner, patch.name)
        self.wrapper = wraps(original)(patch.wrap(original))
        setattr(patch.owner, patch.name, self.wrapper)

    def undo(self) -> bool:
        """Put the original back, unless that would also remove somebody else's later patch. Returns whether it did."""
        if vars(self._owner).get(self._name) is not self.wrapper:
            return False
        if self._replaced is None:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, self._replaced)
        return True


class TemporaryPatches:
    """Patches that are in place from the first `acquire` until each `acquire` has had its `release`.

    A wrapper that another library has wrapped in turn is left where it is, and is removed by a later `release` if
    that library has stepped aside by then. Meanwhile the function is wrapped anew, so wrapping twice must be harmless.
    """

    def __init__(self) -> None:
        self._users = 0
        self._applied: list[_AppliedPatch] = []

    def acquire(self, patches: Iterable[Patch]) -> None:
        """Apply each of `patches` that is not in place already."""
        with _lock:
            self._users += 1
            for patch in patches:
                current = getattr(patch.owner, patch.name)
                if not any(current is applied.wrapper for applied in self._applied):
                    self._applied.append(_AppliedPatch(patch))

    def release(self) -> None:
        """Undo the patches, newest first, if nobody else needs them."""
        with _lock:
            self._users -= 1
            if not self._users:
                self._applied = [applied for applied in reversed(self._applied) if not applied.undo()][::-1]


def attach_adapter(framework: Framework) -> ModuleType:
    """Import a framework's adapter, apply its `PATCHES` unless that has been done, and return it.

    Raises `WavetrailError`, with nothing patched, if the installed version lacks something that the adapter needs.
    """
    try:
        adapter = import_module(f"{__package__}.{framework.name}")
    except ImportError as error:
        raise _unsupported(framework, f"its adapter cannot be imported ({error})") from error
    if missing := [patch.name for patch in adapter.PATCHES if not hasattr(patch.owner, patch.name)]:
        raise _unsupported(framework, f"it has no {', '.join(missing)}")
    with _lock:
        if framework not in _attached:
            _attached.add(framework)
            for patch in adapter.PATCHES:
                _AppliedPatch(patch)
    return adapter


def _unsupported(framework: Framework, reason: str) -> WavetrailError:
    return WavetrailError(
        f"This version of {framework.distribution} cannot be watched, because {reason}. "
        f"Install {framework.distribution} {framework.version}, or a newer Wavetrail."
    )
