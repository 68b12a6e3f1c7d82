"""The diagram, on snapshots that are written out in full so that odd shapes can be given."""

import itertools
import sys

import pytest

from wavetrail.errors import WavetrailError
from wavetrail.insight.diagram import diagram
from wavetrail.record.models import Snapshot


def drawn(names, edges=(), steps=(), loops=(), loop_runs=()):
    graph = {
        "nodes": [{"name": name} for name in names],
        "edges": [dict(zip(("source", "target", "kind", "label"), edge, strict=False)) for edge in edges],
        "entries": names[:1],
        "loops": [{"head": nodes[0], "nodes": nodes} for nodes in loops],
    }
    steps = [{"node": node, "wave": wave, "edges": taken} for node, wave, taken in steps]
    head = {"format": 1, "id": "r", "trace_id": "t", "name": "g", "status": "completed"}
    return diagram(Snapshot(**head, graph=graph, input={}, state={}, steps=steps, loops=loop_runs))


def inside(box, frame):
    return all(
        frame[at] <= box[at] and box[at] + box[size] <= frame[at] + frame[size]
        for at, size in (("x", "width"), ("y", "height"))
    )


def apart(a, b):
    return any(a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in (("x", "width"), ("y", "height")))


def rewrite_loop():
    return drawn(
        ["write", "check", "publish", "escalate"],
        [
            ("write", "check"),
            ("check", "write", "condition", "not ok"),
            ("check", "publish", "condition", "ok"),
            ("write", "escalate", "exit_to"),
            ("publish", None),
        ],
        [("write", 1, [0]), ("check", 2, [1]), ("write", 3, [0]), ("check", 4, []), ("escalate", 5, [])],
        loops=[["write", "check"]],
        loop_runs=[{"head": "write", "laps": 2, "reason": "converged", "last_wave": 4, "exit_to": "escalate"}],
    )


def test_edges_say_how_often_they_were_taken():
    edges = rewrite_loop()["edges"][:5]
    assert [edge["count"] for edge in edges] == [2, 1, 0, 1, 0]
    assert [edge["label"]["text"] for edge in edges[:4]] == ["×2", "not ok", "ok", "if stopped"]


def test_a_loop_is_framed_with_its_laps_and_why_it_ended():
    picture = rewrite_loop()
    (loop,) = picture["loops"]
    assert (loop["label"]["text"], loop["tone"]) == ("2 laps · converged", "warning")
    assert inside(loop["label"]["box"], loop["box"])
    assert [node["name"] for node in picture["nodes"] if inside(node["box"], loop["box"])] == [
        "write",
        "check",
    ]


def test_an_arrow_that_starts_a_lap_points_back_up_at_the_head():
    picture = rewrite_loop()
    head = picture["nodes"][0]["box"]
    x, y = map(float, picture["edges"][1]["arrow"][1:].split()[0].split(","))
    assert head["x"] - 2 <= x <= head["x"] + head["width"] + 2
    assert head["y"] <= y <= head["y"] + head["height"] + 2


def test_an_inner_loop_lies_inside_its_outer_loop():
    edges = [("a", "b"), ("b", "b", "condition", "again"), ("b", "c"), ("c", "a")]
    outer, inner = drawn(["a", "b", "c"], edges, loops=[["a", "b", "c"], ["b"]])["loops"]
    assert inside(inner["box"], outer["box"])
    assert inner["label"]["text"] == "not entered"


def test_names_are_never_read_as_dot_and_never_overlap():
    names = ['a" -> "b', "}; x [image=x.png]", "<<b>b</b>>", "\\N\\G", "node", "b0", "", "起草", "x" * 500]
    picture = drawn(names, [(names[at // 2], name, "route", name) for at, name in enumerate(names[1:])])
    assert [node["name"] for node in picture["nodes"]] == names
    boxes = [node["box"] for node in picture["nodes"]]
    assert all(apart(a, b) for a, b in itertools.combinations(boxes, 2))
    assert max(box["width"] for box in boxes) < 250


def test_a_chinese_character_is_as_wide_as_two_letters():
    chinese, twice, same = (node["box"]["width"] for node in drawn(["检索相关资料", "a" * 12, "b" * 6])["nodes"])
    assert chinese == twice > same


def test_a_node_that_only_a_step_names_is_drawn():
    assert [node["steps"] for node in drawn([], steps=[("seen", 1, [])])["nodes"]] == [[0]]


def test_an_empty_graph_is_an_empty_picture():
    assert drawn([])["nodes"] == []


def test_without_graphviz_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(WavetrailError, match=r"wavetrail\[dashboard\]"):
        drawn(["a width that no other test has", "b", "c", "d", "e", "f", "g"])
