import pytest

from wavetrail.agents.usage import Usage
from wavetrail.insight.usage_text import cost_text, dollars, unpriced_text, usage_text


@pytest.mark.parametrize(
    ("amount", "text"),
    [
        (0, "$0"),
        (3e-8, "<$0.000001"),
        (0.00004, "$0.00004"),
        (0.0000456, "$0.000046"),
        (0.012345, "$0.0123"),
        (0.5, "$0.50"),
        (0.9999, "$1.00"),
        (1234.5, "$1,234.50"),
    ],
)
def test_dollars_keep_the_digits_that_matter(amount, text):
    assert dollars(amount) == text


def test_a_cost_that_is_not_known_never_reads_as_zero():
    unpriced, priced = Usage(10, 2, model_calls=1, unpriced_calls=1), Usage(10, 2, model_calls=1, known_cost=0.25)
    free = Usage(model_calls=1)
    usages = [Usage(), unpriced, unpriced + free, unpriced + priced, priced, free]
    assert [*map(cost_text, usages)] == ["", "unknown", "unknown", "at least $0.25", "$0.25", "$0"]
    assert cost_text(unpriced + priced, short=True) == "≥ $0.25"
    assert usage_text(unpriced, calls=False) == "tokens 10 in · 2 out · cost unknown"
    assert unpriced_text(unpriced + priced) == "No price or no token count is known for 1 of 2 model calls."


def test_cached_and_reasoning_tokens_are_shown_as_parts_of_their_totals():
    usage = Usage(1200, 85, 800, 100, 40, model_calls=2, known_cost=0.0123)
    tokens = "1,200 in (800 cached, 100 written to cache) · 85 out (40 reasoning)"
    assert usage_text(usage) == f"2 model calls · tokens {tokens} · $0.0123"
