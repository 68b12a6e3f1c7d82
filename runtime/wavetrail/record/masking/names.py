"""What a name says about the value under it: a field, a dict key, a header, a flag, or the first item of a pair."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Any, Final, TypeAlias

from wavetrail.record.masking.entropy import is_credential, is_path, is_random


class Secrecy(IntEnum):
    """How sure a name makes it that the value under it is a secret. The less sure, the more the value decides."""

    NONE = 0
    PAIR = 1
    """An item in a list of pairs, so its own first item may be a name."""
    WEAK = 2
    """`key`, `signature`: secret if it looks generated."""
    MAYBE = 3
    """`token`: secret if it looks like a credential, and not like a word of model output."""
    LOGIN = 4
    """`auth`: as MAYBE, and also the second item of a pair, or `user:password`."""
    COOKIE = 5
    """`cookies`: as MAYBE, and also `name=value`, or the values of a dict."""
    LIKELY = 6
    """`pwd`, `pass`: secret unless it is a path, a verdict or a sentence."""
    SURE = 7
    ALL = 8
    """The user has named it, so every number and date is masked as well as text."""


Judge: TypeAlias = Callable[[str], Secrecy]

STEMS: Final = ("pass", "pw", "secret", "cred", "auth", "key", "token", "cookie", "jwt", "sig", "appid", "sessi")
"""Every telling name holds one of these, so text without them needs no closer look."""

NAMING_ITEMS: Final = frozenset({str, bytes, tuple, list})
"""A sequence can have a name among its items only if its first item is of one of these types."""

VALUE_KEYS: Final = frozenset({"value", "Value", "ParameterValue"})
_NAME_KEYS = ("name", "Name", "key", "Key", "header", "field", "ParameterKey")

_ACCOUNTS = (
    "db|database|sql|mysql|pg|postgres|redis|mongo|smtp|e?mail|imap|ftp|ssh|ldap|proxy|user|admin|root|auth|login"
)
# The first pattern that matches the end of a name decides. Names are compared as lower_case_words.
_NAMES: Final = tuple(
    (re.compile(rf"(?:^|_)(?:{pattern})$"), level)
    for pattern, level in (
        (r"^(has|is|needs?|requires?|num)_\w+", Secrecy.NONE),
        (
            r"(next|prev|previous|page|paging|pagination|continuation|continue|cursor|scroll|sync|delta|resume|start"
            r"|starting|idempotency|stop|eos|bos|pad|unk|sep|first|last|after|before|skip|max|min)"
            r"_?token",
            Secrecy.NONE,
        ),
        (
            r"(sort|primary|foreign|partition|range|hash|row|cache|idempotency|dedupe?|lookup|object|s|file|public"
            r"|routing|evaluated|start|next)_key",
            Secrecy.NONE,
        ),
        (
            r"([a-z]*(password|passwd|passphrase|passcode|secret|api_?key)|credential|creds"
            r"|(secret|private|access|signing|encryption|subscription|master|account|auth|admin)_?key"
            r"|(api|access|refresh|auth|bearer|session|security|id|bot|private)_?token)s?"
            r"(_(value|string|plain|confirm|confirmation|base|pem|prod|production|staging|dev|test|live|old|new|backup))?"
            rf"|({_ACCOUNTS})_?(pass|pwd|pw)"
            r"|(^|proxy_|http_|x_|headers?_)authorization|auth(orization)?_header",
            Secrecy.SURE,
        ),
        (r"^pass|^pw|(?<!old_)pwd", Secrecy.LIKELY),
        (r"cookies?(_?jar)?", Secrecy.COOKIE),
        (r"auth", Secrecy.LOGIN),
        (r"token|jwt|(openai|anthropic|stripe|license|client|consumer|app|service)_key", Secrecy.MAYBE),
        (r"key|pass|sig|signature|^appid|^j?sessionid|(password|secret|api_?key)_(?!id|arn|name)[a-z]+", Secrecy.WEAK),
    )
)
# Among credentials, these describe the secret and are not it.
_DESCRIPTIVE = re.compile(
    r"(?:^|_)(region|user|username|login|email|name|host|hostname|port|database|url|uri|endpoint|domain|path|file"
    r"|type|kind|method|provider|profile|project|account|(project|account|tenant|client|user)_id|scopes?|role|version"
    r"|status|title|description|format|(min|max)_length|timeout|expir[a-z]+(_at|_in|_on)?|(created|updated)_at)$"
)
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_VERDICT = re.compile(
    r"(?i)(yes|no|true|false|ok|pass(ed)?|fail(ed)?|partial|n/a|first|second|final|\d{1,3}|[\d.]+%)\.?|.* .* .*"
)
_LOGIN = re.compile(r"[^\s:]+:[^\s/]\S*")
_PASSWORD = re.compile(r"(?i)(?:pass(?:word|wd|phrase)?|pwd)$")
_FIELD_NAME = re.compile(r"[a-z_]+|[A-Z][a-z]+")


def _words(name: str) -> str:
    return "_".join(_WORDS.findall(name[-64:])).lower()


@lru_cache(maxsize=8192)
def secrecy(name: str) -> Secrecy:
    """What the built-in rules make of `name`, in any case style."""
    words = _words(name)
    if name.isupper() and name.endswith("_PASS"):  # In a variable's name, it is short for password.
        words = "pass"
    if any(stem in words for stem in STEMS):
        for pattern, level in _NAMES:
            if pattern.search(words):
                return level
    return Secrecy.NONE


def is_secret(value: str, level: Secrecy) -> bool:
    """Whether all of `value` is a secret, given the secrecy of the name that it stands under."""
    if level >= Secrecy.SURE:
        return bool(value)
    if level is Secrecy.LIKELY:
        return bool(value) and not is_path(value) and not _VERDICT.fullmatch(value[:256])
    if (level is Secrecy.COOKIE and "=" in value) or (level is Secrecy.LOGIN and _LOGIN.fullmatch(value)):
        return True
    return is_credential(value) if level >= Secrecy.MAYBE else level is Secrecy.WEAK and is_random(value)


def is_secret_number(value: float, level: Secrecy) -> bool:
    """Whether a number is a secret. Under a built-in name that is a PIN of four digits or more, and not a count."""
    return level is Secrecy.ALL or (level >= Secrecy.LIKELY and type(value) is int and value >= 1000)


def of_entries(mapping: Mapping[Any, Any], above: Secrecy, judge: Judge) -> list[Secrecy]:
    """The secrecy of each value in `mapping`, which itself stands under a name of secrecy `above`."""
    inherited = Secrecy.SURE if above is Secrecy.COOKIE else Secrecy.NONE if above < Secrecy.MAYBE else above
    levels = []
    for key in mapping:
        name = _as_name(key)
        level = judge(name)
        if name in VALUE_KEYS:  # {"name": "DB_PASSWORD", "value": …}
            level = max(level, *(_of_label(mapping[each], judge) if each in mapping else level for each in _NAME_KEYS))
        if inherited is Secrecy.ALL or (inherited and not _DESCRIPTIVE.search(_words(name))):
            level = max(level, inherited)
        levels.append(level)
    return levels


def of_items(items: Sequence[Any], above: Secrecy, judge: Judge) -> list[Secrecy]:
    """The secrecy of each item in a sequence, where one item may name the next: a pair, or a command line."""
    if above is Secrecy.LOGIN and len(items) == 2 and isinstance(items[0], str | bytes):
        return [Secrecy.MAYBE, Secrecy.SURE]
    levels = [above if above > Secrecy.PAIR else Secrecy.NONE] * len(items)
    for at, item in enumerate(items):
        if type(item) is str:
            if "-" in item and item[0] == "-" and at + 1 < len(items) and not _as_name(items[at + 1]).startswith("--"):
                levels[at + 1] = max(levels[at + 1], _of_flag(item, judge))
        elif type(item) in (tuple, list) and len(item) == 2:
            levels[at] = max(levels[at], Secrecy.PAIR)
    if len(items) == 2 and (above is Secrecy.PAIR or not _are_two_names(items)):
        named = Secrecy.SURE if above is Secrecy.COOKIE else _of_label(items[0], judge)
        levels[1] = max(levels[1], named)
    return levels


def _are_two_names(pair: Sequence[Any]) -> bool:
    """Whether a lone pair lists two fields, as ["api_key", "query"] and ("password", "email") do.

    A key is never a plain word, but a password may be, so after one only a well-known field counts as a name.
    """
    second = _as_name(pair[1])
    if not _FIELD_NAME.fullmatch(second):
        return False
    return "_" in second or not _PASSWORD.search(_as_name(pair[0])[-16:]) or bool(_DESCRIPTIVE.search(second.lower()))


def _as_name(key: Any) -> str:
    return key if isinstance(key, str) else key.decode("latin-1") if isinstance(key, bytes) else ""


def _of_label(label: Any, judge: Judge) -> Secrecy:
    """The secrecy of a name that is given as a value. A sentence that ends in "password" is not a name."""
    name = _as_name(label)
    return judge(name) if len(name) <= 64 and " " not in name and "=" not in name else Secrecy.NONE


def _of_flag(flag: str, judge: Judge) -> Secrecy:
    if flag in ("-u", "--user"):
        return Secrecy.LOGIN
    return Secrecy.NONE if flag.startswith(("--no-", "--ask-")) else _of_label(flag, judge)
