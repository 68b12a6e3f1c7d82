"""Any value can be recorded, and data comes back as it was."""

import enum
import sys
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import orjson
import pydantic
import pytest

from wavetrail import Graph, load
from wavetrail.record.decoder import decode
from wavetrail.record.encoder import Encoder
from wavetrail.record.masking import Masker


class Colour(enum.StrEnum):
    RED = "red"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Pair(NamedTuple):
    left: int
    right: tuple


@dataclass(frozen=True, slots=True)
class Point:
    x: float


@dataclass(eq=False)
class Town:
    roads: list = field(default_factory=list)


class Message(pydantic.BaseModel, extra="allow"):
    text: str = pydantic.Field(alias="Text")
    at: date | None = None


VALUES = {
    "json": {"a": [1, 1.0, True, None, "", {}], "": -0.0},
    "tuples": ((), (1, (2, [3]))),
    "sets": [set(), {1, 2}, frozenset({(1, "a")})],
    "bytes": [b"", b"text", b"\xff\x00", bytearray(b"\xfe")],
    "dates": [date(2026, 1, 2), time(3, 4, 5, 6), timedelta(-1, 2, 3), datetime(2026, 1, 2)],
    "zones": [datetime(2026, 1, 2, tzinfo=UTC), datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo"))],
    "exact numbers": [Decimal("1.10"), Decimal("NaN"), Fraction(1, 10**30), 1 - 2j],
    "huge integers": [2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 10**400],
    "floats": [float("nan"), float("inf"), float("-inf"), 5e-324],
    "others": [UUID(int=7), Path("/a/b"), range(1, 9, 2), pydantic.HttpUrl("https://example.com/a")],
    "enums": [Colour.RED, Access.READ | Access.WRITE],
    "keys": {1: "a", (2, 3): "b", None: "c", Colour.RED: "d", "1": "e"},
    "keys like tags": [{"$type": "tuple", "$value": [1]}, {"$class": "x"}, {"a/b~c": 1}],
    "collections": [OrderedDict(b=1, a=2), Counter("aab"), defaultdict(list, a=[1]), deque([1], maxlen=3)],
    "objects": [Point(1.5), Pair(1, (2,)), SimpleNamespace(a={1})],
    "models": [Message(Text="hi", at=date(2026, 1, 2), more=(1,)), pydantic.RootModel[list[int]]([1])],
    "odd text": ["\ud800", "a\\ud800\udfff\\", "nul\0", "汉字 🌊", {"\udc80": 1}],
    "numpy scalars": [np.float32(0.1), np.float64("nan"), np.uint64(2**64 - 1), np.True_, np.str_("a")],
    "numpy times": [np.datetime64("2026-01-02"), np.array([1, 2], "timedelta64[s]")],
    "arrays": [np.eye(2), np.arange(600, dtype=">i2").reshape(20, 30).T, np.array(3), np.empty((0, 2))],
    "arrays of text": [np.array(["a", "汉字"]), np.array([b"\xff"]), np.array(["a", "bc"], "T")],
    "arrays of records": [np.array([(1, 2.5)], [("a", "i4"), ("b", "f8")]), np.array([{"a": 1}, None])],
}


def encode(value):
    return orjson.loads(orjson.dumps(Encoder(Masker()).encode(value)))


def recorded(value):
    """A run that is given `value` and writes it to another field, as it is read back from the store."""
    run = Graph().add_node("echo", lambda state: {"out": state["in"]}).run({"in": value})
    return load(run.id)


@pytest.mark.parametrize("name", VALUES)
def test_a_value_comes_back_from_the_store_as_it_was(name):
    state = recorded(VALUES[name]).state
    assert repr(state["in"]) == repr(state["out"]) == repr(VALUES[name])


def test_an_integer_too_long_to_print_comes_back():
    assert recorded(-(7**20_000))["out"] == -(7**20_000)


def test_text_stays_readable_in_the_file():
    text = recorded(["汉字 🌊", "half \ud800 pair"]).to_json().decode()
    assert "汉字 🌊" in text
    assert r"half \\ud800 pair" in text


def test_a_live_object_is_shared_and_recorded_by_its_type():
    lock = threading.Lock()
    run = Graph().add_node("echo", lambda state: {"out": state["in"]}).run({"in": [lock]})
    assert run["out"][0] is lock
    assert load(run.id)["out"] == [{"$type": "live", "$class": "_thread:lock"}]


def test_recording_does_not_consume_an_iterator():
    numbers = iter([1, 2])
    recorded(numbers)
    assert list(numbers) == [1, 2]


def test_an_object_that_fails_when_it_is_looked_at_does_not_fail_the_run():
    class Touchy:
        def __getattr__(self, name):
            raise RuntimeError(name)

        def get_secret_value(self):
            raise RuntimeError

    first, second = recorded([Touchy(), 1])["out"]
    assert (first["$type"], second) == ("live", 1)


def test_a_cycle_is_cut_and_a_value_that_is_only_shared_is_not():
    shared = [1]
    ring = [shared, shared]
    ring.append(ring)
    assert recorded(ring)["in"] == [[1], [1], {"$type": "cut", "$value": "met before"}]


def test_objects_that_all_refer_to_each_other_are_written_once_each():
    towns = [Town() for _ in range(20)]
    for town in towns:
        town.roads += towns
    assert orjson.dumps(encode(towns)).count(b":Town") == 20


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: {"k": v}, lambda v: {1: v}, lambda v: (v,), Town])
def test_a_very_deep_value_is_cut(wrap):
    value = None
    for _ in range(2_000):
        value = wrap(value)
    run = recorded(value)
    assert b'"too deep"' in run.to_json()
    assert list(run.state) == ["in", "out"]


def test_a_class_that_is_not_loaded_is_not_imported_and_its_value_can_be_viewed(tmp_path, monkeypatch):
    (tmp_path / "unloaded.py").write_text("import dataclasses\n@dataclasses.dataclass\nclass Box:\n    size: tuple\n")
    monkeypatch.syspath_prepend(tmp_path)
    box = {"$type": "object", "$class": "unloaded:Box", "size": encode((1, 2))}
    assert decode(box) == box | {"size": (1, 2)}
    assert "unloaded" not in sys.modules

    import unloaded

    assert decode(box) == unloaded.Box((1, 2))
    del sys.modules["unloaded"]


@pytest.mark.parametrize("tag", ["object", "enum", "secret", "url", "unknown"])
def test_reading_calls_nothing_that_the_record_names(tag, monkeypatch):
    calls = []

    class Plain:
        def __new__(cls, *args):
            calls.append(args)

    module = ModuleType("named")
    module.Plain, module.function, module.__getattr__ = Plain, calls.append, calls.append
    monkeypatch.setitem(sys.modules, "named", module)
    for name in ("Plain", "function", "lazy"):
        tagged = {"$type": tag, "$class": f"named:{name}", "$value": [["a", 1]]}
        assert decode(tagged) == tagged
    assert calls == []


def test_masked_bytes_never_come_back_as_other_bytes():
    tagged = {"$type": "bytes", "$value": {"base64": "[masked:10]"}}
    assert decode(tagged) == tagged
