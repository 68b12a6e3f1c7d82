"""A copy is out of every edit's reach, and `same` sees every difference that a node could."""

import threading
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pydantic
import pytest

from wavetrail.state.values import copy, same

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)


@dataclass
class Plain:
    items: list


@dataclass(slots=True)
class Slotted:
    items: list


@dataclass(slots=True)
class Mixed(Plain):
    more: list


class Model(pydantic.BaseModel, extra="allow"):
    items: list


@pytest.mark.parametrize(
    ("value", "edit"),
    [
        ({"a": [{"b": 1}]}, lambda v: v["a"][0].clear()),
        (([1],), lambda v: v[0].clear()),
        ({1}, set.clear),
        (deque([[1]], maxlen=2), lambda v: v[0].clear()),
        (OrderedDict(a=[1]), lambda v: v["a"].clear()),
        (defaultdict(list, a=[1]), lambda v: v["new"]),
        (bytearray(b"a"), bytearray.clear),
        (np.ones(3), lambda v: v.fill(0)),
        (SimpleNamespace(items=[1]), lambda v: v.items.clear()),
        (Plain([1]), lambda v: v.items.clear()),
        (Slotted([1]), lambda v: v.items.clear()),
        (Mixed([1], [2]), lambda v: v.more.clear()),
        (Model(items=[1]), lambda v: v.items.clear()),
        (Model(items=[], extra=[1]), lambda v: v.extra.clear()),
    ],
)
def test_an_edit_of_a_copy_is_seen_and_does_not_reach_the_original(value, edit):
    before, made = repr(value), copy(value)
    assert same(value, made)
    edit(made)
    assert repr(value) == before
    assert not same(value, made)


def test_a_copy_shares_text_and_live_objects():
    value = ["long " * 100, threading.Lock()]
    assert all(a is b for a, b in zip(value, copy(value), strict=True))


def test_a_copy_keeps_cycles_and_aliases():
    ring = {"a": (shared := []), "b": shared}
    ring["self"] = ring
    made = copy(ring)
    assert made["self"] is made is not ring
    assert made["a"] is made["b"] is not shared
    assert same(ring, made)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, True),
        ([1], [1.0]),
        ([1], (1,)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (NOON, NOON.astimezone(timezone(timedelta(hours=2)))),
        (Decimal("1.5"), Decimal("1.50")),
        (np.zeros(2, "i8"), np.zeros(2, "f8")),
        (np.zeros((1, 2)), np.zeros((2, 1))),
        (object(), object()),
    ],
)
def test_values_that_a_node_could_tell_apart_are_not_the_same(a, b):
    assert not same(a, b)


@pytest.mark.parametrize("make", [lambda: [float("nan")], lambda: np.array([np.nan]), lambda: Decimal("NaN")])
def test_nan_is_the_same_as_nan(make):
    assert same(make(), make())
