"""Make and apply RFC 6902 patches between JSON values.

A patch's size follows what changed. Applying one never edits the document: the result shares with it all
that the patch left alone, so a run's every state can be held at once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from operator import eq
from typing import TYPE_CHECKING, Any

import orjson

if TYPE_CHECKING:
    from wavetrail.record.models import Op, Step

WITH_PARTS = ("object", "dict", "list", "tuple", "set", "frozenset", "deque")
"""The `$type`s of the values whose parts are the user's own values. A patch reaches into them."""

_BULK = ("ndarray", "masked_array", "dataframe", "series", "index", "pandas_array")
"""The `$type`s of the values that a patch reaches into only to spare writing most of a large one again."""

_SMALL_BULK_BYTES = 4096
_SHORT_LIST = 16
_LONGEST_SHIFT = 16


def pointer(key: str) -> str:
    """The JSON Pointer to `key`, which can be added to its parent's."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


def split(path: str) -> list[str]:
    if "~" not in path:
        return path.split("/")[1:]
    return [part.replace("~1", "/").replace("~0", "~") for part in path.split("/")[1:]]


def fields(patch: Iterable[Op]) -> list[str]:
    """The fields of the state that a patch changes, in order."""
    return list(dict.fromkeys(split(op["path"])[0] for op in patch))


def lookup(document: Any, path: str) -> Any:
    for part in split(path):
        document = document[_position(document, part)]
    return document


def is_in_pieces(value: Any) -> bool:
    """Whether some JSON is a long text that is recorded in pieces."""
    return type(value) is dict and value.get("$type") == "text" and type(value.get("$value")) is list


def joined(value: Any) -> Any:
    """The string that a text in pieces stands for. Any other JSON is returned as it is."""
    if not is_in_pieces(value):
        return value
    try:
        return "".join(value["$value"])
    except TypeError:  # A piece is unknown, in a run that was imported from a trace.
        return value


def unsplit(value: Any) -> Any:
    """Like `joined`, and an array's blocks become one string too, as format 1 wrote them."""
    match value:
        case {"$type": "ndarray", "$value": {"base64": list(blocks)}} if all(type(block) is str for block in blocks):
            return value | {"$value": {"base64": "".join(blocks)}}
    return joined(value)


def same_array(a: Any, b: Any) -> bool:
    """Whether `a` and `b` are equal arrays or frames, though only one of them may be in blocks."""
    return type(a) is dict and a.get("$type") in _BULK and _equal_unsplit(a, b)


def _equal_unsplit(a: Any, b: Any) -> bool:
    if type(a) is type(b) is list:
        return len(a) == len(b) and all(map(_equal_unsplit, a, b))
    if type(a) is type(b) is dict and a.get("$type") != "ndarray":
        return [*a] == [*b] and all(map(_equal_unsplit, a.values(), b.values()))
    return equal(unsplit(a), unsplit(b))


def equal(a: Any, b: Any) -> bool:
    """`==` that also tells 1 from true and 1.0, 0.0 from -0.0, and one order of keys from another."""
    if type(a) is not type(b) or a != b:
        return False
    return a is b or type(a) not in (dict, list, float) or orjson.dumps(a) == orjson.dumps(b)


def diff(old: Any, new: Any, path: str) -> list[Op]:
    """The operations that turn `old`, which stands at `path`, into `new`."""
    if equal(old, new):
        return []
    if type(old) is list and type(new) is list and new:
        return _diff_lists(old, new, path)
    patch = None
    if type(old) is dict and type(new) is dict and _alike(old, new):
        tag = new.get("$type", "dict")
        if tag in WITH_PARTS:
            patch = _diff_dicts(old, new, path)
        elif tag == "text":
            patch = _diff_pieces(old["$value"], new["$value"], f"{path}/$value")
        elif tag in _BULK and (size := len(orjson.dumps(new))) > _SMALL_BULK_BYTES:
            patch = _diff_dicts(old, new, path)
            patch = patch if 2 * len(orjson.dumps(patch)) < size else None
    return [{"op": "replace", "path": path, "value": new}] if patch is None else patch


def _diff_dicts(old: dict[str, Any], new: dict[str, Any], path: str) -> list[Op]:
    patch: list[Op] = [{"op": "remove", "path": path + pointer(key)} for key in old if key not in new]
    for key, value in new.items():
        if key not in old:
            patch.append({"op": "add", "path": path + pointer(key), "value": value})
        elif old[key] is not value:
            patch += diff(old[key], value, path + pointer(key))
    return patch


def _diff_pieces(old: list[str], new: list[str], path: str) -> list[Op] | None:
    """Complete a text's last piece, and add the others. None if an earlier piece differs."""
    last = len(old) - 1
    if len(new) < len(old) or old[:last] != new[:last]:
        return None
    return [{"op": "replace", "path": f"{path}/{last}", "value": new[last]}, *appends(new[last + 1 :], path)]


def _alike(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether `new` can be told key by key: it is of the same type, and a patch cannot reorder keys."""
    if old.get("$type") != new.get("$type") or old.get("$class") != new.get("$class"):
        return False
    kept = [key for key in old if key in new]
    return kept == list(new)[: len(kept)]


def _diff_lists(old: list[Any], new: list[Any], path: str) -> list[Op]:
    # A history that only grows, or one that also drops its oldest entries.
    for dropped in range(min(len(old), _LONGEST_SHIFT) or 1):
        kept = len(old) - dropped
        if (dropped == 0 or old[dropped] == new[0]) and equal(old[dropped:], new[:kept]):
            removals: list[Op] = [{"op": "remove", "path": f"{path}/0"} for _ in range(dropped)]
            return removals + appends(new[kept:], path)
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if not equal(old[i], new[i])), shortest)
    tail = next((i for i in range(shortest - head) if not equal(old[-1 - i], new[-1 - i])), shortest - head)
    if head == tail == 0 and (len(old) != len(new) or not (type(new[0]) is dict or _mostly_equal(old, new))):
        return [{"op": "replace", "path": path, "value": new}]
    patch = [op for i in range(head, shortest - tail) for op in diff(old[i], new[i], f"{path}/{i}")]
    for i in range(shortest - tail, len(new) - tail):
        patch.append({"op": "add", "path": f"{path}/{i if tail else '-'}", "value": new[i]})
    for _ in range(len(old) - shortest):
        patch.append({"op": "remove", "path": f"{path}/{shortest - tail}"})
    return patch


def _mostly_equal(old: list[Any], new: list[Any]) -> bool:
    return len(new) > _SHORT_LIST and 2 * sum(map(eq, old, new)) > len(new)


def appends(items: Iterable[Any], path: str) -> list[Op]:
    return [{"op": "add", "path": f"{path}/-", "value": item} for item in items]


def apply(document: dict[str, Any], patch: Iterable[Op]) -> dict[str, Any]:
    """`document` after `patch`. Raises `LookupError` if an operation does not fit it."""
    apply_in_place(result := dict(document), patch, {})
    return result


def apply_in_place(document: dict[str, Any], patch: Iterable[Op], copies: dict[int, Any]) -> None:
    """Edit `document`, copying each container inside it before its first edit.

    `copies` holds those copies by id. A caller that passes it again pays for each copy once, not once for each patch.
    """
    for op in patch:
        if not op["path"].startswith("/") or (op["op"] != "remove" and "value" not in op):
            raise LookupError(op["path"])
        *way, last = split(op["path"])
        parent: Any = document
        for part in way:
            at = _position(parent, part)
            child = parent[at]
            if id(child) not in copies and isinstance(child, dict | list):
                child = parent[at] = child.copy()
                copies[id(child)] = child
            parent = child
        at = _position(parent, last)
        if op["op"] == "remove":
            del parent[at]
        elif op["op"] == "add" and isinstance(parent, list):
            parent.insert(at, op["value"])
        elif op["op"] == "add" or isinstance(parent, list) or at in parent:
            parent[at] = op["value"]
        else:
            raise LookupError(op["path"])


def bulk_around(document: Any, path: str) -> str | None:
    """The path of the array, frame or text in pieces that `path` leads into, if it does. People see those whole."""
    way = ""
    for part in split(path):
        if type(document) is dict and document.get("$type") in (*_BULK, "text"):
            return way
        try:
            document, way = document[_position(document, part)], way + pointer(part)
        except LookupError:
            break
    return None


def _position(container: Any, part: str) -> Any:
    if isinstance(container, dict):
        return part
    if isinstance(container, list):
        if part == "-":
            return len(container)
        if part.isdecimal() and len(part) < 12 and int(part) <= len(container):
            return int(part)
    raise LookupError(part)


def states(state: dict[str, Any], steps: Sequence[Step]) -> Iterator[tuple[Step, dict[str, Any], dict[str, Any]]]:
    """Each step, with the state before and after its patch."""
    for step in steps:
        before, state = state, apply(state, step.patch) if step.patch else state
        yield step, before, state
