"""When `Similar` and `Plateau` stop a loop whose values are given in advance."""

import random
import unicodedata

import pytest
from langchain_core.messages import AIMessage

from tests.support.graphs import failure, sketch, sync_run
from wavetrail import END, Plateau, Repeating, Similar, current


def stops_at(detector, values, **state):
    """The lap after which a loop that writes `values` to x converges, or None."""
    graph = sketch("a>a", a=lambda s: {"x": values[current().lap - 1]})
    (loop,) = graph.set_loop("a", max_laps=len(values), converge=detector, exit_to=END).run(state).loops
    return loop.laps if loop.reason == "converged" else None


@pytest.mark.parametrize(
    "text",
    [
        "The tide comes in twice a day, pulled by the moon.",
        "潮汐是海水在月球和太阳引力作用下产生的周期性涨落现象，每天两次。",
        "น้ำขึ้นน้ำลงเกิดจากแรงดึงดูดของดวงจันทร์",
        "يحدث المد والجزر مرتين في اليوم بسبب جاذبية القمر",
        "🌊🌙🌞🐚🦀🐟🐙🐳🐬🦈" * 3,
    ],
    ids=["English", "Chinese", "Thai", "Arabic", "emoji"],
)
def test_a_touch_up_is_similar_in_any_script_and_a_rewrite_is_not(text):
    assert stops_at(Similar("x"), [text + mark for mark in "!?.;:"]) == 3
    assert stops_at(Similar("x"), [text, text[::-1]] * 3) is None


def test_long_texts_are_compared_in_full():
    letters = random.Random(0).choices("abcdefgh ", k=120_000)
    start, *endings = ("".join(letters[at:to]) for at, to in [(0, 80_000), (80_000, 100_000), (100_000, None)])
    text = start + endings[0]

    assert stops_at(Similar("x"), [f"{lap}{text[:50_000]}{lap}{text[50_000:]}{lap}" for lap in range(5)]) == 3
    assert stops_at(Similar("x"), [start + ending for ending in endings * 2]) is None


@pytest.mark.parametrize(
    ("detector", "values", "lap"),
    [
        (Similar("x", ratio=0.9), ["abcdefghi1", "abcdefghi2", "abcdefghi3"], 3),
        (Similar("x", ratio=0.91), ["abcdefghi1", "abcdefghi2", "abcdefghi3"], None),
        (Similar("x"), ["one", "one", "two", "two", "two"], 5),
        (Similar("x", patience=1), ["one", "two", "two"], 3),
        (Similar("x"), [unicodedata.normalize(form, "밀물") for form in ("NFC", "NFD", "NFC")], 3),
        (Similar("x"), [AIMessage("High at noon.", id=str(lap)) for lap in range(4)], 3),
        (Similar("x"), [None, None, None, "", "", ""], 6),
        (Similar("misspelt"), ["same"] * 4, None),
    ],
)
def test_similar_needs_enough_laps_in_a_row_within_the_ratio(detector, values, lap):
    assert stops_at(detector, values) == lap


def test_similar_says_what_to_use_for_a_field_that_is_not_text():
    graph = sketch("a>a").set_loop("a", converge=Similar("log"))

    assert "holds a list. Use Repeating" in str(failure(sync_run, graph, {"log": ["one"]}))


@pytest.mark.parametrize(
    ("options", "scores", "lap"),
    [
        ({}, [1, 2, 3, 4, 5], None),
        ({}, [1, 2, 2, 2, 9], 4),
        ({}, [9, 3, 5, 7], 3),
        ({}, [5, 4, 6, 5, 7, 6], None),
        ({"patience": 3}, [1, 2, 2, 2, 2], 5),
        ({"delta": 0.01}, [0.5, 0.7, 0.705, 0.71], 4),
        ({"delta": 0.01}, [0.5, 0.506, 0.512, 0.518], None),
        ({"goal": "min"}, [9, 5, 3, 3, 4], 5),
        ({"delta": 0.5}, ["6/10", "Score: 8/10", "82%", '{"score": 8}'], 4),
        ({}, [None, "n/a", float("nan"), None], None),
    ],
    ids=["rises", "flat", "past its best", "noisy", "patient", "delta", "gains add up", "loss", "replies", "unclear"],
)
def test_a_plateau_is_a_score_that_no_longer_beats_its_best(options, scores, lap):
    assert stops_at(Plateau("x", **options), scores) == lap


def test_a_score_from_before_the_loop_is_not_one_to_beat():
    assert stops_at(Plateau("x"), [1, 2, 3, 4], x=9) is None


@pytest.mark.parametrize("detector", [Similar, Plateau, Repeating])
def test_each_depends_on_its_field_alone(detector):
    assert list(detector("x").looks_at({"y", "z"})) == ["x"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Similar("x", ratio=95), "at most 1"),
        (lambda: Similar(["x", "y"]), "Similar takes the name of one field"),
        (lambda: Plateau("x", delta=-1), "0 or more"),
        (lambda: Plateau("x", goal="low"), "'min' for a loss"),
        (lambda: Repeating("x", patience=0), "patience is a number of laps"),
    ],
)
def test_a_wrong_option_is_refused_at_once(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
