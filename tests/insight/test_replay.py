import json
import operator

import pytest

from wavetrail import Graph, RunFailed
from wavetrail.insight.replay import replay


def chat(turns):
    return (
        Graph("chat", reducers={"messages": operator.add})
        .add_node("say", lambda s: {"messages": [f"message {len(s['messages'])}"]})
        .add_edge("say", "say", cond=lambda s: len(s["messages"]) < turns)
        .set_loop("say", max_laps=turns)
        .run({"messages": []})
    )


def test_parallel_steps_share_a_wave_and_a_healthy_run_opens_at_its_end():
    graph = Graph("fan")
    for name in ("plan", "left", "right", "merge"):
        graph.add_node(name, lambda s: None)
    for side in ("left", "right"):
        graph.add_edge("plan", side).add_edge(side, "merge")
    view = replay(graph.run({}).snapshot)
    assert [wave["steps"] for wave in view["waves"]] == [[0], [1, 2], [3]]
    assert (view["alerts"], view["opening"]) == ([], 3)


def test_changes_are_text_that_tells_like_values_apart():
    update = {"n": "1", "big": 2**70, "none": None, "same": 0}
    run = Graph().add_node("edit", lambda s: update).run({"n": 1, "none": "", "same": 0})
    (step,) = replay(run.snapshot)["steps"]
    assert {change["path"]: (change.get("old"), change.get("new")) for change in step["changes"]} == {
        "n": ("1", '"1"'),
        "big": (None, str(2**70)),
        "none": ('""', "None"),
    }
    assert step["rewrote"] == ["same"]


def test_waves_are_marked_with_their_laps():
    assert [wave["lap"]["number"] for wave in replay(chat(3).snapshot)["waves"]] == [1, 2, 3]


def test_a_failed_run_opens_at_the_step_that_failed_and_not_at_its_sibling():
    graph = Graph().add_node("bad", lambda s: 1 / 0).add_node("good", lambda s: {"x": 1})
    with pytest.raises(RunFailed) as failure:
        graph.run({})
    view = replay(failure.value.run.snapshot)
    step = view["steps"][view["opening"]]
    assert (step["node"], step["errors"][0]["type"]) == ("bad", "ZeroDivisionError")
    assert view["alerts"][0]["label"] == "Failed"
    assert "division by zero" in view["alerts"][0]["message"]


def test_a_stalled_run_opens_at_its_finding():
    graph = Graph().add_node("try", lambda s: {"ok": False}).add_edge("try", "try", cond=lambda s: not s["ok"])
    run = graph.set_loop("try").run({})
    view = replay(run.snapshot)
    assert [alert["message"] for alert in view["alerts"]] == [finding.what for finding in run.findings]
    assert view["opening"] == run.findings[0].step


def test_the_size_follows_the_steps_and_not_the_growing_state():
    small, large = (len(json.dumps(replay(chat(turns).snapshot))) for turns in (100, 400))
    assert large < 4.5 * small
