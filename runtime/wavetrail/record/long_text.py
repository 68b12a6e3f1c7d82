"""Record a long text that keeps growing at the cost of what it gains.

RFC 6902 cannot append to a string, but it can append to a list. So once a long text has grown at its end, it is
recorded in pieces, as `{"$type": "text", "$value": [...]}`, and later steps add pieces. The last piece is the
unfinished line, which the next step completes. So a secret is seldom cut in two: see `masking.pieces` for when it is.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import accumulate, repeat
from typing import Any, Final

from wavetrail.record.events import Json
from wavetrail.record.masking import Masker
from wavetrail.record.masking.pieces import TextsInPieces
from wavetrail.record.patches import WITH_PARTS, is_in_pieces, pointer
from wavetrail.record.scalars import clean

LONG_TEXT: Final = 4096
"""From this many characters on, a text that grows is recorded in pieces."""

_LONGEST_UNFINISHED: Final = 256
_CONTEXT: Final = 8192  # How far before a text's old end a secret may begin. The longest private keys fit.
_REMEMBERED: Final = 8


def with_pieces(old: Any, new: Any, noted: TextsInPieces) -> Any:
    """The JSON `new`, with each long text in pieces if it goes on from the one in its place in `old`.

    Containers in `new` are changed in place. Each text that is put in pieces is added to `noted`.
    """
    if type(new) is str:
        return _continued(old, new, noted) if len(new) >= LONG_TEXT else new
    if type(old) is type(new) is list:
        new[: len(old)] = [*map(with_pieces, old, new, repeat(noted))]
    elif type(old) is type(new) is dict and new.get("$type", "dict") in WITH_PARTS:
        new |= {key: with_pieces(old[key], item, noted) for key, item in new.items() if key in old}
    return new


def _continued(old: Any, text: str, noted: TextsInPieces) -> Any:
    pieces = old["$value"] if is_in_pieces(old) else [old]
    if {*map(type, pieces)} != {str}:
        return text
    *starts, length = accumulate(map(len, pieces), initial=0)
    if length < LONG_TEXT or not all(map(text.startswith, pieces, starts)):
        return text
    if len(text) == length:
        return old
    finished, rest = pieces[:-1], text[starts[-1] :]
    earliest = max(len(rest) - _LONGEST_UNFINISHED, 0)
    cut = rest.rfind("\n", earliest) + 1 or (earliest and (rest.rfind(" ", earliest) + 1 or len(rest)))
    grown = [*finished, rest[:cut], rest[cut:]] if cut else [*finished, rest]
    noted.add(grown, grown_from=pieces)
    return {"$type": "text", "$value": grown}


def stored_texts(steps: Iterable[Json], open_texts: dict[str, list[str]]) -> Iterator[list[str]]:
    """The pieces of each text that stored steps recorded, at any depth, even if it was rewritten since.

    `open_texts` has the pieces so far of the texts that the steps may add to, by their paths.
    """
    for step in steps:
        if inner := step.get("steps"):
            yield from stored_texts([{"patch": step.get("opening", ())}, *inner], deepcopy(open_texts))
        for op in step.get("patch", ()):
            path, value = op["path"].rpartition("/$value/")[0], op.get("value")
            if path in open_texts and type(value) is str:  # Only a text's last piece is ever replaced.
                pieces = open_texts[path]
                pieces[len(pieces) - (op["op"] == "replace") :] = [value]
            for path, pieces in _texts_in(value, op["path"]):
                yield open_texts.get(path, [])
                open_texts[path] = pieces
    yield from open_texts.values()


def _texts_in(value: Any, path: str) -> Iterator[tuple[str, list[str]]]:
    """The path and the pieces of each text in pieces within some JSON."""
    for at, part in (todo := [(path, value)]):
        if is_in_pieces(part):
            yield at, [piece for piece in part["$value"] if type(piece) is str]
        elif type(part) is dict:
            todo += [(at + pointer(key), item) for key, item in part.items()]
        elif type(part) is list:
            todo += [(f"{at}/{index}", item) for index, item in enumerate(part)]


class MaskedTexts:
    """Remembers the last few long texts that were masked, so that one that has grown is searched only near its end."""

    def __init__(self, masker: Masker) -> None:
        self._masker, self._version = masker, masker.version
        self._recent: list[tuple[str, str]] = []

    def masked(self, text: str) -> str | None:
        """`text` with its secrets masked. None if it has lone surrogates, which JSON cannot hold."""
        if self._version != self._masker.version:
            self._recent, self._version = [], self._masker.version
        at = next((at for at, (earlier, _) in enumerate(self._recent) if text.startswith(earlier)), None)
        masked = None if at is None else self._extended(text, *self._recent.pop(at))
        if masked is None:
            masked = self._masker.text(text)
            if clean(masked) != masked:
                return None
        self._recent = [(text, masked), *self._recent[: _REMEMBERED - 1]]
        return masked

    def _extended(self, text: str, earlier: str, masked: str) -> str | None:
        """`masked` with the rest of `text`. None if the rest may change how the earlier part is masked."""
        if len(text) == len(earlier):
            return masked
        if len(earlier) < 2 * _CONTEXT or self._masker.has_rules:  # A user's rule may look at any part of a text.
            return None
        bounds = len(earlier) - 2 * _CONTEXT, len(earlier) - _CONTEXT
        start = earlier.rfind("\n", *bounds) + 1 or earlier.rfind(" ", *bounds) + 1 or bounds[1]
        before, after = self._masker.text(earlier[start:]), self._masker.text(end := text[start:])
        if not (masked.endswith(before) and after.startswith(before) and clean(after) == after):
            return None
        return text if masked is earlier and after is end else masked + after[len(before) :]
