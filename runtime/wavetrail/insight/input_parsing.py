"""Parses the values that people type on the command line and in the page: as JSON if possible, else as text."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn

from wavetrail.errors import WavetrailError
from wavetrail.insight.text import safe
from wavetrail.record.answers import Accepts
from wavetrail.record.masking import MASK
from wavetrail.record.models import Question, Snapshot
from wavetrail.record.patches import joined

# Values are shown as Python, so people type them so, and the text "False" would count as a yes.
_PYTHON = {"True": True, "False": False, "None": None}
_TRUTH = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(("false", "no", "n", "off", "0"), False)

PLACEHOLDER = "VALUE"
"""Stands for the answer in the commands that Wavetrail prints."""


def answer_hint(question: Question) -> str:
    """Which answers fit, as in "Answer with True or False". Empty if any answer does."""
    accepts = Accepts(question.type, question.choices)
    return "" if accepts == Accepts() else safe(f"Answer with {accepts}")


def read_all(entries: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Parses `(field, text)` pairs into the fields' values."""
    return _by_name(entries, read)


def read_answers(run: Snapshot, entries: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Parses `(question id, text)` pairs into answers, each as the type or the choice that its question accepts."""
    questions = run.accepted | {question.id: question for question in run.questions}
    accepts = {key: Accepts(each.type, each.choices) for key, each in questions.items()}
    return _by_name(entries, lambda key, text: _read_answer(key, text, accepts.get(key, Accepts())))


def _by_name(entries: Iterable[tuple[str, str]], reader: Callable[[str, str], Any]) -> dict[str, Any]:
    values = {}
    for name, text in entries:
        if name in values:
            raise WavetrailError(f"{name!r} is given twice. Keep one.")
        values[name] = reader(name, text)
    return values


def _read_answer(key: str, text: str, accepts: Accepts) -> Any:
    word = text.strip()
    if word == PLACEHOLDER and PLACEHOLDER not in (accepts.choices or ()):
        raise WavetrailError(
            f"{PLACEHOLDER} only marks the place for the answer to question {key!r}. Put {accepts} there."
        )
    if accepts == Accepts():
        return read(key, text)
    readings = [text, *(choice for choice in accepts.choices or () if str(choice).casefold() == word.casefold())]
    with suppress(WavetrailError):
        # Quotes make a JSON string. Anything else is first tried as the text that it is.
        readings.insert(0 if word.startswith('"') else len(readings), read(key, text))
    if word.lower() in _TRUTH:
        readings.append(_TRUTH[word.lower()])
    answer = next(filter(accepts.fits, readings), text)
    accepts.check(key, answer)
    return answer


def read(name: str, text: str) -> Any:
    """Parses one value. `name` is the field or question, for the error message."""
    if text.strip() in _PYTHON:
        return _PYTHON[text.strip()]
    try:
        return json.loads(text, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("{", "[", '"')):
            raise WavetrailError(
                f"The value for {name!r} begins like JSON, but is not JSON ({error}). "
                "Mend it, or if it is meant as text, write it as a JSON string."
            ) from None
        return text


def spell(value: Any) -> str | None:
    """The text that `read` would parse into a recorded value.

    None if there is no such text, because the value is masked or has a type that JSON lacks.
    """
    value = json.loads(json.dumps(value), object_hook=joined)  # A long text may be in pieces, at any depth.
    document = json.dumps(value, ensure_ascii=False)
    if '"$type":' in document or MASK.search(document):
        return None
    if isinstance(value, str) and value and safe(value, lines=True) == value and _reads_as_itself(value):
        return value
    return document if len(document) <= 60 else json.dumps(value, ensure_ascii=False, indent=2)


def _reads_as_itself(text: str) -> bool:
    try:
        return bool(read("", text) == text)
    except WavetrailError:
        return False


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"JSON has no {word}")
