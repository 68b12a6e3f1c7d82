"""Judge a value by its own characters: whether it could be guessed, and whether it looks like a credential."""

from __future__ import annotations

import re

_SHORTEST = 8
_LONG = 16

_NUMBER = re.compile(r"[\d\s.,:/+TZ-]+")
_WORDS = re.compile(r"(?:[^\W\d_][^\W\d_A-Z]*+|[A-Z]++|\d{1,2}[a-z]?)(?:[ ._-](?:[A-Za-z][a-z]*+|\d{1,2}[a-z]?))*+")
_WORD = re.compile(r"[A-Za-z][a-z]{0,18}")
_PATH = re.compile(r"(?:~|\.{0,2}|[A-Za-z]:)[/\\][\w./\\ -]*|[\w./-]+\.[a-z]{2,4}")
_RUNS = re.compile(r"[A-Za-z0-9]{8,}")
_CHANGES = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z][a-z]?(?![a-z]))")
_CREDENTIAL = re.compile(r"(?=.*[A-Za-z])(?=.*[\d!#$%&*^_=-]|.{12,}$)[!-~]{8,}")


def is_path(value: str) -> bool:
    """Whether `value` names a file. A Base64 key may begin with a slash too, so random text is no path."""
    return _PATH.fullmatch(value) is not None and not is_random(value)


def is_random(value: str) -> bool:
    """Whether `value` is one token in which letters, digits and case alternate as they do in a generated key."""
    return (
        len(value) >= 12
        and " " not in value
        and any(len(_CHANGES.findall(run)) >= 3 for run in _RUNS.findall(value, 0, 256))
    )


def is_unguessable(value: str) -> bool:
    """Whether `value` is unlikely to stand in ordinary text by chance, unlike `postgres`, `123456` or `us-east-1`."""
    if len(value) < _SHORTEST or is_path(value):
        return False
    if _NUMBER.fullmatch(value):
        return value.isdigit() and len(value) >= _LONG
    return len(value) >= _LONG or not (_WORDS.fullmatch(value) or (value.isalpha() and value.isupper()))


def is_credential(value: str) -> bool:
    """Whether `value` looks like a token or a password, and not like a word, a number or a sentence."""
    return is_random(value) or (
        _CREDENTIAL.fullmatch(value) is not None
        and not (is_path(value) or _NUMBER.fullmatch(value) or _WORD.fullmatch(value))
    )
