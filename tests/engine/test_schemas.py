"""A state that is declared as a class: what nodes receive, and what they may write."""

import copy
import operator
import pickle
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Annotated, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, Field, PrivateAttr, field_validator, model_validator

from wavetrail import END, Graph, Replace, RunFailed, WavetrailError


class Doc(BaseModel):
    title: str


class Model(BaseModel):
    topic: str
    score: int = 0
    notes: Annotated[list[str], operator.add] = []
    docs: Annotated[list[Doc], operator.add] = []
    calls: Annotated[int, operator.add, Field(le=3)] = 0
    _cache: dict = PrivateAttr(default_factory=dict)

    @field_validator("topic")
    @classmethod
    def lower(cls, topic):
        return topic.lower()

    @cached_property
    def loud(self):
        return self.topic.upper()


@dataclass(slots=True)
class Data:
    topic: str
    score: int = 0
    notes: Annotated[list[str], operator.add] = field(default_factory=list)


class Typed(TypedDict):
    topic: str
    notes: NotRequired[Annotated[list[str], operator.add]]


class Span(BaseModel):
    start: int = 0
    end: int = 0
    length: int = 0

    @model_validator(mode="after")
    def in_order(self):
        assert self.start <= self.end, "start is after end"
        self.length = self.end - self.start
        return self


def one(schema, fn, state=None, **declared):
    return Graph(state=schema).add_node("a", fn, **declared).run({"topic": "t"} if state is None else state)


def changed(s, **values):
    return s.model_copy(update=values) if isinstance(s, BaseModel) else replace(s, **values)


def in_place(s):
    s.score = 2
    s.notes.append("new")


classes = pytest.mark.parametrize("schema", [Model, Data])
WAYS = {
    "in place": in_place,
    "returned": lambda s: in_place(s) or s,
    "copied": lambda s: changed(s, score=2, notes=[*s.notes, "new"]),
    "copied and edited": lambda s: in_place(c := copy.deepcopy(s)) or c,
    "a dict": lambda s: {"score": 2, "notes": ["new"]},
    "dumped": lambda s: in_place(s) or (s.model_dump() if isinstance(s, BaseModel) else asdict(s)),
}


@classes
@pytest.mark.parametrize("declared", [{}, {"reads": "notes", "writes": ["score", "notes"]}], ids=["open", "declared"])
@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_writing_gives_the_same_state(schema, way, declared):
    given = {"topic": "t", "notes": ["old"]}
    run = one(schema, WAYS[way], given, **declared)

    assert (run["topic"], run["score"], run["notes"]) == ("t", 2, ["old", "new"])
    assert sorted(run.steps[0].writes) == ["notes", "score"]
    assert given["notes"] == ["old"]


@classes
def test_nodes_and_conditions_get_an_instance(schema):
    def look(s):
        assert isinstance(s, schema)
        assert s == schema(topic="t") == pickle.loads(pickle.dumps(s))
        assert repr(s) == repr(schema(topic="t"))
        return {"score": 1}

    graph = Graph(state=schema).add_node("a", look).add_node("b", in_place)

    assert graph.add_edge("a", "b", cond=lambda s: s.score == 1).run(schema(topic="t"))["score"] == 2


@classes
def test_only_the_fields_asked_for_count_as_read(schema):
    assert one(schema, lambda s: changed(s, score=len(s.topic))).steps[0].reads == ["topic"]
    assert one(schema, lambda s: setattr(s, "score", 1)).steps[0].reads == []


@pytest.mark.parametrize("schema", [Model, Data, Typed])
def test_an_annotated_reducer_merges_parallel_writes(schema):
    graph = Graph(state=schema).add_node("a", lambda s: {"notes": ["a"]}).add_node("b", lambda s: {"notes": ["b"]})

    assert graph.run({"topic": "t"})["notes"] == ["a", "b"]
    assert one(schema, lambda s: None)["notes"] == []


@pytest.mark.parametrize("schema", [Model, Data, Typed])
def test_an_unknown_field_is_refused(schema):
    with pytest.raises(RunFailed, match=r"'a'.*'topci'.*Did you mean 'topic'"):
        one(schema, lambda s: {"topci": "x"})
    with pytest.raises(WavetrailError, match="input has 'extra'"):
        one(schema, lambda s: None, {"topic": "t", "extra": 1})


@classes
def test_the_input_needs_the_required_fields(schema):
    with pytest.raises(WavetrailError, match=r"topic.*give it a default"):
        one(schema, in_place, {})


def test_writes_are_validated_and_coerced():
    run = one(Model, lambda s: {"topic": "X", "score": "3", "calls": "2", "docs": [{"title": "d"}]})

    assert (run["topic"], run["score"], run["calls"], run["docs"]) == ("x", 3, 2, [Doc(title="d")])


@pytest.mark.parametrize("update", [{"score": "many"}, {"notes": [1]}, {"notes": Replace([1])}, {"calls": 2}])
def test_a_write_that_does_not_fit_names_node_and_field(update):
    with pytest.raises(RunFailed, match=f"'a'.*{next(iter(update))!r} does not fit Model") as caught:
        one(Model, lambda s: update, {"topic": "t", "calls": 2})

    assert "many" not in str(caught.value)


def test_a_dump_of_nested_models_is_not_added_twice():
    run = one(Model, lambda s: {**s.model_dump(), "score": 1}, {"topic": "t", "docs": [{"title": "d"}]})

    assert (run["docs"], run.steps[0].writes) == ([Doc(title="d")], ["score"])


def test_cached_properties_and_unchanged_private_attributes_are_no_part_of_the_state():
    assert one(Model, lambda s: {"score": s._cache.get(s.loud, 4)}).steps[0].writes == ["score"]


def test_a_model_validator_sees_all_of_a_steps_writes():
    assert one(Span, lambda s: {"start": 5, "end": 7}, {})["length"] == 2
    with pytest.raises(RunFailed, match=r"'a'.*'start'.*start is after end"):
        one(Span, lambda s: {"start": 5}, {})


@pytest.mark.parametrize("schema", [None, Typed])
@pytest.mark.parametrize("peek", [lambda s: s["topic"], lambda s: s.get("topic"), lambda s: "topic" in s])
def test_an_undeclared_read_is_refused(schema, peek):
    with pytest.raises(RunFailed, match=r"'a'.*Add 'topic' to reads="):
        one(schema, peek, reads=[])


@classes
def test_a_hidden_field_shows_neither_its_value_nor_its_default(schema):
    shown = []
    one(schema, lambda s: shown.extend([repr(s), repr(copy.copy(s)), str(vars(s))]), reads="topic")

    assert all("topic" in text and "score" not in text for text in shown)
    with pytest.raises(RunFailed, match="Add 'score' to reads="):
        one(schema, lambda s: getattr(s, "score", None), reads="topic")


def test_a_condition_may_read_only_what_its_node_reads_or_writes():
    def go(cond):
        graph = Graph().add_node("a", lambda s: {"ok": True}, reads="x", writes="ok")
        return graph.add_edge("a", END, cond=cond).run({"x": 1, "y": 2})

    assert go(lambda s: s["ok"] and s["x"]).steps[0].edges == [0]
    with pytest.raises(RunFailed, match="Add 'y' to reads="):
        go(lambda s: s["y"])


def test_an_undeclared_write_is_refused_even_in_place():
    with pytest.raises(RunFailed, match=r"'a'.*Add 'xs' to writes="):
        one(None, lambda s: s["xs"].append(1), {"xs": []}, writes="y")


def test_each_is_a_read_and_into_a_write():
    run = one(None, lambda s, x: x + len(s["xs"]), {"xs": [1, 2]}, each="xs", into="ys", reads=[], writes=[])

    assert run["ys"] == [3, 4]


def test_models_as_reads_and_writes_validate_both():
    class In(BaseModel):
        n: int
        step: int = 1

    run = one(None, lambda s: {"start": str(s["n"] + s["step"])}, {"n": "2"}, reads=In, writes=Span)

    assert run.state == {"n": "2", "start": 3}
    with pytest.raises(RunFailed, match=r"'a'.*does not fit In: n"):
        one(None, lambda s: None, {"n": "two"}, reads=In)


def test_what_into_collects_is_validated_item_by_item():
    class Batch(BaseModel):
        xs: list[str]
        ys: list[int] = Field([], min_length=2)

    assert one(Batch, lambda s, x: x, {"xs": ["1", "2"]}, each="xs", into="ys")["ys"] == [1, 2]
    with pytest.raises(RunFailed, match="'ys' does not fit Batch"):
        one(Batch, lambda s, x: x, {"xs": ["1", "two"]}, each="xs", into="ys")


def test_a_subgraph_starts_from_its_own_schema():
    class Inner(BaseModel):
        topic: str
        score: int = 0
        bonus: int = 5

    inner = Graph(state=Inner).add_node("b", lambda s: {"score": s.bonus, "bonus": 0})

    assert one(Data, inner).state == {"topic": "t", "score": 5, "notes": []}


@pytest.mark.parametrize("schema", [Model, Data])
def test_a_misspelt_field_in_a_copy_is_refused(schema):
    with pytest.raises(RunFailed, match="Did you mean 'score'"):
        one(schema, lambda s: changed(s, scroe=1), reads="topic")
