"""Seeded random workflows, and the means to run one on the engine in a chosen finishing order.

A workflow is plain data, so its repr in a failure is all that is needed to rebuild it.
"""

import asyncio
import operator
import random
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from tests.support.reference import Edge, Guard, Shape, Workflow

# No node writes "task", so a dict of updates is never mistaken for a copy of the whole state.
INPUT = {"task": "t", "a": 0, "b": 1, "count": 0, "total": 1, "log": [], "notes": [], "doc": {"deep": {}}}
REDUCERS = {"log": operator.add, "total": operator.add}
NUMBERS = ["a", "b", "count", "total"]
STUCK_SECONDS = 10


@dataclass(frozen=True)
class Below:
    """A condition."""

    field: str
    limit: int
    holds: bool = True

    def __call__(self, state):
        return (state[self.field] < self.limit) == self.holds


@dataclass(frozen=True)
class Body:
    """A node. It does its actions, and hands the result over in one of the ways that the engine allows."""

    name: str
    actions: tuple = ()
    style: str = "update"  # or "copy", "edit", "edit_and_return"
    is_async: bool = False

    def __call__(self, state):
        values = {}
        for action, *args in self.actions:
            values |= getattr(self, action)(state, *args)
        if self.style == "update":
            return values
        if self.style == "copy":
            return {**state, **values}
        for name, value in values.items():
            state[name] = value
        return state if self.style == "edit_and_return" else None

    def put(self, state, field, value):
        return {field: value}

    def turn(self, state, field, period):
        return {field: (state[field] + 1) % period}

    def count(self, state):
        return {"count": state["count"] + 1}

    def look(self, state, field):
        return {f"seen_by_{self.name}": state[field]}

    def add(self, state):
        return {"total": 1 if self.style == "update" else state["total"] + 1}

    def append(self, state, field):
        if self.style == "update" and field in REDUCERS:
            return {field: [self.name]}
        if self.style in ("update", "copy"):
            return {field: [*state[field], self.name]}
        state[field].append(self.name)
        return {}

    def nest(self, state):
        key = f"{self.name}/~"  # both characters need escaping in a JSON Pointer
        if self.style in ("update", "copy"):
            return {"doc": {"deep": {key: [state["a"]]}}}
        state["doc"]["deep"][key] = [state["a"]]
        return {}

    def fail(self, state, from_count):
        if state["count"] >= from_count:
            state["doc"]["deep"]["half done"] = True
            raise ValueError(f"{self.name} broke")
        return {}


def body(rng, name, shared):
    """`shared` is how readily the node writes fields that have no reducer and that others write too."""
    style = rng.choice(["update", "update", "update", "copy", "edit", "edit_and_return"])
    weighted = [
        (("look", rng.choice(NUMBERS)), 3),
        (("append", "log"), 1.5),
        (("add",), 2 if style == "update" else 0.05),
        (("put", rng.choice("ab"), rng.randrange(3)), shared),
        (("turn", rng.choice("ab"), rng.choice([2, 2, 3, 5])), 2 * shared),
        (("count",), 2 * shared),
        (("append", "notes"), shared / 2),
        (("nest",), shared),
        (("fail", rng.randrange(3)), 0.15),
    ]
    actions = rng.choices(*zip(*weighted, strict=True), k=rng.choice([0, 1, 1, 2]))
    return Body(name, tuple(dict.fromkeys(actions)), style, is_async=rng.random() < 0.4)


def condition(rng):
    return Below(rng.choice(NUMBERS), rng.choice([1, 2, 2, 3, 5, 99]), holds=rng.random() < 0.75)


def edges_between(rng, names, entries):
    """Every node gets a way in. Edges back to any earlier node give nested and irreducible loops."""
    pairs = [(rng.choice(names[max(0, i - 3) : i]), names[i]) for i in range(entries, len(names))]
    pairs += [tuple(sorted(rng.sample(names, 2))) for _ in range(rng.randrange(4))]
    pairs += [(rng.choice(names), None) for _ in range(rng.randrange(2))]
    edges = [Edge(*pair, condition(rng) if rng.random() < 0.3 else None) for pair in dict.fromkeys(pairs)]
    back = [tuple(sorted(rng.choices(names, k=2), reverse=True)) for _ in range(rng.choice([0, 1, 2, 3, 4]))]
    edges += [Edge(*pair, condition(rng) if rng.random() < 0.85 else None) for pair in dict.fromkeys(back)]
    rng.shuffle(edges)
    return edges


def guard(rng, exits):
    return Guard(
        max_laps=rng.choice([None, 1, 2, 3, 6]),
        exit_to=rng.choice(exits) if exits and rng.random() < 0.5 else None,
        patience=rng.choice([None, 1, 2, 2, 3]),
        ignore=rng.choice([(), (), ("count", "total", "log")]),
    )


def workflow(seed):
    rng = random.Random(seed)
    names = [f"n{i}" for i in range(rng.randint(2, 9))]
    entries = rng.choice([1, 1, 1, 2])
    shared = rng.choice([0, 0.3, 1, 2])
    flow = Workflow(
        nodes={name: body(rng, name, shared) for name in rng.sample(names, len(names))},
        edges=edges_between(rng, names, entries),
        entries=names[:entries],
        input=INPUT,
        reducers=REDUCERS,
        max_waves=rng.choice([4, 12, 40]) if rng.random() < 0.15 else None,
    )
    guards = {
        head: guard(rng, [name for name in names if name not in loop])
        for head, loop in Shape(flow).loops.items()
        if rng.random() < 0.65
    }
    return replace(flow, guards=guards)


class FinishingOrder:
    """Makes each step of a wave wait for the one before it in a shuffled order.

    The waves are the reference's, so an engine that does not run them concurrently gets stuck, and fails.
    """

    def __init__(self, steps, rng):
        runs = Counter()
        self.done, self.before, self.started = {}, {}, Counter()
        for _, wave in groupby(steps, key=lambda step: step.wave):
            nodes = [step.node for step in wave]
            runs.update(nodes)
            order = [(node, runs[node]) for node in rng.sample(nodes, len(nodes))]
            self.done |= {turn: Future() for turn in order}
            self.before |= {later: self.done[earlier] for earlier, later in pairwise(order)}

    def wrap(self, node):
        def start():
            self.started[node.name] += 1
            turn = node.name, self.started[node.name]
            return self.before.get(turn), self.done.get(turn, Future())

        def in_thread(state):
            before, done = start()
            try:
                if before:
                    before.result(STUCK_SECONDS)
                return node(state)
            finally:
                done.set_result(None)

        async def in_task(state):
            before, done = start()
            try:
                if before:
                    await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(before)), STUCK_SECONDS)
                return node(state)
            finally:
                done.set_result(None)

        return in_task if node.is_async else in_thread


def build(flow, order):
    """The workflow as a user would declare it."""
    from wavetrail import END, Graph, Unchanged

    graph = Graph("generated", reducers=flow.reducers)
    for name, node in flow.nodes.items():
        graph.add_node(name, order.wrap(node))
    for edge in flow.edges:
        graph.add_edge(edge.source, edge.target or END, cond=edge.cond)
    for head, guard in flow.guards.items():
        converge = Unchanged(ignore=list(guard.ignore), patience=guard.patience) if guard.patience else None
        graph.set_loop(head, max_laps=guard.max_laps, converge=converge, exit_to=guard.exit_to)
    return graph.set_entry(*flow.entries)
