"""The methods with which users declare a graph. Mistakes are collected, and the graph check reports them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, TypeAlias

from wavetrail.convergence import Converge, Unchanged, detectors
from wavetrail.convergence.base import field_list
from wavetrail.graph.checks import checked_plan
from wavetrail.graph.parts import END, Declaration, Edge, End, LoopRules, Node, Routes
from wavetrail.graph.plan import Plan
from wavetrail.graph.policies import Limit, Retry
from wavetrail.state.schemas import Fields, Schema
from wavetrail.state.writes import Reducer

Declared: TypeAlias = str | Iterable[str] | type | None
"""The names of fields, or a pydantic model that has them."""

_DEFAULT_DETECTOR = Unchanged()


class Builder:
    def __init__(
        self, name: str = "graph", *, state: type | None = None, reducers: Mapping[str, Reducer] | None = None
    ) -> None:
        if not isinstance(reducers, Mapping | None):
            raise TypeError(f"reducers= maps fields to functions, as in {{'notes': operator.add}}, not {reducers!r}.")
        schema = None if state is None else Schema(state, reducers)
        self._declared = Declaration(str(name), dict(schema.reducers if schema else reducers or {}), schema)

    @property
    def name(self) -> str:
        return self._declared.name

    def add_node(
        self,
        name: str,
        fn: Callable[..., Any] | Builder,
        *,
        reads: Declared = None,
        writes: Declared = None,
        retry: Retry | None = None,
        timeout: float | None = None,
        fallback: Callable[[Any, Any], Any] | None = None,
        limit: Limit | None = None,
        each: str | None = None,
        into: str | None = None,
        join: Literal["all", "any"] = "all",
    ) -> Self:
        """Add a node: a graph, or a sync or async `fn(state)` that returns a dict of updates or edits the state.

        - `reads` and `writes` are enforced, and let the node start without waiting for unrelated ones.
        - `timeout` bounds each attempt. `fallback(state, error)` stands in once the last has failed.
        - `each` names a list, and `fn(state, item)` runs for every item. `into` collects what they return.
        - `join="any"` runs the node on every trigger, rather than once all its branches have arrived.
        """
        node = Node(name, fn, retry, timeout, fallback, limit, each, into, join)
        self._add(replace(node, subgraph=fn._declared) if isinstance(fn, Builder) else node, reads, writes)
        return self

    def add_router(
        self,
        name: str,
        fn: Callable[..., Any],
        routes: Mapping[Any, str | End] | Sequence[str | End],
        *,
        default: Any = None,
        reads: Declared = None,
        retry: Retry | None = None,
        timeout: float | None = None,
        limit: Limit | None = None,
    ) -> Self:
        """Add a node whose `fn(state)` returns the label of the route to take, or a list of labels.

        `routes` maps labels to nodes or `END`, or lists nodes. `default` is the label or the node for any other answer.
        """
        declared = self._edit()
        if isinstance(routes, list | tuple) and all(isinstance(target, str | End) for target in routes):
            routes = {target: target for target in routes}
        if not (isinstance(routes, Mapping) and routes and all(isinstance(to, str | End) for to in routes.values())):
            declared.faults.append(f"The routes of {name!r} must be {{label: node or END}} or a list of nodes.")
            routes = {}
        edges = {label: self._connect(name, target, route=str(label)) for label, target in routes.items()}
        fallen_to = None
        if default is not None:
            labels = [label for label in routes if label == default] or [k for k, to in routes.items() if to == default]
            fallen_to = edges[labels[0]] if labels else self._connect(name, default, route="default")
        # A router that asks a model has to be told what there is to choose from.
        fn = fn.for_routes(tuple(routes)) if hasattr(type(fn), "for_routes") else fn  # type: ignore[attr-defined]
        self._add(Node(name, fn, retry, timeout, None, limit, routes=Routes(edges, fallen_to)), reads, ())
        return self

    def _add(self, node: Node, reads: Declared, writes: Declared) -> None:
        declared, name = self._edit(), node.name
        try:
            node = replace(node, reads=Fields.of(reads), writes=Fields.of(writes))
        except TypeError as error:
            declared.faults.append(f"Node {name!r}: {error}")
        if not isinstance(name, str) or not name:
            declared.faults.append(f"A node's name must be text, not {name!r}. Write add_node('name', fn).")
        elif name in declared.nodes:
            declared.faults.append(f"Two nodes are named {name!r}. Give each its own name.")
        else:
            declared.nodes[name] = node

    def add_edge(self, src: str, dst: str | End, cond: Callable[[Any], Any] | None = None) -> Self:
        """Run `dst` after `src`, or only when `cond(state)` holds. `dst` may be `END`."""
        self._connect(src, dst, cond)
        return self

    def _connect(self, src: Any, dst: Any, cond: Any = None, route: str | None = None) -> Edge:
        declared = self._edit()
        edge = Edge(len(declared.edges), src, None if dst is END else dst, cond, route=route)
        if isinstance(src, str) and isinstance(dst, str | End):
            declared.edges.append(edge)
        else:
            declared.faults.append(
                f"add_edge({src!r}, {dst!r}) needs two nodes' names, or a name and END. For a fan-out or a "
                "join, add one edge for each branch."
            )
        return edge

    def set_loop(
        self,
        head: str,
        *,
        max_laps: int | None = None,
        converge: Converge = _DEFAULT_DETECTOR,
        exit_to: str | End | None = None,
        reset: str | Iterable[str] | None = None,
        poll_interval: float | None = None,
    ) -> Self:
        """Say when to stop the loop that starts at `head`, and where to go on. A second call adds to the first.

        - `converge` is a detector, a function `fn(before, after)` of the states around a lap, a list, or None.
        - A stopped loop goes to `exit_to`. Without one, the run is returned with the status `stopped`.
          A loop with no `set_loop` at all raises `RunStopped` instead.
        - Before each new lap, the fields in `reset` are put back to what they were when the loop was entered.
        - A loop with a `poll_interval` sleeps between laps, has no default detector, and needs `max_laps`.
        """
        declared = self._edit()
        try:
            if not isinstance(head, str) or not isinstance(exit_to, str | End | None):
                raise TypeError(f"the head and exit_to= each name one node, not {head!r} and {exit_to!r}.")
            given: dict[str, Any] = {"max_laps": max_laps, "exit_to": exit_to, "poll_interval": poll_interval}
            given["converge"] = None if converge is _DEFAULT_DETECTOR else detectors(converge)
            given["reset"] = None if reset is None else field_list(reset)
            rules = declared.loops.get(head, LoopRules())
            declared.loops[head] = replace(rules, **{name: rule for name, rule in given.items() if rule is not None})
        except TypeError as error:
            declared.faults.append(f"set_loop({head!r}): {error}")
        return self

    def set_entry(self, *names: str) -> Self:
        """Name the nodes of wave 1. By default they are those that no edge enters, else the first one added."""
        declared = self._edit()
        if all(isinstance(name, str) for name in names):
            declared.entries = tuple(dict.fromkeys(names))
        else:
            declared.faults.append(f"set_entry takes nodes' names, as in set_entry('a', 'b'), not {names!r}.")
        return self

    def validate(self) -> Self:
        """Raise one `GraphError` that lists every fault. Running a graph does this first."""
        self._plan()
        return self

    def _edit(self) -> Declaration:
        self._declared.plan = None
        return self._declared

    def _plan(self) -> Plan:
        return checked_plan(self._declared)
