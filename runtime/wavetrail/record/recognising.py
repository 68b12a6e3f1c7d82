"""Tell a secret by the name that it stands under, by its shape, or by the user's own rules. Nothing is remembered."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import lru_cache
from typing import Any, Final

SHORTEST_SHAPE: Final = 10


class Secrecy(IntEnum):
    """What a name says about the values under it."""

    NONE = 0
    MAYBE = 1
    """`token` is as likely to hold a word of model output as a credential, so the value decides."""
    SURE = 2
    ALL = 3
    """The user has named it, so numbers and dates are masked as well as text."""


_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OWN_WORDS = re.compile(rf"{_WORDS.pattern}|[^\W_A-Za-z]+")
_SURE_NAME = re.compile(
    r"(^|_)(\w*password|passwd|passphrase|secret|authorization|credential|(db|smtp|user)_(pass|pwd)"
    r"|(api|secret|private|access|signing|encryption|subscription|master|account|auth|admin)_?key"
    r"|(api|access|refresh|auth|bearer|session|security|id|bot)_?token)s?$"
)
_MAYBE_NAME = re.compile(r"(^|_)(token|cookie|jwt|auth|(openai|anthropic|stripe|license|client|app)_key)$")
CREDENTIAL: Final = re.compile(r"(?=.*[\d_=-]|\w{20})[\w.~+/=:-]{8,}(; .*)?", re.ASCII)
# What makes the text after an `=` a secret. In a query or a variable, the name is enough. Elsewhere the value
# must have a digit, since `api_key=api_key` is code, as are `config_2.api_key` and `vault2.get(`.
_AT_SECRET_NAME = r"(?i:(?<=key)|(?<=token)|(?<=secret)|(?<=password))(?![\w.~%+/-])"
_LOOKUP = rf"[A-Za-z_]\w{{0,64}}(?:\.[A-Za-z_]{{1,64}}){{1,8}}(?:[(\[]|{_AT_SECRET_NAME})"
_AFTER_SECRET_NAME = "|".join(
    rf"(?<=(?i:{name})=)(?:(?<=[?&;](?i:{name})=)|(?<=[A-Z]_(?i:{name})=)|(?=[\w-]{{0,64}}\d)(?!{_LOOKUP}))"
    for name in ("apikey", "api_key", "access_token", "password", "secret")
)


def _shapes(sign: str, clue: str, *patterns: str) -> tuple[str, re.Pattern[str], list[re.Pattern[str]]]:
    return sign, re.compile(f"{re.escape(sign)}(?:{clue})", re.ASCII), [re.compile(each, re.ASCII) for each in patterns]


# Each pattern's group is the secret. It runs only on text that holds its sign, with the clue at that sign. Python
# finds one character many times quicker than a word, and a clue many times quicker than a whole pattern.
_SHAPES: Final = (
    _shapes(
        "-",
        r"(?<=\bsk-)|(?<=xox.-)|----BEGIN ",
        r"\b(sk-(?=[\w-]{0,64}[\dA-Z]|\w{20})[\w-]{16,})",
        r"\b(xox[abeprs]-[\w-]{10,})",
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*KEY-----|\Z))",
    ),
    _shapes(
        "_",
        r"[A-Za-z0-9]{16}|(?<=github_)|(?<=lsv2_)",
        r"\b((?:gsk_|[sr]k_live_|[sr]k_test_)[A-Za-z0-9]{16,})",
        r"\b(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|hf_[A-Za-z0-9]{30,}|lsv2_\w{30,})",
    ),
    _shapes("A", "[KS]IA|Iza", r"\b(A[KS]IA[A-Z0-9]{16})\b", r"\b(AIza[\w-]{35})"),
    _shapes("J", "(?<=eyJ)", r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})"),
    _shapes("B", "earer ", r"\bBearer ((?=[A-Za-z]*[\d_.-]\w)[\w.~+/-]{12,}=*)"),
    _shapes("@", "", r"://[^\s/:@]*:([^\s/?#\"']+)@"),
    _shapes("=", r"(?<=[yndtYNDT]=)[\w.~%+/-]{6}", rf"=(?:{_AFTER_SECRET_NAME})([\w.~%+/-]{{6,}})"),
    # Text that only looks like a mask gets one too, so that every mask in a record is a real one.
    _shapes("[", "masked:", r"(\[masked:\d+\])"),
)

# A name and its value inside text: JSON, a dict's repr, a header, a line of source. The search goes from the sign,
# and looks back at how the name ends, so that most signs cost no Python.
_NAME_ENDS = "|".join(f"(?<=[eroisEROIS][yntdeYNTDE]{gap}.)" for gap in ("", "[\"' ]", r"\\[\"']"))
_TOKEN = r"""(?:(?:Basic|Token)\ )?(?=[^\s"'\\]{0,64}\d|(?<=Basic\ ))"""
_VALUE = rf""" ?(?:b?\\?["']{_TOKEN}([^\s"'\\]{{8,}})\\?["']|{_TOKEN}([\w~+/-]{{8,}}+=*+)(?![(\[]|\.\w))"""
_ASSIGNED: Final = tuple((sign, re.compile(f"{sign}(?:{_NAME_ENDS}){_VALUE}", re.ASCII)) for sign in ":=")
_SIGN = re.compile("[:=] ?")
_ANY_VALUE = re.compile(r"""b?\\?"([^"\\]+)|b?\\?'([^'\\]+)|([^\s,;&"'\\(){}\[\]=]+)""")
_NAME_BEFORE = re.compile(r"""([\w-]++)\\?["' ]?$""")


@lru_cache(maxsize=8192)
def secrecy(name: str) -> Secrecy:
    words = "_".join(_WORDS.findall(name[-64:])).lower()
    if _SURE_NAME.search(words):
        return Secrecy.SURE
    return Secrecy.MAYBE if _MAYBE_NAME.search(words) else Secrecy.NONE


def shaped(text: str) -> list[str]:
    """The secrets in `text` that their look, or a name beside them, gives away."""
    found: list[str] = []
    for sign, clue, shapes in _SHAPES:
        if sign in text and clue.search(text):
            for shape in shapes:
                found += shape.findall(text)
    for sign, assigned in _ASSIGNED:
        if sign in text:
            found += [hit[1] or hit[2] for hit in assigned.finditer(text) if secrecy(_name_before(hit))]
    return found


def _name_before(sign: re.Match[str]) -> str:
    name = _NAME_BEFORE.search(sign.string, max(sign.start() - 64, 0), sign.start())
    return name[1] if name else ""


def _words(name: str) -> str:
    return "".join(f"_{word}" for word in _OWN_WORDS.findall(name)).lower()


class Rules:
    """What `mask=` adds to the built-in rules."""

    def __init__(self, rules: Iterable[Any]) -> None:
        self._names = tuple(_words(rule) + end for rule in rules if isinstance(rule, str) for end in ("", "s"))
        self._patterns = [rule for rule in rules if isinstance(rule, re.Pattern)]
        self._functions: list[Callable[[str], Any]] = [rule for rule in rules if callable(rule)]
        self._warned = False
        self.secrecy = lru_cache(maxsize=8192)(self._secrecy)

    def _secrecy(self, name: str) -> Secrecy:
        return Secrecy.ALL if _words(name[-256:]).endswith(self._names) else secrecy(name)

    def find(self, text: str) -> dict[str, bool]:
        """The secrets in `text`, each with whether it must be looked for in other text too.

        A pattern that matches the secret alone finds it anywhere by itself. Not looking for those keeps a run that
        holds thousands of them, such as addresses, from slowing down with each.
        """
        found: dict[str, bool] = {}
        for pattern in self._patterns:
            in_context = "secret" in pattern.groupindex
            found |= {hit["secret" if in_context else 0]: in_context for hit in pattern.finditer(text)}
        if self._names and (":" in text or "=" in text):
            for sign in _SIGN.finditer(text):
                if self.secrecy(_name_before(sign)) is Secrecy.ALL and (hit := _ANY_VALUE.match(text, sign.end())):
                    found[hit[1] or hit[2] or hit[3]] = True
        for function in self._functions:
            found |= self._ask(function, text)
        return {secret: sought for secret, sought in found.items() if secret}

    def _ask(self, function: Callable[[str], Any], text: str) -> dict[str, bool]:
        try:
            answer = function(text)
            parts = dict.fromkeys(answer or (), True)
            if not isinstance(answer, str) and all(part in text for part in parts):
                return parts
            fault = "did not return a list of parts of the text"
        except Exception as error:  # Its message may quote the text.
            fault = f"raised {type(error).__name__}"
        if not self._warned:
            self._warned = True
            logging.getLogger("wavetrail").warning(
                "A mask= function %s. Each text that it fails on is masked whole.", fault
            )
        return {text: False}


@lru_cache(maxsize=4)
def compiled(rules: tuple[Any, ...]) -> Rules:
    return Rules(rules)
