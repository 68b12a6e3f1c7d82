"""Diffs two texts by word, or by character in scripts that are written without spaces.

Joining the `same` and `old` of every edit gives the old text, and `same` and `new` the new one.
"""

from __future__ import annotations

import re
from itertools import accumulate
from typing import Any, NamedTuple

# Thai and Lao, Myanmar, Khmer, kana, and the Han blocks.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# A combining mark, a skin tone or a joined emoji stays with the character before it.
_ATTACHED = "(?:[\u0300-\u036f\u0900-\u0dff\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\ufe0f\U0001f3fb-\U0001f3ff]|\u200d.)*"
_WORD = re.compile(rf" ?(?:[^\W{_UNSPACED}]+|.){_ATTACHED}", re.DOTALL)
_CHARACTER = re.compile(f".{_ATTACHED}", re.DOTALL)
_LEAST_KEPT = 0.3
"""Texts that share less than this part of the shorter one are a rewrite, and read better whole."""
_LONGEST_ACCIDENT = 4
"""Between two longer changes, a match of up to this many bytes ("a ", "的") is a coincidence, and is ignored."""
_LONGEST_BRIEF = 18
"""Texts up to this long are taken in at a glance, and read better side by side than with marked words."""


class TextEdit(NamedTuple):
    """Text that stayed, and then what was taken out and put in after it."""

    same: str
    old: str
    new: str


def revision(old: str, new: str) -> list[TextEdit] | None:
    """The edits to mark in a changed text, or None if the two texts read better whole: they are short or unalike."""
    return edits(old, new) if min(len(old), len(new)) > _LONGEST_BRIEF else None


def edits(old: str, new: str) -> list[TextEdit] | None:
    """The edits from `old` to `new`, or None if the two have too little in common."""
    from rapidfuzz.distance import Levenshtein

    sides = _tokens(old, new)
    old_at, new_at = ([0, *accumulate(map(len, side))] for side in sides)
    found: list[TextEdit] = []
    same, old_end, new_end = "", 0, 0
    # The hint makes the cost follow the number of edits, and the last block is an empty one at the end.
    for block in Levenshtein.editops(*sides, score_hint=64).as_matching_blocks():
        start, stop = old_at[block.a], old_at[block.a + block.size]
        taken, put = old[old_end:start], new[new_end : new_at[block.b]]
        if block.size and same and _is_chance(old[start:stop], taken, put):
            continue
        if taken[:1] == put[:1] == " ":
            same, taken, put = same + " ", taken[1:], put[1:]
        if same or taken or put:
            found.append(TextEdit(same, taken, put))
        same, old_end, new_end = old[start:stop], stop, new_at[block.b + block.size]
    kept = sum(len(edit.same) for edit in found)
    return found if kept and kept >= _LEAST_KEPT * min(len(old), len(new)) else None


def from_the_difference(old: Any, new: Any, context: int = 16) -> tuple[Any, Any]:
    """Cuts two texts to start `context` characters before they first differ. Other values are returned as they are.

    Two drafts that are both cut to one line would otherwise often look the same.
    """
    if not (isinstance(old, str) and isinstance(new, str)):
        return old, new
    from rapidfuzz.distance import Prefix

    same = Prefix.similarity(old, new)
    if same <= context:
        return old, new
    start = max(same - context, old.find(" ", same - context, same) + 1)
    return f"…{old[start:]}", f"…{new[start:]}"


def _tokens(old: str, new: str) -> list[list[str]]:
    """Splits both texts into tokens. Their common start is one token, and so is their common end."""
    from rapidfuzz.distance import Postfix, Prefix

    token = _WORD if " " in old or " " in new or not (old + new).isascii() else _CHARACTER
    head = old[: max(old.rfind(" ", 0, Prefix.similarity(old, new)), 0)]
    rests = old[len(head) :], new[len(head) :]
    tail = "".join(old[len(old) - Postfix.similarity(*rests) :].partition(" ")[1:])
    return [[head, *token.findall(rest.removesuffix(tail)), tail] for rest in rests]


def _is_chance(match: str, taken: str, put: str) -> bool:
    return len(match) < min(len(taken), len(put)) and len(match.encode(errors="replace")) <= _LONGEST_ACCIDENT
