"""Whatever kind of value a node leaves, the next node sees it, no sibling or caller does, and a pause keeps it."""

import copy
import logging
import operator
import random
import threading
from array import array
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, Any, NamedTuple

import attrs
import numpy as np
import pandas as pd
import pydantic
import pytest

from wavetrail import Graph, RunFailed, WavetrailError, ask, load
from wavetrail.convergence.entries import gist
from wavetrail.insight.changes import changes
from wavetrail.insight.text import short
from wavetrail.insight.walk import walk


class Order:
    def __init__(self, number, status):
        self.number, self.status = number, status

    def __eq__(self, other):
        return self.number == other.number

    __hash__ = None


@dataclass
class Ticket:
    number: int
    status: str = field(default="new", compare=False)

    def __post_init__(self):
        self.log = []

    def __hash__(self):
        return self.number

    @cached_property
    def title(self):
        return f"#{self.number}"


@attrs.define
class Basket:
    items: list = attrs.field(factory=list, eq=False)


class Form(pydantic.BaseModel):
    name: str = ""
    age: int = 0
    _seen: list = pydantic.PrivateAttr(default_factory=list)


class Stack(list):
    def __init__(self, label):
        self.label = label


class Config(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


class Name(str):
    __slots__ = ()


class Pair(NamedTuple):
    left: list
    right: int


class Summer(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=1 + (3 < moment.month < 11))

    def dst(self, moment):
        return None

    def tzname(self, moment):
        return None


def tree():
    root = {"visits": 0, "children": []}
    root["children"].append({"parent": root})
    return root


def ring():
    ticket = Ticket(1)
    ticket.log.append(ticket)
    return ticket


def twice():
    shared = {"n": 0}
    return [shared, shared]


def frame():
    return pd.DataFrame(
        {
            "n": [1, 2],
            "text": ["a", None],
            "cells": [[1], [2]],
            "kind": pd.Categorical(["x", "y"], ["y", "x", "z"], ordered=True),
            "at": pd.to_datetime(["2026-01-01", "2026-07-01"]).tz_localize("Europe/Oslo"),
            "maybe": pd.array([1, None], "Int64"),
            "month": pd.period_range("2026-01", periods=2, freq="M"),
        }
    ).set_axis(pd.date_range("2026-01-01", periods=2, name="day"))


def with_seen():
    form = Form(name="Ada")
    form._seen.append(1)
    return form


NOON = pd.Timestamp("2026-01-02 12:00:00.000000001", tz="UTC")

# What makes a value, and an edit of it in place.
EDITS = {
    "a field that == ignores": (lambda: Ticket(1), lambda v: setattr(v, "status", "paid")),
    "an attribute from __post_init__": (lambda: Ticket(1), lambda v: v.log.append(1)),
    "a set's member": (lambda: {Ticket(1)}, lambda v: next(iter(v)).log.append(1)),
    "a dict's key": (lambda: {Ticket(1): 1}, lambda v: next(iter(v)).log.append(1)),
    "attrs": (Basket, lambda v: v.items.append(1)),
    "a private list": (Form, lambda v: v._seen.append(1)),
    "a field set to its default": (Form, lambda v: setattr(v, "age", 0)),
    "a list's attribute": (lambda: Stack(["a"]), lambda v: v.label.append("b")),
    "entries as attributes": (lambda: Config(a=[]), lambda v: setattr(v, "b", 1)),
    "a default factory": (lambda: defaultdict(list), lambda v: setattr(v, "default_factory", set)),
    "an order": (lambda: OrderedDict(a=1, b=2), lambda v: v.move_to_end("a")),
    "a frozen set's member": (lambda: frozenset({Ticket(1)}), lambda v: next(iter(v)).log.append(1)),
    "a shared list beside an odd key": (lambda: dict.fromkeys(["a", (1,)], []), lambda v: v["a"].append(1)),  # noqa: RUF024
    "a named tuple": (lambda: Pair([], 1), lambda v: v.left.append(1)),
    "a cycle": (tree, lambda v: v["children"][0]["parent"].update(visits=1)),
    "a cycle that grows": (lambda: {"a": 1}, lambda v: v.update(child={"parent": v})),
    "a cycle of objects": (ring, lambda v: setattr(v.log[0], "status", "paid")),
    "a shared dict": (twice, lambda v: v[0].update(n=1)),
    "an item added again": (lambda: [{"n": 0}], lambda v: v.append(v[0])),
    "sharing undone": (lambda: [np.ones(1), *twice()], lambda v: v.append(dict(v.pop()))),
    "shared empty lists": (lambda: {"a": 1}, lambda v: v.update(dict.fromkeys("bc", []))),  # noqa: RUF024
    "a typed array": (lambda: array("i", [1]), lambda v: v.append(2)),
    "an array's cell": (lambda: np.array([{}, None]), lambda v: v[0].update(a=1)),
    "a mask": (lambda: np.ma.array([1, 2], mask=[0, 0]), lambda v: v.__setitem__(1, np.ma.masked)),
    "a fill value": (lambda: np.ma.array([1, 2], fill_value=3), lambda v: setattr(v, "fill_value", 7)),
    "a frame's attrs": (frame, lambda v: v.attrs.update(source=["crm"])),
    "a frame's cell": (frame, lambda v: v["cells"].iloc[0].append(9)),
    "a frame's column": (frame, lambda v: v.insert(0, "new", 1.5)),
    "an index's name": (frame, lambda v: setattr(v.index, "name", "when")),
    "grouped rows": (lambda: frame().groupby(["n", "kind"])[["maybe"]].sum(), lambda v: v.insert(0, 0, 1)),
    "a series' cell": (lambda: pd.Series([[1], [2]], name="a"), lambda v: v.iloc[0].append(9)),
}

# A value, and one that is equal to it or nearly so.
REPLACEMENTS = {
    "a plain object": lambda: (Order(1, "new"), Order(1, "paid")),
    "a dataclass": lambda: (Ticket(1), Ticket(1, "paid")),
    "a set's member": lambda: ({Ticket(1)}, {Ticket(1, "paid")}),
    "a key": lambda: ({1: 0}, {True: 0}),
    "a zero": lambda: (0.0, -0.0),
    "a zone": lambda: (NOON, NOON.tz_convert("Asia/Tokyo")),
    "a duration's unit": lambda: (pd.Timedelta(5, "s").as_unit("ns"), pd.Timedelta(5, "s").as_unit("s")),
    "a zone's name": lambda: [datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=1), name)) for name in ("A", "CET")],
    "a fold": lambda: (datetime(2026, 1, 1), datetime(2026, 1, 1, fold=1)),
    "a series' name": lambda: (pd.Series([1], name="a"), pd.Series([1], name="b")),
    "private attributes": lambda: (Form(name="Ada"), with_seen()),
    "set fields": lambda: (Form(age=0), Form()),
    "a maxlen": lambda: (deque([1], 2), deque([1], 3)),
    "a kind of text": lambda: ("a", Name("a")),
    "a kind of path": lambda: ("a", PurePosixPath("a")),
    "sharing": lambda: ([{"n": 0}, {"n": 0}], twice()),
}


def picture(value, seen=None):
    """All that can be seen of a value, by other means than the product's."""
    seen = {} if seen is None else seen
    if isinstance(value, pd.DataFrame | pd.Series):
        table = pd.DataFrame(value)
        return [table.to_csv(), repr([*table.dtypes]), repr(table.index), repr(table.columns), value.attrs]
    if isinstance(value, np.ndarray | array | str | float | int | datetime | timedelta | type | PurePosixPath | None):
        return [type(value), repr(value), getattr(value, "unit", None)]
    if not isinstance(value, tuple):
        if id(value) in seen:
            return seen[id(value)][0]
        seen[id(value)] = len(seen), value
    if isinstance(value, pydantic.BaseModel):
        inside = [vars(value), sorted(value.model_fields_set), value.__pydantic_private__]
    else:
        inside = [*value.items()] if isinstance(value, dict) else [*value] if hasattr(value, "__iter__") else []
        inside += sorted(getattr(value, "__dict__", {}).items())
        inside += [getattr(value, name, None) for name in ("maxlen", "default_factory")]
        inside += [value.items] if isinstance(value, Basket) else []
    return [type(value), *(picture(part, seen) for part in inside)]


def answered(graph, run, **options):
    return graph.resume(run.id, answers={question.id: "yes" for question in run.questions}, **options)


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
