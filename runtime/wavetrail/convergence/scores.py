"""Read a score as models write them: a number in a sentence, JSON in a fence, 8/10, 85%.

A wrong reading costs more than none, so whatever could mean two things is no score. Numbers are exact fractions,
so that 0.8 is 0.1 above 0.7.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, Final, NamedTuple

from wavetrail.convergence.replies import answer_in, split_json, text_of
from wavetrail.state.values import Kind, attributes, kind_of

_SCORE_KEYS: Final = ("score", "final_score", "overall_score", "rating", "grade")
_SCALE_KEYS: Final = ("out_of", "max", "max_score", "scale")
_DEEPEST: Final = 4
_CONTEXT: Final = 40
"""How many characters before a number can say what it is."""

_NUMBER: Final = r"(?:0,\d{1,30}|\d{0,30}\.\d{1,30}|\d{1,30})(?:e[-+]?\d{1,2})?"
_MENTION: Final = re.compile(
    rf"(?<![a-z\d])(?<![a-z]-)(?<!\d\.)(?P<number>-?(?>{_NUMBER}))"  # Not the 4 of GPT-4, or the 2 of v1.2.
    rf"(?: ?(?:(?P<percent>%|per ?cent)|(?:/|(?:stars |points )?out of(?: a possible)?) ?(?P<scale>(?>{_NUMBER}))))?+"
    r"(?![a-z\d]|\.\d)"
)
_SCALE: Final = re.compile(
    r"(?:scale (?:of |from )?|\((?=[^()]{3,12}\) ?:))[01](?:\.0)? ?(?:-|to) ?(\d{1,3})(?:\.0)?\b"
    r"|\b[01] ?(?:-|to) ?(\d{1,3}) scale"
)
_LIST_MARKER: Final = re.compile(r"^ ?\d{1,2}[.)] (?=[^\W\d])", re.MULTILINE)
_LABELLED: Final = re.compile(r"\b(?:score|rating|grade)['\"]? ?(?::|=|is|of)?\s*$")
_HEDGED: Final = re.compile(
    r"(?:\b(?:not|never|cannot|than|below|under|above|over|least|most|up to)|n['’]t|[<>≤≥]=?)"
    r" ?(?:(?:be|give|rate|say|score|it|this|an?) )*$"
)
_HEDGED_AFTER: Final = re.compile(r"\+|\?| or (?:more|less|higher|lower|above|below|better|worse)\b")
_NUMBERED: Final = re.compile(
    r"(?:\b(?:step|section|line|page|paragraph|item|draft|attempt|version|error|code|status|http):? |[#$€£])$"
)
_COUNTED: Final = re.compile(
    r" (?!(?:and|as|at|because|but|confiden\w+|due|for|given|here|in|is|now|on|or|overall|points?|seems|since|"
    r"stars?|sure|though|to|with|would)\b)[a-z]"
)


class Score(NamedTuple):
    number: Fraction
    out_of: Fraction | None = None
    """The top of the scale, if that was given."""

    def on(self, scale: Fraction | None) -> Fraction:
        """The number on a scale whose top is `scale`. It stays as it is unless both scales are known."""
        return self.number * scale / self.out_of if scale and self.out_of else self.number


def exact(value: Any) -> Fraction | None:
    """A finite number as it prints, or None. A bool is not a number."""
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return None
    try:
        return Fraction(str(value))
    except ValueError:
        return None


def read_score(value: Any, field: str, depth: int = _DEEPEST) -> Score | None:
    """The one clear score in a number, a text, a message, a dict or a model. `field` is where it was found."""
    if (number := exact(value)) is not None:
        return Score(number)
    if not depth:
        return None
    members = attributes(value) if kind_of(type(value)) is Kind.OBJECT else value
    named = {str(key).lower(): item for key, item in members.items()} if isinstance(members, Mapping) else {}
    text = None if named.keys() & _SCORE_KEYS else text_of(value)
    score = _in_members(named, field, depth - 1) if text is None else _in_text(text, field, depth - 1)
    if score and score.out_of is not None and not (score.out_of > 0 and 0 <= score.number <= score.out_of):
        return None
    return score


def _in_members(named: Mapping[str, Any], field: str, depth: int) -> Score | None:
    if (score := read_score(named.get(field.lower()), field, depth)) is None:
        given = [named[key] for key in _SCORE_KEYS if key in named]
        # Under any other name, a whole number is as likely to be a count or an error code.
        if not given and any(isinstance(item, float | Mapping) for item in named.values()):
            given = [item for item in named.values() if isinstance(item, Mapping) or exact(item) is not None]
        score = _agreed(read_score(item, field, depth) for item in given)
    if score and score.out_of is None:
        return Score(score.number, next(filter(None, (exact(named.get(key)) for key in _SCALE_KEYS)), None))
    return score


def _in_text(text: str, field: str, depth: int) -> Score | None:
    objects, prose = split_json(answer_in(text))
    scores = [read_score(found, field, depth) for found in objects]

    prose = unicodedata.normalize("NFKC", prose).lower().replace("−", "-").replace("–", "-").replace("⁄", "/")
    prose = re.sub(r"[^\S\n]+", " ", re.sub(r"[*`]", "", prose))
    scales = {Fraction(one or other) for one, other in _SCALE.findall(prose)}
    prose = _LIST_MARKER.sub("#1 ", _SCALE.sub(" ", prose))
    if len(scales) > 1:
        return None

    marked, other_numbers = bool(scores), False
    for found in _MENTION.finditer(prose):
        before = prose[max(found.start() - _CONTEXT, 0) : found.start()]
        labelled = bool(_LABELLED.search(before))
        counts = found["number"].isdigit() and _COUNTED.match(prose, found.end())
        if not labelled and (counts or _NUMBERED.search(before)):
            other_numbers = True
        elif _HEDGED.search(before) or _HEDGED_AFTER.match(prose, found.end()):
            return None
        else:
            top = "100" if found["percent"] else found["scale"]
            scores.append(Score(_parsed(found["number"]), _parsed(top) if top else next(iter(scales), None)))
            marked |= labelled or bool(top)
    # Among counts and the numbers of steps, a score has to be marked as one.
    return _agreed(scores) if marked or not other_numbers else None


def _parsed(number: str) -> Fraction:
    return Fraction(Decimal(number.replace(",", ".")))


def _agreed(readings: Iterable[Score | None]) -> Score | None:
    """The score that all of them state, as "8/10, or 80%" does."""
    scores = list(readings)
    shares = {score and score.on(Fraction(1)) for score in scores}
    return scores[0] if len(shares) == 1 else None
