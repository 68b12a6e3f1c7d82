"""Search text for the secrets that are already known, however many there are."""

from __future__ import annotations

import json
import re
import sys
from bisect import bisect_left
from urllib.parse import unquote

from ahocorasick_rs import AhoCorasick, Implementation

from wavetrail.record.masking.assignments import Span
from wavetrail.record.masking.entropy import is_random, is_unguessable

SHORTEST_SOUGHT = 6
_MOST_LOOSE = 8
_MOST_ENCODINGS = 3  # A URL may be a parameter of another.
_NEVER_BY_CHANCE = 24
_PLAIN = re.compile(r"[\w.-]+", re.ASCII)
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) (.+)")
_COOKIE_VALUE = re.compile(r"""(?:(?:^|; ?)[\w.-]+=|["']: ?\\*["'])([^;\s"'\\=][^;\s"'\\]*)""")
_GLUED_BEFORE = re.compile(r"(?<=[A-Za-z0-9])(?<!\\[nrt])[A-Za-z0-9]")
_ENCODED = re.compile(r"(?i)%[0-7][\da-f]|%[c-f][\da-f](?:%[89ab][\da-f]){1,3}")  # One character.
_GLUED_AFTER = re.compile(r"(?<=[A-Za-z0-9])[A-Za-z0-9]")


class Index:
    """A growing set of secrets. One thread at a time may add to it, while any number search it.

    An Aho-Corasick automaton cannot be added to. So new secrets are searched for one by one until there are a few, and
    automata of like size are merged as in a binary counter. Each secret is thus built in O(log n) times in all.
    """

    def __init__(self) -> None:
        self.spellings: dict[str, None] = {}
        """Every form in which the secrets are sought, in the order in which they were added."""
        self.shortest = sys.maxsize
        """The length of the shortest spelling. Shorter text needs no search."""
        self.alone: set[str] = set()
        """The spellings that count only as a whole text, since they could stand inside one by chance."""
        self._parts: tuple[tuple[str, ...], tuple[tuple[list[str], AhoCorasick], ...]] = (), ()

    def add(self, secret: str, *, always: bool = False, alone: bool = False) -> None:
        """Seek `secret` if it is unguessable, or with `always` if it is not very short. Likewise its parts.

        Failing that, with `alone`, seek the texts that consist of nothing else.
        """
        if secret in self.spellings:
            return
        if len(secret) >= SHORTEST_SOUGHT and (always or is_unguessable(secret)):
            for spelling in _spellings(secret):
                self._add(spelling)
        elif alone:
            self.alone.add(secret)
            self._add(secret)
        if scheme := _SCHEME.fullmatch(secret):
            self.add(scheme[1].rpartition(" ")[2])
        elif "=" in secret or secret.startswith("{"):
            for part in filter(is_random, _COOKIE_VALUE.findall(secret)):
                self._add(part)

    def _add(self, spelling: str) -> None:
        if spelling in self.spellings:
            return
        self.spellings[spelling] = None
        self.shortest = min(self.shortest, len(spelling))
        loose, automata = self._parts
        loose = (*loose, spelling)
        if len(loose) > _MOST_LOOSE:
            merged, loose = [*loose], ()
            while automata and len(automata[-1][0]) <= len(merged):
                merged, automata = automata[-1][0] + merged, automata[:-1]
            built = AhoCorasick(map(_utf8, merged), store_patterns=False, implementation=Implementation.ContiguousNFA)
            automata = (*automata, (merged, built))
        self._parts = loose, automata

    def find(self, text: str, *, whole: bool = True, encodings: int = _MOST_ENCODINGS) -> list[Span]:
        """Where the secrets stand in `text`. With `whole`, only where they are not part of a longer word or number."""
        loose, automata = self._parts
        found = []
        for secret in loose:
            at = text.find(secret)
            while at >= 0:
                found.append((at, at + len(secret)))
                at = text.find(secret, at + len(secret))
        for secrets, automaton in automata:
            for which, start, end in automaton.find_matches_as_indexes(_utf8(text), True):
                if text.startswith(secrets[which], start):
                    found.append((start, end))
        if found and whole:
            found = [
                (a, b) for a, b in found if (b - a == len(text) if text[a:b] in self.alone else _is_whole(text, a, b))
            ]
        if "%" in text and encodings and (decoded := _ENCODED.sub(_decoded, text)) != text:
            found += _before_decoding(text, self.find(decoded, whole=whole, encodings=encodings - 1))
        return found


def _decoded(escape: re.Match[str]) -> str:
    return unquote(escape[0])[0]


def _before_decoding(text: str, spans: list[Span]) -> list[Span]:
    """The places in the percent-encoded `text` of some spans of its decoded form."""
    places, saved = [], [0]
    for escape in _ENCODED.finditer(text) if spans else ():
        places.append(escape.start() - saved[-1])
        saved.append(saved[-1] + len(escape[0]) - 1)
    return [(a + saved[bisect_left(places, a)], b + saved[bisect_left(places, b)]) for a, b in spans]


def _is_whole(text: str, start: int, end: int) -> bool:
    """Whether a match is a whole token. A long generated key also counts inside other text, as in `/bot<token>`."""
    if not (_GLUED_BEFORE.match(text, start) or _GLUED_AFTER.match(text, end)):
        return True
    return end - start >= _NEVER_BY_CHANCE and is_random(text[start:end])


def _utf8(text: str) -> str:
    """`text` with a question mark for each lone surrogate, which the automaton cannot take."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _spellings(secret: str) -> list[str]:
    """A secret as it is, and as it stands in a repr, in JSON and in a form once its percent signs are decoded."""
    if _PLAIN.fullmatch(secret):
        return [secret]
    escaped = [repr(secret)[1:-1], json.dumps(secret)[1:-1], secret.replace(" ", "+")]
    return [secret, *escaped, *filter(is_unguessable, [unquote(secret)])]
