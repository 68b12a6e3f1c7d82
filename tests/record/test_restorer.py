"""A node is given the very value that was recorded, or the reason why it cannot be."""

import enum
import sys
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field, make_dataclass
from decimal import Decimal
from types import ModuleType
from typing import Annotated, Generic, NamedTuple, TypedDict, TypeVar
from uuid import UUID

import numpy as np
import orjson
import pydantic
import pytest

from tests.record.test_encoder import VALUES, encode
from wavetrail.record.encoder import Encoder
from wavetrail.record.masking import Masker
from wavetrail.record.restorer import Restorer, Unrestorable

T = TypeVar("T")


class Bag(dict):
    pass


class Labelled(dict):
    def __init__(self, label):
        self.label = label


class Page(pydantic.BaseModel, Generic[T]):
    rows: list[T]


class Swapped(pydantic.BaseModel):
    a: int = pydantic.Field(alias="b")
    b: int = pydantic.Field(alias="a")


class Stamped(pydantic.BaseModel):
    stamps: list
    _cache: dict = pydantic.PrivateAttr(default_factory=dict)

    def model_post_init(self, _):
        self.stamps.append("made")


def restored(value, *secrets):
    masker = Masker()
    recorded = orjson.dumps(Encoder(masker).encode(value))
    assert not any(secret.encode() in recorded for secret in secrets)
    return Restorer({masker.learn(secret): secret for secret in secrets}).restore(orjson.loads(recorded))


def refusal(recorded, code=()):
    with pytest.raises(Unrestorable) as raised:
        Restorer({}, code).restore({"deep": [recorded]})
    return str(raised.value)


@pytest.fixture
def module(monkeypatch):
    def load(name, source="", file="/project/app.py"):
        made = ModuleType(name)
        made.__file__ = file
        monkeypatch.setitem(sys.modules, name, made)
        exec(source, vars(made))
        return made

    return load


@pytest.mark.parametrize("name", VALUES)
def test_a_value_is_restored_as_it_was(name):
    assert repr(restored(VALUES[name])) == repr(VALUES[name])


@pytest.mark.parametrize(
    "value",
    [Bag(a=1), defaultdict(Counter, a=Counter("x")), Page[int](rows=[1]), Swapped(a=1, b=2), Stamped(stamps=[])],
)
def test_a_value_keeps_its_class_and_no_hook_changes_it(value):
    again = restored(value)
    assert (type(again), again, repr(again)) == (type(value), value, repr(value))


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ({"api_key": "plum-4711", "note": ("sent plum-4711",), "by": {"for plum-4711": 1}}, "plum-4711"),
        ([pydantic.SecretStr("plum-4711"), pydantic.SecretBytes(b"plum-4711")], "plum-4711"),
        ({"password": r"a\\b\u0041", "note": "\ud800 " + r"a\\b\u0041"}, r"a\\b\u0041"),
        ({"secret": UUID(int=7)}, str(UUID(int=7))),
        ({"secret": Decimal("1234.567")}, "1234.567"),
        ({"secret": b"\xff\xfe\xfd"}, "//79"),
        (pydantic.AnyUrl("redis://me:plum-4711@db/0"), "plum-4711"),
        ({"password": "see [masked:1]"}, "see [masked:1]"),
    ],
)
def test_a_secret_is_put_back_wherever_it_stood(value, secret):
    assert restored(value, secret) == value


def test_a_secret_is_put_back_in_an_array():
    assert restored({"api_key": np.array(["plum-4711"])}, "plum-4711")["api_key"].tolist() == ["plum-4711"]


def ring():
    made = []
    made.append(made)
    return made


def deep():
    made = []
    for _ in range(300):
        made = [made]
    return made


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({"api_key": "plum-4711"}, "a secret that was masked"),
        ({"sk-" + "a1" * 12: 1}, "a secret that was masked"),
        ((pydantic.SecretStr("plum"),), "a secret that was masked"),
        ({1: threading.Lock()}, "a live object, _thread:lock"),
        (ring(), "refers back to itself"),
        (deep(), "nested too deep"),
        (defaultdict(lambda: 5), "whose default is made by code"),
        (Labelled("a"), "Labelled, whose `__init__` may set more"),
    ],
)
def test_what_the_record_lacks_is_refused(value, reason):
    assert reason in refusal(encode(value))


def test_a_secret_that_may_not_have_been_text_is_refused():
    with pytest.raises(Unrestorable, match=r"pydantic\.types:Secret,"):
        restored(pydantic.Secret[int](471100), "471100")


@pytest.mark.parametrize("tagged", [{"$type": "date", "$value": "[masked:1]"}, {"$type": "new", "$value": 1}])
def test_a_damaged_value_is_refused_without_quoting_it(tagged):
    with pytest.raises(Unrestorable, match="cannot be rebuilt") as raised:
        Restorer({"[masked:1]": "plum-4711"}).restore(tagged)
    assert "plum" not in str(raised.value)


def order(name, **fields):
    return {"$type": "object", "$class": name, **(fields or {"size": 1})}


ORDER = "import dataclasses\n@dataclasses.dataclass\nclass Order:\n    size: int\ndef node(state): ...\n"


def test_a_class_that_is_not_loaded_is_named_and_not_imported(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(ORDER)
    monkeypatch.syspath_prepend(tmp_path)
    assert "shop:Order, whose class is not loaded (import shop first" in refusal(order("shop:Order"))
    assert "shop" not in sys.modules


@pytest.mark.parametrize(("recorded", "now"), [("__main__", "app"), ("app", "__main__"), ("shop.app", "__main__")])
def test_a_scripts_class_is_found_under_its_other_name(module, recorded, now):
    app = module(now, ORDER)
    assert Restorer({}, [app.node]).restore(order(f"{recorded}:Order")) == app.Order(1)


def test_a_scripts_class_is_found_when_its_nodes_are_defined_elsewhere(module):
    nodes = module("nodes", "def work(state): ...", "/project/nodes.py")
    app = module("app", ORDER + "from nodes import work")
    assert Restorer({}, [nodes.work]).restore(order("__main__:Order")) == app.Order(1)


@pytest.mark.parametrize("recorded", ["__main__", "app"])
def test_of_a_script_that_is_loaded_twice_the_graphs_copy_is_used(module, recorded):
    for copy in module("__main__", ORDER), module("app", ORDER):
        assert type(Restorer({}, [copy.node]).restore(order(f"{recorded}:Order"))) is copy.Order


def test_a_class_of_the_same_name_in_another_module_is_not_taken(module):
    script, app = module("__main__", ORDER, "/project/main.py"), module("app", ORDER)
    assert "not loaded" in refusal(order("billing:Order"), [script.node, app.node])
    assert type(Restorer({}, [app.node]).restore(order("__main__:Order"))) is script.Order


def test_a_class_made_in_a_function_is_found_from_the_schema_or_a_closure():
    def build():
        @dataclass
        class Order:
            size: int

        class Basket(pydantic.BaseModel):
            orders: dict[str, Order | None]

        class State(TypedDict):
            baskets: Annotated[list[Basket], "note"]

        return Order, State, lambda state: Order(1)

    recorded = encode(build()[0](1))
    cls, schema, node = build()
    assert Restorer({}, [schema]).restore(recorded) == Restorer({}, [node]).restore(recorded) == cls(1)


class Row(NamedTuple):
    size: int
    tags: tuple = ()


class Form(pydantic.BaseModel):
    size: int
    tags: tuple = ()


Slip = make_dataclass("Slip", ["size", ("tags", tuple, field(default_factory=tuple))], slots=True)


@pytest.mark.parametrize("cls", [Row, Form, Slip])
def test_a_changed_class_is_used_only_if_nothing_is_lost_or_lacking(cls):
    name = f"{cls.__module__}:{cls.__qualname__}"
    assert Restorer({}, [cls]).restore(order(name)) == cls(size=1)
    assert "no longer has 'colour' (put it back)" in refusal(order(name, size=1, colour="red"), [cls])
    assert "now requires 'size' (give it a default)" in refusal(order(name, tags=[]), [cls])


def test_an_enum_member_that_has_gone_is_not_swapped_for_another():
    class Mood(enum.Enum):
        UNKNOWN = "unknown"

        @classmethod
        def _missing_(cls, value):
            return cls.UNKNOWN

    assert "no longer has the recorded member" in refusal(encode(Mood.UNKNOWN) | {"$value": "glad"})
