"""Values of many kinds, each with an edit or a near twin, and a way to compare them that trusts no `__eq__`."""

from array import array
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
import pydantic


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
