"""Write the large values in finished steps' updates as patches.

A step in a subgraph, or beside parallel steps, is journalled with all that it wrote, so that it never runs again. For a
large value that changes a little in each step, that would take space in the square of the steps. So the journal has
`{"$type": "patched", "$value": [...]}` in its place: the patch from the field's previous large value in the same graph.
Snapshots never have it.
"""

from __future__ import annotations

from typing import Any, Final

import orjson

from wavetrail.record import patches
from wavetrail.record.long_text import LONG_TEXT, LongTexts

MARKER: Final = b'{"$type":"patched"'
"""Stands in the JSON of every journal entry that has such a value."""


def is_patched(value: Any) -> bool:
    return type(value) is dict and value.get("$type") == "patched"


class LargeUpdates:
    """The last large value that the steps of one graph wrote to each field. It serves one writer or one reader."""

    def __init__(self) -> None:
        self._last: dict[str, Any] = {}
        self._masked_for = 0

    def compact(self, update: dict[str, Any], texts: LongTexts) -> dict[str, Any]:
        """An encoded update with patches for its large values."""
        if texts.masker.version != self._masked_for:  # The journal's earlier values are masked again, and ours are not.
            self._last, self._masked_for = {}, texts.masker.version
        return {
            field: self._patch(field, value, texts) if _is_large(value) else value for field, value in update.items()
        }

    def _patch(self, field: str, value: Any, texts: LongTexts) -> dict[str, Any]:
        old, path = self._last.get(field), patches.pointer(field)
        self._last[field] = value = texts.with_pieces(old, value)
        patch = [{"op": "add", "path": path, "value": value}] if old is None else patches.diff(old, value, path)
        return {"$type": "patched", "$value": patch}

    def expand(self, update: dict[str, Any]) -> dict[str, Any]:
        """The inverse of `compact`, for updates in the order in which they were written."""
        patched = [field for field, value in update.items() if is_patched(value)]
        self._last = patches.apply(self._last, [op for field in patched for op in update[field]["$value"]])
        return update | {field: self._last[field] for field in patched}


def _is_large(value: Any) -> bool:
    if type(value) is list or type(value) is dict:
        return len(orjson.dumps(value)) >= LONG_TEXT
    return type(value) is str and len(value) >= LONG_TEXT
