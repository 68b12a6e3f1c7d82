"""Whatever kind of value a node leaves, the next node sees it, no sibling or caller does, and a pause keeps it."""

import copy
import logging
import operator
import random
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pydantic
import pytest

from tests.support.values import (
    EDITS,
    REPLACEMENTS,
    Basket,
    Order,
    Stack,
    Summer,
    Ticket,
    answered,
    frame,
    picture,
    twice,
    with_seen,
)
from wavetrail import Graph, RunFailed, WavetrailError, ask, load
from wavetrail.convergence.entries import gist
from wavetrail.insight.changes import changes
from wavetrail.insight.text import short
from wavetrail.insight.walk import walk


def around(change, seen):
    """`change` beside a sibling, then a node that looks, and one that looks again after a pause."""
    return (
        Graph()
        .add_node("change", change)
        .add_node("sibling", lambda s: seen.update(sibling=picture(s["v"])))
        .add_node("next", lambda s: seen.update(next=picture(s["v"])))
        .add_node("later", lambda s: ask("go on?") and seen.update(resumed=picture(s["v"])))
        .add_edge("change", "next")
        .add_edge("sibling", "next")
        .add_edge("next", "later")
    )


def check_edit(make, edit):
    given, expected, seen = make(), make(), {}
    edit(expected)
    graph = around(lambda s: edit(s["v"]) and None, seen)
    run = graph.run({"v": given})
    assert answered(graph, run).status == "completed"
    assert picture(given) == seen["sibling"] == picture(make()) != picture(expected)
    assert seen["next"] == seen["resumed"] == picture(expected)
    assert [bool(step.patch) for step in run.steps[:3]] == [True, False, False]


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_holds_is_isolated_and_survives_a_pause(name):
    check_edit(*EDITS[name])


@pytest.mark.parametrize("seed", range(40))
def test_so_does_an_edit_of_a_value_inside_others(seed):
    chance = random.Random(seed)
    wrappers = [
        (lambda v: [0, v], operator.itemgetter(1)),
        (lambda v: {"k": v, "again": v}, operator.itemgetter("k")),
        (lambda v: {(1, 2): v}, operator.itemgetter((1, 2))),
        (lambda v: (v,), operator.itemgetter(0)),
        (lambda v: deque([v], 2), operator.itemgetter(0)),
        (lambda v: Basket([v]), lambda v: v.items[0]),
        (Stack, operator.attrgetter("label")),
    ]
    (make, edit), layers = chance.choice([*EDITS.values()]), chance.choices(wrappers, k=chance.randint(1, 4))

    def make_nested():
        value = make()
        for wrap, _ in layers:
            value = wrap(value)
        return value

    def edit_nested(value):
        for _, unwrap in reversed(layers):
            value = unwrap(value)
        edit(value)

    check_edit(make_nested, edit_nested)


@pytest.mark.parametrize("name", REPLACEMENTS)
def test_a_returned_value_is_kept_and_survives_a_pause(name):
    (old, new), seen = REPLACEMENTS[name](), {}
    graph = around(lambda s: {"v": new}, seen)
    answered(graph, graph.run({"v": old}))
    assert seen["next"] == seen["resumed"] == picture(new) != seen["sibling"]


@pytest.mark.parametrize("name", EDITS)
def test_reading_a_value_is_no_write(name):
    graph = Graph().add_node("read", lambda s: s["v"] is None or None, writes=[])
    assert graph.run({"v": EDITS[name][0]()}).steps[0].patch == []


def test_reading_a_cached_property_is_no_write():
    graph = Graph().add_node("read", lambda s: {"title": s["v"].title}, writes="title")
    assert graph.run({"v": Ticket(1)})["title"] == "#1"


def test_a_value_of_any_depth_is_isolated():
    def innermost(value):
        while value:
            value = value[0]
        return value

    deep = []
    for _ in range(5_000):
        deep = [deep]
    run = Graph().add_node("edit", lambda s: innermost(s["v"]).append(0)).run({"v": deep})
    assert (innermost(deep), innermost(run["v"])) == ([], 0)


@dataclass
class Bill:
    lines: Any


class BillModel(pydantic.BaseModel):
    lines: Any


@pytest.mark.parametrize("cls", [Bill, BillModel])
def test_what_pydantic_makes_of_the_state_is_isolated_and_its_edits_are_recorded(cls):
    graph = Graph().add_node("add", lambda s: pydantic.TypeAdapter(cls).validate_python(s).lines.append(30))
    assert graph.run({"lines": [70]}).steps[0].patch == [{"op": "add", "path": "/lines/-", "value": 30}]


class Counted(pydantic.BaseModel):
    notes: Annotated[list[str], operator.add] = []
    _log: list = pydantic.PrivateAttr(default_factory=list)


@dataclass
class Logged:
    notes: Annotated[list[str], operator.add] = field(default_factory=list)

    def __post_init__(self):
        self._log = []


@pytest.mark.parametrize("schema", [Counted, Logged])
@pytest.mark.parametrize("returned", [lambda s: None, lambda s: s, copy.copy])
def test_a_schemas_own_attributes_last_through_steps_and_a_pause(schema, returned):
    def work(state):
        state._log.append(len(state.notes))
        state.notes.append("a")
        return returned(state)

    graph = (
        Graph(state=schema)
        .add_node("one", work)
        .add_node("two", work)
        .add_node("ask", lambda s: {"notes": [ask("go on?"), str(s._log)]})
        .add_edge("one", "two")
        .add_edge("two", "ask")
    )
    assert answered(graph, graph.run({}))["notes"] == ["a", "a", "yes", "[0, 1]"]


@pytest.mark.parametrize("schema", [Counted, Logged])
def test_a_schemas_own_attributes_leave_a_subgraph_only_for_the_same_schema(schema):
    def work(state):
        state._log.append(len(state._log))

    inner = Graph(state=schema).add_node("work", work)
    outer = Graph(state=schema).add_node("work", work).add_node("inner", inner).add_edge("work", "inner")
    assert outer.run({})["_log"] == [0, 1]
    assert "_log" not in Graph().add_node("inner", inner).run({}).state


def asking(make=lambda s: None):
    return Graph().add_node("make", make).add_node("ask", lambda s: {"answer": ask("go on?")}).add_edge("make", "ask")


def test_plain_objects_keep_their_contents_and_identity_through_two_pauses():
    def work(state):
        ask("go on?")
        state["order"].status.append(len(state["order"].status))

    graph = Graph().add_node("one", work).add_node("two", work).add_edge("one", "two")
    order = Order(1, [])
    order.itself = order
    run = answered(graph, answered(graph, graph.run({"order": order, "all": [order]})))
    assert run["order"].status == [0, 1]
    assert run["order"] is run["all"][0] is run["order"].itself


def test_plain_objects_of_a_finished_sibling_are_added_once():
    graph = (
        Graph(reducers={"orders": operator.add})
        .add_node("add", lambda s: {"orders": [Order(2, "new")], "last": Order(3, "new")})
        .add_node("ask", lambda s: {"seen": (ask("go on?"), s["last"].number)})
    )
    run = answered(graph, graph.run({"orders": [Order(1, "new")], "last": Order(0, "new")}))
    assert ([order.number for order in run["orders"]], run["seen"], run["last"].number) == ([1, 2], ("yes", 0), 3)


def test_a_fork_refuses_a_plain_object_since_its_earlier_contents_are_unknown():
    graph = asking()
    with pytest.raises(WavetrailError, match="Field 'order' holds a live object"):
        graph.fork(graph.run({"order": Order(1, "new")}).id, step=0)


def test_a_handle_that_the_caller_passed_is_warned_of_and_asked_for(caplog):
    graph, client = asking(), Order(1, threading.Lock())
    with caplog.at_level(logging.WARNING):
        run = graph.run({"client": client})
    assert "Field 'client' holds a live object" in caplog.text
    with pytest.raises(WavetrailError, match=r"edit=\{'client'"):
        answered(graph, run)
    assert answered(graph, run, edit={"client": client})["client"] is client


@pytest.mark.parametrize(
    "make",
    [
        threading.Lock,
        lambda: Order(1, threading.Lock()),
        lambda: defaultdict(lambda: 1),
        lambda: np.rec.array([(1, 2)]),
        lambda: datetime(2026, 1, 1, tzinfo=Summer()),
        lambda: (n for n in "ab"),
    ],
)
def test_what_cannot_be_restored_fails_the_run_at_the_pause(make):
    with pytest.raises(RunFailed, match=r"cannot pause.*Field 'made' holds.*context="):
        asking(lambda s: {"made": make()}).run()


def test_so_does_a_finished_step_inside_a_paused_subgraph():
    with pytest.raises(RunFailed, match=r"cannot pause.*Field 'made' holds"):
        Graph().add_node("inner", asking(lambda s: {"made": threading.Lock()})).run()


def test_secrets_in_frames_and_saved_objects_are_masked_and_restored():
    table = pd.DataFrame({"user": ["ada"], "password": ["plum-4711-Xy"]})
    graph = asking()
    run = graph.run({"table": table, "order": Order(1, {"api_key": "pear-0815-Zq"})})
    assert b"plum" not in run.to_json()
    assert b"pear" not in run.to_json()
    done = answered(graph, run)
    assert (done["table"].equals(table), done["order"].status) == (True, {"api_key": "pear-0815-Zq"})


def test_a_stored_frame_is_read_back():
    run = Graph().add_node("make", lambda s: {"table": frame()}).run()
    pd.testing.assert_frame_equal(load(run.id)["table"], frame())


def test_what_only_restoring_needs_is_not_shown():
    run = Graph().add_node("make", lambda s: {"rows": twice(), "form": with_seen()}).run()
    rows, form = run.snapshot.state.values()
    assert (short(rows), short(form)) == ('[{"n": 0}, {"n": 0}]', 'Form(name="Ada", age=0)')
    assert gist(rows) == [{"n": 0}, {"n": 0}]
    assert gist(form).keys() == {"$type", "$class", "name", "age"}


def test_setting_a_models_field_shows_as_that_change_alone():
    def edit(state):
        state["form"].age = 3
        state["form"]._seen.append(2)

    snapshot = Graph().add_node("edit", edit).run({"form": with_seen()}).snapshot
    (visit,) = walk(snapshot)
    assert [change.path for change in changes(visit.step.patch, visit.before)] == ["form.age", "form._seen"]


@pytest.mark.parametrize("beside", [True, False], ids=["by a sibling", "earlier"])
def test_a_run_that_could_not_pause_goes_on_once_the_field_is_edited(beside):
    def make(state):
        return {"made": threading.Lock()}

    graph = Graph().add_node("make", make).add_node("ask", lambda s: {"answer": ask("go on?")})
    graph = graph if beside else asking(make)
    with pytest.raises(RunFailed, match="cannot pause") as raised:
        graph.run()
    paused = graph.resume(raised.value.run.id, edit={"made": None})
    assert answered(graph, paused).state == {"made": None, "answer": "yes"}


def test_a_value_that_the_paused_step_began_with_is_checked_though_a_sibling_replaced_it():
    graph = asking(lambda s: {"made": threading.Lock()}).add_node("clear", lambda s: {"made": None})
    with pytest.raises(RunFailed, match=r"cannot pause.*Field 'made' holds"):
        graph.add_edge("make", "clear").run()
