import operator

import pytest

from wavetrail import Graph
from wavetrail.insight.findings import findings


def alternating():
    graph = Graph(reducers={"said": operator.add}).add_node("talk", lambda s: {"said": ["ab"[len(s["said"]) % 2]]})
    return graph.add_edge("talk", "talk").set_loop("talk", max_laps=8).run({"said": []})


def test_a_loop_that_says_two_things_in_turn_is_idle():
    assert [finding.kind for finding in alternating().findings] == ["idle_loop", "lap_limit"]


@pytest.mark.parametrize(
    ("source", "stop", "limit"),
    [
        ("wavetrail", 'set_loop("talk", converge=Repeating("said"))', "max_laps=16"),
        ("langgraph", 'instrument(app, converge=Repeating("said"))', "recursion_limit"),
        ("python", 'laps(state, converge=Repeating("said"))', "laps(state, max_laps="),
        ("autogen", "instrument(app, converge=Unchanged())", "max_turns"),
    ],
)
def test_a_fix_is_one_that_the_user_of_that_framework_can_write(source, stop, limit):
    idle, capped = findings(alternating().snapshot.model_copy(update={"source": source}))

    assert stop in idle.fix
    assert limit in capped.fix


def test_a_repeated_call_is_named_under_llamaindexs_keys_too():
    def call(state):
        return {"calls": [{"tool_id": f"id{len(state['calls'])}", "tool_name": "search", "tool_kwargs": {"q": "x"}}]}

    graph = Graph(reducers={"calls": operator.add}).add_node("act", call).add_edge("act", "act")

    assert 'search(q="x")' in graph.set_loop("act", max_laps=5).run({"calls": []}).findings[0].what


def test_a_number_that_changed_once_and_then_stood_still_is_no_counter():
    graph = Graph().add_node("a", lambda s: {"n": 1}).add_edge("a", "a").set_loop("a", max_laps=8, converge=None)

    assert [finding.kind for finding in graph.run({"n": 0}).findings] == ["stalled_loop", "lap_limit"]


def test_a_router_that_chooses_nothing_is_a_dead_end():
    graph = Graph().add_router("r", lambda s: [], ["a", "b"]).add_node("a", dict).add_node("b", dict)

    assert [(found.kind, "chose no route" in found.what) for found in graph.run().findings] == [("dead_end", True)]
