"""Patches are RFC 6902 as an independent library reads it, and their size follows what changed."""

import json
import random

import jsonpatch
import pytest

from wavetrail import Graph
from wavetrail.record import patches

KEYS = ["a", "b", "", "0", "-", "a/b", "~1", "汉"]
LEAVES = [0, 1, 1.0, True, False, None, "", "x"]


def generate(rng, depth=3):
    kind = rng.randrange(3) if depth else 0
    if kind == 1:
        return [generate(rng, depth - 1) for _ in range(rng.randrange(6))]
    if kind == 2:
        return {key: generate(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}
    return rng.choice(LEAVES)


def edited(rng, value):
    """`value` with some parts dropped, changed and added."""
    if not isinstance(value, list | dict) or rng.random() < 0.1:
        return generate(rng, 2)
    items = list(value.items() if isinstance(value, dict) else enumerate(value))
    items = [(key, edited(rng, item) if rng.random() < 0.3 else item) for key, item in items if rng.random() < 0.85]
    for _ in range(rng.randrange(3)):
        items.insert(rng.choice([len(items), rng.randint(0, len(items))]), (rng.choice(KEYS), generate(rng, 1)))
    return dict(items) if isinstance(value, dict) else [item for _, item in items]


def by_the_library(document, patch):
    return jsonpatch.apply_patch(document, json.loads(json.dumps(patch)))


@pytest.mark.parametrize("seed", range(10))
def test_a_diff_turns_the_old_value_into_the_new_and_edits_neither(seed):
    rng = random.Random(seed)
    for _ in range(300):
        old = {"v": generate(rng)}
        new = {"v": edited(rng, old["v"])}
        before, after = json.dumps(old), json.dumps(new)
        patch = patches.diff(old["v"], new["v"], "/v")
        assert json.dumps(patches.apply(old, patch)) == after
        assert json.dumps(by_the_library(old, patch)) == after
        assert (json.dumps(old), json.dumps(new)) == (before, after)
        assert bool(patch) == (before != after)


@pytest.mark.parametrize("seed", range(10))
def test_a_runs_patches_add_up_to_its_state(seed):
    rng, graph = random.Random(seed), Graph()
    for n in range(12):
        graph.add_node(f"n{n}", lambda state: {(key := rng.choice(KEYS)): edited(rng, state.get(key))})
        if n:
            graph.add_edge(f"n{n - 1}", f"n{n}")
    run = graph.run({key: generate(rng) for key in KEYS[:5]})
    snapshot = json.loads(run.to_json())
    rebuilt = by_the_library(snapshot["input"], [op for step in snapshot["steps"] for op in step["patch"]])
    assert json.dumps(rebuilt) == json.dumps(snapshot["state"]) == json.dumps(run.state)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ([*range(101)], [("add", "/v/-")]),
        ([*range(1, 101)], [("remove", "/v/0"), ("add", "/v/-")]),
        (["first", *range(100)], [("add", "/v/0")]),
        ([*range(50), "x", *range(51, 100)], [("replace", "/v/50")]),
        ([*range(50), *range(51, 100)], [("remove", "/v/50")]),
    ],
)
def test_a_small_change_to_a_long_list_is_a_small_patch(new, expected):
    assert [(op["op"], op["path"]) for op in patches.diff([*range(100)], new, "/v")] == expected


def test_storage_grows_in_line_with_a_history():
    def size(laps):
        graph = Graph().add_node("chat", lambda state: {"history": [*state["history"], "word " * 200]})
        graph.add_edge("chat", "chat", cond=lambda state: len(state["history"]) < laps)
        return len(graph.run({"history": []}, max_waves=laps).to_json())

    assert size(80) < 2.1 * size(40)


@pytest.mark.parametrize("path", ["", "a", "/nope", "/a/2", "/a/-", "/a/x", "/a/-1", "/a/0/deeper"])
@pytest.mark.parametrize("op", ["replace", "remove"])
def test_an_operation_that_does_not_fit_is_refused(op, path):
    with pytest.raises(LookupError):
        patches.apply({"a": [1, 2]}, [{"op": op, "path": path, "value": 0}])
