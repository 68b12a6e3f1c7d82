"""Present a view as an instance of the graph's schema.

The instance is of a subclass, and its `__dict__` is the view. So a field is still copied only when it is first read,
reads are recorded, and an assignment is an edit of the view. A copy of the instance is of the user's own class.
"""

from __future__ import annotations

import dataclasses
from abc import ABCMeta
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from types import FunctionType, SimpleNamespace
from typing import Any, ClassVar

from wavetrail.state.schemas import Schema
from wavetrail.state.values import MISSING, copy, field_names, interchangeable, same
from wavetrail.state.view import Narrow, View, field_values, undeclared_read

_get, _set = object.__getattribute__, object.__setattr__


def present(schema: Schema, view: View) -> Any:
    """An instance of the schema whose attributes are the view's fields."""
    hidden = schema.known - view.allowed if isinstance(view, Narrow) else frozenset()
    view.own = dict.keys(view) - schema.known
    return _subclass(schema.cls, hidden)._wavetrail_over(view)


def settle(schema: Schema, result: Any, given: Any, view: View, *, keeps_own: bool) -> Any:
    """Turn what a node returned, or did to the instance that it was `given`, into a result for `interpret`.

    With `keeps_own`, changes to the instance's private attributes are edits of the view. Otherwise they are dropped.
    """
    if view.private is not None:
        _take_private(result if isinstance(result, schema.cls) else given, view, view.private)
    for name in dict.keys(view) - schema.known:
        if name in view.own:
            if not keeps_own:
                view[name] = view._state.values[name]
        elif _is_private(schema, name) and not (keeps_own and schema.is_private(name)):
            dict.pop(view, name)
    if result is given:
        return None
    if isinstance(result, _Proxy) or (isinstance(result, schema.cls) and not dataclasses.is_dataclass(result)):
        # `model_copy` takes any name in `update=`. As an edit, a misspelt one is refused rather than lost.
        held = _get(result, "__dict__")
        for name in dict.keys(held) - schema.known - view.own:
            if not _is_private(schema, name):
                view[name] = held[name]
    if isinstance(result, _Proxy):
        return SimpleNamespace(**_fields_of(result))
    if view.spread and type(result) is dict and field_values(view).keys() <= result.keys():
        dumped = dataclasses.asdict(given) if dataclasses.is_dataclass(schema.cls) else given.model_dump()
        return result | _undumped(result, dumped, view)
    return result


def _take_private(model: Any, view: View, before: dict[str, Any]) -> None:
    """Put into the view each private attribute that differs from what the class gives it."""
    for name, value in (model.__pydantic_private__ or {}).items():
        if name in view.own or not interchangeable(before.get(name, MISSING), value):
            view[name] = value


def _is_private(schema: Schema, name: str) -> bool:
    """Whether an attribute that is no field is the instance's own business, as a cached property is."""
    return name.startswith("_") or hasattr(schema.cls, name)


def _undumped(result: dict[str, Any], dumped: dict[str, Any], view: View) -> dict[str, Any]:
    """The state's own objects for what `model_dump` or `asdict` made into dicts, which would pass for new values."""
    found = {}
    for field, value in view.items():
        new, old = result.get(field, value), dumped.get(field, value)
        if same(new, old):
            found[field] = value
        elif type(new) is type(old) is type(value) is list and same(new[: len(old)], old):
            found[field] = value + new[len(old) :]
    return found


def _fields_of(proxy: _Proxy) -> dict[str, Any]:
    return {name: value for name, value in _get(proxy, "__dict__").copy().items() if name in proxy._wavetrail_fields}


def _own_of(proxy: _Proxy) -> dict[str, Any]:
    held = _get(proxy, "__dict__")
    return {name: held[name] for name in getattr(held, "own", ()) if name in held}


def _filled(cls: type, held: dict[str, Any]) -> Any:
    made: Any = object.__new__(cls)
    for name, value in held.items():
        _set(made, name, value)
    return made


# These methods are copied into each subclass, so that the user's class is its only base.
class _Proxy(metaclass=ABCMeta):
    _wavetrail_class: ClassVar[Any]
    _wavetrail_fields: ClassVar[frozenset[str]]
    _wavetrail_hidden: ClassVar[frozenset[str]]
    _wavetrail_hooks: ClassVar[dict[str, Callable[[Any, View], None]]]
    """By name, what to do to the view when an attribute that is no field is read."""

    @classmethod
    def _wavetrail_over(cls, held: dict[str, Any]) -> Any:
        return _filled(cls, {"__dict__": held})

    def __getattribute__(self, name: str) -> Any:
        cls, held = type(self), _get(self, "__dict__")
        if name in cls._wavetrail_fields:
            try:
                return held[name]
            except KeyError:
                if name in cls._wavetrail_hidden:
                    raise undeclared_read(name) from None
                raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}") from None
        if (hook := cls._wavetrail_hooks.get(name)) and isinstance(held, View):
            hook(self, held)
        elif isinstance(held, View) and name in held.own and dict.__contains__(held, name):
            return held[name]
        if name == "__class__" and not (cls._wavetrail_hidden and dataclasses.is_dataclass(cls)):
            return cls._wavetrail_class
        return _get(self, name)

    def _wavetrail_plain(self) -> Any:
        return _filled(self._wavetrail_class, _fields_of(self) | _own_of(self))

    def __copy__(self) -> Any:
        return self._wavetrail_plain()

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Any:
        return deepcopy(self._wavetrail_plain(), memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _filled, (self._wavetrail_class, _fields_of(self))

    def __eq__(self, other: object) -> Any:
        return self is other or self._wavetrail_plain() == (
            other._wavetrail_plain() if isinstance(other, _Proxy) else other
        )


class _PartOfDataclass(_Proxy):
    """A dataclass with hidden fields. Its copies hide them too, or a default would pass for the field's value."""

    def __init__(self, **fields: Any) -> None:
        _get(self, "__dict__").update(fields)

    def __repr__(self) -> str:
        shown = (f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self) if field.repr)  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __copy__(self) -> Any:
        return self._wavetrail_over(_fields_of(self))

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Any:
        return self._wavetrail_over(deepcopy(_fields_of(self), memo))


class _Model(_Proxy):
    @classmethod
    def _wavetrail_over(cls, held: dict[str, Any]) -> Any:
        return _model(cls, held, None)

    def _wavetrail_plain(self: Any) -> Any:
        private = self.__pydantic_private__
        return _model(self._wavetrail_class, _fields_of(self), private and dict(private))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._wavetrail_plain().__reduce_ex__(protocol)

    def __setattr__(self, name: str, value: Any) -> None:
        cls = type(self)._wavetrail_class
        if (info := cls.__pydantic_fields__.get(name)) and not (info.frozen or cls.model_config.get("frozen")):
            _get(self, "__dict__")[name] = value  # pydantic's own way would count as reading every field.
        else:
            cls.__setattr__(self, name, value)


def _model(cls: Any, held: dict[str, Any], private: dict[str, Any] | None) -> Any:
    extra: Any = {} if cls.model_config.get("extra") == "allow" else None
    parts = {"__pydantic_fields_set__": dict.keys(held) & cls.__pydantic_fields__.keys(), "__pydantic_extra__": extra}
    return _filled(cls, {"__dict__": held, "__pydantic_private__": private, **parts})


def _read_all(proxy: Any, view: View) -> None:
    view.values()


def _spread(proxy: Any, view: View) -> None:
    view.spread = True


def _list_fields(proxy: Any, view: View) -> None:
    """`replace` and `asdict` ask for the fields and then for each value, as `{**state}` does."""
    view._pending = dict.keys(view) - type(proxy)._wavetrail_hidden - view.own


def _rebuild(proxy: Any, view: View) -> None:
    """`replace` ends by asking for the class, having passed over the fields that it replaces."""
    if view._pending:
        view._pending = None
        view.swept = view.spread = True


def _set_up_private(proxy: Any, view: View) -> None:
    """Give the instance its private attributes when a step first needs them: the state's, or else the class's."""
    if _get(proxy, "__pydantic_private__") is None:
        scratch = _model(type(proxy)._wavetrail_class, copy(field_values(view)), None)
        scratch.model_post_init(None)
        private = scratch.__pydantic_private__
        view.private = copy(private)
        private |= {name: view.pop(name) for name in view.own}  # In the `__dict__` they would hide assignments.
        _set(proxy, "__pydantic_private__", private)


@lru_cache(maxsize=1024)
def _subclass(cls: Any, hidden: frozenset[str]) -> Any:
    fields = field_names(cls) or ()
    hooks: dict[str, Callable[[Any, View], None]] = {"__dict__": _read_all}
    members: dict[str, Any] = {}
    behaviour: type
    if dataclasses.is_dataclass(cls):
        behaviour = _PartOfDataclass if hidden else _Proxy
        hooks |= {"__dataclass_fields__": _list_fields, "__class__": _rebuild}
        members |= dict.fromkeys(fields)  # These cover any slots, so that assignments reach the view.
        members["__dataclass_fields__"] = {k: v for k, v in cls.__dataclass_fields__.items() if k not in hidden}
    else:
        behaviour = _Model
        hooks |= {"model_dump": _spread, "dict": _spread}
        if cls.__private_attributes__:
            hooks |= dict.fromkeys([*cls.__private_attributes__, "__pydantic_private__"], _set_up_private)
    for base in reversed(behaviour.__mro__[:-1]):
        members |= {
            name: member for name, member in vars(base).items() if isinstance(member, FunctionType | classmethod)
        }
    members |= {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__", "__hash__")}
    members |= {
        "_wavetrail_class": cls,
        "_wavetrail_fields": frozenset(fields),
        "_wavetrail_hidden": hidden,
        "_wavetrail_hooks": hooks,
    }
    # pydantic's metaclass would build a second model, and take these members for private attributes.
    make: Any = ABCMeta if isinstance(cls, ABCMeta) else type
    return _Proxy.register(make.__new__(type(cls), cls.__name__, (cls,), members))
