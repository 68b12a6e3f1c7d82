"""The user's own rules, from `mask=`: names, patterns and functions that add to the built-in ones."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from wavetrail.record.masking.assignments import Span, after_name
from wavetrail.record.masking.names import Secrecy, secrecy

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+")
_NAME_END = re.compile(r"""(?<=\w)(?=\\?["']? ?[:=]|[*`]{0,2} {0,64}\|)""")


def _words(name: str) -> str:
    return "".join(f"_{word}" for word in _WORDS.findall(name)).lower()


class Rules:
    """One `mask=` setting, compiled. It remembers nothing of the texts that it sees."""

    def __init__(self, rules: Iterable[Any]) -> None:
        self._names = tuple(_words(rule) + end for rule in rules if isinstance(rule, str) for end in ("", "s"))
        self._patterns = [rule for rule in rules if isinstance(rule, re.Pattern)]
        self._functions: list[Callable[[str], Any]] = [rule for rule in rules if callable(rule)]
        self._warned = False
        self.secrecy = lru_cache(maxsize=8192)(self._secrecy)

    def _secrecy(self, name: str) -> Secrecy:
        return Secrecy.ALL if _words(name[-256:]).endswith(self._names) else secrecy(name)

    def find(self, text: str) -> Iterator[tuple[Span, bool]]:
        """Where the secrets in `text` are, each with whether it must be looked for in other text too.

        A pattern that matches the secret alone finds it anywhere by itself, so its matches need not be remembered.
        """
        for pattern in self._patterns:
            in_context = "secret" in pattern.groupindex
            for hit in pattern.finditer(text):
                yield hit.span("secret" if in_context else 0), in_context
        if self._names and (":" in text or "=" in text or "|" in text):
            for end in _NAME_END.finditer(text):
                for span in after_name(text, end.start(), self._own_secrecy):
                    yield span, True
        for function in self._functions:
            parts = self._ask(function, text)
            if parts is None:
                yield (0, len(text)), False
            for part in parts or ():
                for hit in re.finditer(re.escape(part), text):
                    yield hit.span(), True

    def _own_secrecy(self, name: str) -> Secrecy:
        return Secrecy.ALL if self.secrecy(name) is Secrecy.ALL else Secrecy.NONE

    def _ask(self, function: Callable[[str], Any], text: str) -> list[str] | None:
        """The parts of `text` that `function` calls secret, or None if it fails."""
        try:
            answer = function(text)
            parts = [*dict.fromkeys(answer or ())]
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
        return None


@lru_cache(maxsize=4)
def compiled(rules: tuple[Any, ...]) -> Rules:
    return Rules(rules)
