import pytest

from wavetrail.insight.changes import Change, changes
from wavetrail.record.patches import diff


def between(before, after):
    return changes(diff(before, after, ""), before)


def test_fields_are_added_changed_and_removed():
    assert between({"gone": 1, "draft": "a"}, {"draft": "b", "ok": None}) == [
        Change("gone", "gone", "removed", old=1),
        Change("draft", "draft", "changed", "a", "b"),
        Change("ok", "ok", "added", new=None),
    ]


def test_items_appended_together_are_one_change():
    assert between({"log": [1]}, {"log": [1, 2, 3]}) == [Change("log", "log", "appended", new=[2, 3])]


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
    assert between({"field": wrap("old")}, {"field": wrap("new")}) == [Change("field", path, "changed", "old", "new")]


def test_an_operation_sees_the_ones_before_it():
    patch = [{"op": "add", "path": "/a", "value": {"b": 1}}, {"op": "replace", "path": "/a/b", "value": 2}]
    assert changes(patch, {})[1] == Change("a", "a.b", "changed", 1, 2)
    assert patch[0]["value"] == {"b": 1}
