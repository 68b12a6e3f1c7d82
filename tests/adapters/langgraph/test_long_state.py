"""An edit in place is recorded with the step that made it, however long the state is."""

import operator
from typing import Annotated

import pytest
from langgraph.graph import END, START, StateGraph
from typing_extensions import TypedDict

import wavetrail
from tests.support.langgraph import last_run

LAPS = 30


class State(TypedDict):
    n: int
    log: Annotated[list, operator.add]
    small: dict


def chat(edits, *, field):
    """Run a loop that adds to a long list, and in the laps `edits` also edits something in place."""

    def talk(state):
        if state["n"] in edits:
            state[field][0]["edited"] = state["n"]
        return {"n": state["n"] + 1, "log": [{"lap": state["n"]}]}

    builder = StateGraph(State).add_node(talk).add_edge(START, "talk")
    builder.add_conditional_edges("talk", lambda state: "talk" if state["n"] < LAPS else END)
    given = {"n": 0, "log": [{"old": n} for n in range(2_000)], "small": {0: {}}}
    return wavetrail.instrument(builder.compile()).invoke(given, {"recursion_limit": 100})


def editors():
    return [(at, step.node) for at, step in enumerate(last_run().steps) if "edited" in str(step.patch)]


@pytest.mark.parametrize("field", ["log", "small"])
@pytest.mark.parametrize("edits", [(), (20,), (1, 20, LAPS - 1)])
def test_each_edit_is_in_the_patch_of_its_own_step(field, edits):
    assert chat(edits, field=field) == last_run().state
    assert (editors(), len(last_run().steps)) == ([(lap, "talk") for lap in edits], LAPS)
