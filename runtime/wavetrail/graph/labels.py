"""Name a condition for a diagram: a function by its name, and a lambda by what it says."""

from __future__ import annotations

import ast
import linecache
import re
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from types import CodeType
from typing import Any

from wavetrail import settings
from wavetrail.record.masking import Masker, Unnumbered
from wavetrail.record.scalars import clean

_LONGEST = 120


def label(cond: Callable[..., Any]) -> str:
    cond = getattr(cond, "func", cond)  # A partial goes by the function inside it.
    name = str(getattr(cond, "__name__", type(cond).__name__))
    if name != "<lambda>":
        return clean(name)
    code = getattr(cond, "__code__", None)
    return _lambda_text(code, code.co_filename, settings.current().mask) if code else ""


@lru_cache(maxsize=1024)
def _lambda_text(code: CodeType, filename: str, rules: tuple[Any, ...]) -> str:
    on_line = _lambdas("".join(linecache.getlines(filename))).get(code.co_firstlineno, [])
    # Of several on one line, it is the innermost that holds the code's last piece of source.
    spots = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
    for body in on_line:
        start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
        if len(on_line) == 1 or (spots and start <= max(spots) < end):
            masker = Unnumbered(rules)
            text = clean(masker.text(ast.unparse(_without_compared_secrets(body, masker))))
            # It is cut between words, since a run would not know half of one of its secrets.
            return text if len(text) <= _LONGEST else re.sub(r"[^\s'\"]*$", "", text[: _LONGEST - 1]) + "…"
    return ""


def _without_compared_secrets(body: ast.expr, masker: Masker) -> ast.expr:
    """Mask the text that a secret's field is compared with, as in `s["password"] == "…"`."""
    body = deepcopy(body)
    for comparison in (node for node in ast.walk(body) if isinstance(node, ast.Compare)):
        sides = [comparison.left, *comparison.comparators]
        level = max(masker.secrecy(_field_in(side)) for side in sides)
        for value in (value for side in sides for value in getattr(side, "elts", [side])):
            if level and isinstance(value, ast.Constant) and isinstance(value.value, str):
                value.value = masker.text(value.value, level)
    return body


def _field_in(node: ast.expr) -> str:
    match node:
        case (
            ast.Subscript(slice=ast.Constant(value=str(name)))
            | ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=str(name)), *_])
            | ast.Attribute(attr=name)
        ):
            return name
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
