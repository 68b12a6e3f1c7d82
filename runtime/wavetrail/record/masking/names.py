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
    CODE = 2
    """`pin`, `otp`, `cvv`: secret if it is a short code, and not a flag, a version or a place on a map."""
    KEY = 3
    """A bare `key`: secret if it looks generated and is no UUID, which names a record."""
    WEAK = 4
    """`weather_key`, `signature`: secret if it looks generated."""
    MAYBE = 5
    """`token`: secret if it looks like a credential, and not like a word of model output."""
    LOGIN = 6
    """`auth`: as MAYBE, and also the second item of a pair, or `user:password`."""
    COOKIE = 7
    """`cookies`: as MAYBE, and also `name=value`, or the values of a dict."""
    LIKELY = 8
    """`pwd`, `pass`: secret unless it is a path, a verdict or a sentence."""
    CREDENTIALS = 9
    """Secret unless it is a person's qualification, such as `PhD`, or a mode of JavaScript's `fetch`."""
    SURE = 10
    ALL = 11
    """The user has named it, so every number and date is masked as well as text."""


Judge: TypeAlias = Callable[[str], Secrecy]

STEMS: Final = (
    *("pass", "pw", "secret", "cred", "auth", "key", "token", "cookie", "jwt", "sig", "appid", "sessi", "cvv", "cvc"),
    # These count only at a word's end, since they are inside so many others, such as "shipping" and "footprint".
    *(stem + end for stem in ("pin", "otp", "_code") for end in " :=_\"'\\>*`|"),
)
"""Every telling name holds one of these, so text without them needs no closer look."""

CODE: Final = re.compile(r"(?:\d{3}[ -]\d{3}|\d{3,10}|(?=[A-Z]{0,9}\d)[A-Z\d]{6,10})(?![\w%-]|[.,:/]\d)")
"""A PIN, a one-time password or a card's security code."""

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
            r"([a-z]*(password|passwd|passphrase|passcode|secret|api_?key)|creds"
            r"|(secret|private|access|signing|encryption|subscription|master|account|auth|admin)_?key"
            r"|(api|access|refresh|auth|bearer|session|security|id|bot|private)_?token)s?"
            r"(_(value|string|plain|confirm|confirmation|base|pem|prod|production|staging|dev|test|live|old|new|backup))?"
            rf"|({_ACCOUNTS})_?(pass|pwd|pw)"
            r"|(^|proxy_|http_|x_|headers?_)authorization|auth(orization)?_header",
            Secrecy.SURE,
        ),
        (r"credentials?(_(value|string|base|prod|production|staging|dev|test|old|new))?", Secrecy.CREDENTIALS),
        (r"(map|location|drop|gpio|led|input|output|version|commit)_pin", Secrecy.NONE),
        (r"(pin|[th]?otp|cvv|cvc)(_code|_number)?|(m?fa|verification|security|one_time)_code", Secrecy.CODE),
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
_STEM = re.compile("|".join(map(re.escape, STEMS)))
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_VERDICT = re.compile(
    r"(?i)(yes|no|true|false|ok|pass(ed)?|fail(ed)?|partial|n/a|first|second|final|\d{1,3}|[\d.]+%"
    r"|[yn]|approved?|reject(ed)?|skip|cancel)\.?"
)
_LOGIN = re.compile(r"[^\s:]+:[^\s/]\S*")
_PASSWORD = re.compile(r"(?i)(?:pass(?:word|wd|phrase)?|pwd)$")
_FIELD_NAME = re.compile(r"[a-z_]+|[A-Z][a-z]+")
_UUID = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
# It begins with a degree's initials, or reads as the start of a sentence.
_QUALIFICATION = re.compile(
    r"(?:(?=[A-Za-z.]{2,6}+(?:[, ]|$))(?:[A-Z][a-z]{0,4}\.?){2,4}|[MD]Phil|(?!Bearer|Basic|Token)[A-Z][a-z-]+(?= ))"
    r"(?:,? \(?(?:[A-Za-z.'&-]{1,16}|\d{1,4})\)?\.?)*|include|same-origin|omit"
)

# A name in a question, where its phrase ends: "password" in "the password for ada", but not in "a password reset".
_ASKED_FOR = re.compile(
    r"(?i)(?=\b((?:[\w-]{1,64} ){0,2}?[\w-]{1,64}+)(?! (?!(?:for|of|to|from|on|in|that|which|you|we|I|do|does|is"
    r"|should|shall|please|again|here|now|below|sent|shown|and|or)\b)\w))"
)
_REQUEST = re.compile(
    r"(?i)\b(?:what|which|enter|type|paste|provide|give|need|send|tell|input|choose|pick|supply|share|have|confirm)\b"
)


def _words(name: str) -> str:
    return "_".join(_WORDS.findall(name[-64:])).lower()


@lru_cache(maxsize=8192)
def secrecy(name: str) -> Secrecy:
    """What the built-in rules make of `name`, in any case style."""
    words = _words(name)
    if name.isupper() and name.endswith("_PASS"):  # In a variable's name, it is short for password.
        words = "pass"
    if name in ("key", "Key"):
        return Secrecy.KEY
    if _STEM.search(words + "_"):
        return next((level for pattern, level in _NAMES if pattern.search(words)), Secrecy.NONE)
    return Secrecy.NONE


def of_question(question: str, judge: Judge) -> Secrecy:
    """The secrecy of the answer to `question`. A sentence that only mentions a name leaves it to the answer's looks."""
    level = Secrecy.NONE
    for sentence in re.split(r'[.?!:](?:\s|$)|["\n]', question):
        named = max(map(judge, _ASKED_FOR.findall(sentence)), default=Secrecy.NONE)
        is_request = sentence.count(" ") < 4 or _REQUEST.search(sentence)
        level = max(level, named if is_request else min(named, Secrecy.MAYBE))
    return level


def is_verdict(value: str) -> bool:
    """Whether `value` is a short reply, such as `yes` or `passed`, which no name makes a secret of."""
    return _VERDICT.fullmatch(value) is not None


def is_secret(value: str, level: Secrecy) -> bool:
    """Whether all of `value` is a secret, given the secrecy of the name that it stands under."""
    if level >= Secrecy.SURE:
        return bool(value)
    if level is Secrecy.CREDENTIALS:
        return bool(value) and not _QUALIFICATION.fullmatch(value)
    if level is Secrecy.LIKELY:
        return bool(value) and not is_path(value) and not is_verdict(value) and value.count(" ", 0, 256) < 2
    if (level is Secrecy.COOKIE and "=" in value) or (level is Secrecy.LOGIN and _LOGIN.fullmatch(value)):
        return True
    if level >= Secrecy.MAYBE:
        return is_credential(value)
    if level >= Secrecy.KEY:
        return is_random(value) and not (level is Secrecy.KEY and _UUID.fullmatch(value))
    return level is Secrecy.CODE and CODE.fullmatch(value) is not None


def is_secret_number(value: float, level: Secrecy) -> bool:
    """Whether a number is a secret. Under a built-in name that is a whole number which is too long for a count."""
    if level is Secrecy.CODE:
        return type(value) is int and CODE.fullmatch(str(value)) is not None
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
