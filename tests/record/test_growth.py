"""A large value costs what is done to it: in bytes stored, in copies made, and in text searched for secrets."""

import json
import operator
import random
import threading
import tracemalloc
import weakref
from pathlib import Path

import jsonpatch
import numpy as np
import pandas as pd
import pytest
from langchain_core.messages import AIMessage

from wavetrail import Graph, ask, load
from wavetrail.insight.changes import changes
from wavetrail.insight.walk import walk
from wavetrail.record.encoder import Encoder
from wavetrail.record.masking import Masker

PARAGRAPH = "The tide comes in, and the tide goes out again. " * 104
KEY = "sk-ant-api03-" + "Zx9Qw7Lm2Kp4" * 6


def loop(node, laps, **options):
    graph = Graph(**options).add_node("work", lambda s: {**(node(s) or {}), "n": s["n"] + 1})
    return graph.add_edge("work", "work", lambda s: s["n"] < laps).set_loop("work", max_laps=laps)


def stored(run):
    """The size of a run's snapshot, whose patches must add up with another RFC 6902 library."""
    data = Path(f".wavetrail/runs/{run.id}.json").read_bytes()
    snapshot = json.loads(data)
    patch = [op for step in snapshot["steps"] for op in step["patch"]]
    assert jsonpatch.apply_patch(snapshot["input"], patch) == snapshot["state"]
    return len(data)


def shown(run, step):
    visit = walk(run.snapshot)[step]
    return changes(visit.step.patch, visit.before)


def grow_text(state):
    state["text"] += PARAGRAPH


def grow_nested_text(state):
    state["chat"][-1]["text"] += PARAGRAPH


@pytest.mark.parametrize("node", [grow_text, grow_nested_text])
def test_a_text_that_grows_is_stored_and_searched_once(node, monkeypatch):
    searched, search = [], Masker.text
    monkeypatch.setattr(Masker, "text", lambda self, text, *a: searched.append(len(text)) or search(self, text, *a))
    run = loop(node, 100).run({"n": 0, "text": "", "chat": [{"text": "Hi"}, {"text": ""}]})
    assert stored(run) < 2.5 * 100 * len(PARAGRAPH)
    assert sum(searched) < 10 * 100 * len(PARAGRAPH)
    assert load(run.id).state == run.state
    assert PARAGRAPH * 50 in (load(run.id).state_at(49)["text"], load(run.id).state_at(49)["chat"][1]["text"])


@pytest.mark.parametrize("every", [1, 2])
def test_a_loop_does_not_keep_each_version_of_a_growing_text(every):
    graph = loop(lambda s: None if s["n"] % every else {"text": s["text"] + "More.\n"}, 40)
    text, held = PARAGRAPH * 200, []
    graph.add_node("measure", lambda s: held.append(tracemalloc.get_traced_memory()[0]))
    graph.add_edge("work", "measure", lambda s: s["n"] == 39)
    tracemalloc.start()
    try:
        graph.run({"n": 0, "text": text})
    finally:
        tracemalloc.stop()
    assert held[0] < 14 * len(text)


@pytest.mark.parametrize("seed", range(30))
def test_a_long_text_that_grows_and_shrinks_stops_its_loop_when_a_short_one_would(seed):
    rng = random.Random(seed)
    cycle = rng.choices(["", "a", "ab", "abc", "ac", "b"], k=rng.randint(1, 5))
    endings = [*rng.choices(["", "a", "ab", "abd"], k=4), *cycle * 20]

    def verdict(start):
        texts = (start + ending for ending in endings)
        graph = Graph().add_node("work", lambda s: {"text": next(texts)}).add_edge("work", "work", lambda s: True)
        (stopped,) = graph.add_node("end", dict).set_loop("work", exit_to="end").run({"text": start}).snapshot.loops
        return stopped.reason, stopped.laps

    assert verdict(PARAGRAPH * 4) == verdict("")


@pytest.mark.parametrize("seed", range(8))
def test_any_series_of_edits_to_a_long_text_is_recorded(seed):
    rng, texts = random.Random(seed), [""]
    for _ in range(40):
        added = "".join(rng.choices(["a", "é", " ", "\n", "x" * 300, "b " * 3000], k=rng.randrange(5)))
        texts.append(rng.choice([texts[-1]] * 8 + [texts[-1][:-3], "z" + texts[-1]]) + added)
    run = loop(lambda s: {"text": texts[s["n"] + 1]}, 40).run({"n": 0, "text": ""})
    stored(run)
    assert [load(run.id).state_at(at)["text"] for at in range(40)] == texts[1:]


def test_a_person_is_shown_the_text_that_was_appended():
    run = loop(grow_text, 4).run({"n": 0, "text": ""})
    second, last = (shown(run, at)[0] for at in (1, 3))
    for change in (second, last):
        assert (change.path, change.kind, change.new) == ("text", "appended", [PARAGRAPH])


@pytest.mark.parametrize("known_later", [False, True])
def test_a_secret_that_arrives_in_two_steps_is_masked_whole(known_later):
    secret = "Zx9Qw7Lm2Kp4Vb8Nn3Tt5Rr" if known_later else KEY
    gains = [PARAGRAPH * 5, PARAGRAPH, f"{PARAGRAPH}use {secret[:8]}", f"{secret[8:]} here. {PARAGRAPH}", "."]

    def node(state):
        return {"text": state["text"] + gains[state["n"]], "password": secret if state["n"] == 4 else None}

    run = loop(node, 5).run({"n": 0, "text": ""})
    assert secret[8:].encode() not in run.to_json()
    assert load(run.id).state["text"] == "".join(gains).replace(secret, "[masked:1]")


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("then", ["kept", "grown", "rewritten", "resumed", "rewritten and resumed"])
@pytest.mark.parametrize("cut", [" ", "\n", ""])
def test_a_secret_that_a_piece_ends_inside_is_masked_when_it_becomes_known(cut, then, is_nested):
    halves = "Zx9Qw7Lm2Kp4", "Vb8Nn3Tt5Rr1"
    secret, filler = cut.join(halves), "-" * 300
    gains = [PARAGRAPH, f"{filler}{halves[0]}{cut}", f"{halves[1]}, and so on.\n"]

    def node(state):
        if (n := state["n"]) < 3:
            return {"text": state["text"] + gains[n]}
        if n == 3:
            return {"text": "anew"} if "rewritten" in then else {"waited": then == "resumed" and ask("Ready?")}
        if n == 4:
            return {"password": secret, "waited": then == "rewritten and resumed" and ask("Ready?")}
        return {"text": state["text"] + "More."} if then == "grown" else {"seen": ask("Go on?")}

    graph = Graph().add_node("inner", loop(node, 6)) if is_nested else loop(node, 6)
    run = graph.run({"n": 0, "text": ""})
    if "resumed" in then:
        run = graph.resume(run.id, answers={run.questions[0].id: True})
    assert [half for half in halves if half.encode() in run.to_json()] == []
    if run.status == "paused":
        run = graph.resume(run.id, answers={run.questions[0].id: True})
    assert run["text"] == ("anew" if "rewritten" in then else "".join(gains) + "More." * (then == "grown"))
    assert [half for half in halves if half.encode() in run.to_json()] == []
    stored(run)


def test_a_text_in_pieces_resumes_and_forks_beside_a_repeated_part():
    def node(state):
        if state["n"] == 3:
            ask("Go on?")
        state["doc"]["text"] += PARAGRAPH

    part = [1]
    graph = loop(node, 6)
    paused = graph.run({"n": 0, "doc": {"first": part, "text": PARAGRAPH, "again": part}})
    run = graph.resume(paused.id, answers={paused.questions[0].id: True})
    stored(run)
    for doc in (run["doc"], graph.fork(run.id, step=-1)["doc"]):
        assert doc["text"] == PARAGRAPH * 7
        assert doc["first"] is doc["again"]


def test_the_journal_of_a_subgraph_grows_with_what_its_steps_change():
    sizes = []

    def node(state):
        sizes.append(Path(".wavetrail/live/inner.jsonl").stat().st_size)
        state["text"] += PARAGRAPH
        state["lines"].append(PARAGRAPH)

    Graph().add_node("inner", loop(node, 60)).run({"n": 0, "text": "", "lines": []}, run_id="inner")
    assert sizes[-1] < 5 * 60 * len(PARAGRAPH)


@pytest.mark.parametrize("ending", ["paused", "crashed"])
def test_a_subgraph_with_large_values_is_read_back_whole(ending):
    secret, laps, journals = "Zx9Qw7Lm2Kp4Vb8Nn3Tt5Rr", [], []

    def node(state):
        if state["n"] == 7:
            journals.append(Path(".wavetrail/live/inner.jsonl").read_bytes())
            if ending == "paused":
                ask("Go on?")
        laps.append(state["n"])
        state["text"] += f"{PARAGRAPH}{secret}\n"
        state["seen"][f"{secret} {state['n']}"] = PARAGRAPH
        return {"password": secret} if state["n"] == 4 else None

    graph, state = Graph().add_node("inner", loop(node, 9)), {"n": 0, "text": "", "seen": {}}
    first = graph.run(state, run_id="inner")
    assert secret.encode() not in first.to_json()
    if ending == "crashed":
        Path(".wavetrail/runs/inner.json").unlink()
        Path(".wavetrail/live/inner.jsonl").write_bytes(journals[0])
        assert load("inner").snapshot.results[-1].update["seen"] == {f"[masked:1] {n}": PARAGRAPH for n in range(7)}
        assert b"patched" not in load("inner").to_json()
    else:
        run = graph.resume("inner", answers={first.questions[0].id: True})
        assert laps == [*range(9)]
        assert run["text"] == f"{PARAGRAPH}{secret}\n" * 9
        assert run["seen"] == {f"{secret} {n}": PARAGRAPH for n in range(9)}


def edit_array(state):
    state["data"][[0, state["n"], -1]] += 1


def edit_frame(state):
    state["data"].iloc[state["n"], 1] += 1


@pytest.mark.parametrize(
    ("node", "data", "paths"),
    [
        (edit_array, np.zeros((1000, 75)), ["data[0]", "data[5]", "data[999]"]),
        (edit_array, np.random.default_rng(0).random((1000, 75)), ["data[0]", "data[5]", "data[999]"]),
        (edit_frame, pd.DataFrame(np.random.default_rng(0).random((25_000, 3))), ["data[1].iloc[5]"]),
        (lambda s: {"data": np.vstack([s["data"], np.ones(75)])}, np.zeros((1000, 75)), ["data[1005]"]),
    ],
)
def test_an_edited_row_is_stored_without_the_rest_of_its_array(node, data, paths):
    run = loop(node, 30).run({"n": 0, "data": data})
    assert stored(run) < 4 * 600_000
    assert np.array_equal(load(run.id)["data"], run["data"])
    assert not np.array_equal(data, run["data"])
    assert [change.path for change in shown(run, 5) if change.field == "data"] == paths


@pytest.mark.parametrize("data", [np.zeros((100, 10)), pd.DataFrame(np.zeros((100, 10)))])
def test_items_that_only_read_an_array_do_not_keep_a_copy_each(data):
    copies, alive = [], []

    def read(state, item):
        copies.append(weakref.ref(state["data"]))
        alive.append(len({id(copy()) for copy in copies if copy() is not None}))

    Graph().add_node("read", read, each="items").run({"data": data, "items": [*range(50)]}, concurrency=2)
    assert max(alive) <= 3


@pytest.mark.parametrize(
    "make", [lambda n: AIMessage(f"{n}"), lambda n: [n / 2] * 100, lambda n: np.full(100, n), lambda n: {"n": [n]}]
)
def test_a_list_that_is_read_and_appended_to_is_neither_copied_nor_encoded_again(make, monkeypatch):
    firsts, encoded, encode = set(), [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, value, *a: encoded.append(value) or encode(self, value, *a))

    def node(state):
        firsts.add(id(state["entries"][0]))
        return {"entries": [make(state["n"])]}

    run = loop(node, 80, reducers={"entries": operator.add}).run({"n": 0, "entries": [make(0)]})
    assert len(run["entries"]) == 81
    assert len(firsts) == 1
    assert sum(len(value) for value in encoded if type(value) is list) == 81


@pytest.mark.parametrize("reducer", [operator.or_, lambda old, new: {**old, **new}])
@pytest.mark.parametrize("key", [str, int, lambda item: item if item % 2 else str(item)])
def test_each_entry_that_items_feed_to_a_dict_is_encoded_once(reducer, key, monkeypatch):
    encoded, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, value, *a: encoded.append(value) or encode(self, value, *a))
    graph = Graph(reducers={"found": reducer}).add_node("find", lambda s, i: {"found": {key(i): [i]}}, each="items")
    run = graph.run({"found": {}, "items": [*range(100)]})
    stored(run)
    assert run["found"] == load(run.id)["found"] == {key(item): [item] for item in range(100)}
    assert sum(len(value) for value in encoded if type(value) is dict) < 220  # As the step's result, and in its patch.


@pytest.mark.parametrize("reducer", [operator.or_, lambda old, new: {**old, **new}, None])
@pytest.mark.parametrize("key", [str, int])
@pytest.mark.parametrize("make", [str, lambda n: [n]])
def test_a_dict_is_not_encoded_again_when_a_step_overwrites_one_entry(reducer, key, make, monkeypatch):
    encoded, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, value, *a: encoded.append(value) or encode(self, value, *a))

    def node(state):
        update = {key(state["n"] * 2): make(-1)}
        return {"found": update} if reducer else state["found"].update(update)

    graph = loop(node, 60, reducers={"found": reducer} if reducer else {})
    run = graph.run({"n": 0, "found": {key(n): make(n) for n in range(100)}})
    stored(run)
    expected = {key(n): make(n if n % 2 else -1) for n in [*range(100), *range(100, 120, 2)]}
    assert [*run["found"].items()] == [*load(run.id)["found"].items()] == [*expected.items()]
    assert sum(len(value) for value in encoded if type(value) is dict) == 160


@pytest.mark.parametrize("reducer", [operator.or_, lambda old, new: {**old, **new}, None])
@pytest.mark.parametrize("seed", range(12))
def test_any_series_of_merges_into_a_dict_is_recorded(reducer, seed):
    def updates():
        rng = random.Random(seed)
        keys = ["a", "b/~", "c", "password", *[[], [1, 2.5], ["$type"]][seed % 3]]
        for lap in range(25):
            part = [lap]
            values = [1, True, 1.0, None, part, part, [part, [[]]], {"in": part}, PARAGRAPH * (lap + 1)]
            yield {key: f"Zx9Qw7Lm2K{lap}" if key == "password" else rng.choice(values) for key in rng.sample(keys, 2)}

    def node(state):
        return {"found": next(given)} if reducer else state["found"].update(next(given))

    def described(found):
        lists = [id(value) for value in found.values() if type(value) is list]
        return repr(found), [lists.index(each) for each in lists]

    given, expected = updates(), {}
    graph = loop(node, 25, reducers={"found": reducer} if reducer else {})
    run = graph.run({"n": 0, "found": {}})
    stored(run)
    assert b"Zx9Qw7Lm2K" not in run.to_json()
    for lap, update in enumerate(updates()):
        expected |= update
        masked = {"password": None} if "password" in expected else {}
        assert repr(load(run.id).state_at(lap)["found"] | masked) == repr(expected | masked)
    assert described(run["found"]) == described(expected)


@pytest.mark.parametrize("shared_from", [0, 2])
def test_entries_that_share_a_part_still_do_in_a_fork_after_one_between_them_is_overwritten(shared_from):
    def node(state):
        part = [1]
        shared = {"first": part, "between": [], "again": part}
        return {"found": shared if state["n"] == shared_from else {"count": state["n"]}}

    graph = loop(node, 4, reducers={"found": operator.or_})
    graph.add_node("last", lambda s: {"found": {"between": [[], []]}}).add_edge("work", "last", lambda s: s["n"] == 4)
    run = graph.add_node("end", lambda s: None).add_edge("last", "end").run({"n": 0, "found": {"count": -1}})
    found = graph.fork(run.id, step=-1)["found"]
    assert found == run["found"]
    assert found["first"] is found["again"]


def set_item(index, value):
    return lambda part: part.__setitem__(index, value)


@pytest.mark.parametrize(
    ("make", "edit"),
    [
        (lambda: [1] * 300, set_item(99, True)),
        (lambda: [0.0] * 300, set_item(50, -0.0)),
        (lambda: [1] * 300, lambda part: part.extend([1] * 10_000)),
        (lambda: [1] * 300, list.clear),
        (lambda: [*range(300)], list.reverse),
        (lambda: np.zeros(100), set_item(99, -0.0)),
        (lambda: np.zeros(100), lambda part: setattr(part, "shape", (10, 10))),
        (lambda: np.zeros(100), lambda part: setattr(part, "dtype", np.int64)),
        (lambda: {"a": 1}, lambda part: part.update(b=part.pop("a"))),
        (lambda: [[1], []], lambda part: part[1].append(part[0].pop())),
    ],
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_the_smallest_edit_of_a_reused_copy_is_recorded_and_reaches_no_sibling(make, edit, is_nested):
    def part(state):
        return state["value"][0] if is_nested else state["value"]

    edited, seen = threading.Event(), []
    graph = Graph().add_node("read", lambda s: {"length": len(part(s))})
    graph.add_node("edit", lambda s: (edit(part(s)), edited.set())[1]).add_edge("read", "edit")
    graph.add_node("look", lambda s: seen.append(edited.wait(10) and repr(part(s)))).add_edge("read", "look")
    run = graph.run({"value": [make()] if is_nested else make()})
    edit(expected := make())
    assert seen == [repr(make())]
    assert repr(part(run.state)) == repr(part(load(run.id).state)) == repr(expected)


def test_a_view_of_an_array_that_a_node_keeps_cannot_change_what_later_nodes_see():
    kept = []
    graph = Graph().add_node("keep", lambda s: kept.append(s["data"][:5]))
    graph.add_node("edit", lambda s: (kept[0].fill(7), {"sum": float(s["data"].sum())})[1]).add_edge("keep", "edit")
    assert graph.run({"data": np.zeros(10)})["sum"] == 0
