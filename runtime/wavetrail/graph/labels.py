"""Name a condition for a diagram: a function by its name, and a lambda by what it says."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any

from wavetrail.record.masking import Masker
from wavetrail.record.scalars import clean

_LONGEST = 120


def label(cond: Callable[..., Any]) -> str:
    cond = getattr(cond, "func", cond)  # A partial goes by the function inside it.
    name = str(getattr(cond, "__name__", type(cond).__name__))
    if name != "<lambda>":
        return clean(name)
    code = getattr(cond, "__code__", None)
    return _lambda_text(code, code.co_filename) if code else ""


@lru_cache(maxsize=1024)
def _lambda_text(code: CodeType, filename: str) -> str:
    on_line = _lambdas("".join(linecache.getlines(filename))).get(code.co_firstlineno, [])
    # Of several on one line, it is the innermost that holds the code's last piece of source.
    spots = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
    for body in on_line:
        start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
        if len(on_line) == 1 or (spots and start <= max(spots) < end):
            text = clean(Masker().text(ast.unparse(body)))
            return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
    return ""


@lru_cache(maxsize=8)
def _lambdas(source: str) -> dict[int, list[ast.expr]]:
    """The bodies of a file's lambdas by line, innermost first."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # The file has been edited since it was imported.
        return {}
    bodies: dict[int, list[ast.expr]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            bodies.setdefault(node.lineno, []).insert(0, node.body)
    return bodies
