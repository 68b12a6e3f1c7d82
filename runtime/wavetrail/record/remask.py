"""Go over a run's record once more, for secrets that were recognised only after they first turned up.

Only what can hold users' values is looked at. A secret that happens to be a word such as "completed" must not
change the record's structure.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import orjson

from wavetrail.record import patches
from wavetrail.record.large_updates import is_patched
from wavetrail.record.masking import Masker
from wavetrail.record.spans import TEXT_PARTS

Mask: TypeAlias = Callable[[str], str]

_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)|~[01]")
_UNESCAPED = {"~0": "~", "~1": "/", "\\n": "\n", '\\"': '"', "\\\\": "\\"}


def secrets_in_json(masker: Masker, data: bytes) -> list[str]:
    """The known secrets that some JSON holds. It is searched as text, which is much quicker than parsing it."""
    text = data.decode()
    if "\\" in text or "~" in text:  # Undo the escapes of JSON and of paths, in which a secret would be missed.
        text += _ESCAPE.sub(lambda hit: _UNESCAPED.get(hit[0]) or json.loads(f'"{hit[0]}"'), text)
    return [*{text[start:end] for start, end in masker.known_in(text, whole=False)}]


def remask(masker: Masker, kind: bytes, entry: bytes) -> bytes:
    """One entry of a journal, masked."""
    parsed = orjson.loads(entry)
    if kind == b"run":
        _parts(masker, parsed["summary"], "tags", "session", "user")
        _parts(masker, parsed["body"], "input", "answers")
        for accepted in parsed["body"].get("accepted", {}).values():
            _parts(masker, accepted, "choices")
        parsed["body"]["graph"] = relabelled(parsed["body"]["graph"], masker.again)
        for holder in [parsed["body"].get("parent") or {}, *parsed["body"].get("edits", ())]:
            _parts(masker, holder, "edit", "values")
    elif kind in (b"began", b"result", b"step", b"open"):
        _step(masker, parsed)
    elif kind == b"span":
        _parts(masker, parsed, *TEXT_PARTS, "attributes")
    elif kind == b"payload":
        parsed = masker.again(parsed)
    elif kind == b"graph":
        parsed = relabelled(parsed, masker.again)
    return orjson.dumps(parsed)


def remask_patch(masker: Masker, patch: Iterable[Any]) -> bool:
    """Mask a patch's values and paths in place. True if a path changed."""
    renamed = False
    for op in patch:
        path = "".join(patches.pointer(masker.key_again(key)) for key in patches.split(op["path"]))
        renamed |= path != op["path"]
        op["path"] = path
        _parts(masker, op, "value")
    return renamed


def _step(masker: Masker, step: dict[str, Any]) -> dict[str, Any]:
    remask_patch(masker, [*step.get("patch", ()), *step.get("opening", ())])
    for error in step.get("errors", ()):
        _parts(masker, error, "message", "traceback")
    for span in step.get("spans", ()):
        _parts(masker, span, *TEXT_PARTS, "attributes")
    for inner in step.get("steps", ()):
        _step(masker, inner)
    if step.get("graph"):
        step["graph"] = relabelled(step["graph"], masker.again)
    if step.get("update"):
        step["update"] = {masker.key_again(field): _written(masker, value) for field, value in step["update"].items()}
    rename(step, masker.key_again, masker.again)
    return step


def _written(masker: Masker, value: Any) -> Any:
    """One value of a step's update, masked."""
    if not is_patched(value):
        return masker.again(value)
    remask_patch(masker, value["$value"])
    return value


def rename(step: dict[str, Any], field: Mask, label: Mask) -> None:
    """Mask the names of the fields, and the labels of the routes, that a step's entry lists."""
    for part in ("reads", "writes", "condition_reads", "sets", "removes"):
        if step.get(part):
            step[part] = [*map(field, step[part])]
    if step.get("preset"):
        step["preset"] = {field(name): why for name, why in step["preset"].items()}
    if step.get("routes"):
        step["routes"] = [[target, route and label(route)] for target, route in step["routes"]]


def relabelled(shape: dict[str, Any], mask: Mask) -> dict[str, Any]:
    """A `record.models.Shape` with its edges' labels masked. It is shared between runs, so it is not changed."""
    masked = dict(shape)
    if "edges" in shape:
        masked["edges"] = [e | {"label": mask(e["label"])} if e.get("label") else e for e in shape["edges"]]
    if "nodes" in shape:
        masked["nodes"] = [n | {"graph": relabelled(n["graph"], mask)} if n.get("graph") else n for n in shape["nodes"]]
    return masked


def _parts(masker: Masker, holder: dict[str, Any], *names: str) -> None:
    holder.update({name: masker.again(holder[name]) for name in names if name in holder})
