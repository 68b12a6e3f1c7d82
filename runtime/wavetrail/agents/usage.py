"""What calls have used, in tokens and in dollars."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import fsum
from typing import Final

TOKEN_COUNTS: Final = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens and the cost of a call, a run or many runs. Usages can be added."""

    input_tokens: int = 0
    """All that the model read, cached tokens included."""
    output_tokens: int = 0
    """All that the model wrote, reasoning included."""
    cached_tokens: int = 0
    """The input tokens that were read from the provider's prompt cache."""
    cache_write_tokens: int = 0
    """The input tokens that were written to that cache."""
    reasoning_tokens: int = 0
    model_calls: int = 0
    unpriced_calls: int = 0
    """The model calls whose price is not known, or that reported no tokens."""
    known_cost: float = 0.0
    """What the other calls cost, in US dollars."""

    @property
    def cost(self) -> float | None:
        """US dollars, or None if the cost of any call is not known."""
        return None if self.unpriced_calls else self.known_cost

    def __add__(self, other: Usage) -> Usage:
        return Usage.total([self, other])

    def __repr__(self) -> str:
        return f"Usage({', '.join(f'{name}={value}' for name, value in self.to_json().items())})"

    def to_json(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in (*TOKEN_COUNTS, "model_calls", "cost")}

    @classmethod
    def total(cls, usages: Iterable[Usage]) -> Usage:
        listed = [*usages]
        names = (*TOKEN_COUNTS, "model_calls", "unpriced_calls")
        counts = {name: sum(getattr(usage, name) for usage in listed) for name in names}
        return cls(**counts, known_cost=fsum(usage.known_cost for usage in listed))
