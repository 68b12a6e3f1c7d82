"""Find secrets, and put numbered masks in their place.

A secret is known by the name that it stands under, or by its shape. Once known, it is masked wherever else
it turns up. Within one run a secret always gets the same number, so a diff still shows that it changed.
"""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from typing import Any, Final

from wavetrail.record.values import Kind, attributes, kind_of

MASK: Final = re.compile(r"\[masked:\d+\]")

# A shorter secret is masked only under its name: looking for it elsewhere would garble ordinary text.
_SHORTEST_SOUGHT = 6
_SHORTEST_SHAPE = 10
# A shorter secret that is made of words, such as "postgres", is left in keys: it must not rename a field.
_SHORTEST_PHRASE = 16


class Secrecy(IntEnum):
    """What a name says about the strings under it."""

    NONE = 0
    MAYBE = 1
    """`token` is as likely to hold a word of model output as a credential, so the value decides."""
    SURE = 2


_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SURE_NAME = re.compile(
    r"(^|_)(\w*password|passwd|passphrase|secret|authorization|credential|(db|smtp|user)_(pass|pwd)"
    r"|(api|secret|private|access|signing|encryption|subscription|master|account|auth|admin)_?key"
    r"|(api|access|refresh|auth|bearer|session|security|id|bot)_?token)s?$"
)
_MAYBE_NAME = re.compile(r"(^|_)(token|cookie|jwt|auth|(openai|anthropic|stripe|license|client|app)_key)$")
_CREDENTIAL = re.compile(r"(?=.*[\d_=-]|\w{20})[\w.~+/=:-]{8,}(; .*)?", re.ASCII)
# What makes the text after an `=` a secret. In a query or a variable, the name is enough. Elsewhere the value
# must have a digit, since `api_key=api_key` is code. Looking back from the `=` is what keeps the search quick.
_AFTER_SECRET_NAME = "|".join(
    rf"(?<=(?i:{name})=)(?:(?<=[?&;](?i:{name})=)|(?<=[A-Z]_(?i:{name})=)|(?=[\w-]{{0,64}}\d))"
    for name in ("apikey", "api_key", "access_token", "password", "secret")
)

# Each pattern's group is the secret. It runs only on text that holds its hint, since a substring test is
# many times quicker than a search.
_SHAPES: Final = tuple(
    (hint, re.compile(pattern, re.ASCII))
    for hint, pattern in {
        "sk-": r"\b(sk-(?=[\w-]{0,64}[\dA-Z]|\w{20})[\w-]{16,})",
        "k_": r"\b((?:gsk_|[sr]k_live_|[sr]k_test_)[A-Za-z0-9]{16,})",
        "_": r"\b(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|hf_[A-Za-z0-9]{30,}|lsv2_\w{30,})",
        "xox": r"\b(xox[abeprs]-[\w-]{10,})",
        "IA": r"\b(A[KS]IA[A-Z0-9]{16})\b",
        "AIza": r"\b(AIza[\w-]{35})",
        "eyJ": r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})",
        "Bearer ": r"\bBearer ((?=[A-Za-z]*[\d_.-]\w)[\w.~+/-]{12,}=*)",
        "PRIVATE KEY": r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*KEY-----|\Z))",
        "@": r"://[^\s/:@]*:([^\s/?#\"']+)@",
        "=": rf"=(?:{_AFTER_SECRET_NAME})([\w.~%+/-]{{6,}})",
        # Text that only looks like a mask gets one too, so that every mask in a record is a real one.
        "[masked:": r"(\[masked:\d+\])",
    }.items()
)


@lru_cache(maxsize=8192)
def secrecy(name: str) -> Secrecy:
    words = "_".join(_WORDS.findall(name[-64:])).lower()
    if _SURE_NAME.search(words):
        return Secrecy.SURE
    return Secrecy.MAYBE if _MAYBE_NAME.search(words) else Secrecy.NONE


def _shaped(text: str) -> list[str]:
    found: list[str] = []
    for hint, shape in _SHAPES:
        if hint in text:
            found += shape.findall(text)
    return found


def _named(holder: Any) -> Mapping[Any, Any]:
    if isinstance(holder, Mapping):
        return holder
    if isinstance(holder, tuple):
        return dict(zip(getattr(holder, "_fields", ()), holder, strict=False))
    declared = attributes(holder) if kind_of(type(holder)) is Kind.OBJECT else {}
    return {**getattr(holder, "__dict__", {}), **declared}


class Masker:
    """The secrets of one run. Steps on several threads share it."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}
        self._lock = threading.Lock()
        self.sought: tuple[str, ...] = ()
        """The secrets that are looked for in all text. It is replaced whenever one is added."""
        self._sought_in_keys: tuple[str, ...] = ()
        self._shortest_key = _SHORTEST_PHRASE

    def learn(self, secret: str) -> str:
        """Take `secret` for one, and give its mask."""
        if secret not in self._masks:
            with self._lock:
                self._masks.setdefault(secret, f"[masked:{len(self._masks) + 1}]")
                if len(secret) >= _SHORTEST_SOUGHT and not MASK.fullmatch(secret):
                    if len(secret) >= _SHORTEST_PHRASE or not secret.replace("_", "").isalpha():
                        self._sought_in_keys = (*self._sought_in_keys, secret)
                        self._shortest_key = min(self._shortest_key, len(secret))
                    self.sought = (*self.sought, secret)
            scheme, _, credential = secret.partition(" ")
            if credential and scheme.lower() in ("bearer", "basic", "token"):
                self.learn(credential)
        return self._masks[secret]

    def secrets(self) -> dict[str, str]:
        """By their masks."""
        return {mask: secret for secret, mask in self._masks.copy().items()}

    def recall(self, secrets: Mapping[str, str], count: int) -> None:
        """Go on from a record that has `count` masks, of which these are known. Nothing must have been learnt yet."""
        known = {secret: mask for mask, secret in secrets.items()}
        for secret in known:
            self.learn(secret)
        self._masks = known | {f"\0{number}": "" for number in range(count - len(known))}

    def learn_from(self, holder: Any, depth: int = 3, level: Secrecy = Secrecy.NONE) -> None:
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
            elif depth and not isinstance(holder, type):
                inherited = level if type(holder) is dict else Secrecy.NONE
                for name, value in list(_named(holder).items()):
                    own = secrecy(name) if isinstance(name, str) else Secrecy.NONE
                    self.learn_from(value, depth - 1, inherited or own)

    def text(self, text: str, level: Secrecy = Secrecy.NONE) -> str:
        """`text` with its secrets masked. `level` is the secrecy of the name that it stands under."""
        if level and text and (level is Secrecy.SURE or _CREDENTIAL.fullmatch(text)):
            return self.learn(text)
        found = [secret for secret in self.sought if secret in text] if self.sought else []
        if len(text) >= _SHORTEST_SHAPE:
            found += _shaped(text)
        return self._replace(text, found) if found else text

    def key(self, key: str) -> str:
        """A dict's key with its secrets masked, but for those that are ordinary words."""
        if len(key) < self._shortest_key:
            return key
        found = [secret for secret in self._sought_in_keys if secret in key] + _shaped(key)
        return self._replace(key, found) if found else key

    def error_text(self, text: str) -> str:
        """Errors quote keys that never were in the state, so the environment's are looked for too."""
        self.learn_from(os.environ)
        return self.text(text)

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

    def _replace(self, text: str, secrets: list[str], *, keep_masks: bool = False) -> str:
        # A short password found in a URL is masked there, and not in every word that contains it.
        choices = [
            re.escape(secret) if len(secret) >= _SHORTEST_SOUGHT else f"(?<=:){re.escape(secret)}(?=@)"
            for secret in sorted(set(secrets), key=len, reverse=True)
        ]
        kept = MASK.pattern if keep_masks else "(?!)"
        return re.sub(f"({kept})|{'|'.join(choices)}", lambda hit: hit[1] or self.learn(hit[0]), text)
