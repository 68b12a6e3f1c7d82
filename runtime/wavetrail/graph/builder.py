"""The methods with which users declare a graph. Faults are kept until the check, which reports them all."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

from wavetrail.convergence import Converge, Unchanged, detectors
from wavetrail.graph.checks import checked_plan
from wavetrail.graph.parts import END, Declaration, Edge, End, LoopRules, Node, Reducer
from wavetrail.graph.plan import Plan

_DEFAULT_DETECTOR = Unchanged()


class Builder:
    def __init__(self, name: str = "graph", *, reducers: Mapping[str, Reducer] | None = None) -> None:
        if not isinstance(reducers, Mapping | None):
            raise TypeError(f"reducers= maps fields to functions, as in {{'notes': operator.add}}, not {reducers!r}.")
        self._declared = Declaration(str(name), dict(reducers or {}))
        self._checked: Plan | None = None

    @property
    def name(self) -> str:
        return self._declared.name

    def add_node(self, name: str, fn: Callable[..., Any]) -> Self:
        """Add a node. `fn(state)` is sync or async, and returns a dict of updates or edits the state."""
        declared = self._edit()
        if not isinstance(name, str) or not name:
            declared.faults.append(f"A node's name must be text, not {name!r}. Write add_node('name', fn).")
        elif name in declared.nodes:
            declared.faults.append(f"Two nodes are named {name!r}. Give each its own name.")
        else:
            declared.nodes[name] = Node(name, fn)
        return self

    def add_edge(self, src: str, dst: str | End, cond: Callable[[Any], Any] | None = None) -> Self:
        """Run `dst` after `src`, or only when `cond(state)` holds. `dst` may be `END`."""
        declared = self._edit()
        if isinstance(src, str) and isinstance(dst, str | End):
            declared.edges.append(Edge(len(declared.edges), src, None if dst is END else dst, cond))
        else:
            declared.faults.append(
                f"add_edge({src!r}, {dst!r}) needs two nodes' names, or a name and END. For a fan-out or a "
                "join, add one edge for each branch."
            )
        return self

    def set_loop(
        self,
        head: str,
        *,
        max_laps: int | None = None,
        converge: Converge = _DEFAULT_DETECTOR,
        exit_to: str | End | None = None,
    ) -> Self:
        """Say when to stop the loop that starts at `head`, and where to go on from there.

        `converge` is a detector, a function `fn(before, after)` of the states around a lap, a list of those,
        or None. A stopped loop goes to `exit_to`. Without one, the run's status is `stopped`. A second call
        for the same head adds to the first.
        """
        declared = self._edit()
        try:
            if not isinstance(head, str) or not isinstance(exit_to, str | End | None):
                raise TypeError(f"the head and exit_to= each name one node, not {head!r} and {exit_to!r}.")
            given: dict[str, Any] = {"max_laps": max_laps, "exit_to": exit_to}
            given["detectors"] = None if converge is _DEFAULT_DETECTOR else detectors(converge)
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
        self._checked = None
        return self._declared

    def _plan(self) -> Plan:
        if self._checked is None:
            self._checked = checked_plan(self._declared)
        return self._checked
