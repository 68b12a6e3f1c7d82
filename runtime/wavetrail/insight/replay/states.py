"""States for the viewer, which rebuilds the one around any step from the input and the patches.

A tree has the shape of the recorded value, so that a patch's path fits it, with text for leaves. A list is a
list, and anything with keys is `{"entries": [[key, tree], ...]}`, since a browser reorders an object's keys.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wavetrail.insight.text import class_name, long, safe, short
from wavetrail.record import patches
from wavetrail.record.models import Op

_WIDTH = 48
"""About how many characters of a value fit across the viewer's inspector."""


def value_text(value: Any) -> str:
    """A value as the viewer shows it. Only short strings are quoted, so that `"1"` and `""` are seen to be strings."""
    return short(value, 400) if isinstance(value, str) and len(value) <= 16 else long(value, _WIDTH)


def named_texts(values: dict[str, Any]) -> list[list[str]]:
    """Each value as a `[name, text]` pair."""
    return [[safe(name), value_text(value)] for name, value in values.items()]


def state_tree(state: dict[str, Any]) -> dict[str, Any]:
    return {"entries": [[safe(key), _tree(value)] for key, value in state.items()]}


def tree_patch(patch: Sequence[Op], after: Callable[[str], dict[str, Any]]) -> list[list[Any]]:
    """Each operation as `[op, keys, tree]`. `after` gives the state after the patch, cut down to one field.

    An array or a frame is a leaf of the tree, so the operations inside it become one that replaces it.
    """
    ops: list[tuple[str, str, Any]] = []
    for op in patch:
        state = after(patches.split(op["path"])[0]) if "/$" in op["path"] else {}
        around = patches.bulk_around(state, op["path"])
        if around is None:
            ops.append((op["op"], op["path"], _tree(op.get("value"))))
        elif patches.is_in_pieces(whole := patches.lookup(state, around)):
            ops.append((op["op"], op["path"], _pieces_tree(op.get("value"))))
        elif not ops or ops[-1][1] != around:
            ops.append(("replace", around, _tree(whole)))
    return [[op, [*map(safe, patches.split(path))], tree] for op, path, tree in ops]


def _pieces_tree(pieces: Any) -> Any:
    """One piece of a long text, or a list of them. They are never quoted, since the viewer joins them."""
    return [*map(long, pieces)] if isinstance(pieces, list) else long(pieces)


def _tree(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_tree, value)]
    if not isinstance(value, dict):
        return value_text(value)
    if "$type" not in value:
        return state_tree(value)
    if patches.is_in_pieces(value):
        return {"entries": [["$value", _pieces_tree(value["$value"])]], "type": "$text"}
    if value["$type"] not in patches.WITH_PARTS:
        return value_text(value)
    parts = {key: part for key, part in value.items() if key not in ("$type", "$class")}
    return state_tree(parts) | {"type": class_name(value) if "$class" in value else value["$type"]}
