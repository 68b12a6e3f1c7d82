"""Find the class that a record names as `module:qualified.name`, among those that this process already has.

Nothing is imported, and no annotation that is text is evaluated. A script has two names, `__main__` when it is
run and its own when it is imported, so a class that was recorded under either is found under the other.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any, Final, get_args, get_origin

from wavetrail.record.encoder import SEEN_CLASSES

Namespace = Mapping[str, Any]

SCRIPT_NAMES: Final = ("__main__", "__mp_main__")


def loaded_class(name: str) -> type | None:
    module, _, path = name.partition(":")
    return _class_in(_namespace(module), path)


class Classes:
    """The classes near a graph's code, which come before others of the same name."""

    def __init__(self, code: Iterable[Any]) -> None:
        self._code = list(code)

    def find(self, name: str) -> type | None:
        module, _, path = name.partition(":")
        declared = [cls for cls in self._near if isinstance(cls, type) and cls.__qualname__ == path]
        for cls in declared:
            if cls.__module__ == module:
                return cls
        for cls in declared:
            if _is_script(_namespace(cls.__module__), module):
                return cls
        if own := _one_defined(path, (home for home in self._homes if home.get("__name__") == module)):
            return own
        exact = loaded_class(name) or SEEN_CLASSES.get(name) or self._parametrised(module, path)
        # A script that is loaded under both names has each class twice, and the graph's nodes know only one.
        file = _namespace(module).get("__file__")
        twins = (
            home for home in self._homes if _is_script(home, module) and (not exact or home.get("__file__") == file)
        )
        return (
            _one_defined(path, twins)
            or exact
            or _one_defined(path, (user for user in self._users() if _is_script(user, module)))
        )

    def _parametrised(self, module: str, path: str) -> type | None:
        """pydantic makes `Page[int]` as a subclass of `Page`."""
        generic = self.find(f"{module}:{path.partition('[')[0]}") if "[" in path else None
        made: list[type] = type.__subclasses__(generic) if generic else []
        return next((cls for cls in made if cls.__qualname__ == path), None)

    @functools.cached_property
    def _near(self) -> list[Any]:
        """The code, and the functions and classes that its annotations and closures lead to."""
        found = {id(thing): thing for thing in self._code}
        queue = list(found.values())
        for thing in queue:
            for other in _leads_to(thing):
                if id(other) not in found:
                    found[id(other)] = other
                    queue.append(other)
        return queue

    @functools.cached_property
    def _homes(self) -> list[Namespace]:
        homes: list[Namespace] = [thing.__globals__ for thing in self._near if isinstance(thing, FunctionType)]
        homes += [_namespace(thing.__module__) for thing in self._code if isinstance(thing, type)]
        return list({id(home): home for home in homes}.values())

    def _users(self) -> Iterator[Namespace]:
        """The running script, and the modules that have imported some of the code, as the graph's own has."""
        wanted = {id(thing) for thing in self._code if callable(thing)}
        for name in list(sys.modules):
            namespace = _namespace(name)
            if name in SCRIPT_NAMES or not wanted.isdisjoint(map(id, list(namespace.values()))):
                yield namespace


def _leads_to(thing: Any) -> Iterator[Any]:
    cls = type(thing)  # Not isinstance, which would wake a lazy proxy in a closure.
    if cls is FunctionType:
        yield from _annotations(thing)
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # The variable has no value yet.
                yield cell.cell_contents
    elif cls is MethodType:
        yield from (thing.__func__, thing.__self__)
    elif cls is functools.partial:
        yield from (thing.func, *thing.args, *thing.keywords.values())
    elif issubclass(cls, type):
        yield from (*thing.__bases__, *_annotations(thing))
        yield from (field.annotation for field in vars(thing).get("__pydantic_fields__", {}).values())
    elif cls.__module__ in ("types", "typing", "typing_extensions"):
        yield from (get_origin(thing), *get_args(thing))
    elif callable(thing):
        yield from (cls, cls.__call__)


def _annotations(holder: Any) -> Iterable[Any]:
    try:
        return list(holder.__annotations__.values())
    except Exception:  # It has none, or they are lazy and name what only type checkers see.
        return ()


def _is_script(namespace: Namespace, recorded: str) -> bool:
    """Whether a module may be the one that was `recorded`, with one of the two run as a script."""
    if recorded in SCRIPT_NAMES:
        return True
    file = PurePath(namespace.get("__file__") or "")
    own = file.parent.name if file.stem == "__init__" else file.stem
    return namespace.get("__name__") in SCRIPT_NAMES and own == recorded.rpartition(".")[2]


def _one_defined(path: str, namespaces: Iterable[Namespace]) -> type | None:
    """The class that these modules define under a name. Of several, none is guessed at."""
    found = {cls for space in namespaces if (cls := _class_in(space, path)) and cls.__module__ == space.get("__name__")}
    return found.pop() if len(found) == 1 else None


def _namespace(name: str) -> Namespace:
    module = sys.modules.get(name)
    # Even `vars` would run a module that is loaded lazily.
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _class_in(namespace: Namespace, path: str) -> type | None:
    found = None
    for part in path.split("."):
        found = namespace.get(part)
        if not issubclass(type(found), type):
            return None
        namespace = vars(found)
    return found
