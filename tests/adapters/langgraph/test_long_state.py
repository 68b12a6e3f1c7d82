"""A long list is searched for edits in place only as often as the run's time allows, and no edit is lost."""

import operator
from itertools import count
from typing import Annotated

import pytest
from langgraph.graph import END, START, StateGraph
from typing_extensions import TypedDict

import wavetrail
from tests.support.langgraph import last_run
from wavetrail.adapters import change_tracker

LAPS = 30


class State(TypedDict):
    n: int
    log: Annotated[list, operator.add]
    small: dict


@pytest.fixture(autouse=True)
def frozen_clock(monkeypatch):
    monkeypatch.setattr(change_tracker, "monotonic", lambda: 0)
    monkeypatch.setattr(change_tracker, "_FREE_SEARCHES", 10_000)


def chat(edits, *, field="log", fails=False):
    """Run a loop that adds to a long list, and in the laps `edits` also edits something in place."""

    def talk(state):
        if fails and state["n"] == LAPS - 1:
            raise ValueError("no good")
        if state["n"] in edits:
            state[field][0]["edited"] = state["n"]
        return {"n": state["n"] + 1, "log": [{"lap": state["n"]}]}

    builder = StateGraph(State).add_node(talk).add_edge(START, "talk")
    builder.add_conditional_edges("talk", lambda state: "talk" if state["n"] < LAPS else END)
    given = {"n": 0, "log": [{"old": n} for n in range(2_000)], "small": {0: {}}}
    return wavetrail.instrument(builder.compile()).invoke(given, {"recursion_limit": 100})


def editors():
    return [(at, step.node) for at, step in enumerate(last_run().steps) if "edited" in str(step.patch)]


def test_a_run_with_no_edit_gets_no_extra_step():
    assert chat(()) == last_run().state
    assert len(last_run().steps) == LAPS


def test_an_edit_that_was_not_searched_for_is_found_at_the_end():
    assert chat({20}) == last_run().state
    assert editors() == [(LAPS, "(end)")]


def test_it_is_found_when_the_run_fails_too():
    with pytest.raises(ValueError, match="no good"):
        chat({20}, fails=True)
    assert (last_run().state["log"][0]["edited"], last_run().error.node) == (20, "talk")


def test_steps_that_take_as_long_as_a_model_call_are_always_searched(monkeypatch):
    monkeypatch.setattr(change_tracker, "monotonic", count(step=0.1).__next__)
    chat({20})
    assert editors() == [(20, "talk")]


def test_a_graph_that_has_edited_in_place_is_always_searched():
    chat({1, 20})
    assert editors() == [(1, "talk"), (20, "talk")]


def test_a_small_field_is_always_searched():
    chat({20}, field="small")
    assert editors() == [(20, "talk")]
