"""What a node does to a plain object before `ask` happens once, although the node runs twice."""

import asyncio
from collections import OrderedDict, deque

import numpy as np
import pandas as pd
import pytest

from wavetrail import Graph, RunFailed, ask


class Cart:
    def __init__(self, items=()):
        self.items, self.total = list(items), 0


class Slotted:
    __slots__ = ("first", "second")


def answer_all(graph, run):
    while run.status == "paused":
        run = graph.resume(run.id, answers={question.id: True for question in run.questions})
    return run


def test_a_change_before_ask_is_made_once():
    def add(state):
        cart = state["cart"]
        cart.total += 1
        taken = cart.items.pop()
        ask("First?")
        cart.total += 10
        ask("Second?")
        return {"taken": taken}

    graph = Graph().add_node("fill", lambda s: s["cart"].items.append("tea")).add_node("add", add)
    run = answer_all(graph.add_edge("fill", "add"), graph.run({"cart": Cart(["jam"])}))
    assert (vars(run["cart"]), run["taken"]) == ({"items": ["jam"], "total": 11}, "tea")


@pytest.mark.parametrize(
    ("make", "edit"),
    [
        (lambda: {"a": [1]}, lambda part: part["a"].append(2)),
        (lambda: {1}, lambda part: part.add(len(part) + 1)),
        (lambda: deque([1, 2, 3]), deque.rotate),
        (lambda: OrderedDict(a=1, b=2), lambda part: part.move_to_end(next(iter(part)))),
        (lambda: (Cart(),), lambda part: part[0].items.append(1)),
        (Cart, lambda part: setattr(part, "extra", hasattr(part, "extra"))),
        (Slotted, lambda part: setattr(part, "first", hasattr(part, "first"))),
        (lambda: np.zeros(3), lambda part: part.__iadd__(1)),
        (lambda: bytearray(b"a"), lambda part: part.append(98)),
        (lambda: pd.DataFrame({"a": [1]}), lambda part: part.__setitem__("a", part["a"] + 1)),
    ],
)
def test_so_is_a_change_at_any_depth(make, edit):
    def shown(part):
        part = part[0] if isinstance(part, tuple) else part
        return vars(part) if isinstance(part, Cart) else part.first if isinstance(part, Slotted) else repr(part)

    graph = Graph().add_node("edit", lambda s: {"ok": edit(s["carts"][0].items[0]) is ask("Sure?")})
    run = answer_all(graph, graph.run({"carts": [Cart([make()])]}))
    edit(expected := make())
    assert shown(run["carts"][0].items[0]) == shown(expected)


def test_so_is_a_change_by_a_node_whose_condition_asks():
    graph = Graph().add_node("add", lambda s: s["cart"].items.append("tea")).add_node("pay", lambda s: None)
    graph.add_edge("add", "pay", lambda s: ask("Pay?"))
    assert answer_all(graph, graph.run({"cart": Cart()}))["cart"].items == ["tea"]


def test_a_subgraph_keeps_the_changes_of_its_finished_steps():
    inner = Graph().add_node("fill", lambda s: s["cart"].items.append("jam"))
    inner.add_node("add", lambda s: {"ok": s["cart"].items.append("tea") or ask("Sure?")}).add_edge("fill", "add")
    graph = Graph().add_node("shop", inner)
    assert answer_all(graph, graph.run({"cart": Cart()}))["cart"].items == ["jam", "tea"]


def test_items_that_change_their_own_object_and_a_shared_one():
    async def add(state, cart):
        cart.total += 1
        state["all"].total += 1
        await asyncio.sleep(0)
        ask("Sure?")

    graph = Graph().add_node("add", add, each="carts")
    run = answer_all(graph, graph.run({"carts": [Cart(), Cart(), Cart()], "all": Cart()}))
    assert ([cart.total for cart in run["carts"]], run["all"].total) == ([1, 1, 1], 3)


def test_the_change_of_an_item_that_finished_is_kept():
    def add(state, item):
        state["cart"].items.append(item)
        if item == "b":
            ask("Sure?")

    graph = Graph().add_node("add", add, each="items")
    run = answer_all(graph, graph.run({"cart": Cart(), "items": ["a", "b", "c"]}, concurrency=1))
    assert sorted(run["cart"].items) == ["a", "b", "c"]


def test_a_pause_is_refused_if_the_change_may_be_that_of_a_parallel_step():
    async def add(state, item):
        cart = state["cart"]
        await asyncio.sleep(0.01)
        cart.items.append(item)
        await asyncio.sleep(0)
        if item == "b":
            ask("Sure?")

    with pytest.raises(RunFailed, match="Make the object's class a dataclass"):
        Graph().add_node("add", add, each="items").run({"cart": Cart(), "items": ["a", "b"]})
