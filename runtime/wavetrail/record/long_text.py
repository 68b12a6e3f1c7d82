"""Record a long text that keeps growing at the cost of what it gains.

RFC 6902 cannot append to a string, but it can append to a list. So once a long text has grown at its end, it is
recorded in pieces, as `{"$type": "text", "$value": [...]}`, and later steps add pieces. The last piece is the
unfinished line, which the next step completes. So a secret is seldom cut in two: see `masking.pieces` for when it is.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Final

from wavetrail.record.events import Json
from wavetrail.record.masking import Masker
from wavetrail.record.patches import WITH_PARTS, is_in_pieces, pointer
from wavetrail.record.scalars import clean

LONG_TEXT: Final = 4096
"""From this many characters on, a text that grows is recorded in pieces."""

_LONGEST_UNFINISHED: Final = 256
_CONTEXT: Final = 8192  # How far before a text's old end a secret may begin. The longest private keys fit.
_REMEMBERED: Final = 8


@dataclass(slots=True)
class _Recent:
    """A long text that was masked not long ago."""

    text: str
    masked: str
    begins_with: tuple[list[str], ...] = ()
    """The last pieces in which this text or an earlier version was recorded: in the state, and in a step's update."""


class LongTexts:
    """Masks long texts and puts them in pieces. It remembers the last few, to look only at the end of one that grew."""

    def __init__(self, masker: Masker) -> None:
        self.masker, self._version = masker, masker.version
        self._recent: list[_Recent] = []

    def masked(self, text: str) -> str | None:
        """`text` with its secrets masked. None if it has lone surrogates, which JSON cannot hold."""
        if self._version != self.masker.version:
            self._recent, self._version = [], self.masker.version
        at = next((at for at, recent in enumerate(self._recent) if text.startswith(recent.text)), None)
        recent = None if at is None else self._extended(self._recent.pop(at), text)
        if recent is None:
            recent = _Recent(text, self.masker.text(text))
            if clean(recent.masked) != recent.masked:
                return None
        self._recent = [recent, *self._recent[: _REMEMBERED - 1]]
        return recent.masked

    def _extended(self, recent: _Recent, text: str) -> _Recent | None:
        """`recent` with the rest of `text`. None if the rest may change how the earlier part is masked."""
        earlier, masked = recent.text, recent.masked
        if len(text) == len(earlier):
            return recent
        if len(earlier) < 2 * _CONTEXT or self.masker.has_rules:  # A user's rule may look at any part of a text.
            return None
        bounds = len(earlier) - 2 * _CONTEXT, len(earlier) - _CONTEXT
        start = earlier.rfind("\n", *bounds) + 1 or earlier.rfind(" ", *bounds) + 1 or bounds[1]
        before, after = self.masker.text(earlier[start:]), self.masker.text(end := text[start:])
        if not (masked.endswith(before) and after.startswith(before) and clean(after) == after):
            return None
        masked = text if masked is earlier and after is end else masked + after[len(before) :]
        return _Recent(text, masked, recent.begins_with)

    def with_pieces(self, old: Any, new: Any) -> Any:
        """The JSON `new`, with each long text in pieces if it goes on from the one in its place in `old`.

        Containers in `new` are changed in place.
        """
        if type(new) is str:
            return self._continued(old, new) if len(new) >= LONG_TEXT else new
        if type(old) is type(new) is list:
            new[: len(old)] = [*map(self.with_pieces, old, new)]
        elif type(old) is type(new) is dict and new.get("$type", "dict") in WITH_PARTS:
            new |= {key: self.with_pieces(old[key], item) for key, item in new.items() if key in old}
        return new

    def _continued(self, old: Any, text: str) -> Any:
        pieces = old["$value"] if is_in_pieces(old) else [old]
        recent = next((recent for recent in self._recent if recent.masked is text), None) or _Recent(text, text)
        if not (any(known is pieces for known in recent.begins_with) or _begins_with(text, pieces)):
            return text
        if (length := sum(map(len, pieces))) < LONG_TEXT:
            return text
        if len(text) == length:
            return old
        grown = pieces[:-1] + _split_at_last_line(text[length - len(pieces[-1]) :])
        self.masker.in_pieces.add(grown, grown_from=pieces)
        recent.begins_with = (*recent.begins_with[-1:], grown)
        return {"$type": "text", "$value": grown}


def _begins_with(text: str, pieces: list[Any]) -> bool:
    return {*map(type, pieces)} == {str} and all(map(text.startswith, pieces, accumulate(map(len, pieces), initial=0)))


def _split_at_last_line(text: str) -> list[str]:
    """`text` as a finished piece, if it has one, and its unfinished line. A long line ends at its last space."""
    earliest = max(len(text) - _LONGEST_UNFINISHED, 0)
    cut = text.rfind("\n", earliest) + 1 or (earliest and (text.rfind(" ", earliest) + 1 or len(text)))
    return [text[:cut], text[cut:]] if cut else [text]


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
