"""The graph check: every fault that can be found before a node runs, each with its fix."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches

from wavetrail.errors import GraphError
from wavetrail.graph.arguments import bad_options
from wavetrail.graph.parts import Declaration, End
from wavetrail.graph.plan import Plan
from wavetrail.graph.usage import unknown_fields
from wavetrail.record.journal import MAX_NESTING
from wavetrail.walks import find_loops, reach


def checked_plan(declared: Declaration, around: tuple[Declaration, ...] = ()) -> Plan:
    """A graph's plan, made once. Raises `GraphError`. `around` has the graphs that this is a subgraph of."""
    if isinstance(declared.plan, Plan) and declared.plan.is_current():
        return declared.plan
    plan = Plan(declared)
    faults = [
        *declared.faults,
        *_subgraphs(plan, (*around, declared)),
        *_unknown_names(declared),
        *bad_options(declared),
        *unknown_fields(declared),
        *_unreachable(plan),
        *_loop_rules(declared, plan),
        *_endless_loops(declared, plan),
    ]
    if faults:
        raise GraphError(declared.name, list(dict.fromkeys(faults)))
    declared.plan = plan
    return plan


def _subgraphs(plan: Plan, around: tuple[Declaration, ...]) -> Iterator[str]:
    """The faults of the graph's subgraphs. Each sound subgraph's node is given its plan on the way."""
    for name, planned in plan.nodes.items():
        if (inner := planned.node.subgraph) is None:
            continue
        if inner in around:
            yield f"Node {name!r} is a graph that contains itself. To recurse, return the graph from a node."
        elif len(around) > MAX_NESTING:
            yield f"Node {name!r} is a subgraph more than {MAX_NESTING} deep. Flatten some of them."
        else:
            try:
                planned.inside = checked_plan(inner, around)
            except GraphError as error:
                yield from (f"In {name!r}: {fault}" for fault in error.faults)


def _unknown_names(declared: Declaration) -> Iterator[str]:
    if not declared.nodes:
        yield "It has no nodes. Add one with add_node('name', fn)."
    uses: list[tuple[object, str]] = [(name, "set_entry") for name in declared.entries]
    for edge in declared.edges:
        where = f"The edge {edge.source} → {edge.target or 'END'}"
        uses += [(edge.source, where), (edge.target, where)]
    for head, rules in declared.loops.items():
        uses += [(head, "set_loop"), (rules.exit_to, f"exit_to of the loop at {head!r}")]
    for name, where in uses:
        if name is not None and not isinstance(name, End) and name not in declared.nodes:
            close = get_close_matches(str(name), declared.nodes, n=1)
            fix = f"Did you mean {close[0]!r}?" if close else "Add it with add_node."
            if name in ("END", "__end__"):
                fix = "To end there, use wavetrail.END."
            yield f"{where} names {name!r}, which is not a node. {fix}"


def _unreachable(plan: Plan) -> Iterator[str]:
    reached = reach(plan.entries, plan.successors.__getitem__)
    for name in plan.nodes:
        if name not in reached:
            yield (
                f"Node {name!r} cannot be reached from {', '.join(map(repr, plan.entries))}. "
                "Add an edge to it, name it in set_entry, or remove it."
            )


def _loop_rules(declared: Declaration, plan: Plan) -> Iterator[str]:
    for head, rules in declared.loops.items():
        if (planned := plan.nodes.get(head)) is None:
            continue
        if not planned.loops:
            yield f"set_loop({head!r}): no edge leads back to it, so there is no loop. Add that edge."
        elif planned.heads is None:
            loop = planned.loops[-1]
            yield f"set_loop({head!r}): the loop {loop} starts at {loop.head!r}. Write set_loop({loop.head!r})."
        elif rules.exit_to in planned.heads.members:
            yield (
                f"exit_to of the loop at {head!r} is {rules.exit_to!r}, which leads back into that loop. Name a "
                "node outside it. To start the loop again, go back to a node before its head."
            )


def _endless_loops(declared: Declaration, plan: Plan) -> Iterator[str]:
    """A fault for each cycle whose edges have no conditions, and which therefore never ends by itself."""
    certain = {
        name: [
            edge.target for edge in planned.edges if not edge.cond and edge.route is None and edge.target in plan.nodes
        ]
        for name, planned in plan.nodes.items()
    }
    in_loops = [name for loop in plan.loops for name in loop.nodes]
    for cycle in find_loops(in_loops, certain).values():
        around = [loop for loop in plan.nodes[cycle[0]].loops if loop.members.issuperset(cycle)]
        if around and around[-1].head not in declared.loops:
            yield (
                f"The loop {around[-1]} can never end: its edges have no conditions. Give the edge back a "
                f"cond=, or bound the loop with set_loop({around[-1].head!r}, max_laps=…)."
            )
