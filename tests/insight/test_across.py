from tests.support.snapshots import shape, snapshot, step
from wavetrail import Graph
from wavetrail.insight.across import across, digest


def polishing(good):
    graph = Graph("polish").add_node("edit", lambda s: {"n": s["n"] + 1})
    graph.add_node("publish", lambda s: None).add_node("escalate", lambda s: None)
    graph.add_edge("edit", "edit", cond=lambda s: s["n"] < good).add_edge("edit", "publish", lambda s: s["n"] >= good)
    return graph.set_loop("edit", max_laps=4, exit_to="escalate").run({"n": 0}, store="off").snapshot


def test_edges_and_loop_endings_add_up_with_the_newest_run_as_the_example():
    runs = {"new": polishing(1), "stuck": polishing(9), "old": polishing(3)}
    total = across(runs["new"].graph, {name: digest(run) for name, run in runs.items()})
    taken = {edge["target"]: (edge["runs"], edge["example"]) for edge in total["edges"]}
    assert taken == {"edit": (2, "stuck"), "publish": (2, "new"), "escalate": (1, "stuck")}
    (loop,) = total["loops"]
    assert (loop["median_laps"], loop["most_laps"]) == (3, 4)
    assert [tuple(ending.values()) for ending in loop["endings"]] == [("exited", 2, "new"), ("max_laps", 1, "stuck")]
    assert {"name": "lap_limit", "count": 1, "example": "stuck"} in total["findings"]


def test_edges_are_matched_by_name_after_the_graph_was_edited():
    old = snapshot(shape("a>gone a>b"), [step("a", 1, edges=[0, 1])])
    new = snapshot(shape("a>b a>c"), [step("a", 1, edges=[0])])
    edges = across(new.graph, {"new": digest(new), "old": digest(old)})["edges"]
    assert [(edge["target"], edge["runs"]) for edge in edges] == [("b", 2), ("c", 0), ("gone", 1)]


def test_the_items_of_a_fan_out_fire_their_edge_once():
    run = snapshot(shape("a>b"), [step("a", 1, item=item, edges=[0]) for item in range(3)])
    assert across(run.graph, {"run": digest(run)})["edges"][0]["times"] == 1
