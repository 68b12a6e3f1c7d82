"""The part of the graph check that is about fields: those that the schema lacks, and reads that nothing supplies."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from wavetrail.errors import GraphError
from wavetrail.graph.parts import Declaration, declared_reads, declared_writes
from wavetrail.graph.plan import Plan, PlannedNode
from wavetrail.state.schemas import suggestion
from wavetrail.walks import reach

_needs: WeakKeyDictionary[Plan, list[tuple[str, str]]] = WeakKeyDictionary()


def unknown_fields(declared: Declaration) -> Iterator[str]:
    """A fault for each field that the graph names and its schema lacks."""
    if (schema := declared.schema) is None:
        return
    uses = [("reducers= names", field) for field in declared.reducers]
    for name, node in declared.nodes.items():
        uses += [(f"Node {name!r} reads", field) for field in declared_reads(node)]
        uses += [(f"Node {name!r} writes", field) for field in declared_writes(node)]
        uses += [(f"Router {name!r} reads", field) for field in _named_by(node.fn) if node.routes]
    for head, rules in declared.loops.items():
        uses += [(f"reset= of the loop at {head!r} names", field) for field in rules.reset]
        for detector in rules.detectors:
            uses += [(f"converge= of the loop at {head!r} names", field) for field in _named_by(detector)]
    for where, field in uses:
        if isinstance(field, str) and field not in schema.known:
            yield f"{where} {schema.lacks(field)}"


def _named_by(given: Any) -> list[str]:
    """The fields that one of Wavetrail's own detectors or routers was given."""
    if not type(given).__module__.startswith("wavetrail."):
        return []
    field = [given.field] if hasattr(given, "field") else []
    return [*(getattr(given, "watch", None) or ()), *getattr(given, "ignore", ()), *field]


def check_input(plan: Plan, state: Mapping[str, Any]) -> None:
    """Raise `GraphError` for each declared read that neither the input nor any node can supply."""
    if (needs := _needs.get(plan)) is None:
        needs = _needs[plan] = list(_unsupplied(plan))
    if faults := [
        f"Node {who} reads {field!r}, but the input lacks it and no node before writes it. {suggestion(field, state)}"
        "Put it in the input, or in the writes= of an earlier node."
        for who, field in needs
        if field not in state
    ]:
        raise GraphError(plan.name, faults)


def _unsupplied(plan: Plan) -> Iterator[tuple[str, str]]:
    """Each node, with a field that it reads and that only the input can supply."""
    nodes = plan.nodes.values()
    anything = any(planned.node.writes is None for planned in nodes)
    written = {field for planned in nodes for field in declared_writes(planned.node)}
    for planned in nodes:
        wanted = []
        for who, field in _wants(planned):
            if anything or field in written:
                wanted.append((who, field))
            else:  # The usual case, which needs no walk of the graph.
                yield who, field
        for earlier in _earlier(plan, planned) if wanted else ():
            if not (wanted := [(who, field) for who, field in wanted if not _may_write(earlier, field)]):
                break
        yield from wanted


def _wants(planned: PlannedNode) -> Iterator[tuple[str, str]]:
    """The fields that a node, or a node inside its subgraph, must be given, each with that node's name for errors."""
    node = planned.node
    optional: Collection[str] = node.reads.validator.optional if node.reads and node.reads.validator else ()
    for field in dict.fromkeys(declared_reads(node)):
        # A node's reads= also covers its conditions, which may read a field that the node is the first to write.
        if field == node.each or not (field in optional or _writes_for_conditions(planned, field)):
            yield repr(node.name), field
    if planned.inside and planned.inside.schema is None:
        for who, field in _unsupplied(planned.inside):
            if not (node.each and field == "item"):
                yield f"{who} in {node.name!r}", field


def _writes_for_conditions(planned: PlannedNode, field: str) -> bool:
    return any(edge.cond is not None for edge in planned.edges) and _may_write(planned, field)


def _may_write(planned: PlannedNode, field: str) -> bool:
    return planned.node.writes is None or field in declared_writes(planned.node)


def _earlier(plan: Plan, planned: PlannedNode) -> Iterator[PlannedNode]:
    """The nodes that may run in an earlier wave, nearest first. Waves are shared, so no edge need join the two."""
    name = planned.node.name
    yield from (plan.nodes[edge.source] for edge in planned.incoming)
    if planned.loops:
        yield from plan.nodes.values()
    elif planned.incoming:
        around = reach(plan.entries, lambda other: () if other == name else plan.successors[other])
        yield from (plan.nodes[other] for other in around - {name})
