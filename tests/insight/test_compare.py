import uuid
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.snapshots import MS, START, shape, snapshot, step
from wavetrail import END, Graph
from wavetrail.insight.compare import compare, significant, summary
from wavetrail.insight.compare.overlay import overlay
from wavetrail.insight.compare.values import ABSENT


def drafting(laps, *, polish=False):
    graph = (
        Graph("drafting")
        .add_node("write", lambda s: {"n": s["n"] + 1})
        .add_node("review", lambda s: {"ok": s["n"] >= laps})
        .add_node("publish", lambda s: {"done": True})
        .add_edge("write", "review")
        .add_edge("review", "write", cond=lambda s: not s["ok"])
        .add_edge("review", "publish", cond=lambda s: s["ok"])
    )
    if polish:
        graph.add_node("polish", lambda s: None).add_edge("publish", "polish").add_edge("polish", END)
    return graph.run({"n": 0}, store="memory").snapshot


def kinds(found):
    return [(summary.label(row.visit), row.kind) for row in found.rows]


def wrote(a, b, **options):
    return compare(*(snapshot(shape("x"), [step("x", 1, sets=sets)]) for sets in (a, b)), **options)


def test_two_runs_that_did_the_same_have_no_divergence():
    found = compare(drafting(3), drafting(3))
    assert (found.same, found.divergence) == (True, None)
    assert summary.headline(found) == "The runs took the same path and wrote the same values."


def test_laps_meet_their_own_number_and_the_runs_meet_again_after_the_loop():
    found = compare(drafting(3), drafting(2))
    assert [row.kind for row in found.rows] == ["same", "same", "same", "route", "only_a", "only_a", "same"]
    assert summary.headline(found) == "The paths part at `review` in lap 2: A went to `write`, and B went to `publish`."
    assert [(d.path, d.a, d.b) for d in summary.deciding(found, found.rows[3])] == [("ok", False, True)]
    assert list(summary.context(found)) == ["The loop at `write`: in A, 3 laps, exited; in B, 2 laps, exited."]


def test_a_longer_inner_loop_does_not_shift_the_next_outer_lap():
    graph = shape("o>i>i i>o", loops=[{"head": "o", "nodes": ["o", "i"]}, {"head": "i", "nodes": ["i"]}])
    a, b = (snapshot(graph, [step(node, wave) for wave, node in enumerate(path, 1)]) for path in ("oiioi", "oioii"))
    assert [row.kind for row in compare(a, b).rows] == ["same", "same", "only_a", "same", "same", "only_b"]


def test_the_order_within_a_wave_is_no_difference():
    a, b = (snapshot(shape("x y"), [step(node, 1, sets={node: 1}) for node in order]) for order in ("xy", "yx"))
    assert compare(a, b).same


def test_steps_that_swapped_places_differ_even_with_no_edges_recorded():
    a, b = (snapshot(shape("x y"), [step(n, wave) for wave, n in enumerate(order, 1)]) for order in ("xy", "yx"))
    assert kinds(compare(a, b)) == [("x", "same"), ("y", "order")]


def test_items_are_paired_by_position():
    a, b = (snapshot(shape("x"), [step("x", 1, item=item) for item in range(size)]) for size in (2, 3))
    assert kinds(compare(a, b)) == [("x[0]", "same"), ("x[1]", "same"), ("x[2]", "only_b")]


def test_different_graphs_are_compared_by_name_on_one_diagram():
    a, b = drafting(3), drafting(1, polish=True)
    assert "Only B's graph has `polish`." in summary.context(compare(a, b))
    drawn = overlay(compare(a, b))
    assert {node["name"]: node["side"] for node in drawn["nodes"]} == {
        "write": "both",
        "review": "both",
        "publish": "both",
        "polish": "b",
    }
    assert [edge["side"] for edge in drawn["edges"][:4]] == ["both", "a", "both", "b"]
    assert drawn["edges"][0]["label"]["text"] == "A×3 B×1"


def test_the_divergence_is_the_step_inside_a_subgraph_that_failed():
    def run(status):
        errors = [{"type": "KeyError", "message": "'q'"}] if status == "error" else []
        inner = [step("p", 1), step("q", 2, status=status, errors=errors)]
        return snapshot(shape("sub", sub=shape("p>q")), [step("sub", 1, steps=inner, status=status)])

    headline = summary.headline(compare(run("error"), run("ok")))
    assert headline == "The paths part at `sub › q`: A failed with `KeyError: 'q'`, and B succeeded."


def test_a_folded_subgraph_shows_that_the_paths_differ_inside_it():
    graph = shape("sub", sub=shape("p>q"))
    a, b = (snapshot(graph, [step("sub", 1, steps=[step(n, 1) for n in path])]) for path in ("pq", "p"))
    [sub] = overlay(compare(a, b))["nodes"]
    assert (sub["badge"], [node["side"] for node in sub["inside"]["nodes"]]) == ("≠", ["both", "a"])


def test_a_difference_is_shown_where_it_was_made_and_not_where_it_is_carried():
    graph = Graph(reducers={"log": lambda a, b: a + b}).add_node("say", lambda s: {"log": ["hello"]})
    found = compare(*(graph.run({"log": [first]}, store="memory").snapshot for first in "ab"))
    assert kinds(found) == [("say", "same")]
    assert ([d.path for d in found.input], found.same) == (["log[0]"], False)


def test_values_differ_at_the_innermost_place():
    found = wrote({"m": [{"n": 1, "k": 2}], "gone": None}, {"m": [{"k": 2, "n": True}]})
    assert [(d.path, d.a, d.b) for d in found.rows[0].differences] == [("m[0].n", 1, True), ("gone", None, ABSENT)]


def at(seconds):
    return datetime.fromtimestamp(START / 1e9 + seconds, UTC).isoformat()


@pytest.mark.parametrize(
    ("name", "a", "b", "noise"),
    [
        ("text", f"made {uuid.UUID(int=1)}", f"made {uuid.UUID(int=2)}", True),
        ("text", f"made {uuid.UUID(int=1)}", f"lost {uuid.UUID(int=2)}", False),
        ("call", "call_Ab3dEf6hIj9kLm2nOp", "call_Zy8xWv5uTs2rQp9oNm", True),
        ("request_id", "9f86d081884c", "60303ae22b99", True),
        ("sha", "9f86d081884c", "60303ae22b99", False),
        ("order_id", 17, 18, False),
        ("model_id", "gpt-4o-2024-08-06", "gpt-4o-2024-11-20", False),
        ("when", at(0), at(1), True),
        ("when", {"$type": "datetime", "$value": at(0)}, {"$type": "datetime", "$value": at(1)}, True),
        ("due", at(86400), at(2 * 86400), False),
        ("when", START // MS, START // MS + 5, True),
        ("elapsed_s", 0.31, 0.35, True),
        ("score", 0.31, 0.35, False),
    ],
)
def test_only_generated_ids_and_the_time_of_the_run_are_noise(name, a, b, noise):
    found = wrote({name: a}, {name: b})
    assert ([d.noise for d in found.rows[0].differences], found.same) == ([noise], noise)


def test_a_key_can_be_ignored_at_any_depth():
    assert wrote({"seed": 1, "m": [{"seed": 2}]}, {"seed": 3, "m": [{"seed": 4}]}, ignore=["seed"]).same


VALUES = st.recursive(st.integers(0, 2), lambda v: st.lists(v, max_size=3) | st.dictionaries(st.sampled_from("k-0"), v))


@given(VALUES, VALUES, VALUES)
def test_steps_from_one_state_differ_exactly_if_their_results_do(start, a, b):
    runs = [Graph().add_node("x", lambda s, v=v: {"v": v}).run({"v": start}, store="memory") for v in (a, b)]
    found = compare(*(run.snapshot for run in runs))
    assert bool(significant(found.rows[0].differences)) == (a != b)


@given(st.text("abc", max_size=12), st.text("abc", max_size=12))
def test_every_step_is_in_exactly_one_row(left, right):
    graph = shape("a>b>a b>c", loops=[{"head": "a", "nodes": ["a", "b"]}])
    found = compare(*(snapshot(graph, [step(n, wave) for wave, n in enumerate(path, 1)]) for path in (left, right)))
    assert [row.a.index for row in found.rows if row.a] == list(range(len(left)))
    assert sorted(row.b.index for row in found.rows if row.b) == list(range(len(right)))
    assert found.same == (left == right)
