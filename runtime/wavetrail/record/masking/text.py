"""Find the secrets inside a text: by a telling name before them, by their place in a URL, or by a well-known shape.

One Aho-Corasick pass finds the few places that are worth a look, and each gets one anchored match. The search goes
on after each secret, and a match that fails reads a bounded stretch, so the cost is linear in the text.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from functools import partial
from typing import Final, TypeAlias

from ahocorasick_rs import BytesAhoCorasick, Implementation

from wavetrail.record.masking.looks import is_credential, is_random, is_unguessable
from wavetrail.record.masking.names import STEMS, Judge, Secrecy, is_secret, secrecy

Span: TypeAlias = tuple[int, int]
Finder: TypeAlias = Callable[[str, int], Span | None]

SHORTEST_TEXT: Final = 5

_Q = r"""\\{0,7}["']"""
# The rest of a name, and what ties it to its value.
_LINK = re.compile(
    rf"""(?P<rest>[\w-]{{0,32}}+)(?:
        (?:{_Q})?,?\s{{1,40}}(?:{_Q})?[Vv]alue(?:{_Q})?[:=]\ ?(?P<record>)     # name: DB_PASSWORD, value: …
      | {_Q},(?:{_Q})[Vv]alue{_Q}:
      | (?:{_Q}\]?)?(?P<sign>[ \t]{{0,16}}(?:=>|:=|=(?!=)|:(?!:|//))[ \t]{{0,16}})
      | (?P<pair>{_Q},\ ?)(?=b?{_Q})                                           # ("Authorization", "…")
      | (?P<element>>)(?=[^<\n]{{1,256}}</)
      | (?P<space>\ (?P<verb>is:?\ )?)
    )""",
    re.VERBOSE,
)
_NAME_BEFORE = re.compile(r"[\w-]*+")  # It is matched on reversed text.
_QUOTE = re.compile(r"""(?:[bruf](?=\\*["']))?(\\{0,7}["'])""")
# Without quotes, a value ends at white space. Punctuation ends it only where the text around it visibly goes on.
_GOES_ON = r"""[;&,](?:\s|$|\\*["']|[\w.\[\] -]{1,32}=)|\\*["'`](?![\w!#$%*@^])|\\[nr](?:\W|$|[\w-]{1,64}[=:])|</"""
_BARE = re.compile(rf"(?:(?!{_GOES_ON})\S)+")
_IN_QUERY = re.compile(r"""[^\s&"'<>\\]*[^\s&"'<>\\.,;:]""")
_IN_CONNECTION_STRING = re.compile(rf"\{{[^}}\n]{{1,256}}\}}|(?:(?!{_GOES_ON})[^\r\n]){{1,128}}(?=;)")
_REST_OF_LINE = re.compile(r"""(?:(?!\\[nr]|\\*["'](?:[\s,)}\]]|$))[^\r\n])+""")
_COOKIE = re.compile(r"[\w.-]{1,64}=")
_ELEMENT = re.compile(r"[^<\n]+")
_SCHEME = re.compile(r"(?i)(?:basic|bearer|token|bot|api-?key|key|negotiate|ntlm) +(?=\S)")
_USER = re.compile(rf"""\w{{0,32}}[(\[]{_Q}[^"'\n]{{0,128}}["'], ?(?=b?{_Q})""")
_FLAT_DICT = re.compile(rf"\{{{_Q}[^{{}}\n]{{1,4096}}\}}")

_PLACEHOLDER = re.compile(
    r"(?i:none|null|nil|undefined|true|false|str|string|bytes|int|bool|any|secretstr|required|optional|missing)[.;]?"
    r"|[*.…•xX_?-]+|<[\w -]+>|\[(?i:masked|redacted|hidden|filtered)\]|\$\{.*|\$\(.*|\$[A-Z_]+|\{\{.*|%s"
    r"|\{(?i:[\w.]*(pass|pw|key|token|secret|auth)[\w.!]*)?\}|%\(\w+\)s|[{\[(|>]+|[{\[(]\\*[\"'].*|[)\],]*(\s.*)?"
)
_CALL = re.compile(
    r"""(?:[a-z_]\w*(?:\.\w+)*|(?:[A-Z][a-z]{2,})+\d?)[(\[](?:["'\s]|\*\*[a-z]|\d\]|[A-Za-z_.]*[()\[\],])"""
)
_VARIABLE = re.compile(r"(?:[A-Za-z_]\w*\.)*([a-z_]+|[A-Z_]+)")
_PROSE = re.compile(r"[^\W\d_][^\W\d_A-Z]*+[,.]? +[^\W\d_]+\b(?![:=])")


def after_name(text: str, at: int, judge: Judge = secrecy) -> Span | None:
    """The secret that follows the name which goes on at `at`, if that name is a telling one."""
    if not (link := _LINK.match(text, at)):
        return None
    head = _NAME_BEFORE.match(text[max(at - 64, 0) : at][::-1])
    begins = at - (head.end() if head else 0)
    if text.startswith(("\\n", "\\r", "\\t"), begins - 1, at):  # An escaped line end is no part of the name.
        begins += 1
    name, before, start = text[begins : link.end("rest")], text[max(begins - 4, 0) : begins], link.end()
    if not (level := judge(name)):
        return None
    is_flag = name.startswith("-") and not name.startswith(("--no-", "--ask-"))
    if link["space"] and not is_flag:  # Prose, or SQL's PASSWORD '…'.
        if level < Secrecy.SURE or not (link["verb"] or (name == "PASSWORD" and text.startswith("'", start))):
            return None
        level = Secrecy.MAYBE if link["verb"] else level
    elif link["pair"] and not is_flag:
        if not before.rstrip("\\\"'b").endswith(("(", "[")):
            return None
        level = level if "(" in before else min(level, Secrecy.MAYBE)
    elif level is Secrecy.LOGIN and (user := _USER.match(text, start)):
        start, level = user.end(), Secrecy.SURE
    elif level is Secrecy.COOKIE and (jar := _FLAT_DICT.match(text, start)):
        return jar.span()

    in_query = before.endswith(("?", "&", "amp;")) and link["sign"] == "="
    if quoted := _quoted(text, start):
        start, end = quoted
    else:
        if unclosed := _QUOTE.match(text, start):
            start = unclosed.end()
        if name.lower().endswith(("authorization", "auth")) and (scheme := _SCHEME.match(text, start)):
            start = scheme.end()
        end = _bare_end(text, start, _delimited(name, level, before, link, in_query=in_query))
        if level is not Secrecy.ALL and not in_query and _is_code_or_prose(text, start, end, link):
            return None
    if scheme := _SCHEME.match(text, start, end):
        start = scheme.end()
    value = text[start:end]
    if _PLACEHOLDER.fullmatch(value) or (is_flag and value.startswith("--")):
        return None
    return (start, end) if is_secret(value, level) or (in_query and is_unguessable(value)) else None


def _quoted(text: str, start: int) -> Span | None:
    """What stands between the quote at `start` and its partner, which is escaped just as often."""
    if not (opening := _QUOTE.match(text, start)):
        return None
    quote, escapes = opening[1][-1], len(opening[1]) - 1
    at = opening.end()
    while (at := text.find(quote, at, opening.end() + 8192)) >= 0:
        inside = text[opening.end() : at]
        if "\n" in inside:
            break
        if (len(inside) - len(inside.rstrip("\\"))) % (2 * escapes + 2) == escapes:
            return opening.end(), at - escapes
        at += 1
    return None


def _delimited(name: str, level: Secrecy, before: str, link: re.Match[str], *, in_query: bool) -> re.Pattern[str]:
    """The pattern for a value without quotes. What ends it depends on the syntax that the name stands in."""
    if in_query:
        return _IN_QUERY
    if link["element"]:
        return _ELEMENT
    is_cookie_header = level is Secrecy.COOKIE and _COOKIE.match(link.string, link.end())
    if ":" in (link["sign"] or "") and (is_cookie_header or name.lower().endswith("passphrase")):
        return _REST_OF_LINE
    return _IN_CONNECTION_STRING if before.endswith(";") else _BARE


def _bare_end(text: str, start: int, pattern: re.Pattern[str]) -> int:
    # A credential has no bound on its length, but the many names in one long token must not each read all of it.
    limit = start + 8192
    hit = pattern.match(text, start, limit) or _BARE.match(text, start, limit)
    value = hit[0] if hit else ""
    while value.endswith((")", "]", "}")) and _is_unopened(value):
        value = value[:-1]  # The bracket closes something that began before the name.
    return start + len(value)


def _is_unopened(value: str) -> bool:
    """Whether the bracket that ends `value` has no partner in it."""
    return value.count(value[-1]) > value.count("([{"[")]}".index(value[-1])])


def _is_code_or_prose(text: str, start: int, end: int, link: re.Match[str]) -> bool:
    """Whether a value without quotes is an expression, or the first word of a sentence."""
    sign = link["sign"] or ""
    if _CALL.match(text, start, start + 256):
        return True
    if ":" in sign and link["rest"].lower() != "passphrase" and _PROSE.match(text, start, start + 256):
        return True
    if not (variable := _VARIABLE.fullmatch(text, start, min(end, start + 256))):
        return False
    in_code = "." in variable[0] or sign == " = " or text.startswith((",", ")"), end)
    return variable[0].startswith(("self.", "args.")) or (in_code and bool(secrecy(variable[1])))


def _shape(pattern: str, holds: Callable[[str], bool] = bool) -> Finder:
    """A finder for `pattern`. The secret is its last group that matched, or else the whole match."""
    return partial(_match, re.compile(pattern, re.ASCII), holds)


def _match(pattern: re.Pattern[str], holds: Callable[[str], bool], text: str, at: int) -> Span | None:
    hit = pattern.match(text, at)
    return hit.span(hit.lastindex or 0) if hit and holds(hit[hit.lastindex or 0]) else None


def _is_login(encoded: str) -> bool:
    try:
        login = base64.b64decode(encoded).decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _is_given(value: str) -> bool:
    return not _PLACEHOLDER.fullmatch(value)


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
    (("://hooks.slack.com/",), _shape(r"://hooks\.slack\.com/services/\w+/\w+/(\w{16,})")),
    (("/bot",), _shape(r"/bot(\d{6,12}:[\w-]{30,})")),
    ((" -u ", " --user "), _shape(r""" -[-a-z]+ ["']?[\w.@-]{1,64}:(?!\d+\s|//)([^\s"']+)""", _is_given)),
    (
        ("mysql", "sshpass", "docker login"),
        _shape(r"""(?:mysql\w{0,8} (?:\S{1,64} ){0,8}?-p|(?:sshpass|docker login) (?:\S{1,64} ){0,8}?-p ?)"""
               r"""["']?([^\s"']+)""", _is_given),
    ),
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
        if not (found and found[-1][0] <= at < found[-1][1]) and (span := _FINDER_OF[clue](text, at)):
            found.append(span)
    return found
