"""Ready-made functions for `add_router`: by a score, or by asking a model. Neither guesses at an unclear answer."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import Enum
from fractions import Fraction
from inspect import isawaitable, iscoroutinefunction
from typing import Any, Final, Literal

from wavetrail.convergence.base import check_field
from wavetrail.convergence.replies import answer_in, member, split_json, text_of
from wavetrail.convergence.scores import exact, read_score
from wavetrail.errors import RuleError
from wavetrail.graph.plan import is_async
from wavetrail.graph.prompts import field_text, without_secrets
from wavetrail.state.values import MISSING, attributes

_PLACEHOLDER: Final = re.compile(r"\{\{([^\W\d]\w*)\}\}|\{([^\W\d]\w*)\}")
_LONGEST_QUOTE: Final = 200

_LETTER: Final = r"[^\W\u0e00-\u0eff\u2e80-\U0003ffff]"
"""One of a script that puts spaces after its words, unlike Thai, Chinese, Japanese and Korean."""
_CLAUSE_END: Final = re.compile(r"[.,;:!\n。，]|\b(?:because|since)\b")
_DOUBT: Final = re.compile(
    r"\b(?:not|never|cannot|neither|nor|none|unsure|unable|unclear|except|avoid|than|instead of|or|no \w+)\b"
    r"|n['’]t\b|[?？不]"
)
_CHOICE_KEYS: Final = frozenset({"route", "label", "choice", "next", "answer", "decision", "category"})
_LEAD_IN: Final = re.compile(rf"^(?:final )?(?:{'|'.join(sorted(_CHOICE_KEYS))}) ?:")


class Threshold:
    """Routes by the score in `field`: `above` from `at + margin` up, `below` from `at - margin` down, else `unsure`.

    The field may hold a number or a model's reply. It is also `unsure` when there is no single clear score.
    `out_of` is the top of the scale that `at` is on. Without it, that is inferred from `at`.
    """

    def __init__(self, field: str, *, at: float, margin: float = 0, out_of: float | None = None) -> None:
        self.field = check_field(field, type(self))
        bar, grey, top = exact(at), exact(margin), exact(out_of)
        if bar is None:
            raise ValueError(f"at must be a number, not {at!r}.")
        if grey is None or grey < 0:
            raise ValueError(f"margin must be a number, 0 or more, not {margin!r}.")
        if out_of is not None and (top is None or top <= 0 or top < bar):
            raise ValueError(f"out_of is the top of the scale, above 0 and no less than at={at!r}, not {out_of!r}.")
        self._at, self._margin, self._out_of = bar, grey, top

    def __call__(self, state: Any) -> Literal["above", "below", "unsure"]:
        number = self._number(member(state, self.field))
        if number is None or abs(number - self._at) < self._margin:
            return "unsure"
        return "above" if number >= self._at else "below"

    def _number(self, value: Any) -> Fraction | None:
        """The score on the scale of `at`, or None if it seems to be on another."""
        if (score := read_score(value, self.field)) is None:
            return None
        if self._out_of:
            return number if (number := score.on(self._out_of)) <= self._out_of else None
        if exact(value) is not None:  # The user's own code made it, and it may be a length or a price.
            return score.number
        if score.out_of and self._at <= 1:
            return score.on(Fraction(1))
        # A bar of 0.7 is on a scale up to 1, and one of 7 on a scale up to 10. A model that says 30 meant another.
        top = 10 ** len(str(int(abs(self._at))).lstrip("0"))
        fits = self._at <= score.out_of <= top if score.out_of else score.number <= top
        return score.number if fits else None


class ModelChoice:
    """Routes by asking `model(text)`, sync or async, to name one of the routes. It may return text or a message.

    `prompt` is a function of the state, or text in which `{field}` stands for a field. If it names none, the model
    is shown the whole state, with secrets left out. After `attempts` unusable answers the router takes its default.
    """

    def __init__(
        self, model: Callable[[str], Any], *, prompt: str | Callable[[Any], str] | None = None, attempts: int = 3
    ) -> None:
        if not callable(model):
            raise TypeError(
                f"ModelChoice takes a function model(text), not a {type(model).__name__}. "
                "For a LangChain model, pass model.invoke or model.ainvoke."
            )
        if not (prompt is None or isinstance(prompt, str) or callable(prompt)) or iscoroutinefunction(prompt):
            raise TypeError(f"prompt= is text or a sync function of the state, not {prompt!r}.")
        if type(attempts) is not int or attempts < 1:
            raise ValueError(f"attempts must be a whole number, 1 or more, not {attempts!r}.")
        self._model, self._attempts = model, attempts
        self._prompt = prompt or "Choose what should happen next."

    def __call__(self, state: Any) -> Any:
        raise RuleError(
            "A ModelChoice has no routes of its own. Pass it to add_router, or call for_routes(labels) on it."
        )

    def for_routes(self, labels: Sequence[Any]) -> Callable[[Any], Any]:
        """The router's function. One `ModelChoice` can serve any number of routers."""
        routes = {_name(label): label for label in labels}
        menu = "Answer with exactly one of these, and nothing else:" + "".join(f"\n- {name}" for name in routes)

        def choose(state: Any) -> Any:
            return self._ask(f"{self._question(state)}\n\n{menu}", routes)

        async def choose_async(state: Any) -> Any:
            return await choose(state)

        return choose_async if is_async(self._model) else choose

    def _question(self, state: Any) -> str:
        if callable(self._prompt):
            return self._prompt(state)
        # In one pass, so that braces in a field's own text stay text.
        question = _PLACEHOLDER.sub(lambda hit: _field(state, hit[2]) if hit[2] else f"{{{hit[1]}}}", self._prompt)
        if any(field for _, field in _PLACEHOLDER.findall(self._prompt)):
            return question
        fields = dict(state.items()) if isinstance(state, Mapping) else attributes(state)
        shown = without_secrets(fields)
        return f"The state:\n{json.dumps(shown, ensure_ascii=False)}\n\n{question}"

    def _ask(self, question: str, routes: Mapping[str, Any], attempt: int = 1, complaint: str = "") -> Any:
        """A label, or else the last answer, which the engine treats as any unknown label. Awaitable if the model is."""

        def judge(reply: Any) -> Any:
            text = _name(reply) if (said := text_of(reply)) is None else said
            if (name := _chosen(answer_in(text), list(routes))) is not None:
                return routes[name]
            quote = text[:_LONGEST_QUOTE]
            if attempt == self._attempts:
                return quote
            return self._ask(question, routes, attempt + 1, f"\n\nYour answer {quote!r} was not exactly one of them.")

        async def judge_later(reply: Awaitable[Any]) -> Any:
            label = judge(await reply)
            return await label if isawaitable(label) else label

        reply = self._model(question + complaint)
        return judge_later(reply) if isawaitable(reply) else judge(reply)


def _name(label: Any) -> str:
    """What a model sees of a label."""
    if isinstance(label, Enum):
        return label.value if isinstance(label.value, str) else label.name
    return str(label) if label is not None else "null"


def _field(state: Any, field: str) -> str:
    value = state.get(field, MISSING) if isinstance(state, Mapping) else getattr(state, field, MISSING)
    if value is MISSING:
        raise RuleError(
            f"The prompt of ModelChoice names {{{field}}}, which the state does not have. "
            f"Write that field first, or write {{{{{field}}}}} for the text itself."
        )
    return field_text(field, value)


def _chosen(answer: str, names: Sequence[str]) -> str | None:
    """The one name that `answer` clearly gives."""
    if answer.strip() in names:
        return answer.strip()
    objects, prose = split_json(answer)
    members = [(key.lower(), _name(value)) for found in objects for key, value in found.items()]
    stated = [value for key, value in members if key in _CHOICE_KEYS] or [value for _, value in members]

    # A name that stands alone, in JSON or on a line, outweighs those in the reasons given for it.
    alone = {_bare(_LEAD_IN.sub("", _plain(part))) for part in [*stated, *prose.splitlines()]} - {""}
    found = {name for name in names if _bare(_plain(name)) in alone}
    if not found and not objects:
        found = _mentioned(_plain(prose), names)
    return found.pop() if len(found) == 1 else None


def _mentioned(text: str, names: Sequence[str]) -> set[str]:
    """The names in a sentence, or none if it denies or doubts one. A single letter could be an article."""
    words = sorted({word for name in names if len(word := _plain(name)) > 1}, key=len, reverse=True)
    mention = re.compile(rf"(?<!{_LETTER})(?:{'|'.join(map(re.escape, words)) or '(?!)'})(?!{_LETTER})")
    # "No" is the label itself only if no word follows it, so it is left for `_DOUBT` to judge.
    marked = mention.sub(lambda hit: "\0no" if hit[0] == "no" else "\0", text)
    if any("\0" in clause and _DOUBT.search(clause) for clause in _CLAUSE_END.split(marked)):
        return set()
    said = set(mention.findall(text))
    return {name for name in names if _plain(name) in said}


def _plain(text: str) -> str:
    return re.sub(r"(?:[^\S\n]|[_*`-])+", " ", text.casefold()).strip()


def _bare(text: str) -> str:
    return text.strip(" .!。\"'“”‘’「」[]()")
