"""The class that a graph's state is declared as, and the fields that a node declares.

The state itself is always a dict of fields. A schema says which fields there are, how each starts and how it is
merged. Values are checked only where the class itself would check them, which is in pydantic's.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Final, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import ReadOnly, get_type_hints, is_typeddict

from wavetrail.errors import RuleError
from wavetrail.state.parts import state_of
from wavetrail.state.values import copy, field_names
from wavetrail.state.writes import CONCATENATING, Reducer

if TYPE_CHECKING:
    from wavetrail.state.validation import Validator

_QUALIFIERS: Final = (Required, NotRequired, ReadOnly)


class Schema:
    def __init__(self, cls: type, reducers: Mapping[str, Reducer] | None = None) -> None:
        """`reducers` take the place of those that the class declares."""
        self.cls = cls
        self.is_dict = is_typeddict(cls)
        self.validator: Validator | None = None
        if isinstance(cls, type) and hasattr(cls, "__pydantic_validator__"):
            from wavetrail.state import validation

            self.validator = validation.Validator(cls)
            hints = self.validator.hints
        elif isinstance(cls, type) and (self.is_dict or dataclasses.is_dataclass(cls)):
            hints = _hints(cls)
        else:
            raise TypeError(f"A schema is the class of a pydantic model, a dataclass or a TypedDict, not {cls!r}.")
        self.name = cls.__name__
        self.fields: tuple[str, ...] = field_names(cls) or tuple(hints)
        self.known = frozenset(self.fields)
        self.reducers = {field: fn for field in self.fields for fn in self._reducers_in(field, hints[field])}
        self.reducers |= reducers or {}
        self.checking_reducers = self.validator.checking(self.reducers) if self.validator else {}
        """What a run uses in place of the reducers whose result has to be validated as a whole."""
        self._empties = {
            field: empty
            for field, reducer in self.reducers.items()
            if self.is_dict and (empty := _empty(hints.get(field), reducer))
        }

    def _reducers_in(self, field: str, hint: Any) -> Iterator[Reducer]:
        origin, parts = get_origin(hint), get_args(hint)
        if origin is Annotated:
            yield from self._reducers_in(field, parts[0])
            if any(part is _Unresolved for part in parts[1:]):
                raise TypeError(
                    f"The annotation of {self.name}.{field} names something that its module does not have, which may "
                    "be its reducer. Define or import that at the top of the module."
                )
            yield from (part for part in parts[1:] if callable(part) and not isinstance(part, type))
        elif origin in (Union, UnionType, *_QUALIFIERS):
            for part in parts:
                yield from self._reducers_in(field, part)

    def lacks(self, field: str) -> str:
        """The end of a sentence about a field that is not in the schema."""
        return f"{field!r}, which {self.name} does not have. {suggestion(field, self.fields)}Add it to {self.name}."

    def is_private(self, name: str) -> bool:
        """Whether it names a private attribute, which the state holds beside the fields once a node has set it."""
        if hasattr(self.cls, "__private_attributes__"):
            return name in self.cls.__private_attributes__
        is_cached = isinstance(getattr(self.cls, name, None), cached_property)
        return not self.is_dict and name.startswith("_") and name not in self.known and not is_cached

    def prepare(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """A run's input, checked, with its defaults and what `__post_init__` adds. Raises `RuleError`."""
        aliases = self.validator.aliases if self.validator else ()
        others = {name: value for name, value in given.items() if name not in self.known and name not in aliases}
        unknown = [name for name in others if not self.is_private(name)]
        try:
            made = self._filled({name: value for name, value in given.items() if name not in others})
        except RuleError:
            if not unknown:  # A misspelt name is the likelier cause.
                raise
            made = {}
        if unknown := [name for name in unknown if name not in made]:
            raise RuleError(" ".join(f"The input has {self.lacks(name)}" for name in unknown))
        return made | others

    def _filled(self, given: dict[str, Any]) -> dict[str, Any]:
        if self.is_dict:
            return {**given, **{field: empty() for field, empty in self._empties.items() if field not in given}}
        values = copy(given)  # A validator or `__post_init__` may edit them.
        if self.validator:
            return self.validator.whole(values, "The input", "Put it in the input, or give it a default.")
        return self._construct(values)

    def _construct(self, values: dict[str, Any]) -> dict[str, Any]:
        fields = dataclasses.fields(self.cls)
        if missing := [f.name for f in fields if f.init and f.name not in values and not _has_default(f)]:
            raise RuleError(
                f"The input lacks {', '.join(map(repr, missing))}, which {self.name} requires. Put it in the input, "
                "or give it a default."
            )
        later = {field.name: values.pop(field.name) for field in fields if not field.init and field.name in values}
        try:
            return state_of(self.cls(**values)) | later
        except Exception as error:
            raise RuleError(f"The input does not fit {self.name}: {type(error).__name__}: {error}") from error


@dataclasses.dataclass(frozen=True, slots=True)
class Fields:
    """What `reads=` or `writes=` names."""

    names: tuple[str, ...]
    validator: Validator | None = None
    """Set if they were given as a pydantic model."""

    @classmethod
    def of(cls, given: Any) -> Fields | None:
        """Raises `TypeError` for what names no fields."""
        if given is None:
            return None
        if isinstance(given, type):
            schema = Schema(given)
            return cls(schema.fields, schema.validator)
        names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"reads= and writes= take the names of fields, or a pydantic model's class, not {given!r}.")
        return cls(tuple(dict.fromkeys(names)))


def suggestion(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]!r}? " if close else ""


def _has_default(field: dataclasses.Field[Any]) -> bool:
    return field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING


def _empty(hint: Any, reducer: Reducer) -> Callable[[], Any] | None:
    """The type whose empty value starts a TypedDict's field with a reducer, or None. Zero starts only a sum."""
    while get_origin(hint) in (Annotated, *_QUALIFIERS):
        hint = get_args(hint)[0]
    cls: Any = get_origin(hint) or hint
    return cls if cls in (list, dict, set) or (cls in (int, float, str) and reducer in CONCATENATING) else None


class _Unresolved:
    """Stands for a name that exists only inside a function, or only for type checkers."""

    def __class_getitem__(cls, item: Any) -> type:
        return cls


def _hints(cls: type) -> dict[str, Any]:
    unresolved: dict[str, Any] = {}
    while True:
        try:
            return get_type_hints(cls, localns=unresolved or None, include_extras=True)
        except (NameError, AttributeError) as error:
            if not isinstance(error, NameError) or error.name in (None, "Annotated", *unresolved):
                raise TypeError(
                    f"The annotations of {cls.__name__} cannot be read ({error}). Import "
                    f"{', '.join(unresolved) or 'what they name'} at the top of its module."
                ) from error
            unresolved[str(error.name)] = _Unresolved
