"""Validate with a pydantic class one field at a time, so that a write costs what it holds.

Errors name fields and never quote values, which may be secrets that the record has not yet seen.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Final

from pydantic import BaseModel
from pydantic.dataclasses import rebuild_dataclass
from pydantic_core import SchemaValidator, ValidationError, core_schema

from wavetrail.errors import RuleError
from wavetrail.state.parts import state_of
from wavetrail.state.writes import CONCATENATING, Reducer

_MOST_TOLD: Final = 5
_LENGTHS: Final = ("min_length", "max_length")
_LAYERS: Final = ("default", "nullable", "function-before", "function-after", "function-wrap")


class Validator:
    def __init__(self, cls: Any) -> None:
        if issubclass(cls, BaseModel):
            cls.model_rebuild()
        else:
            rebuild_dataclass(cls)
        self._cls = cls
        self.name: str = cls.__name__
        infos = cls.__pydantic_fields__
        self.hints = {field: Annotated[info.annotation, None, *info.metadata] for field, info in infos.items()}
        self.places = {field: at for at, field in enumerate(infos)}
        self.optional = frozenset(field for field, info in infos.items() if not info.is_required())
        self.aliases = frozenset(alias for info in infos.values() for alias in _keys(info.validation_alias))
        self.rules: list[Callable[[Any], Any]] = [
            found.func for found in cls.__pydantic_decorators__.model_validators.values() if found.info.mode == "after"
        ]
        """The model's own validators, which take an instance."""
        self._fields, self._definitions, self._config = _take_apart(cls.__pydantic_core_schema__)
        fields = {
            field: core_schema.model_field(part["schema"], frozen=part.get("frozen"))
            for field, part in self._fields.items()
        }
        self._assigner = self._compile(core_schema.model_fields_schema(fields))
        parts = {
            field: core_schema.model_field(_update_schema(part["schema"])[1]) for field, part in self._fields.items()
        }
        self._part_assigner = self._compile(core_schema.model_fields_schema(parts))
        self.by_item = frozenset(field for field, part in self._fields.items() if _is_plain_list(part["schema"]))
        """The lists that are valid if each of their items is."""

    def _compile(self, schema: Any) -> SchemaValidator:
        return SchemaValidator(core_schema.definitions_schema(schema, self._definitions), self._config)

    def whole(self, values: dict[str, Any], what: str, if_missing: str) -> dict[str, Any]:
        """The fields of the instance that `values` make."""
        try:
            return state_of(self._cls.__pydantic_validator__.validate_python(values, by_name=True))
        except ValidationError as error:
            fix = f" {if_missing}" if any(fault["type"] == "missing" for fault in error.errors()) else ""
            raise RuleError(f"{what} does not fit {self.name}: {describe(error)}.{fix}") from error

    def field(self, field: str, value: Any, others: Mapping[str, Any], *, partial: bool = False) -> Any:
        """`value` as the class would hold it. The field's validators get `others` as `info.data`.

        A `partial` value is some of the field's items, to which its own limits and validators do not apply.
        """
        known = {name: other for name, other in others.items() if name in self._fields}
        try:
            assigned: Any = (self._part_assigner if partial else self._assigner).validate_assignment(
                known, field, value
            )
        except Exception as error:
            fix = f"Write a value that fits, or change the field in {self.name}."
            if isinstance(error, KeyError) and error.args and error.args[0] in self._fields:
                fix = (
                    f"Its validator needs {error.args[0]!r}, and sees only what the node may read, or with a reducer "
                    "no other field. Add that to reads=, or compare the two in a model validator."
                )
            raise RuleError(f"what it wrote to {field!r} does not fit {self.name}: {describe(error)}. {fix}") from None
        return assigned[0][field]

    def checking(self, reducers: Mapping[str, Reducer]) -> dict[str, Reducer]:
        """Reducers that validate their result, for the fields where a valid update does not make that certain."""
        return {
            field: self._checking(field, reducer)
            for field, reducer in reducers.items()
            if field in self._fields and not (field in self.by_item and reducer in CONCATENATING)
        }

    def _checking(self, field: str, reducer: Reducer) -> Reducer:
        taken = _update_schema(self._fields[field]["schema"])[0]

        def reduce(old: Any, update: Any) -> Any:
            if type(update) is taken:
                with suppress(RuleError):  # A reducer may take what the field cannot hold, such as a removal.
                    update = self.field(field, update, {}, partial=True)
            return self.field(field, reducer(old, update), {})

        return reduce


def describe(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}".rstrip(".")
    faults = [
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ").rstrip(".")
        for fault in error.errors()[:_MOST_TOLD]
    ]
    more = error.error_count() - len(faults)
    return "; ".join(faults) + (f"; and {more} more" if more else "")


def _keys(alias: Any) -> list[str]:
    """The keys of the input that a field's alias looks at."""
    if hasattr(alias, "choices"):
        return [key for choice in alias.choices for key in _keys(choice)]
    return [] if alias is None else [alias if isinstance(alias, str) else alias.path[0]]


def _take_apart(schema: Any) -> tuple[dict[str, Any], list[Any], Any]:
    """The fields in a class's core schema, the definitions that they refer to, and its configuration."""
    definitions, config = schema.get("definitions", []), None
    while schema["type"] not in ("model-fields", "dataclass-args"):
        if schema.get("root_model") or not schema.keys() & {"schema", "schema_ref"}:
            raise TypeError("A schema needs named fields, which a RootModel or a custom core schema does not have.")
        config = schema.get("config", config)
        schema = schema.get("schema") or next(found for found in definitions if found["ref"] == schema["schema_ref"])
    fields = schema["fields"]
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}, definitions, config


def _is_plain_list(schema: Any) -> bool:
    schema = schema["schema"] if schema["type"] == "default" else schema
    return schema["type"] == "list" and not schema.keys() & _LENGTHS


def _update_schema(schema: Any) -> tuple[type | None, Any]:
    """The type of update that can be coerced before a reducer gets it, and how. A field's limits are not for it."""
    while schema["type"] in _LAYERS:
        schema = schema["schema"]
    if taken := {"list": list, "dict": dict}.get(schema["type"]):
        return taken, {key: value for key, value in schema.items() if key not in (*_LENGTHS, "ref")}
    if schema["type"] in ("int", "float"):
        return str, {key: schema[key] for key in ("type", "strict") if key in schema}
    return None, core_schema.any_schema()
