"""Seeded random workflows, and the means to declare one to the engine.

A workflow is plain data, so its repr in a failure is all that is needed to rebuild it.
"""

import operator
import random
from dataclasses import dataclass, replace
from itertools import pairwise

from tests.support.reference import Watched
from tests.support.workflows import Edge, Guard, Options, Shape, Workflow

# No node writes "task", so a dict of updates is never mistaken for a copy of the whole state.
INPUT = {"task": "t", "a": 0, "b": 1, "count": 0, "total": 1, "log": [], "notes": [], "doc": {"deep": {}}}
INPUT |= {"items": [1, 2, 3], "results": []}
REDUCERS = {"log": operator.add, "total": operator.add}
NUMBERS = ["a", "b", "count", "total"]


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
    style: str = "update"  # or "copy", "edit", "edit_and_return"; or "value", for `into` to collect
    is_async: bool = False

    def __call__(self, state, item=None):
        values = {}
        for action, *args in self.actions:
            values |= getattr(self, action)(state, *args)
        if self.style == "value":
            return [item, *values.values()] if len(str(item)) < 20 else 0
        if self.style == "update":
            return values
        if self.style == "copy":
            return {**state, **values}
        for name, value in values.items():
            state[name] = value
        return state if self.style == "edit_and_return" else None

    def fields(self):
        """What it reads and what it writes, found by trying each action."""
        reads, writes = set(), set()
        for action, *args in self.actions:
            if action == "fail":
                reads |= {"count", "doc"}
            else:
                state = Watched(INPUT, reads)
                writes |= set(getattr(self, action)(state, *args))
                writes |= {name for name in INPUT if state.data[name] != INPUT[name]}
        return reads, set() if self.style == "value" else writes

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


@dataclass(frozen=True)
class Pick:
    """A router. A number in the state chooses among its answers."""

    name: str
    field: str
    answers: tuple
    is_async: bool = False

    def __call__(self, state):
        return self.answers[state[self.field] % len(self.answers)]

    def fields(self):
        return {self.field}, set()


def body(rng, name, shared):
    """`shared` is how readily the node writes fields that have no reducer and that others write too."""
    style = rng.choice(["update", "update", "update", "copy", "edit", "edit_and_return"])
    weighted = [
        (("look", rng.choice(NUMBERS)), 3),
        (("append", "log"), 1.5),
        (("add",), 2 if style == "update" else 0.25),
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


def guard(rng, exits, depth):
    """A reset in a subgraph replaces a field past its parent's reducer, which the reference does not cover."""
    return Guard(
        max_laps=rng.choice([None, 1, 2, 3, 6]),
        exit_to=rng.choice(exits) if exits and rng.random() < 0.5 else None,
        patience=rng.choice([None, 1, 2, 2, 3]),
        ignore=rng.choice([(), (), ("count", "total", "log")]),
        reset=tuple(
            name
            for name in rng.sample([*NUMBERS, "log", "notes"], rng.choice([0, 0, 0, 1, 2]))
            if not (depth and name in REDUCERS)
        ),
    )


def tangle(rng, prefix, most):
    """Any shape at all."""
    names = [f"{prefix}{i}" for i in range(rng.randint(2, most))]
    entries, shared = rng.choice([1, 1, 1, 2]), rng.choice([0, 0.3, 1, 2])
    nodes = {name: body(rng, name, shared) for name in rng.sample(names, len(names))}
    return Workflow(nodes, edges_between(rng, names, entries), names[:entries], INPUT, REDUCERS)


def lanes(rng, prefix):
    """Chains that mostly keep to a field of their own, with a few loops and crossings: the place to run ahead."""
    fields = rng.sample(["a", "b", "count"], rng.choice([2, 3]))
    start, end = f"{prefix}start", f"{prefix}end"
    nodes, edges = {start: Body(start), end: body(rng, end, 1)}, []
    for field in fields:
        chain = [f"{prefix}{field}{i}" for i in range(rng.randint(1, 4))]
        for name in chain:
            actions = [("turn", field, rng.choice([2, 5, 7])), ("put", field, 1), ("look", field), ("append", "log")]
            actions += [("look", rng.choice([*NUMBERS, "log"]))]
            own = Body(name, tuple(rng.choices(actions, [5, 1, 2, 2, 1], k=2)), is_async=rng.random() < 0.6)
            nodes[name] = own if rng.random() < 0.9 else body(rng, name, 0.3)
        edges += [Edge(*pair) for pair in pairwise([start, *chain, end][: len(chain) + rng.choice([1, 2, 2])])]
        if rng.random() < 0.4:
            head, tail = sorted(rng.choices(chain, k=2))
            again = Below(field, rng.choice([2, 4, 99]))
            leave = replace(again, holds=False)
            edges = [replace(edge, cond=leave) if edge.source == tail else edge for edge in edges]
            edges.append(Edge(tail, head, again))
    if not any(edge.target == end for edge in edges):
        edges.append(Edge(start, end))
    pairs = [rng.sample(list(nodes)[2:], 2) for _ in range(rng.choice([0, 0, 1, 2]))]
    pairs += [(end, start)] * (rng.random() < 0.35)
    for pair in pairs:
        if not any([edge.source, edge.target] == list(pair) for edge in edges):
            edges.append(Edge(*pair, condition(rng)))
    return Workflow(
        {name: nodes[name] for name in rng.sample(list(nodes), len(nodes))}, edges, [start], INPUT, REDUCERS
    )


def with_guards(rng, flow, depth):
    guards = {
        head: guard(rng, [name for name in flow.nodes if name not in loop], depth)
        for head, loop in Shape(flow).loops.items()
        if rng.random() < 0.65
    }
    return replace(flow, guards=guards)


def with_kinds(rng, flow, depth):
    """Turns some nodes into routers, fan-outs and subgraphs."""
    nodes, options, routes, edges = dict(flow.nodes), {}, [], flow.edges
    rate = rng.choice([0, 0.2, 0.4])
    for name, node in flow.nodes.items():
        kind = rng.choice(["router", "each", "into", "subgraph"]) if rng.random() < rate else None
        own = Options(join="any" if rng.random() < rate else "all")
        if kind == "router":
            targets = dict.fromkeys([*(edge.target for edge in edges if edge.source == name), None])
            labels = [f"to {target}" for target in targets]
            # `add_router` declares its edges, so they come before all others.
            routes += [Edge(name, target, label=label) for target, label in zip(targets, labels, strict=True)]
            edges = [edge for edge in edges if edge.source != name]
            answers = rng.choices([labels[0], rng.choice(labels), labels, [], "nonsense"], [4, 4, 4, 0.5, 3.5], k=3)
            nodes[name] = Pick(name, rng.choice(NUMBERS), tuple(answers), node.is_async)
            own = Options(default=rng.choice(labels) if rng.random() < 0.55 else None)
        elif kind in ("each", "into"):
            # How many items start after one has failed depends on timing, so none fails.
            actions = tuple(
                a for a in node.actions if a[0] not in ("fail", "add") and (kind == "each" or a[0] == "look")
            )
            nodes[name] = replace(node, actions=actions, style="value" if kind == "into" else node.style)
            into = rng.choice(["results", "results", "items", "log"]) if kind == "into" else None
            own = replace(own, each=rng.choice(["items", "items", "results"]), into=into)
        elif kind == "subgraph" and depth < 2:
            nodes[name] = generate(rng, f"{name}_", depth + 1)
        options[name] = own
    return replace(flow, nodes=nodes, edges=routes + edges, options=options)


def fields_of(flow, name):
    """All that a node and its conditions may read, and all that it may write."""
    node, options = flow.nodes[name], flow.of(name)
    if isinstance(node, Workflow):
        reads, writes = (set().union(*sets) for sets in zip(*(fields_of(node, n) for n in node.nodes), strict=True))
        writes.update(*(guard.reset for guard in node.guards.values()))
        # What its own nodes declare has to be there for them, and a loop compares what it writes.
        reads |= set(INPUT) & writes.union(*(inner.reads or () for inner in node.options.values()))
    else:
        reads, writes = node.fields()
        if getattr(node, "style", "update") != "update":
            # New values can be told from old ones only if those are in sight, and a copy from an update only if it
            # has a field with no reducer.
            reads |= {"task"} | writes & set(INPUT)
    reads |= {edge.cond.field for edge in flow.edges if edge.source == name and edge.cond}
    return reads | {options.each} - {None}, writes | {options.into} - {None}


def with_declarations(rng, flow, rate):
    """Some nodes declare their reads, their writes or both, and now and then more than they use."""

    def declared(fields):
        spare = {rng.choice([*NUMBERS, "log"])} if rng.random() < 0.08 else set()
        return tuple(sorted(fields | spare)) if rng.random() < rate else None

    options = {}
    for name in flow.nodes:
        reads, writes = map(declared, fields_of(flow, name))
        options[name] = replace(flow.of(name), reads=reads, writes=() if flow.routes(name) else writes)
    return replace(flow, options=options)


def generate(rng, prefix, depth):
    in_lanes = rng.random() < (0.15 if depth else 0.4)
    flow = lanes(rng, prefix) if in_lanes else tangle(rng, prefix, 3 if depth else 9)
    flow = with_guards(rng, with_kinds(rng, flow, depth), depth)
    return with_declarations(rng, flow, rng.choice([0.9, 1, 1] if in_lanes else [0, 0.8, 1]))


def workflow(seed):
    rng = random.Random(seed)
    return replace(generate(rng, "n", 0), max_waves=rng.choice([4, 12, 40]) if rng.random() < 0.15 else None)


def build(flow, order, *, called="generated", is_inner=False):
    """The workflow as a user would declare it. A subgraph relies on its parent's reducers."""
    from wavetrail import END, Graph, Unchanged

    graph = Graph(called, reducers=None if is_inner else flow.reducers)
    for name, node in flow.nodes.items():
        own = flow.of(name)
        fn = build(node, order, is_inner=True) if isinstance(node, Workflow) else order.wrap(node)
        if routes := {label: target or END for label, target in flow.routes(name).items()}:
            graph.add_router(name, fn, routes, default=own.default, reads=own.reads)
        else:
            graph.add_node(name, fn, reads=own.reads, writes=own.writes, join=own.join, each=own.each, into=own.into)
    for edge in flow.edges:
        if not edge.label:
            graph.add_edge(edge.source, edge.target or END, cond=edge.cond)
    for head, guard in flow.guards.items():
        converge = Unchanged(ignore=list(guard.ignore), patience=guard.patience) if guard.patience else None
        graph.set_loop(head, max_laps=guard.max_laps, converge=converge, exit_to=guard.exit_to, reset=guard.reset)
    return graph.set_entry(*flow.entries)
