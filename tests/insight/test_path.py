"""What the diagram, the waves and the exports say of loops, stacks and subgraphs."""

from xml.etree import ElementTree

import pytest

from tests.support.paths import laps, nested, wide
from tests.support.snapshots import shape, snapshot, step
from wavetrail import Graph
from wavetrail.insight.diagram import diagram
from wavetrail.insight.mermaid import run_to_mermaid
from wavetrail.insight.replay import replay
from wavetrail.insight.svg import to_svg


def named(picture):
    return {node["name"]: node for node in picture["nodes"]}


def folds(run):
    return [(fold["from"], fold["laps"]) for wave in replay(run)["waves"] for fold in wave.get("folds", ())]


def texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize(("most", "taken", "label"), [(4, 3, "×3 · 1 refused"), (1, 0, "1 refused")])
def test_a_lap_that_was_refused_is_not_counted_as_taken(most, taken, label):
    graph = Graph().add_node("try", lambda s: {"n": s["n"] + 1}).add_edge("try", "try").set_loop("try", max_laps=most)
    back = diagram(graph.run({"n": 0}, store="off").snapshot)["edges"][0]
    assert (back["count"], back["refused"], back["label"]["text"]) == (taken, 1, label)


def test_a_loop_that_exited_refused_nothing():
    assert [(edge["count"], edge["refused"]) for edge in diagram(laps(4))["edges"][:3]] == [(4, 0), (3, 0), (1, 0)]


def test_like_siblings_are_one_stack_and_edges_keep_their_places():
    run = wide(siblings=12, items=3)
    picture = diagram(run)
    assert [*named(picture)] == ["plan", "search_…", "merge", "fetch", "report"]
    assert [*named(named(picture)["search_…"]["inside"])] == [f"search_{at}" for at in range(12)]
    own = picture["edges"][: len(run.graph.edges)]
    assert [edge["target"] for edge in own] == [edge.target for edge in run.graph.edges]
    assert sum("path" in edge for edge in own) == 4


def test_a_few_siblings_stay_apart():
    assert len(diagram(wide(siblings=6, items=1))["nodes"]) == 10


def test_a_stack_says_how_many_of_its_members_ran():
    graph = shape(" ".join(f"pick>tool_{at}" for at in range(8)))
    picture = diagram(snapshot(graph, [step("pick", 1, edges=[5]), step("tool_5", 2)]))
    stack = named(picture)["tool_…"]
    assert (stack["text"], stack["note"]) == ("tool_5", "8 nodes · 1 ran")
    assert picture["edges"][5]["label"]["text"] == "1 of 8"


def test_items_are_one_stack_that_counts_its_failures():
    fetch = named(diagram(wide()))["fetch"]
    assert (fetch["note"], fetch["status"], fetch["stacked"]) == ("2,000 items · 1 failed", "error", True)


def test_a_subgraph_that_made_a_new_graph_each_time_shows_them_all():
    made = [
        step("plan", wave, graph=shape(f"a>{last}"), steps=[step("a", 1, edges=[0]), step(last, 2)])
        for wave, last in enumerate("bcb", 1)
    ]
    inside = named(diagram(snapshot(shape("plan"), made)))["plan"]["inside"]
    assert [(edge["target"], edge["count"]) for edge in inside["edges"][:2]] == [("b", 2), ("c", 1)]


def test_like_laps_fold_but_never_the_first_the_last_or_one_with_trouble():
    assert folds(laps(4)) == []
    assert folds(laps(25)) == [(2, 23)]
    assert folds(laps(25, failing_lap=10)) == [(2, 8), (11, 14)]


def test_the_svg_shows_each_subgraph_that_ran():
    assert {"Inside research / draft", "3 laps · exited", "核对事实", "on topic"} <= set(texts(to_svg(nested())))


@pytest.mark.parametrize("name", ["</text><script>x", '"&amp;]]>', "\x00\x1b\uffff"])
def test_a_name_stays_text_in_the_svg(name):
    svg = to_svg(snapshot({"nodes": [{"name": name}]}, [step(name, 1)]))
    assert texts(svg)[1] == name.replace("\x00\x1b\uffff", "\\x00\\x1b\ufffd")


def test_mermaid_shows_the_path_that_was_taken():
    lines = {line.strip() for line in run_to_mermaid(laps(4, "converged")).splitlines()}
    edges = {'n0 ==>|"×4"| n1', 'n1 ==>|"×3 · 1 refused"| n0', "n1 -.-> n2"}
    assert {'n0["write · 4 laps · converged"]', "class n0 troubled", "class n2 skipped", *edges} <= lines
