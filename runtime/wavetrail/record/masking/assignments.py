"""Find the value that follows a telling name in text, in whatever syntax, and tell it from code and prose."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeAlias

from wavetrail.record.masking.names import CODE, Judge, Secrecy, is_secret, is_verdict, secrecy

Span: TypeAlias = tuple[int, int]

_SHORTEST_IN_QUERY = 6
_MOST_COLUMNS = 32
# How far a value is read before it is judged, so that the many names in one long token do not each read all of it.
_LONGEST_JUDGED = 8192

_Q = r"""\\{0,7}["']"""
_TO_VALUE = rf"(?:{_Q})?,?\s{{0,40}}(?:{_Q})?"
# The rest of a name, and what ties it to its value.
_LINK = re.compile(
    rf"""(?P<rest>[\w-]{{0,32}}+)(?:
        (?:{_TO_VALUE}(?P<key>[Vv]alue))?(?:{_Q})?:\ {{0,8}}                   # The value is on a later line.
        (?P<block>[|>][\d+-]{{0,2}})?\ {{0,8}}(?:(?<=\ )\#[^\n]{{0,128}}+)?(?:\r?\n){{1,4}}(?P<indent>[\ \t]{{0,64}}+)
      | {_TO_VALUE}[Vv]alue(?:{_Q})?[:=]\ ?                                    # name: DB_PASSWORD, value: …
      | :\ [\w.\[\]| ]{{1,32}}\ =\ (?={_Q})                                    # password: str = "…"
      | (?P<cell>[*`]{{0,2}}\ {{0,64}}+\|\ {{0,64}}+)                            # | password | … |
      | (?:{_Q}\]?|\*\*)?(?P<sign>[ \t]{{0,16}}(?:=>|:=|=(?!=)|:\*\*(?=\ )|:(?!:|//))[ \t]{{0,16}})
      | (?P<pair>{_Q},\ ?)(?=b?{_Q})                                           # ("Authorization", "…")
      | (?P<element>>)(?=[^<\n]{{1,256}}</)
      | (?P<space>[\ \t](?P<verb>(?:for\ \S{{1,64}}\ )?is:?\ |(?:provided|given|used):\ )?)
    )""",
    re.VERBOSE,
)
_NAME_BEFORE = re.compile(r"[\w-]*+")  # It is matched on reversed text.
_QUOTE = re.compile(r"""(?:[bruf](?=\\*["']))?(?P<escapes>\\{0,7})(?P<quote>"{3}|'{3}|["'`])""")
_AFTER_VALUE = re.compile(r"[\s,;)\]}]|$")

# Without quotes, a value ends at white space. Punctuation ends it only where the text around it visibly goes on.
_GOES_ON = r"""[;&,](?:\s|$|\\*["']|[\w.\[\] -]{1,32}=)|\\*["'`](?![\w!#$%*@^])|\\[nr](?:\W|$|[\w-]{1,64}[=:])|</"""
_BARE = re.compile(rf"(?:(?!{_GOES_ON})\S)+")
_IN_VARIABLE = re.compile(rf"(?:[;&,](?!\s|$|\\*[\"'])|(?!{_GOES_ON})\S)+")
_IN_QUERY = re.compile(r"""[^\s&"'<>\\]*[^\s&"'<>\\.,;:]""")
_IN_CONNECTION_STRING = re.compile(rf"\{{[^}}\n]{{1,256}}\}}|(?:(?!{_GOES_ON})[^\r\n]){{1,128}}(?=;)")
_REST_OF_LINE = re.compile(r"""(?:(?!\\[nr]|\\*["'](?:[\s,)}\]]|$))[^\r\n])+""")
_PARAMETERS = re.compile(r"(?:[\w-]{1,32} )?[\w.-]{1,64}=(?![=\s]|$)")  # Cookies, or a Digest header.
_WHOLE_LINE = re.compile(r"[^\r\n]+")
_LONE_WORD = re.compile(r"(?![-#])(?=\S*[\d!#$%&@^])\S*[^\s:](?=[ \t]*(?:\r?\n|$))")
_NESTED = re.compile(r"""(?:- +)?(?:[\w.$/<"' -]{1,64}:(?:\s|$)|[#{\[!&*])""")  # YAML that is more than a scalar.
_IN_CELL = r"(?:\\\||[^|\n])"
_CELL = rf"[ `*]*+({_IN_CELL}{{0,256}}?)[ `*]{{0,64}}+(?<!\\)(?=\||\r?\n|\Z)"
_RULE = r"[ \t]*+\|? *+:?-++:? *+\|(?=[ |:-]*+\r?(?:\n|\Z))"  # The start of the line under a table's header.
_LAST_CELL = re.compile(r"\|? *\r?\n")
_HEADER_END = re.compile(rf"[^\n]{{0,1024}}+\n{_RULE}[^\n]*")
_ELEMENT = re.compile(r"[^<\n]+")
_SCHEME = re.compile(r"(?i)(?:basic|bearer|token|bot|api-?key|key|negotiate|ntlm) +(?=\S)")
_USER = re.compile(rf"""\w{{0,32}}[(\[]{_Q}[^"'\n]{{0,128}}["'], ?(?=b?{_Q})""")
_FLAT_LIST = re.compile(rf"\[\s{{0,40}}{_Q}[^\[\]]{{1,4096}}\]")
_FLAT_DICT = re.compile(rf"\{{{_Q}[^{{}}\n]{{1,4096}}\}}")

# What stands after a telling name and is no secret: a placeholder, an expression, or a sentence.
PLACEHOLDER = re.compile(
    r"(?i:none|null|nil|undefined|true|false|str|string|bytes|int|bool|any|secretstr|required|optional|missing)[.;]?"
    r"|[*.…•_?-]+|[xX*.-]{3,}|<[\w -]+>|\[(?i:masked|redacted|hidden|filtered)\]|\$\{.*|\$\(.*|\$[A-Z_]+|\{\{.*|%s"
    r"|\{(?i:[\w.]*(pass|pw|key|token|secret|auth)[\w.!]*)?\}|%\(\w+\)s|[{\[(|>]+|[{\[(]\\*[\"'].*|[)\],]*(\s.*)?"
)
_CALL = re.compile(
    r"""(?:[a-z_]\w*(?:\.\w+)*|(?:[A-Z][a-z]{2,})+\d?)[(\[](?:["'\s]|\*\*[a-z]|\d\]|[A-Za-z_.]*[()\[\],=])"""
)
_EXPRESSION = re.compile(r"(?:[A-Z]?[a-z]++|[A-Z]\b|[_.:()\[\]{}])++")  # Such as the name of a type.
_VARIABLE = re.compile(r"(?:[A-Za-z_]\w*\.)*([a-z_]+|[A-Z_]+)")
_ARTICLE = re.compile(r"(?i)\b(?:the|a|your|forgot) $")
_COMMON_WORD = re.compile(
    r"(?i)(?:the|an?|your|this|it|if|is|was|must|should|can|cannot|please|enter|use|click|at|to|for|not?|only|too"
    r"|field|value|input|user|password|api|invalid|incorrect|wrong|required|optional|str|string)\b(?![-@!#$%*])"
)
_ABOUT_FLAG = re.compile(r"(?:to|or|and|is|flag|option|argument) [a-z-]")  # "Use --password to set it."
_WORD_BEFORE = re.compile(r"[A-Za-z]{2} $")
_PROSE = re.compile(r"[^\W\d_][^\W\d_A-Z]*+[,.]? +[^\W\d_]+\b(?![:=])")


def after_name(text: str, at: int, judge: Judge = secrecy) -> Sequence[Span]:
    """The secrets that follow the name which goes on at `at`, if that name is a telling one."""
    if not (link := _LINK.match(text, at)):
        return ()
    head = _NAME_BEFORE.match(text[max(at - 64, 0) : at][::-1])
    begins = at - (head.end() if head else 0)
    if text.startswith(("\\n", "\\r", "\\t"), begins - 1, at):  # An escaped line end is no part of the name.
        begins += 1
    name = text[begins : link.end("rest")]
    if not (level := judge(name)):
        return ()
    if link["cell"] or link["indent"] is not None:
        key = max(begins, link.start("key"))
        line = text[max(key - 1024, 0) : key].rpartition("\n")[2]
        if link["cell"]:
            return _in_table(link, line, level)
        is_key = line.endswith(("'", '"')) or not line.strip(" \t-")  # And not a class above its docstring.
        if link["block"] or not (is_key and text.startswith(("'", '"', "\\"), link.end())):
            return _on_later_lines(link, line, level)
    span = _Assignment(name, level, text[max(begins - 16, 0) : begins], link).secret()
    return (span,) if span else ()


def _on_later_lines(link: re.Match[str], line: str, level: Secrecy) -> list[Span]:
    """The YAML scalar, or list of them, under a name. `line` is what stands before the name on its line."""
    text, start, indent = link.string, link.end(), link["indent"]
    is_key, is_listed = not line.strip(" \t-\"'"), text.startswith("- ", start)
    is_under = is_key and len(indent) + is_listed > len(line.rstrip("\"'")) and not _NESTED.match(text, start)
    if (link["block"] and indent) or (is_under and not is_listed):
        first = _WHOLE_LINE.match(text, start, start + 256)
        is_value = first and _is_value(first[0], level, may_be_prose=not link["block"])
        lines = re.compile(rf"[^\r\n]+(?:[\r\n]+{indent}[^\r\n]+)*").match(text, start) if is_value else None
        return [lines.span()] if lines else []
    if is_under:
        return _in_rows(rf"""\r?\n{indent}- +["']?([^\r\n]*[^\s"'])[^\r\n]*""", text, link.start("indent") - 1, level)
    word = _LONE_WORD.match(text, start, start + 256)  # As after a prompt, where the next line may be anything.
    return [word.span()] if word and _is_value(word[0], level) and not _CALL.match(word[0]) else []


def _in_table(link: re.Match[str], line: str, level: Secrecy) -> list[Span]:
    """In a Markdown table, the cell beside a name, or the column under a name in the header."""
    text, column = link.string, line.count("|")
    if not line.lstrip(" \t").startswith("|") or column > _MOST_COLUMNS:
        return []
    cell = re.compile(_CELL).match(text, link.end())
    beside = [cell.span(1)] if cell and _is_value(cell[1], level) else []
    if not (header := _HEADER_END.match(text, link.end())):
        return beside
    if cell and beside and column == 1 and _LONE_WORD.match(cell[1]) and _LAST_CELL.match(text, cell.end()):
        return beside  # A table of settings, whose first row only stands where a header would.
    row = rf"\n(?![^\n]*+\n{_RULE})[ \t]*(?:\|{_IN_CELL}*+){{{column - 1}}}\|{_CELL}[^\n]*"
    return _in_rows(row, text, header.end(), level)


def _in_rows(row: str, text: str, at: int, level: Secrecy) -> list[Span]:
    """The secrets in the rows that follow each other from `at`. `row` is a pattern whose group is a row's value."""
    found, pattern = [], re.compile(row)
    while hit := pattern.match(text, at):
        if _is_value(hit[1], level):
            found.append(hit.span(1))
        at = hit.end()
    return found


def _is_value(value: str, level: Secrecy, *, may_be_prose: bool = True) -> bool:
    """Whether a line or a cell is a secret. Documentation has a verdict or a description in the same place."""
    if may_be_prose and level not in (Secrecy.ALL, Secrecy.CODE):
        words = value[:256].split()
        is_described = len(words) > 1 and (words[0].istitle() or any(map(_COMMON_WORD.match, words)))
        if is_described or is_verdict(value):
            return False
    return is_secret(value, level) and not PLACEHOLDER.fullmatch(value)


class _Assignment:
    """A telling name in a text, with the few characters before it and the link to its value."""

    def __init__(self, name: str, level: Secrecy, before: str, link: re.Match[str]) -> None:
        self.name, self.level, self.before, self.link = name, level, before, link
        self.text, self.start, self.sign = link.string, link.end(), link["sign"] or ""
        self.is_flag = name.startswith("-") and not name.startswith(("--no-", "--ask-"))
        self.in_query = self.sign == "=" and before.endswith(("?", "&", "amp;"))
        # A line of a .env file or a connection string, and not a keyword argument.
        self.is_setting = self.sign == "=" and not before.endswith("(") and (name.isupper() or not before.endswith(" "))

    def secret(self) -> Span | None:
        """Where the value stands, if it is a secret."""
        text, start, level = self.text, self.start, self._level_in_context()
        if level is Secrecy.COOKIE and (jar := _FLAT_DICT.match(text, start)):
            return jar.span()
        if level >= Secrecy.CREDENTIALS and self._ends_in("s") and (several := _FLAT_LIST.match(text, start)):
            return several.span() if is_secret(several[0].strip("[]\"'").split(several[0][-2])[0], level) else None
        if level is Secrecy.CODE:
            code = CODE.match(text, opening.end() if (opening := _QUOTE.match(text, start)) else start)
            return code.span() if code else None
        if level is Secrecy.LOGIN and (user := _USER.match(text, start)):
            start, level = user.end(), Secrecy.SURE
        if not level or not (span := _quoted(text, start) or self._bare(start)):
            return None
        start, end = span
        if scheme := _SCHEME.match(text, start, end):
            start = scheme.end()
        value = text[start:end]
        if PLACEHOLDER.fullmatch(value) or (
            self.is_flag and (value.startswith("--") or _ABOUT_FLAG.match(text, start))
        ):
            return None
        if not (is_secret(value, level) or (self.in_query and len(value) >= _SHORTEST_IN_QUERY)):
            return None
        rest = _BARE.match(text, end) if end - span[0] == _LONGEST_JUDGED else None
        return start, rest.end() if rest else end

    def _level_in_context(self) -> Secrecy:
        """The name's secrecy, given how firmly the syntax ties a value to it."""
        link, level = self.link, self.level
        if self.before.endswith("://"):  # The user in a URL, whose password is found by its place.
            return Secrecy.NONE
        if link["space"] and not self.is_flag:
            if level is Secrecy.CODE:  # "Your PIN is 4821" and "CVV 123", but not "pin 100 notes".
                return level if link["verb"] or self.name.isupper() else Secrecy.NONE
            if self.name == "PASSWORD" and self.text.startswith("'", self.start):  # SQL.
                return level
            if level < Secrecy.CREDENTIALS:
                return min(level, Secrecy.WEAK) if link["verb"] else Secrecy.NONE
            if self.before.endswith("ENV "):  # A Dockerfile.
                return level
            return Secrecy.MAYBE if link["verb"] else Secrecy.WEAK
        if self.name.lower() == "authorization" and _WORD_BEFORE.search(self.before):  # "Prior authorization: granted"
            return level if _SCHEME.match(self.text, self.start) or ":" not in self.sign else Secrecy.MAYBE
        if link["pair"] and not self.is_flag:  # In a list, the next item may be only another name.
            bracket = self.before.rstrip("\\\"'b")[-1:]
            return {"(": level, "[": min(level, Secrecy.MAYBE)}.get(bracket, Secrecy.NONE)
        return max(level, Secrecy.LIKELY) if self.is_setting and self.name.endswith("_TOKEN") else level

    def _bare(self, start: int) -> Span | None:
        """The value without quotes at `start`, unless it is code or prose."""
        text = self.text
        if unclosed := _QUOTE.match(text, start):
            start = unclosed.end()
        if self._ends_in("authorization", "auth") and (scheme := _SCHEME.match(text, start)):
            start = scheme.end()
        limit = start + _LONGEST_JUDGED
        hit = self._value_pattern().match(text, start, limit) or _BARE.match(text, start, limit)
        end = start + len(_without_outer_brackets(hit[0] if hit else ""))
        if self.is_setting or self.level is Secrecy.ALL or not (self._is_code(start, end) or self._is_prose()):
            return start, end
        return None

    def _value_pattern(self) -> re.Pattern[str]:
        """The pattern of a value without quotes. What ends such a value depends on the syntax around its name."""
        if self.in_query:
            return _IN_QUERY
        if self.link["element"]:
            return _ELEMENT
        if ":" in self.sign:
            is_header = self.level is Secrecy.COOKIE or self._ends_in("authorization")
            if is_header and _PARAMETERS.match(self.text, self.start):
                return _WHOLE_LINE if self.text.startswith("Digest", self.start) else _REST_OF_LINE
            is_yaml = self._ends_in("password") and not self.before.rpartition("\n")[2].strip(" -")
            if self._ends_in("passphrase") or (is_yaml and _PROSE.match(self.text, self.start)):
                return _REST_OF_LINE
        elif self.before.endswith(";") or (self.name in ("Password", "Pwd") and self.sign == "="):
            return _IN_CONNECTION_STRING
        return _IN_VARIABLE if self.name.isupper() and "_" in self.name else _BARE

    def _is_prose(self) -> bool:
        """Whether a sentence follows the name's colon. After `password`, any but the commonest words is a value."""
        if ":" not in self.sign or not _PROSE.match(self.text, self.start, self.start + 256):
            return False
        if self._ends_in("password", "passphrase"):
            return bool(_COMMON_WORD.match(self.text, self.start) or _ARTICLE.search(self.before))
        return not (self._ends_in("authorization") and _SCHEME.match(self.text, self.start))

    def _is_code(self, start: int, end: int) -> bool:
        """Whether the value is a type, or an expression that looks the secret up."""
        text = self.text
        if _CALL.match(text, start, start + 256):
            return True
        if self.level < Secrecy.LIKELY and self.sign.endswith(" ") and _EXPRESSION.fullmatch(text, start, end):
            return True
        if not (variable := _VARIABLE.fullmatch(text, start, min(end, start + 256))):
            return False
        in_code = "." in variable[0] or self.sign == " = " or text.startswith((",", ")"), end)
        return variable[0].startswith(("self.", "args.")) or (in_code and bool(secrecy(variable[1])))

    def _ends_in(self, *words: str) -> bool:
        return self.name.lower().endswith(words)


def _quoted(text: str, start: int) -> Span | None:
    """What stands between the quote at `start` and its partner, which is escaped just as often and is not doubled."""
    if not (opening := _QUOTE.match(text, start)):
        return None
    quote, start = opening["quote"], opening.end()
    escapes, at = len(opening["escapes"]), start
    while (at := text.find(quote, at, start + _LONGEST_JUDGED)) >= 0:
        inside = text[start:at]
        if (len(inside) - len(inside.rstrip("\\"))) % (2 * escapes + 2) != escapes:
            at += 1
        elif text.startswith(quote * 2, at):
            at += 2
        elif "\n" in inside and len(quote) == 1 and not _spans_lines(text, start, at):
            break
        else:
            return start, at - escapes
    return None


def _spans_lines(text: str, start: int, end: int) -> bool:
    """Whether two quotes on different lines enclose a value, and not the code between two strings."""
    return text[start] not in ")]}, \r\n" and text[end - 1] not in "([{=: " and bool(_AFTER_VALUE.match(text, end + 1))


def _without_outer_brackets(value: str) -> str:
    """`value` without the last few closing brackets that belong to something which began before it."""
    for _ in range(8):
        opener = {")": "(", "]": "[", "}": "{"}.get(value[-1:])
        if opener is None or value.count(value[-1]) <= value.count(opener):
            break
        value = value[:-1]
    return value
