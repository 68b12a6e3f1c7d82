"""When each detector stops a loop whose states are given in advance."""

import math

import pytest

from tests.support.graphs import failure, sketch, sync_run
from wavetrail import END, Unchanged, current

LAPS = 12


def ending(update, **rules):
    """The laps and the reason of a loop whose node returns `update(lap)`."""
    graph = sketch("a>a", a=lambda s: update(current().lap)).set_loop("a", max_laps=LAPS, exit_to=END, **rules)
    (loop,) = graph.run().loops
    return loop.laps, loop.reason


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (lambda lap: "same", (3, "converged")),
        (lambda lap: {"nested": [1, {2}]}, (3, "converged")),
        (lambda lap: float("nan"), (3, "converged")),
        (lambda lap: min(lap, 4), (6, "converged")),
        (lambda lap: lap % 2, (5, "oscillating")),
        (lambda lap: [lap % 3], (7, "oscillating")),
        (lambda lap: lap, (LAPS, "max_laps")),
        (lambda lap: math.ceil(lap / 2), (LAPS, "max_laps")),
        (lambda lap: ["again"] * lap, (LAPS, "max_laps")),
    ],
    ids=["text", "nested", "NaN", "settles", "two states", "three states", "counter", "pauses", "growing list"],
)
def test_the_default_stops_only_what_stands_still_or_goes_in_circles(value, expected):
    assert ending(lambda lap: {"x": value(lap)}) == expected


@pytest.mark.parametrize(
    ("converge", "expected"),
    [
        (Unchanged(ignore=["attempts"]), (3, "converged")),
        (Unchanged(ignore="attempts", patience=1), (2, "converged")),
        (Unchanged(watch=["draft"], patience=4), (5, "converged")),
        (Unchanged(watch="attempts"), (LAPS, "max_laps")),
        (Unchanged(watch="misspelt"), (LAPS, "max_laps")),
        (lambda before, after: before.get("attempts") == 3 and after["attempts"] == 4, (4, "converged")),
        ([Unchanged(), lambda before, after: after["attempts"] == 5], (5, "converged")),
    ],
)
def test_converge_chooses_what_counts_as_progress(converge, expected):
    assert ending(lambda lap: {"draft": "same", "attempts": lap}, converge=converge) == expected


def test_none_turns_detection_off():
    assert ending(lambda lap: None, converge=None) == (LAPS, "max_laps")


def test_a_function_cannot_edit_the_state():
    graph = sketch("a>a").set_loop("a", max_laps=2, exit_to=END, converge=lambda before, after: after["log"].clear())

    assert graph.run({"log": ["kept"]})["log"] == ["kept"]


def test_a_function_that_raises_fails_the_run_and_is_the_cause():
    error = failure(sync_run, sketch("a>a").set_loop("a", converge=lambda before, after: before["score"]))

    assert "converge=" in str(error)
    assert isinstance(error.__cause__, KeyError)


@pytest.mark.parametrize("patience", [0, 1.5, "2"])
def test_patience_must_be_a_number_of_laps(patience):
    with pytest.raises(ValueError, match="patience is a number of laps"):
        Unchanged(patience=patience)
