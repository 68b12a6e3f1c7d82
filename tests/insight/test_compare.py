import uuid
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from tests.support.calls import tool_request, user
from tests.support.snapshots import MS, START, shape, snapshot, step
from wavetrail import END, Graph
from wavetrail.insight.compare import compare, significant, summary
from wavetrail.insight.compare.overlay import overlay
from wavetrail.insight.compare.values import ABSENT, Difference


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
        ("customer_id", "ZETA00099871", "ACME00012345", False),
        ("id", "ZETA00099871", "ACME00012345", False),
        ("id", "AcmeCorpEast00012345", "ZetaCorpWest00099871", False),
        ("id", "GB29NWBK60161331926819", "DE89370400440532013000", False),
        ("customer_id", str(uuid.UUID(int=1)), str(uuid.UUID(int=2)), False),
        ("documentId", "9f86d081884c", "60303ae22b99", False),
        ("order_id", START // MS, START // MS + 5, False),
        ("requestId", "Ab3dEf6hIj9kLm", "Zy8xWv5uTs2rQp", True),
        ("id", "01ARZ3NDEKTSV4RRFFQ69G5FAV", "01BX5ZZKBKACTAV9WEVGEMMVRZ", True),
        ("total_tokens", 120, 131, True),
        ("max_tokens", 120, 131, False),
        ("usage", {"kwh": 3}, {"kwh": 4}, False),
        ("usage", {"input_tokens": 3, "cost": 1}, {"input_tokens": 3, "cost": 2}, True),
    ],
)
def test_only_generated_ids_and_the_time_of_the_run_are_noise(name, a, b, noise):
    found = wrote({name: a}, {name: b})
    assert ([d.noise for d in found.rows[0].differences], found.same) == ([noise], noise)


def langchain_reply(n, city="Hull", finish="tool_calls"):
    return AIMessage(
        "Looking.",
        id=f"run-{n}",
        tool_calls=[{"name": "tides", "args": {"id": city}, "id": f"c{n}"}],
        usage_metadata={"input_tokens": n, "output_tokens": n, "total_tokens": 2 * n} if n > 1 else None,
        response_metadata={"id": f"r{n}", "finish_reason": finish, "total_duration": n, "token_usage": {"a": n}},
    )


def anthropic_reply(n, city="Hull", finish="tool_use"):
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": f"s{n}"},
        {"type": "tool_use", "id": f"t{n}", "name": "tides", "input": {"id": city}},
    ]
    return {"id": f"m{n}", "role": "assistant", "content": blocks, "stop_reason": finish, "usage": {"input_tokens": n}}


def openai_response(n, city="Hull", finish="tool_calls"):
    choice = {"message": tool_request("tides", f"c{n}", id=city), "finish_reason": finish}
    return {"id": f"r{n}", "model": "gpt-4o", "created": n, "choices": [choice], "usage": {"prompt_tokens": n}}


@pytest.mark.parametrize("reply", [langchain_reply, anthropic_reply, openai_response])
@pytest.mark.parametrize("edits", [False, True], ids=["appended", "edited in place"])
def test_equal_replies_are_the_same_whatever_the_provider_noted_about_them(reply, edits):
    def run(*how, **more):
        graph = Graph().add_node("ask", lambda s: {"replies": [reply(*how, **more)]})
        return graph.run({"replies": [reply(9)] if edits else []}, store="memory").snapshot

    found = compare(run(1), run(2))
    assert found.same
    assert summary.headline(found).endswith("the same values, apart from ids, times and token counts.")
    assert not compare(run(1), run(2, city="Leith")).same
    assert not compare(run(1), run(2, finish="length")).same


def test_an_id_in_a_tools_result_is_data():
    a, b = ({"role": "tool", "tool_call_id": f"c{n}", "content": [{"id": n}]} for n in (1, 2))
    assert [d.path for d in significant(wrote({"m": a}, {"m": b}).state)] == ["m.content[0].id"]


@pytest.mark.parametrize(
    ("given", "same"),
    [
        (lambda id: {"question": f"Refund order {id}"}, False),
        (lambda id: {"customer": {"id": id}}, False),
        (lambda id: {"request_id": id}, True),
        (lambda id: {"messages": [{"role": "user", "content": "Hi", "id": str(id)}]}, True),
    ],
)
def test_an_id_that_the_run_was_given_says_what_it_was_about(given, same):
    graph = Graph().add_node("echo", lambda s: {"echo": str(dict(s))})
    found = compare(*(graph.run(given(uuid.UUID(int=n)), store="memory").snapshot for n in (1, 2)))
    assert (not significant(found.input), kinds(found)) == (same, [("echo", "same" if same else "values")])


def test_a_token_count_that_decided_a_route_is_shown_as_the_cause():
    graph = Graph().add_node("ask", lambda s: None).add_node("trim", lambda s: None)
    graph.add_edge("ask", "trim", cond=lambda s: s["total_tokens"] > 5)
    graph.add_edge("ask", END, cond=lambda s: s["total_tokens"] <= 5)
    found = compare(*(graph.run({"total_tokens": n}, store="memory").snapshot for n in (1, 9)))
    assert [(d.path, d.a, d.b) for d in summary.deciding(found, found.rows[0])] == [("total_tokens", 1, 9)]


def test_a_tool_call_against_an_answer_is_one_difference():
    [found] = wrote({"m": [tool_request("tides", "c1")]}, {"m": [{"role": "assistant", "content": "At 6"}]}).state
    assert (found.path, summary.sides(found, 80)) == ("m[0]", ["assistant → tides()", "assistant: At 6"])


def test_two_histories_are_told_apart_by_their_last_messages():
    histories = [user("Hi"), tool_request("tides", "c1")], [user("Hi"), {"role": "assistant", "content": "Hello"}]
    assert summary.sides(Difference("m", "m", *histories), 80) == [
        "2 messages, last assistant → tides()",
        "2 messages, last assistant: Hello",
    ]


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
