"""Find the secrets inside a text: by a telling name before them, by their place in a URL, or by a well-known shape.

One Aho-Corasick pass finds the few places that are worth a look, and each gets one anchored match. The search goes
on after each secret, and a match that fails reads a bounded stretch, so the cost is linear in the text.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, TypeAlias

from ahocorasick_rs import BytesAhoCorasick, Implementation

from wavetrail.record.masking.assignments import PLACEHOLDER, Span, after_name
from wavetrail.record.masking.entropy import is_credential, is_random
from wavetrail.record.masking.names import STEMS

Finder: TypeAlias = Callable[[str, int], Sequence[Span]]

SHORTEST_SHAPE: Final = 15
"""A shorter text holds a secret only if it has a colon, an equals sign or a space."""


def _shape(pattern: str, holds: Callable[[str], bool] = bool) -> Finder:
    """A finder for `pattern`. The secret is its last group that matched, or else the whole match."""
    return partial(_match, re.compile(pattern, re.ASCII), holds)


def _match(pattern: re.Pattern[str], holds: Callable[[str], bool], text: str, at: int) -> Sequence[Span]:
    hit = pattern.match(text, at)
    return [hit.span(hit.lastindex or 0)] if hit and holds(hit[hit.lastindex or 0]) else ()


def _before_address(text: str, at: int) -> Sequence[Span]:
    """The password in a DSN that has no scheme, such as `user:password@tcp(host)/db`. `at` is the place of its @."""
    hit = _DSN_LOGIN.search(text, max(at - 160, 0), at)
    return [hit.span(1)] if hit and _is_given(hit[1]) else ()


def _is_login(encoded: str) -> bool:
    try:
        login = base64.b64decode(encoded).decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _is_given(value: str) -> bool:
    return not PLACEHOLDER.fullmatch(value)


_DSN_LOGIN = re.compile(r"""(?<![\w.-])[\w.-]++:(?!//)([^\s"]*+)(?<=[^"'`(:])\Z""")
_START = r"(?:\b|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
# Each finder, with the lower-case clues at which it is tried.
_FINDERS: Final[tuple[tuple[tuple[str, ...], Finder], ...]] = (
    (STEMS, after_name),
    # A URL's password goes on to the last @ before the host. Digits and a slash after the colon are a port.
    (
        ("://",),
        _shape(
            r"""://(?:[^\s/:@\["]{0,128}:(?!\d{1,5}[/?,"'])|[\w.+-]{1,64}@[\w.-]{1,64}:(?=[^\s/@]{1,256}@))"""
            r"""([^\s@"]{0,2048}(?:@[^\s@"',;/?]{0,64}|@\w{0,64}[/?][^\s@"',;=/]{1,64}){0,8})@""",
            _is_given,
        ),
    ),
    (("://",), _shape(r"://([\w-]{16,256})@", is_random)),
    (("@tcp(", "@tcp4(", "@tcp6(", "@unix(", "@cloudsql(", "@(", "@/"), _before_address),
    (("://hooks.slack.com/",), _shape(r"://hooks\.slack\.com/services/\w+/\w+/(\w{16,})")),
    (("/bot",), _shape(r"/bot(\d{6,12}:[\w-]{30,})")),
    ((" -u ", " --user "), _shape(r""" -[-a-z]+ ["']?[\w.@-]{1,64}:(?!\d+\s|//)([^\s"']+)""", _is_given)),
    (
        ("mysql", "sshpass", "docker login"),
        _shape(r"""(?:mysql\w{0,8} (?:\S{1,64} ){0,8}?-p|(?:sshpass|docker login) (?:\S{1,64} ){0,8}?-p ?)"""
               r"""["']?([^\s"']+)""", _is_given),
    ),
    (("redis-cli ",), _shape(r"""redis-cli (?:\S{1,64} ){0,8}?-a ["']?([^\s"']+)""", _is_given)),
    (("machine ",), _shape(r"machine \S{1,256}\s{1,16}login \S{1,64}\s{1,16}password (\S+)", _is_given)),  # .netrc
    (("identified by '",), _shape(r"[^']+'([^'\n]{1,256})'", _is_given)),
    (("bearer ",), _shape(r"[Bb]earer ([\w.~+/-]{8,}(?<!\.)=*)", is_credential)),
    (("basic ",), _shape(r"Basic ([A-Za-z0-9+/]{6,}=*)", _is_login)),
    (("-----begin ",), _shape(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\Z)")),
    (("eyj",), _shape(_START + r"eyJ[\w-]{8,2048}\.eyJ[\w-]{8,}\.[\w-]{8,}")),
    (("sk-",), _shape(_START + r"sk-(?=[\w-]{0,64}[\dA-Z]|\w{20})[\w-]{16,}")),
    (("xox",), _shape(_START + r"xox[abeprs]-[\w-]{10,}")),
    (("akia", "asia", "aiza"), _shape(_START + r"(?:A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35})")),
    (
        ("gsk_", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"),
        _shape(_START + r"[a-z_]{4,8}(?<=_)[A-Za-z0-9]{16,}"),
    ),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "hf_", "npm_"), _shape(_START + r"[a-z]+_[A-Za-z0-9]{30,}")),
    (("github_pat_", "lsv2_", "glpat-", "tvly-"), _shape(_START + r"[a-z][\w-]{24,}")),
    # Text that only looks like a mask gets one too, so that every mask in a record is a real one.
    (("[masked:",), _shape(r"\[masked:\d+\]")),
)  # fmt: skip
_FINDER_OF: Final = [finder for clues, finder in _FINDERS for _ in clues]
_CLUES: Final = BytesAhoCorasick(
    [clue.encode() for clues, _ in _FINDERS for clue in clues], implementation=Implementation.DFA
)


def secrets_in(text: str) -> list[Span]:
    """Where the built-in rules see secrets in `text`."""
    # One byte for each character, so that positions stay the same.
    clues = _CLUES.find_matches_as_indexes(text.encode("ascii", "replace").lower(), True)
    found: list[Span] = []
    for clue, at, _ in clues:
        if not (found and found[-1][0] <= at < found[-1][1]) and (spans := _FINDER_OF[clue](text, at)):
            found += spans
    return found
