"""Go over a run's record once more, for secrets that were recognised only after they first turned up.

Only what can hold users' values is looked at. A secret that happens to be a word such as "completed" must not
change the record's structure.
"""

from __future__ import annotations

from typing import Any

import orjson

from wavetrail.record import patches
from wavetrail.record.masking import Masker


def remask(masker: Masker, kind: bytes, entry: bytes) -> bytes:
    """One entry of a journal, masked."""
    parsed = orjson.loads(entry)
    if kind == b"run":
        _parts(masker, parsed["summary"], "tags")
        _parts(masker, parsed["body"], "input", "answers")
        for holder in [parsed["body"].get("parent") or {}, *parsed["body"].get("edits", ())]:
            _parts(masker, holder, "edit", "values")
    elif kind in (b"began", b"result", b"step", b"open"):
        _step(masker, parsed)
    return orjson.dumps(parsed)


def _step(masker: Masker, step: dict[str, Any]) -> dict[str, Any]:
    for op in [*step.get("patch", ()), *step.get("opening", ())]:
        op["path"] = "".join(patches.pointer(masker.key_again(key)) for key in patches.split(op["path"]))
        _parts(masker, op, "value")
    for error in step.get("errors", ()):
        _parts(masker, error, "message", "traceback")
    for span in step.get("spans", ()):
        _parts(masker, span, "name", "error", "attributes")
    for inner in step.get("steps", ()):
        _step(masker, inner)
    _parts(masker, step, "update")
    return step


def _parts(masker: Masker, holder: dict[str, Any], *names: str) -> None:
    holder.update({name: masker.again(holder[name]) for name in names if name in holder})
