"""Turn recorded JSON back into the very values that it was made from, or say why that cannot be done.

Unlike `record.decoding`, which shows what it can, this is for values that a node will be given.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from wavetrail.record.decoding import decode
from wavetrail.record.masking import MASK


class Unrestorable(Exception):
    """Its text completes the sentence "The field holds …"."""


class Restorer:
    def __init__(self, secrets: Mapping[str, str], code: Iterable[Any] = ()) -> None:
        """`secrets` are by their masks. `code` has the graph's functions and classes, near which classes are sought."""
        self._secrets = secrets

    def restore(self, value: Any) -> Any:
        return decode(self._unmasked(value))

    def _unmasked(self, value: Any) -> Any:
        if isinstance(value, str):
            try:
                return MASK.sub(lambda hit: self._secrets[hit[0]], value) if "[masked:" in value else value
            except KeyError:
                raise Unrestorable("a secret that was masked") from None
        if isinstance(value, list):
            return [self._unmasked(item) for item in value]
        if isinstance(value, dict):
            if value.get("$type") == "live":
                raise Unrestorable(f"a live object, {value.get('$class')}")
            return {self._unmasked(key): self._unmasked(item) for key, item in value.items()}
        return value
