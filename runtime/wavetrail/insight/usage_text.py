"""The wording of a `Usage`, for the CLI and the viewer. A cost that is not known never reads as $0."""

from __future__ import annotations

from math import floor, log10

from wavetrail.agents.usage import Usage
from wavetrail.insight.text import count, dotted

_SMALLEST = 1e-6


def dollars(amount: float) -> str:
    """`$1,234.50`, `$0.25`, `$0.0123`, `$0.00004`: cents from a dollar up, and three significant digits below."""
    if not amount:
        return "$0"
    if amount < _SMALLEST:
        return f"<${_SMALLEST:f}"
    places = 2 if amount >= 1 else min(2 - floor(log10(amount)), 6)
    whole, fraction = f"{amount:,.{places}f}".split(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"


def cost_text(usage: Usage, *, short: bool = False) -> str:
    """`$0.0123`, `at least $0.0123` if only some calls are priced, or `unknown`. Empty if no model was called.

    `short` is for a column, and writes `≥ $0.0123`.
    """
    if not usage.model_calls:
        return ""
    if not usage.unpriced_calls:
        return dollars(usage.known_cost)
    if usage.known_cost < _SMALLEST:
        return "unknown"
    return f"{'≥' if short else 'at least'} {dollars(usage.known_cost)}"


def cost_phrase(usage: Usage) -> str:
    """`cost_text` for a place with no heading over it, where a bare `unknown` would not say what is unknown."""
    text = cost_text(usage)
    return "cost unknown" if text == "unknown" else text


def tokens_text(usage: Usage) -> str:
    """`1,200 in (800 cached) · 85 out (40 reasoning)`. Empty if no tokens were reported."""
    if not usage.input_tokens and not usage.output_tokens:
        return ""
    read = _with_shares(usage.input_tokens, "in", cached=usage.cached_tokens, written_to_cache=usage.cache_write_tokens)
    return dotted(read, _with_shares(usage.output_tokens, "out", reasoning=usage.reasoning_tokens))


def usage_text(usage: Usage, *, calls: bool = True) -> str:
    """`2 model calls · tokens 1,200 in · 85 out · $0.0123`. Empty if no model was called.

    For the usage of a single call, `calls=False` leaves out the count.
    """
    tokens = tokens_text(usage)
    made = count(usage.model_calls, "model call") if calls and usage.model_calls else ""
    return dotted(made, tokens and f"tokens {tokens}", cost_phrase(usage))


def unpriced_text(usage: Usage) -> str:
    """A sentence on why the cost is not known in full. Empty if it is."""
    if not usage.unpriced_calls:
        return ""
    some = "" if usage.unpriced_calls == usage.model_calls else f"{usage.unpriced_calls:,} of "
    return f"No price or no token count is known for {some}{count(usage.model_calls, 'model call')}."


def _with_shares(total: int, side: str, **shares: int) -> str:
    named = ", ".join(f"{tokens:,} {name.replace('_', ' ')}" for name, tokens in shares.items() if tokens)
    return f"{total:,} {side} ({named})" if named else f"{total:,} {side}"
