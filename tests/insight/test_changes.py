import random

import pytest

from wavetrail import Graph
from wavetrail.insight.changes import ValueChange, changes, every_change
from wavetrail.insight.walk import walk
from wavetrail.record.patches import diff


def between(before, after):
    return changes(diff(before, after, ""), before)


def test_fields_are_added_changed_and_removed():
    assert between({"gone": 1, "draft": "a"}, {"draft": "b", "ok": None}) == [
        ValueChange("gone", "gone", "removed", old=1),
        ValueChange("draft", "draft", "changed", "a", "b"),
        ValueChange("ok", "ok", "added", new=None),
    ]


def test_items_appended_together_are_one_change():
    assert between({"log": [1]}, {"log": [1, 2, 3]}) == [ValueChange("log", "log", "appended", new=[2, 3])]


def test_each_removal_from_a_list_shows_its_own_item():
    made = between({"window": ["a", "b", "c"]}, {"window": ["c", "d"]})
    assert [(change.kind, change.old) for change in made] == [
        ("removed", "a"),
        ("removed", "b"),
        ("appended", None),
    ]


@pytest.mark.parametrize(
    ("wrap", "path"),
    [
        (lambda x: [0, {"content": x}], "field[1].content"),
        (lambda x: {"a/b c": x}, 'field["a/b c"]'),
        (lambda x: {"0": x}, 'field["0"]'),
        (lambda x: {"$type": "tuple", "$value": [0, x]}, "field[1]"),
    ],
)
def test_a_nested_place_is_written_as_in_python(wrap, path):
    assert between({"field": wrap("old")}, {"field": wrap("new")}) == [
        ValueChange("field", path, "changed", "old", "new")
    ]


def test_an_operation_sees_the_ones_before_it():
    patch = [{"op": "add", "path": "/a", "value": {"b": 1}}, {"op": "replace", "path": "/a/b", "value": 2}]
    assert changes(patch, {})[1] == ValueChange("a", "a.b", "changed", 1, 2)
    assert patch[0]["value"] == {"b": 1}


def test_a_replaced_value_is_shown_as_the_operations_before_it_left_it():
    patch = [{"op": "add", "path": "/a/-", "value": 2}, {"op": "replace", "path": "/a", "value": 0}]
    assert changes(patch, {"a": [1]})[1] == ValueChange("a", "a", "changed", [1, 2], 0)


def disturbed(value, rng):
    """`value` with one thing in it added, removed or replaced, at any depth."""
    fresh, move = rng.choice([rng.random(), [1, {"a": []}], {"a": [], "-": 1}]), rng.random()
    if not isinstance(value, list | dict) or move < 0.05:
        return fresh
    value, keys = value.copy(), [*(value if isinstance(value, dict) else range(len(value)))]
    if keys and move < 0.6:
        key = rng.choice(keys)
        value[key] = disturbed(value[key], rng)
    elif keys and move < 0.7:
        del value[rng.choice(keys)]
    elif isinstance(value, dict):
        value[rng.choice("abc-")] = fresh
    else:
        value.insert(len(value) if move > 0.75 else 0, fresh)
    return value


@pytest.mark.parametrize("seed", range(8))
def test_one_pass_and_single_fields_agree_with_the_whole_states(seed):
    rng = random.Random(seed)

    def edit(s):
        log = [*s["log"][rng.random() < 0.2 :], *[s["n"]] * rng.randrange(3)]
        return {"n": s["n"] + 1, "log": log, "doc": disturbed(disturbed(s["doc"], rng), rng)}

    graph = (
        Graph()
        .add_node("edit", edit)
        .add_edge("edit", "edit", cond=lambda s: s["n"] < 150)
        .set_loop("edit", max_laps=150)
    )
    visits = walk(graph.run({"n": 0, "log": [], "doc": {"a": []}}, store="off").snapshot)
    assert every_change(visits) == {visit: changes(visit.step.patch, visit.before) for visit in visits}
    for visit in rng.sample(visits, len(visits)):
        assert visit.field_after("doc") == {"doc": visit.after["doc"]}
        assert visit.field_before("absent") == {}
        assert visit.length_after("log") == len(visit.after["log"])
        assert visit.length_after("n") is None
