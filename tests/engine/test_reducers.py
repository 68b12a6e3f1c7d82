"""Reducers, and the writes that conflict without one."""

import operator

import pytest

from tests.support.graphs import both_ways, failure, sketch
from wavetrail import Replace, RunFailed

pytestmark = both_ways

ADD = {"log": operator.add, "n": operator.add}


def test_a_returned_number_is_added_even_if_it_equals_the_sum(go):
    assert go(sketch(reducers=ADD, node=lambda s: {"n": 1}), {"n": 1})["n"] == 2


def test_a_returned_item_is_added_even_if_it_repeats_the_list(go):
    assert go(sketch(reducers=ADD, node=lambda s: {"log": ["a"]}), {"log": ["a"]})["log"] == ["a", "a"]


def test_a_reply_that_was_made_from_the_spread_state_is_added(go):
    graph = sketch(reducers=ADD, node=lambda s: {"log": ["after {log[0]}".format(**s)]})

    assert go(graph, {"log": ["a"]})["log"] == ["a", "after a"]


def test_spreading_the_state_into_a_prompt_never_loses_an_update_in_silence(go):
    def node(state):
        "{n} so far".format(**state)
        return {"n": 1}

    try:
        outcome = go(sketch(reducers=ADD, node=node), {"n": 1})["n"]
    except RunFailed:
        outcome = "refused"

    assert outcome in (2, "refused")


@pytest.mark.parametrize(
    "adding",
    [
        lambda item: lambda s: {"log": [item]},
        lambda item: lambda s: s["log"].append(item),
        lambda item: lambda s: s["log"].append(item) or s,
        lambda item: lambda s: s["log"].append(item) or {"log": s["log"]},
        lambda item: lambda s: {**s, "log": [*s["log"], item]},
    ],
    ids=["update", "in place", "state returned", "list returned", "copy"],
)
@pytest.mark.parametrize("reducer", [operator.add, lambda old, new: [*old, *new]], ids=["add", "lambda"])
def test_three_parallel_nodes_each_add_their_item_once(go, adding, reducer):
    graph = sketch(reducers={"log": reducer}, a=adding("a"), b=adding("b"), c=adding("c"))

    assert go(graph, {"log": ["start"], "other": 1})["log"] == ["start", "a", "b", "c"]


def test_parallel_edits_of_a_merged_dict_are_all_kept(go):
    graph = sketch(reducers={"d": operator.or_}, a=lambda s: s["d"].update(a=1), b=lambda s: s["d"].update(b=1))

    assert go(graph, {"d": {"a": 0, "b": 0}})["d"] == {"a": 1, "b": 1}


def test_the_first_update_of_an_absent_field_is_its_value(go):
    assert go(sketch(reducers=ADD, a=lambda s: {"n": 2}, b=lambda s: {"n": 3}))["n"] == 5


def test_replace_goes_past_the_reducer(go):
    graph = sketch(reducers=ADD, node=lambda s: {"log": Replace([]), "n": Replace(0)})

    assert go(graph, {"log": ["a"], "n": 5}).state == {"log": [], "n": 0}


def test_a_reducer_that_edits_its_argument_changes_no_earlier_state(go):
    given = {"log": ["a"]}
    graph = sketch("a>b", {"log": lambda old, new: old.extend(new) or old}, b=lambda s: {"log": ["b"]})
    run = go(graph, given)

    assert run["log"] == ["a", "b"]
    assert run.state_at(0) == given == {"log": ["a"]}


@pytest.mark.parametrize("node", [lambda s: {**s, "n": s["n"] + 1}, lambda s: s.update(n=2)], ids=["copy", "in place"])
def test_a_new_value_for_a_sum_is_refused_with_both_ways_to_write_it(go, node):
    error = failure(go, sketch(reducers=ADD, count=node), {"n": 1})

    assert error.run.state == {"n": 1}
    assert all(part in str(error) for part in ("'count'", "{'n': added}", "{'n': Replace(value)}"))


def test_an_edit_and_an_update_of_one_reduced_field_are_refused(go):
    graph = sketch(reducers=ADD, node=lambda s: s["log"].append("x") or {"log": ["x"]})

    assert "once or twice" in str(failure(go, graph, {"log": []}))


def test_an_update_that_the_reducer_cannot_take_fails_its_step_whole(go):
    error = failure(go, sketch(reducers=ADD, node=lambda s: {"x": 1, "log": "text"}), {"log": []})

    assert all(part in str(error) for part in ("'node'", "'log'", "[item]"))
    assert (error.run.state, error.run.steps[0].status) == ({"log": []}, "error")


@pytest.mark.parametrize("paths", ["start>a start>b", "start>a start>x>y>b"], ids=["one wave", "different waves"])
def test_parallel_writes_of_different_values_fail_with_the_field_the_nodes_and_the_fix(go, paths):
    error = failure(go, sketch(f"{paths} b>after", a=lambda s: {"draft": 1}, b=lambda s: {"draft": 2}))

    assert all(part in str(error) for part in ("'draft'", "'a' and 'b'", "reducer"))
    assert "after" not in [node for _, node in error.run.path]


def test_parallel_writes_of_one_value_agree(go):
    assert go(sketch(a=lambda s: {"x": [1]}, b=lambda s: {"x": [1]}))["x"] == [1]


def test_writes_in_sequence_overwrite(go):
    assert go(sketch("a>between>b", a=lambda s: {"x": 1}, b=lambda s: {"x": 2}))["x"] == 2


def test_passing_a_field_through_does_not_conflict_with_its_writer(go):
    graph = sketch(a=lambda s: {**s, "x": 1}, b=lambda s: {**s, "y": 1})

    assert go(graph, {"x": 0, "y": 0}).state == {"x": 1, "y": 1}


def test_replacing_a_field_while_a_sibling_adds_to_it_is_a_conflict(go):
    graph = sketch(reducers=ADD, a=lambda s: {"log": ["a"]}, b=lambda s: {"log": Replace([])})

    assert "would be lost" in str(failure(go, graph, {"log": ["start"]}))
