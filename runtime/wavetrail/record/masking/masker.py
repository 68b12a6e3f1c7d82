"""Put numbered masks in the place of one run's secrets.

A secret is masked where it was recognised. If it is unguessable, it is also masked wherever else it turns up. Within
one run a secret always gets the same number, so a diff still shows that it changed.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Final

from wavetrail.record.masking import environment, names
from wavetrail.record.masking.assignments import Span
from wavetrail.record.masking.entropy import is_unguessable
from wavetrail.record.masking.index import Index
from wavetrail.record.masking.names import Judge, Secrecy
from wavetrail.record.masking.pieces import TextsInPieces
from wavetrail.record.masking.rules import compiled
from wavetrail.record.masking.text import SHORTEST_SHAPE, secrets_in
from wavetrail.record.scalars import is_json_key
from wavetrail.state.values import Kind, attributes, kind_of

MASK: Final = re.compile(r"\[masked:\d+\]")
# A record may come from anywhere, so a very long number is not believed.
_NUMBERED = re.compile(rb"\[masked:(\d{1,9})\]")

_DEPTH = 3
_MOST_PLAIN_KEYS = 4096


def mask_numbers(json: bytes) -> set[int]:
    """The numbers of the masks in some JSON."""
    return {*map(int, _NUMBERED.findall(json))}


class Masker:
    """The secrets of one run. Steps on several threads share it."""

    def __init__(self, rules: tuple[Any, ...] = ()) -> None:
        """`rules` are the user's own, from `mask=`."""
        self._rules = compiled(rules) if rules else None
        self.has_rules = bool(rules)
        self.secrecy: Judge = self._rules.secrecy if self._rules else names.secrecy
        self.masks: dict[str, str] = {}
        """The mask of each secret that has been masked."""
        self.secrets: dict[str, str] = {}
        """The secret behind each mask."""
        self.version = 0
        """Goes up whenever there is a new secret to seek. What was masked at an earlier version may still hold it."""
        self.renamed_keys = False
        """Set when a patch has a path that the journal's earlier entries lack until they are masked again."""
        self.plain_keys: set[str] = set()
        """Keys that are known to be written as they are, and to say nothing of the values under them."""
        self.in_pieces = TextsInPieces(partial(_unmasked, self.secrets))
        self.numbers: set[float] = set()
        """The numbers that are secrets under any name."""
        self._count = 0
        self._lock = threading.Lock()
        self._own = Index()
        self._environment = environment.secrets(self.secrecy)
        self._indexes: tuple[Index, ...] = (self._environment,) if self._environment.spellings else ()

    # Learning secrets

    def learn(self, secret: str, level: Secrecy = Secrecy.SURE) -> str:
        """Take `secret` for one, and give its mask."""
        self.seek([secret], always=level is Secrecy.ALL)
        return self._mask(secret)

    def seek(self, secrets: Iterable[str], *, always: bool = False, alone: bool = False) -> None:
        """Seek `secrets`, as `Index.add` says. Each is numbered when it turns up."""
        for secret in secrets:
            if secret not in self._own.spellings and not MASK.fullmatch(secret):
                with self._lock:
                    known = len(self._own.spellings)
                    self._own.add(secret, always=always, alone=alone)
                    if len(self._own.spellings) > known:
                        for part in self.in_pieces.parts_of(secret):
                            self._own.add(part, always=True)
                        self._search_in([self._own])

    def learn_answer(self, answer: Any, level: Secrecy) -> None:
        """Learn a person's answer to a question of secrecy `level`.

        A node may put it under any name, so even a guessable one is masked wherever a value equals it.
        """
        if type(answer) is int and names.is_secret_number(answer, level):
            self.numbers.add(answer)
            answer = str(answer)
        elif not isinstance(answer, str):
            return self.learn_from(answer, level=level)
        elif not names.is_secret(answer, level) or (level > Secrecy.CODE and names.is_verdict(answer)):
            return None
        return self.seek({answer, answer.strip()} - {""}, always=level is Secrecy.ALL, alone=True)

    def inherit(self, secrets: Iterable[str]) -> None:
        """Seek a stored run's secrets. It is not known which of them the user's rules named, so with rules, all."""
        self.seek(secrets, always=self._rules is not None)

    def share(self, *others: Masker) -> None:
        """Seek the secrets that `others` know too, without copying them."""
        with self._lock:
            self._search_in(index for other in others for index in other._indexes)

    def _search_in(self, indexes: Iterable[Index]) -> None:
        self._indexes = (*dict.fromkeys([*self._indexes, *indexes]),)
        self.plain_keys = set()
        self.version += 1

    def learn_environment(self) -> None:
        """Take in the variables that have been set since the run began, as by a node that loads a .env file."""
        if (latest := environment.secrets(self.secrecy)) is not self._environment:
            known, self._environment = self._environment, latest
            self.seek(latest.spellings.keys() - known.spellings.keys(), always=True)

    def learn_from(self, holder: Any, depth: int = _DEPTH, level: Secrecy = Secrecy.NONE) -> None:
        """Learn the secrets that a run's context or a client holds. Nothing of `holder` is recorded."""
        with suppress(Exception):  # An object whose own code fails when it is looked at.
            if isinstance(holder, str):
                if names.is_secret(holder, level):
                    self.seek([holder], always=level is Secrecy.ALL)
                elif len(holder) < 2048:  # Long enough for a URL. A context may also hold whole documents.
                    self.seek(holder[start:end] for start, end in secrets_in(holder))
            elif hasattr(type(holder), "get_secret_value"):
                secret = holder.get_secret_value()
                self.seek([secret.decode() if isinstance(secret, bytes) else str(secret)])
            elif type(holder) is tuple and depth == _DEPTH and not level:  # Several contexts.
                for item in holder:
                    self.learn_from(item, depth - (type(item) is tuple))
            elif type(holder) in (list, tuple):
                if depth and (level or len(holder) <= 32):
                    for item, own in zip(holder, self.of_items(holder, level), strict=True):
                        self.learn_from(item, depth - 1, own)
            elif depth and not isinstance(holder, type):
                named = _named(holder)
                levels = self.of_entries(named, level if type(holder) is dict else Secrecy.NONE)
                for value, own in zip(named.values(), levels, strict=True):
                    self.learn_from(value, depth - 1, own)

    def recall(self, secrets: Mapping[str, str], count: int) -> None:
        """Go on from a record that has `count` masks, of which these are known. Nothing must have been masked yet."""
        self.secrets |= secrets
        self._count = count
        self.masks = {secret: mask for mask, secret in secrets.items()}
        self.inherit(self.masks)

    # What names say

    def of_entries(self, mapping: Mapping[Any, Any], above: Secrecy) -> list[Secrecy]:
        """The secrecy of each value in a mapping that stands under a name of secrecy `above`."""
        return names.of_entries(mapping, above, self.secrecy)

    def of_items(self, items: Sequence[Any], above: Secrecy) -> list[Secrecy]:
        """The secrecy of each item in a sequence that stands under a name of secrecy `above`."""
        return names.of_items(items, above, self.secrecy)

    # Masking

    def number(self, value: float, level: Secrecy) -> str | None:
        """The mask for a number under a name of secrecy `level`, or None if it is no secret."""
        return self.learn(repr(value), level) if value in self.numbers or names.is_secret_number(value, level) else None

    def text(self, text: str, level: Secrecy = Secrecy.NONE) -> str:
        """`text` with its secrets masked. `level` is the secrecy of the name that it stands under."""
        if level and names.is_secret(text, level):
            return self.learn(text, level)
        may_name = len(text) >= SHORTEST_SHAPE or self._rules or " " in text or ":" in text or "=" in text
        found = self._recognise(text) if may_name else []
        for index in self._indexes:  # As `known_in`, without its call, since every recorded text passes here.
            if len(text) >= index.shortest:
                found += index.find(text)
        return self._replace(text, found) if found else text

    def key(self, key: str) -> str:
        """A dict's key with its secrets masked. A secret that is an ordinary word never renames a field."""
        plain = self.plain_keys  # Taken first, so that the answer is dropped if another thread adds a secret meanwhile.
        if key in plain:
            return key
        if found := self._recognise(key) + self._known_in_key(key):
            return self._replace(key, found)
        if len(plain) < _MOST_PLAIN_KEYS and is_json_key(key) and not self.secrecy(key) and key not in names.VALUE_KEYS:
            plain.add(key)
        return key

    def field(self, name: str) -> str:
        """Like `key`, for a name that may have been masked already."""
        return name if MASK.search(name) else self.key(name)

    def again(self, value: Any) -> Any:
        """Mask, in JSON that was masked earlier, the secrets that have become known since."""
        if isinstance(value, str):
            parts = self.in_pieces.parts_in(value) if self.in_pieces.edges else []
            return self._replace_again(value, self.known_in(value) + parts)
        if isinstance(value, list):
            return [self.again(item) for item in value]
        if isinstance(value, dict):
            labels = ("$type", "$class", "$factory", "$dtype") if "$type" in value else ()
            return {self.key_again(key): item if key in labels else self.again(item) for key, item in value.items()}
        return value

    def key_again(self, key: str) -> str:
        """Like `again`, for a dict's key."""
        return self._replace_again(key, self._known_in_key(key))

    def known_in(self, text: str, *, whole: bool = True) -> list[Span]:
        """Where the secrets that are sought stand in `text`. With `whole`, only as whole tokens."""
        found: list[Span] = []
        for index in self._indexes:
            if len(text) >= index.shortest:
                found += index.find(text, whole=whole)
        return found

    def _known_in_key(self, key: str) -> list[Span]:
        found = self.known_in(key)
        return found and [(a, b) for a, b in found if not key[a:b].isalpha() or is_unguessable(key[a:b])]

    def _recognise(self, text: str) -> list[Span]:
        """Where the rules see secrets in `text`. Those secrets are sought from now on."""
        found = secrets_in(text)
        if found:
            self.seek(text[start:end] for start, end in found)
        for (start, end), is_sought in self._rules.find(text) if self._rules else ():
            if start < end:
                found.append((start, end))
                self.seek([text[start:end]] if is_sought else (), always=True)
        return found

    def _replace_again(self, text: str, found: list[Span]) -> str:
        if found and "[masked:" in text:
            inside = {at for mask in MASK.finditer(text) for at in range(*mask.span())}
            found = [span for span in found if inside.isdisjoint(range(*span))]
        return self._replace(text, found) if found else text

    def _replace(self, text: str, found: list[Span]) -> str:
        """`text` with a mask for each span. Spans that overlap share one, so that no part of either is left."""
        merged: list[list[int]] = []
        for start, end in sorted(found):
            if merged and start < merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        parts: list[str] = []
        done = 0
        for start, end in merged:
            parts += text[done:start], self._mask(text[start:end])
            done = end
        return "".join(parts) + text[done:]

    def _mask(self, secret: str) -> str:
        if secret not in self.masks:
            with self._lock:
                if secret not in self.masks:
                    self._count += 1
                    self.secrets[mask := f"[masked:{self._count}]"] = secret
                    self.masks[secret] = mask
        return self.masks[secret]


class Unnumbered(Masker):
    """For text that belongs to no one run, where a number would pass for that of some run's secret."""

    def _mask(self, secret: str) -> str:
        return "[masked]"


def _unmasked(secrets: Mapping[str, str], text: str) -> str:
    return MASK.sub(lambda mask: secrets.get(mask[0], mask[0]), text)


def _named(holder: Any) -> dict[Any, Any]:
    """What `holder` has under names: its entries, fields or attributes."""
    if isinstance(holder, Mapping):
        return dict(holder)
    if isinstance(holder, tuple):
        return dict(zip(getattr(holder, "_fields", ()), holder, strict=False))
    declared = attributes(holder) if kind_of(type(holder)) is Kind.OBJECT else {}
    return {**getattr(holder, "__dict__", {}), **declared}
