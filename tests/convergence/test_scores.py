"""What is read as a score, and what is too unclear to be one."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from wavetrail.convergence.scores import read_score


class Review(BaseModel):
    score: int
    content: str = "It has 3 faults."


def stable_id(value):
    """An object's repr may differ between processes, and parallel workers have to agree on their tests' ids."""
    return ascii(value) if isinstance(value, str | dict | list) else type(value).__name__


@pytest.mark.parametrize(
    "value",
    [
        0.8,
        np.float32(0.8),
        Decimal("0.80"),
        Fraction(4, 5),
        " .8\n",
        "8e-1",
        "0,8",
        "I would rate this 0.8.",
        "It earns 0.8 because it is clear",
        "**Score:** 0.8",
        "8/10",
        "Rating: [[4 / 5]]",
        "4 out of 5 stars",
        "4 stars out of 5",
        "80%",
        "I am 80 percent sure",
        "8/10 (80%)",
        "On a scale of 1 to 10, I give it an 8.",
        "Score (0-10): 8",
        "GPT-4 gave v1.2 a 0.8 on the 3rd try",
        "Score: 0.8. I found 2 typos in section 3.",
        "1. Clear\n2. Too long\nScore: 8/10",
        "<think>0.3? No, more like 0.9.</think>0.8",
        "评分是０.８分",
        "التقييم ٨/١٠",
        '```json\n{"score": 0.8, "reason": "2 of 3 claims hold", "confidence": 0.4}\n```',
        'Here it is: {"result": {"Rating": "8/10"}}',
        '{"score": 4, "out_of": 5}',
        '{"relevance": 0.8, "reason": "2 issues", "ok": true}',
        "{'score': 0.8}",
        {"quality": 0.8, "score": 0.1},
        {"role": "assistant", "content": "0.8"},
        AIMessage([{"type": "thinking", "thinking": "0.1"}, {"type": "text", "text": "0.8"}]),
    ],
    ids=stable_id,
)
def test_these_all_say_four_fifths(value):
    assert read_score(value, "quality").on(Fraction(1)) == Fraction(4, 5)


@pytest.mark.parametrize(
    ("value", "number"), [(0, 0), ("0", 0), ("Score: -0.5", -0.5), ("−2", -2), ("8.", 8), (Review(score=7), 7)]
)
def test_zero_signs_and_structured_output_are_read(value, number):
    assert read_score(value, "quality") == (number, None)


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        float("nan"),
        float("inf"),
        [0.8, 0.2],
        "",
        "Looks good!",
        "NaN",
        "0.3 or 0.9",
        "7-8",
        "7–8/10",
        "between 0.6 and 0.8",
        "Score: 0.9. On second thoughts, 0.3.",
        "Clarity: 9/10, accuracy: 2/10",
        "It is not a 0.9",
        "I wouldn't give it 9/10",
        "less than 0.8",
        "<0.8",
        "0.8 or lower",
        "I found 1 problem.",
        "90% of the claims are wrong",
        "9 out of 10 tests fail",
        "Section 1 is weak.",
        "Error 429",
        "1. The draft is weak",
        "On a scale of 0 to 1, it is hard to say.",
        "12/10",
        "8/0",
        "0/0",
        "1,000",
        "1.2.3",
        "2024-01-02",
        "3/4/2024",
        "<think>Perhaps 0.9",
        '{"score": null, "reason": "0.9"}',
        '{"score": true}',
        '{"score": NaN}',
        '{"issues": 1}',
        '{"clarity": 0.9, "accuracy": 0.2}',
        '{"clarity": 0.9, "accuracy": 0}',
        '{"score": 0.9} or rather {"score": 0.2}',
        '{"score": 0.9} but really 0.2',
    ],
    ids=stable_id,
)
def test_what_could_mean_two_things_is_no_score(value):
    assert read_score(value, "quality") is None


@pytest.mark.parametrize("filler", ["9", '{"a":', '{"', " ", "(0 "])
def test_a_runaway_reply_is_no_score(filler):
    assert read_score("1 2 " + filler * 20_000, "quality") is None


@given(st.lists(st.sampled_from([*'0189٨.,/%-e {}":\n', "score", "out of ", "scale 0-"])).map("".join))
def test_any_text_gives_a_score_within_its_scale_or_none(text):
    score = read_score(text, "quality")
    assert score is None or score.out_of is None or 0 <= score.on(Fraction(1)) <= 1
