"""Put a price on model calls, from the user's own prices or else from `genai-prices`.

That library takes a quarter of a second to import, so a run only adds up its tokens, as `spending` does. They are
priced when somebody asks, at the prices of the day on which the run began.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Final, TypeAlias

from wavetrail.agents.usage import TOKEN_COUNTS, Usage
from wavetrail.errors import WavetrailError

Price: TypeAlias = Mapping[str, float]
"""US dollars for a million tokens: `input` and `output`, and optionally `cached` and `cache_write`."""

TIERS: Final = (32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288)
"""The lengths of prompt beyond which some model has a higher price. Calls are added up only within a tier."""

_LOCAL_PROVIDERS: Final = ("ollama", "llamacpp", "llama_cpp", "vllm", "lmstudio")
_DATE: Final = re.compile(r"-\d{4}-?\d\d-?\d\d$")


def checked_prices(prices: object) -> dict[str, dict[str, float]]:
    """What `configure(prices=)` was given, or `WavetrailError` if that is not a `Price` for each model."""
    example = "{'my-model': {'input': 0.5, 'output': 1.5}}"
    if not isinstance(prices, Mapping):
        raise WavetrailError(f"prices= takes US dollars for a million tokens, by model, as in {example}.")
    for model, price in prices.items():
        names = price.keys() if isinstance(price, Mapping) else set()
        if not (
            isinstance(model, str) and {"input", "output"} <= names <= {"input", "output", "cached", "cache_write"}
        ):
            raise WavetrailError(
                f"The price of {model!r} must have 'input' and 'output', and may have 'cached' and 'cache_write', "
                f"each in US dollars for a million tokens, as in {example}."
            )
        for name, dollars in price.items():
            if type(dollars) not in (int, float) or not 0 <= dollars < math.inf:
                raise WavetrailError(f"The {name} price of {model!r} is {dollars!r}. Give a number, 0 or more.")
    return {model: dict(price) for model, price in prices.items()}


def own_price(model: str | None, prices: Mapping[str, Price]) -> Price | None:
    """The user's price for a model, which may be named without its date."""
    return (prices.get(model) or prices.get(_DATE.sub("", model))) if model and prices else None


def spending(calls: Iterable[Mapping[str, Any]], prices: Mapping[str, Price]) -> list[dict[str, Any]]:
    """The tokens of the model calls among `calls`, as a `record.models.Spending` for each model and tier."""
    groups: dict[tuple[Any, ...], dict[str, Any]] = {}
    for call in calls:
        if call["kind"] != "model":
            continue
        model, provider = call.get("model"), call.get("provider")
        was_refused = call.get("error") and call.get("reply") is None  # A stream that broke off was billed.
        is_unreported = call.get("input_tokens") is call.get("output_tokens") is None and not was_refused
        key = model, provider, is_unreported, bisect_left(TIERS, call.get("input_tokens") or 0)
        if (group := groups.get(key)) is None:
            price = own_price(model, prices)
            about = {"model": model, "provider": provider, "unreported": is_unreported, "price": price}
            group = groups[key] = {name: fact for name, fact in about.items() if fact}
        group["calls"] = group.get("calls", 0) + 1
        for name in TOKEN_COUNTS:
            if call.get(name):
                group[name] = group.get(name, 0) + call[name]
    return [*groups.values()]


def priced(spent: Mapping[str, Any], when_ns: int) -> Usage:
    """The usage that a `record.models.Spending` stands for."""
    tokens, calls = {name: spent.get(name) or 0 for name in TOKEN_COUNTS}, spent["calls"]
    if spent.get("unreported"):
        cost = None
    elif not any(tokens.values()):
        cost = 0.0
    elif price := spent.get("price"):
        cost = _own_cost(tokens, price)
    else:
        cost = _listed_cost(tokens, calls, spent.get("model"), spent.get("provider"), when_ns)
    return Usage(**tokens, model_calls=calls, unpriced_calls=calls if cost is None else 0, known_cost=cost or 0.0)


def _own_cost(tokens: Mapping[str, int], price: Price) -> float:
    read, written, usual = tokens["cached_tokens"], tokens["cache_write_tokens"], price.get("input", 0)
    return (
        max(tokens["input_tokens"] - read - written, 0) * usual
        + read * price.get("cached", usual)
        + written * price.get("cache_write", usual)
        + tokens["output_tokens"] * price.get("output", 0)
    ) / 1e6


def _listed_cost(
    tokens: Mapping[str, int], calls: int, model: str | None, provider: str | None, when_ns: int
) -> float | None:
    """What `genai-prices` says that the calls cost. The mean call is priced, so that it falls in their tier."""
    if not model or provider in _LOCAL_PROVIDERS:
        return None
    import genai_prices

    mean = genai_prices.Usage(
        input_tokens=tokens["input_tokens"] / calls,
        output_tokens=tokens["output_tokens"] / calls,
        cache_read_tokens=tokens["cached_tokens"] / calls,
        cache_write_tokens=tokens["cache_write_tokens"] / calls,
    )
    when = datetime.fromtimestamp(when_ns / 1e9, UTC)
    # The provider is often only the client's name, as when OpenAI's client calls another maker's model.
    for seller in dict.fromkeys([provider, None]):
        try:
            price = genai_prices.calc_price(mean, model, provider_id=seller, genai_request_timestamp=when)
        except (LookupError, ValueError):  # The model is not listed, or the counts contradict each other.
            continue
        return float(price.total_price * calls) or None  # A model that is listed with no prices costs 0 there.
    return None
