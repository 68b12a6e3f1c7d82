"""Each step's patch is what that step did, and together they give LangGraph's own final state."""

import operator
import threading
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels import EphemeralValue, Topic
from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Overwrite, Send
from pydantic import BaseModel
from typing_extensions import TypedDict

import wavetrail
from tests.support.graphs import kinds
from tests.support.langgraph import builder, fails, last_run, question, says, watched


def after_each(run, field):
    return [run.state_at(step).get(field) for step in range(len(run.steps))]


def three_writers(annotation, *values):
    nodes = {name: lambda state, value=value: {"v": value} for name, value in zip("abc", values, strict=True)}

    class Shared(TypedDict, total=False):
        v: annotation
        n: int

    return builder("go>a go>b go>c", Shared, go=lambda state: None, **nodes).compile()


def extend_in_place(entries, more):
    entries.extend(more)
    return entries


def merge_in_place(groups, more):
    for key, items in more.items():
        groups.setdefault(key, []).extend(items)
    return groups


@pytest.mark.parametrize(
    ("annotation", "writes", "states"),
    [
        (Annotated[list, operator.add], ([1], [2], [3]), [[1], [1, 2], [1, 2, 3]]),
        (Annotated[int, operator.add], (1, 10, 100), [1, 11, 111]),
        (Annotated[int, operator.add], (1, 1, 1), [1, 2, 3]),
        (Annotated[int | None, lambda a, b: max(a, b)], (2, 7, 3), [2, 7, 7]),
        (Annotated[list, extend_in_place], ([1], [2], [3]), [[1], [1, 2], [1, 2, 3]]),
        (Annotated[dict, merge_in_place], [{"k": [n]} for n in (1, 2, 3)], [{"k": [1, 2, 3][:n]} for n in (1, 2, 3)]),
        (Annotated[list, operator.add], ([1], Overwrite([2]), [3]), [[1], [2], [2]]),
        (Annotated[list, Topic(int)], (1, 2, 3), [[1], [1, 2], [1, 2, 3]]),
    ],
)
def test_parallel_steps_that_write_one_field_each_get_their_own_patch(annotation, writes, states):
    assert after_each(watched(three_writers(annotation, *writes)), "v")[1:] == states


def test_a_reducer_is_called_no_more_often_for_being_watched():
    calls = []
    watched(three_writers(Annotated[int, lambda a, b: calls.append(b) or a + b], 1, 2, 3))
    assert calls == [1, 2, 3]


def test_parallel_steps_add_edit_and_remove_their_own_messages():
    graph = builder(
        "go>a go>b go>c go>d",
        MessagesState,
        go=lambda state: {"messages": [AIMessage("draft", id="1")]},
        a=lambda state: {"messages": [("ai", "aside")]},
        b=lambda state: {"messages": [AIMessage("final", id="1")]},
        c=lambda state: {"messages": [("ai", "more")]},
        d=lambda state: {"messages": [RemoveMessage("question")]},
    )
    run = watched(graph.compile(), question())
    assert [[(op["op"], op["path"]) for op in step.patch] for step in run.steps[1:]] == [
        [("add", "/messages/-")],
        [("replace", "/messages/1/content")],
        [("add", "/messages/-")],
        [("remove", "/messages/0")],
    ]


def test_steps_are_listed_as_langgraph_applies_them_whichever_finishes_first():
    c_ran = threading.Event()
    nodes = {"b": lambda state: c_ran.wait(60) and {"n": 1}, "c": lambda state: c_ran.set() or {"text": "c"}}
    run = watched(builder("a>c a>b", **nodes).compile())
    assert [(step.node, step.writes, step.patch) for step in run.steps[1:]] == [
        ("b", ["n"], [{"op": "replace", "path": "/n", "value": 1}]),
        ("c", ["text"], [{"op": "add", "path": "/text", "value": "c"}]),
    ]


def test_each_send_is_an_item_with_its_own_patch_and_its_own_sender():
    graph = builder("go>a go>b").add_node("work", lambda word: {"log": [word]})
    graph.add_conditional_edges("a", lambda state: [Send("work", f"a{n}") for n in range(11)])
    graph.add_conditional_edges("b", lambda state: [Send("work", "b0")])
    run = watched(graph.compile())
    assert [(step.item, step.patch[0]["value"], step.after) for step in run.steps[3:]] == [
        *((n, f"a{n}", [1]) for n in range(11)),
        (11, "b0", [2]),
    ]
    assert kinds(run) == []


def test_an_edit_in_place_is_in_the_patch():
    run = watched(builder("a>b", b=lambda state: state["log"].append("sly")).compile())
    assert (run.steps[1].patch, run.steps[1].writes) == ([{"op": "add", "path": "/log/-", "value": "sly"}], [])


def test_private_fields_are_recorded_and_a_passing_one_is_seen_to_go():
    class Public(TypedDict):
        n: int

    class Whole(Public):
        note: str
        hint: Annotated[str, EphemeralValue]

    graph = StateGraph(Whole, input_schema=Public, output_schema=Public)
    graph.add_sequence([("a", lambda state: {"note": "mine", "hint": "now"}), ("b", lambda state: {"n": 1})])
    assert wavetrail.instrument(graph.add_edge(START, "a").compile()).invoke({"n": 0}) == {"n": 1}
    assert last_run().state == {"n": 1, "note": "mine"}
    assert after_each(last_run(), "hint") == ["now", None]


def test_a_pydantic_state_is_recorded_by_its_fields():
    class Counted(BaseModel):
        n: int = 0

    assert watched(builder("a", Counted, a=lambda state: Counted(n=state.n + 1)).compile()).state == {"n": 1}


def test_a_state_that_is_one_bare_value_is_the_field_state():
    graph = builder("a", Annotated[list, operator.add], a=lambda state: [2]).compile()
    assert wavetrail.instrument(graph).invoke([1]) == [1, 2]
    assert last_run().state == {"state": [1, 2]}


def test_a_conflict_fails_the_run_with_what_each_step_wrote():
    with pytest.raises(InvalidUpdateError):
        wavetrail.instrument(three_writers(int, 1, 2, 3)).invoke({"n": 0})
    run = last_run()
    assert (run.status, run.error.type) == ("failed", "InvalidUpdateError")
    assert [step.update for step in run.steps[1:]] == [{"v": 1}, {"v": 2}, {"v": 3}]


def test_the_sibling_of_a_failed_step_keeps_what_it_wrote_apart_from_the_state():
    started = threading.Event()
    nodes = {"b": lambda state: started.wait(60) and fails(state), "c": lambda state: started.set() or says("c")(state)}
    with pytest.raises(ValueError, match="no good"):
        wavetrail.instrument(builder("a>b a>c", **nodes).compile()).invoke({"n": 0})
    run = last_run()
    assert [(step.status, step.update) for step in run.steps[1:]] == [("error", None), ("ok", {"log": ["c"]})]
    assert run.state["log"] == ["a"]
