"""`configure`: the one call that sets options for the whole process."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import partial
from inspect import iscoroutinefunction
from pathlib import Path
from typing import Literal

from wavetrail import settings
from wavetrail.agents.prices import Price, checked_prices
from wavetrail.errors import WavetrailError
from wavetrail.otel import logs, provider
from wavetrail.settings import MaskRule
from wavetrail.stores import open_store


def configure(
    *,
    store: str | Path | None = None,
    otlp: str | bool | None = None,
    service: str | None = None,
    log: str | Path | None = None,
    capture: Literal["values", "keys"] | None = None,
    mask: MaskRule | Iterable[MaskRule] | None = None,
    keep_days: float | None = None,
    prompts: bool | None = None,
    prices: Mapping[str, Price] | None = None,
) -> None:
    """Set options for all later runs. Calling it is optional, and an option left out stays as it was.

    - `store`: a folder, a `postgresql://` or `redis://` address, `memory` or `off`.
    - `otlp`: an OTLP endpoint to send spans to, True for the standard one, or False for none.
    - `service`: the service name that the spans go under.
    - `log`: where each step's event goes: `console`, `json`, `structlog`, a file's path, or `off`.
    - `capture`: `keys` sends spans and logs the changed paths without their values.
    - `mask`: your own secrets, besides the built-in ones. One rule or a list: a name whose values are secret, a
      compiled pattern, or a function that returns the secret parts of a text. `[]` takes your rules away again.
    - `keep_days`: delete runs that ended longer ago than this, from the stores that the process writes to.
    - `prompts`: False leaves models' prompts, tools and replies out of the record. Their usage is still recorded.
    - `prices`: your own prices, in US dollars for a million tokens: `{"my-model": {"input": 0.5, "output": 1.5}}`.

    If the application has no global tracer provider, this installs one.
    """
    open_store(store)  # Both raise here, rather than in the first run, if they are given nonsense.
    logs.event_log(log)
    given: dict[str, object] = {"store": store, "otlp": otlp, "service": service, "log": log, "capture": capture}
    given |= {"keep_days": keep_days, "prompts": prompts, "prices": None if prices is None else checked_prices(prices)}
    rules = {} if mask is None else {"mask": _rules(mask)}
    settings.update(**{name: value for name, value in given.items() if value is not None}, **rules)
    provider.install()


def _rules(mask: MaskRule | Iterable[MaskRule]) -> tuple[MaskRule, ...]:
    return tuple(map(_rule, mask if isinstance(mask, Iterable) and not isinstance(mask, str | bytes) else [mask]))


def _rule(rule: object) -> MaskRule:
    """A rule that could never match would leak in silence, so it is refused. Errors quote none: it may be a secret."""
    if isinstance(rule, str):
        if not re.fullmatch(r"[\w .-]*[^\W_][\w .-]*", rule):
            raise WavetrailError(
                "Text in mask= is the name of a field, such as 'ssn'. For a pattern, pass re.compile(...), and for "
                "one value, re.compile(re.escape(value))."
            )
        return rule
    if isinstance(rule, re.Pattern) and isinstance(rule.pattern, str):
        return rule
    if callable(rule) and not iscoroutinefunction(rule):
        advice = "A function in mask= takes one text, and returns a list of the parts of it that are secret."
        try:
            answer = rule("Some ordinary text.")
        except Exception as error:
            raise WavetrailError(f"{advice} Given ordinary text, yours raised {type(error).__name__}.") from error
        if isinstance(answer, str) or not isinstance(answer, Iterable | None):
            raise WavetrailError(f"{advice} Yours returned a {type(answer).__name__}.")
        return partial(rule)  # Which can be hashed, whatever is inside it.
    raise WavetrailError(
        f"mask= takes names, patterns compiled from text, and sync functions, not this {type(rule).__name__}."
    )
