"""The ways in which a node can give its result, and who can see its edits."""

import copy
import json
import operator
import threading
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from tests.support.graphs import both_ways, failure, sketch
from wavetrail import END

pytestmark = both_ways


class Whole(BaseModel):
    log: list = []
    x: int = 0


@dataclass
class Document:
    tags: list


def nested():
    return {"doc": {"sections": [{"title": "old"}]}}


def retitle(state):
    state["doc"]["sections"][0]["title"] = "new"


@pytest.mark.parametrize(
    "reach",
    [
        lambda s: s["doc"],
        lambda s: s.get("doc"),
        lambda s: s.setdefault("doc", {}),
        lambda s: next(iter(s.values())),
        lambda s: dict(s.items())["doc"],
        lambda s: {**s}["doc"],
        lambda s: copy.copy(s)["doc"],
    ],
    ids=["index", "get", "setdefault", "values", "items", "spread", "copy"],
)
def test_a_nested_edit_shows_in_the_diff_and_leaves_the_input_alone(go, reach):
    given = nested()
    run = go(sketch(edit=lambda s: retitle({"doc": reach(s)})), given)

    assert run.steps[0].patch == [{"op": "replace", "path": "/doc/sections/0/title", "value": "new"}]
    assert run["doc"] == {"sections": [{"title": "new"}]}
    assert given == nested()


def test_an_edit_inside_a_dataclass_or_a_model_is_a_write(go):
    def edit(state):
        state["doc"].tags.append("new")
        state["model"].x = 1

    given = {"doc": Document([]), "model": Whole()}
    run = go(sketch(edit=edit), given)

    assert run.state == run.state_at(0) == {"doc": Document(["new"]), "model": Whole(x=1)}
    assert given == {"doc": Document([]), "model": Whole()}


def test_an_edit_reaches_neither_a_sibling_nor_an_earlier_steps_record(go):
    graph = sketch(
        "make>edit make>look", make=lambda s: nested(), edit=retitle, look=lambda s: {"saw": json.dumps(s["doc"])}
    )
    run = go(graph, concurrency=1)

    assert json.loads(run["saw"]) == nested()["doc"]
    assert run.state_at(0) == nested()


def test_the_edits_of_a_failed_node_or_of_a_condition_are_dropped(go):
    graph = sketch("a>b", b=lambda s: (retitle(s), 1 / 0)).add_edge("a", END, cond=retitle)

    assert failure(go, graph, nested()).run.state == nested()


def test_a_value_that_was_returned_is_no_longer_the_nodes_to_edit(go):
    kept = ["first"]
    run = go(sketch("a>b", a=lambda s: {"items": kept}, b=lambda s: kept.append("late")))

    assert run["items"] == ["first"]


def test_deleting_a_field_removes_it(go):
    run = go(sketch(drop=lambda s: operator.delitem(s, "scratch")), {"scratch": 1, "x": 1})

    assert (run.state, run.steps[0].patch) == ({"x": 1}, [{"op": "remove", "path": "/scratch"}])


def test_values_are_real_objects_and_a_live_one_is_shared(go):
    lock, seen = threading.Lock(), []
    run = go(sketch(look=lambda s: seen.extend([s["lock"], type(s["list"])])), {"lock": lock, "list": []})

    assert seen == [lock, list]
    assert run["lock"] is lock


@pytest.mark.parametrize(
    "node",
    [
        lambda s: {**s, "x": 1},
        lambda s: s | {"x": 1},
        lambda s: dict(s, x=1),
        lambda s: s.update(x=1) or s,
        lambda s: copy.deepcopy(s) | {"x": 1},
        lambda s: {key: value for key, value in s.items() if key != "x"} | {"x": 1},
        lambda s: {key: s[key] for key in s} | {"x": 1},
        lambda s: Whole(**s).model_copy(update={"x": 1}),
    ],
    ids=["spread", "or", "dict", "itself", "deepcopy", "items", "by name", "model"],
)
def test_a_copy_of_the_whole_state_writes_only_what_changed(go, node):
    run = go(sketch(reducers={"log": operator.add}, node=node), {"log": ["a"], "x": 0})

    assert run.state == {"log": ["a"], "x": 1}
    assert run.steps[0].writes == ["x"]


def test_a_validated_model_is_a_copy_if_a_field_shows_that_and_is_otherwise_refused(go):
    graph = sketch(reducers={"log": operator.add}, node=lambda s: Whole.model_validate(s).model_copy(update={"x": 1}))

    assert go(graph, {"log": ["a"], "x": 1})["log"] == ["a"]
    assert "Replace(value)" in str(failure(go, graph, {"log": ["a"], "x": 0}))


def test_a_returned_model_does_not_overwrite_fields_that_it_left_unset(go):
    assert go(sketch(node=lambda s: Whole(x=1)), {"log": ["kept"]}).state == {"log": ["kept"], "x": 1}


def test_a_dataclass_serves_as_the_input_and_as_an_update(go):
    assert go(sketch(node=lambda s: Document([*s["tags"], "b"])), Document(["a"])).state == {"tags": ["a", "b"]}


def test_a_step_records_what_was_read_and_written(go):
    graph = sketch(node=lambda s: {"same": s["same"], "new": s.get("absent")}).add_edge("node", END, lambda s: s["go"])
    (step,) = go(graph, {"same": 1, "go": True, "unread": 1}).steps

    assert (step.reads, step.writes, step.condition_reads) == (["same", "absent"], ["same", "new"], ["go"])
    assert step.patch == [{"op": "add", "path": "/new", "value": None}]


def test_a_value_that_a_node_keeps_cannot_be_used_to_edit_a_later_step(go):
    kept = []

    def meddle(state):
        kept[0].append("leak")
        return {"seen": state["doc"]["notes"]}

    run = go(
        sketch("keep>meddle", keep=lambda s: kept.append(s["doc"]["notes"]), meddle=meddle), {"doc": {"notes": []}}
    )

    assert run.state == {"doc": {"notes": []}, "seen": []}


@pytest.mark.parametrize("key", ["b", 2, "$type", "a/~", "password"])
def test_a_dict_that_gains_a_key_is_recorded_as_it_would_be_whole(go, key):
    grown = go(sketch(add=lambda s: s["d"].update({key: "plum-4711"})), {"d": {"a": [1]}})

    assert grown.snapshot.state == go(sketch("nothing"), grown.state).snapshot.state
