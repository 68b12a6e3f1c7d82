"""Put numbered masks in the place of secrets.

Once `record.recognising` has told a secret, it is masked wherever else it turns up, also as an error or a URL would
escape it. Within one run a secret always gets the same number, so a diff still shows that it changed.
"""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, Final
from urllib.parse import quote, quote_plus

from wavetrail.record.recognising import CREDENTIAL, SHORTEST_SHAPE, Rules, Secrecy, compiled, secrecy, shaped
from wavetrail.record.scalars import is_json_key
from wavetrail.record.values import Kind, attributes, kind_of

MASK: Final = re.compile(r"\[masked:\d+\]")
# A record may come from anywhere, and `Masker.recall` takes memory for each number, so a long one is not believed.
_NUMBERED = re.compile(rb"\[masked:(\d{1,5})\]")

# A shorter secret is masked only under its name: looking for it elsewhere would garble ordinary text.
_SHORTEST_SOUGHT = 6
# A shorter secret that is made of words, such as "postgres", is left in keys: it must not rename a field.
_SHORTEST_PHRASE = 16
_DEPTH = 3
_MOST_PLAIN_KEYS = 4096


def mask_numbers(json: bytes) -> set[int]:
    """The numbers of the masks in some JSON."""
    return {*map(int, _NUMBERED.findall(json))}


def _named(holder: Any) -> Mapping[Any, Any]:
    if isinstance(holder, Mapping):
        return holder
    if isinstance(holder, tuple):
        return dict(zip(getattr(holder, "_fields", ()), holder, strict=False))
    declared = attributes(holder) if kind_of(type(holder)) is Kind.OBJECT else {}
    return {**getattr(holder, "__dict__", {}), **declared}


def _spellings(secret: str) -> list[str]:
    """As it is, and as it stands in a repr, in JSON and in a URL."""
    in_url = secret.encode(errors="replace")
    escaped = repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(in_url), quote(in_url, safe=""), quote_plus(in_url)
    return [*dict.fromkeys([secret, *escaped])]


class Masker:
    """The secrets of one run. Steps on several threads share it."""

    def __init__(self, rules: tuple[Any, ...] = ()) -> None:
        """`rules` are the user's own, from `mask=`."""
        self._rules = compiled(rules) if rules else None
        self.secrecy = self._rules.secrecy if self._rules else secrecy
        self.masks: dict[str, str] = {}
        """By their secrets."""
        self._seen: set[str] = set()
        self._lock = threading.Lock()
        self.sought: tuple[str, ...] = ()
        """The secrets that are looked for in all text. It is replaced whenever one is added."""
        self._sought_in_keys: tuple[str, ...] = ()
        self._shortest_key = _SHORTEST_PHRASE
        self.plain_keys: set[str] = set()
        """Keys that are known to be written as they are, and to say nothing of the values under them."""

    def learn(self, secret: str) -> str:
        """Take `secret` for one, and give its mask."""
        if secret not in self._seen:
            self.inherit([secret])
        return self._mask(secret)

    def inherit(self, secrets: Iterable[str]) -> None:
        """Look for these from now on. Each gets its number when it first turns up."""
        for secret in secrets:
            with self._lock:
                if secret in self._seen:
                    continue
                if len(secret) >= _SHORTEST_SOUGHT and not MASK.fullmatch(secret):
                    new = [each for each in _spellings(secret) if each not in self._seen]
                    if len(secret) >= _SHORTEST_PHRASE or not secret.replace("_", "").isalpha():
                        self._sought_in_keys = (*self._sought_in_keys, *new)
                        self._shortest_key = min(self._shortest_key, len(secret))
                        self.plain_keys = set()
                    self.sought = (*self.sought, *new)
                    self._seen.update(new)
                self._seen.add(secret)
            scheme, _, credential = secret.partition(" ")
            if credential and scheme.lower() in ("bearer", "basic", "token"):
                self.inherit([credential])

    def _mask(self, secret: str) -> str:
        if secret not in self.masks:
            with self._lock:
                self.masks.setdefault(secret, f"[masked:{len(self.masks) + 1}]")
        return self.masks[secret]

    def secrets(self) -> dict[str, str]:
        """By their masks."""
        return {mask: secret for secret, mask in self.masks.copy().items()}

    def recall(self, secrets: Mapping[str, str], count: int) -> None:
        """Go on from a record that has `count` masks, of which these are known. Nothing must have been masked yet."""
        known = {secret: mask for mask, secret in secrets.items()}
        self.inherit(known)
        self.masks = known | {f"\0{number}": "" for number in range(count - len(known))}

    def learn_from(self, holder: Any, depth: int = _DEPTH, level: Secrecy = Secrecy.NONE) -> None:
        """Learn the secrets that a run's context, a client or the environment holds under telling names."""
        with suppress(Exception):  # An object whose own code fails when it is looked at.
            if isinstance(holder, str):
                if level:
                    self.text(holder, level)
            elif hasattr(type(holder), "get_secret_value"):
                secret = holder.get_secret_value()
                self.learn(secret.decode() if isinstance(secret, bytes) else str(secret))
            elif level and type(holder) in (list, tuple):
                for item in holder if depth else ():
                    self.learn_from(item, depth - 1, level)
            elif type(holder) is tuple and depth == _DEPTH:  # Several contexts.
                for item in holder:
                    self.learn_from(item, depth - (type(item) is tuple))
            elif depth and not isinstance(holder, type):
                inherited = level if type(holder) is dict else Secrecy.NONE
                for name, value in list(_named(holder).items()):
                    own = self.secrecy(name) if isinstance(name, str) else Secrecy.NONE
                    self.learn_from(value, depth - 1, max(inherited, own))

    def learn_environment(self) -> None:
        """Errors quote keys that never were in the state."""
        self.learn_from(os.environ)

    def text(self, text: str, level: Secrecy = Secrecy.NONE) -> str:
        """`text` with its secrets masked. `level` is the secrecy of the name that it stands under."""
        if level and text and (level is not Secrecy.MAYBE or CREDENTIAL.fullmatch(text)):
            return self.learn(text)
        found = [secret for secret in self.sought if secret in text] if self.sought else []
        if len(text) >= SHORTEST_SHAPE:
            found += shaped(text)
        if self._rules:
            return self._by_rules(self._rules, text, found)
        return self._replace(text, found) if found else text

    def key(self, key: str) -> str:
        """A dict's key with its secrets masked, but for those that are ordinary words."""
        plain = self.plain_keys  # Taken first, so that the answer is dropped if another thread adds a secret meanwhile.
        if key in plain:
            return key
        found = []
        if len(key) >= self._shortest_key:
            found = [secret for secret in self._sought_in_keys if secret in key] + shaped(key)
        masked = self._by_rules(self._rules, key, found) if self._rules else self._replace(key, found) if found else key
        if masked == key and len(plain) < _MOST_PLAIN_KEYS and is_json_key(key) and not self.secrecy(key):
            plain.add(key)
        return masked

    def field(self, name: str) -> str:
        """Like `key`, for a name that may have been masked already."""
        return name if MASK.search(name) else self.key(name)

    def _by_rules(self, rules: Rules, text: str, found: list[str]) -> str:
        own = rules.find(text)
        self.inherit(secret for secret, sought in own.items() if sought)
        return self._replace(text, found, own) if found or own else text

    def again(self, value: Any) -> Any:
        """Mask, in JSON that was masked earlier, the secrets that have become known since."""
        if isinstance(value, str):
            return self._again(value, self.sought)
        if isinstance(value, list):
            return [self.again(item) for item in value]
        if isinstance(value, dict):
            labels = ("$type", "$class", "$factory", "$dtype") if "$type" in value else ()
            return {self.key_again(key): item if key in labels else self.again(item) for key, item in value.items()}
        return value

    def key_again(self, key: str) -> str:
        return key if len(key) < self._shortest_key else self._again(key, self._sought_in_keys)

    def _again(self, text: str, sought: tuple[str, ...]) -> str:
        found = [secret for secret in sought if secret in text]
        return self._replace(text, found, keep_masks=True) if found else text

    def _replace(self, text: str, secrets: list[str], own: Collection[str] = (), *, keep_masks: bool = False) -> str:
        """`own` are those that the user's rules found."""
        self.inherit(secrets)
        if text in own:  # Spares compiling a pattern for each of them.
            return self._mask(text)
        # A short password found in a URL is masked there, and not in every word that contains it.
        choices = [
            re.escape(secret) if len(secret) >= _SHORTEST_SOUGHT or secret in own else f"(?<=:){re.escape(secret)}(?=@)"
            for secret in sorted({*secrets, *own}, key=len, reverse=True)
        ]
        kept = MASK.pattern if keep_masks else "(?!)"
        return re.sub(f"({kept})|{'|'.join(choices)}", lambda hit: hit[1] or self._mask(hit[0]), text)


class Unnumbered(Masker):
    """For text that belongs to no one run, where a number would pass for that of some run's secret."""

    def _mask(self, secret: str) -> str:
        return "[masked]"
