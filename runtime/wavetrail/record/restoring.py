"""Turn recorded JSON back into the very values that it was made from, or say why that cannot be done.

Unlike `record.decoding`, which shows what it can, this is for values that a node will be given. So it never gives
a mask, or the description of a value in the value's place. What it gives shares no container with the JSON.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from wavetrail.record.classes import SCRIPT_NAMES, Classes
from wavetrail.record.decoding import Unfit, rebuild
from wavetrail.record.masking import MASK
from wavetrail.record.scalars import SCALAR_TYPES


class Unrestorable(Exception):
    """Its text completes the sentence "The field holds …", and gives any fix other than passing the value again."""


class Restorer:
    def __init__(self, secrets: Mapping[str, str], code: Iterable[Any] = ()) -> None:
        """`secrets` are by their masks. `code` has the graph's functions and classes, near which classes are sought."""
        self._secrets = secrets
        self._classes = Classes(code)
        self._found: dict[str, type] = {}

    def restore(self, value: Any) -> Any:
        cls = type(value)
        if cls is str:
            return self._unmasked(value)
        if cls is list:
            return [self.restore(item) for item in value]
        if cls is not dict:
            return value
        if "$type" in value:
            return self._tagged(value)
        return {self._unmasked(key): self.restore(item) for key, item in value.items()}

    def _unmasked(self, text: str) -> str:
        return MASK.sub(self._secret, text) if "[masked:" in text else text

    def _secret(self, mask: re.Match[str]) -> str:
        if mask[0] not in self._secrets:
            raise Unrestorable("a secret that was masked")
        return self._secrets[mask[0]]

    def _tagged(self, tagged: dict[str, Any]) -> Any:
        tag = tagged["$type"]
        what = tagged.get("$class", tag)
        if tag == "live":
            raise Unrestorable(f"a live object, {what}")
        if tag == "cut":
            why = "is nested too deep" if tagged.get("$value") == "too deep" else "refers back to itself"
            raise Unrestorable(f"a value that {why}, so that only part of it was recorded")
        try:
            if tag == "str":  # It was masked before it was escaped, so a secret's backslashes are not escapes.
                return self._unmasked(SCALAR_TYPES["str"].read(tagged["$value"]))
            return rebuild({self._unmasked(key): self.restore(item) for key, item in tagged.items()}, self._class)
        except Unrestorable:
            raise
        except Unfit as unfit:
            raise Unrestorable(f"a value of type {what}, {unfit}") from None
        except ModuleNotFoundError as error:
            raise Unrestorable(f"a value of type {what}, which needs {error.name} (install it)") from None
        except Exception as error:
            # The error's own text is left out, since it may quote a secret that has just been put back.
            raise Unrestorable(f"a value of type {what}, which cannot be rebuilt ({type(error).__name__})") from None

    def _class(self, name: str) -> type:
        if name not in self._found:
            cls = self._classes.find(name)
            if cls is None:
                raise Unrestorable(f"a value of type {name}, whose class is not loaded ({_how_to_load(name)})")
            self._found[name] = cls
        return self._found[name]


def _how_to_load(name: str) -> str:
    module, _, path = name.partition(":")
    if "<locals>" in path or "[" in path:
        return "name it in the annotations of the graph's state"
    if module in SCRIPT_NAMES:
        return f"define {path} in the graph's module"
    return f"import {module} first, and keep {path} in it"
