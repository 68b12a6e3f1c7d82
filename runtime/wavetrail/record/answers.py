"""What a question accepts as its answer: `ask`'s `type=` and `choices=`, in the form that the record keeps them.

Also which answers are secrets. An answer has no name of its own, so its question's words stand for one.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple

import orjson

from wavetrail.errors import WavetrailError
from wavetrail.record.masking import MASK, Masker, Secrecy
from wavetrail.record.masking.names import of_question

_TYPES: Final[dict[str, tuple[type, str]]] = {
    "bool": (bool, "True or False"),
    "int": (int, "a whole number"),
    "float": (float, "a number"),
    "str": (str, "text"),
    "list": (list, "a list"),
    "dict": (dict, "a dict"),
}


class Accepts(NamedTuple):
    type: str | None = None
    """The name of a built-in type. With neither this nor `choices`, any answer fits."""
    choices: Sequence[Any] | None = None

    @classmethod
    def declared(cls, of_type: Any, choices: Iterable[Any] | None) -> Accepts:
        """From `ask`'s arguments. Raises `WavetrailError` for any that another process could not check an answer by."""
        name = next((name for name, (known, _) in _TYPES.items() if known is of_type), None)
        if of_type is not None and name is None:
            raise WavetrailError(f"type= of ask() is {of_type!r}. It must be one of {', '.join(_TYPES)}.")
        if choices is None:
            return cls(name)
        listed = [*choices] if isinstance(choices, Iterable) and not isinstance(choices, str | bytes) else []
        if not listed or not all(map(_is_plain, listed)):
            raise WavetrailError(
                "choices= of ask() must be a list of one or more strings, numbers, booleans or None, as in "
                "choices=['approve', 'reject']."
            )
        if not all(map(cls(name).fits, listed)):
            raise WavetrailError(f"choices= of ask() has a value that is not of its type={name}.")
        return cls(name, listed)

    @classmethod
    def recorded(cls, parts: Mapping[str, Any]) -> Accepts:
        """From a `record.models.Question` or `record.models.Accepted`, as JSON."""
        return cls(parts.get("type"), parts.get("choices"))

    def as_json(self) -> dict[str, Any]:
        return {name: part for name, part in self._asdict().items() if part is not None}

    def __str__(self) -> str:
        if self.choices is not None:
            return f"one of {', '.join(map(repr, self.choices))}"
        return _TYPES[self.type][1] if self.type else "anything"

    def fits(self, answer: Any) -> bool:
        if self.choices is not None:
            return any(_is_choice(answer, choice) for choice in self.choices)
        if self.type in ("int", "float") and isinstance(answer, bool):
            return False
        if self.type == "float":
            return isinstance(answer, int) or (isinstance(answer, float) and math.isfinite(answer))
        return self.type is None or isinstance(answer, _TYPES[self.type][0])

    def check(self, question_id: str, answer: Any) -> None:
        """The error does not quote the answer, which may be a secret."""
        if not self.fits(answer):
            raise WavetrailError(
                f"The answer to question {question_id!r}, of type {type(answer).__name__}, does not fit. "
                f"It must be {self}. The run is as it was."
            )


def accepted_in(record: Mapping[str, Any]) -> dict[str, Accepts]:
    """What each question of a snapshot's JSON accepts, by its id, whether it is waiting or has been answered."""
    parts = {**record.get("accepted", {}), **{each["id"]: each for each in record.get("questions", ())}}
    return {key: Accepts.recorded(each) for key, each in parts.items()}


def check_answers(record: Mapping[str, Any], answers: Mapping[str, Any]) -> None:
    for key, accepts in accepted_in(record).items():
        if key in answers:
            accepts.check(key, answers[key])


def learn_answers(
    masker: Masker, record: Mapping[str, Any], secrets: Mapping[str, str], answers: Mapping[str, Any]
) -> None:
    """Teach `masker` the secret answers to a stored run's questions: those in its record, and the new `answers`.

    `secrets` are the real values behind the record's masks. A choice from a list is no secret, as the list shows it.
    """
    for each in record.get("questions", ()):
        if each["id"] in answers and each.get("choices") is None:
            words = question if isinstance(question := each["question"], str) else orjson.dumps(question).decode()
            masker.learn_answer(answers[each["id"]], of_question(words, masker.secrecy))
    # An answered question's words are not kept, but an answer that was masked whole shows what they asked for.
    # A fork has its parent's answers only where its input holds them.
    recorded = record.get("answers", {})
    known = [answer for key, answer in answers.items() if [*_masked_whole(masker, recorded.get(key))]]
    for mask, read in _masked_whole(masker, [recorded, record.get("parent") and record["input"]]):
        if mask in secrets:
            known.append(read(secrets[mask]))
    for answer in known:
        masker.learn_answer(answer, Secrecy.CODE if type(answer) is int and answer < 1000 else Secrecy.SURE)


def _masked_whole(masker: Masker, value: Any) -> Iterator[tuple[str, type]]:
    """The masks that are whole values in some JSON and have no telling name above them, each with its value's type."""
    for part in (todo := [value]):
        is_number = isinstance(part, dict) and part.get("$type") == "int"
        if isinstance(mask := part["$value"] if is_number else part, str) and MASK.fullmatch(mask):
            yield mask, int if is_number else str
        elif isinstance(part, dict):
            todo += [item for key, item in part.items() if not masker.secrecy(key)]
        elif isinstance(part, list):
            todo += part


def _is_plain(value: Any) -> bool:
    if type(value) in (int, float):
        return bool(abs(value) < 2**63)
    return value is None or type(value) in (str, bool)


def _is_choice(answer: Any, choice: Any) -> bool:
    if isinstance(choice, str) and MASK.search(choice):  # The record lacks it. `ask` checks against the real one.
        return isinstance(answer, str)
    is_scalar = answer is None or isinstance(answer, str | int | float)
    return is_scalar and isinstance(answer, bool) == isinstance(choice, bool) and bool(answer == choice)
