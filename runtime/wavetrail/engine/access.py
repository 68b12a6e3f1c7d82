"""What a node or a condition is given, and what it may read and write.

A node that declares its reads is given a state that has no other field, and the validators of its writes see no more.
That is what lets it run ahead of its wave. A node with no schema and no declarations gets a bare view.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wavetrail.errors import RuleError
from wavetrail.graph.parts import declared_reads, declared_writes
from wavetrail.graph.plan import PlannedNode
from wavetrail.state.schemas import Schema, suggestion
from wavetrail.state.state import State
from wavetrail.state.typed import present, settle
from wavetrail.state.updates import interpret
from wavetrail.state.values import MISSING, copy, interchangeable, same
from wavetrail.state.view import Narrow, View, close
from wavetrail.state.writes import Reducer, Write

if TYPE_CHECKING:
    from wavetrail.state.validation import Validator


def state_for_node(planned: PlannedNode, state: State) -> tuple[Any, View]:
    """What to call a node or its fallback with, and the view behind that."""
    if (reads := planned.node.reads) is None:
        view = View(state)
        return (view, view) if planned.schema is None else _as_schema(planned.schema, view)
    allowed = declared_reads(planned.node)
    part = state.only(allowed)
    if reads.validator:
        fix = "Put it in the input, write it in an earlier node, or give it a default."
        named = {field: copy(part.values[field]) for field in reads.names if field in part.values}
        valid = reads.validator.whole(named, "what it reads", fix)
        coerced = [Write(field, new) for field, new in valid.items() if not same(new, part.values.get(field, MISSING))]
        part = part.apply(coerced, {})[0]
    return _narrowed(planned.schema, part, allowed)


def state_for_condition(planned: PlannedNode, state: State) -> tuple[Any, View]:
    """What to call a condition with, and the view behind that. It may read what its node reads or writes."""
    if planned.node.reads is None:
        view = View(state)
        return (view, view) if planned.schema is None else _as_schema(planned.schema, view)
    allowed = (*declared_reads(planned.node), *declared_writes(planned.node))
    return _narrowed(planned.schema, state.only(allowed), allowed)


def _narrowed(schema: Schema | None, part: State, allowed: Iterable[str]) -> tuple[Any, View]:
    return _as_schema(schema, Narrow(part, frozenset(allowed), schema.known if schema else None))


def _as_schema(schema: Schema | None, view: View) -> tuple[Any, View]:
    return view if schema is None or schema.is_dict else present(schema, view), view


def reads_and_writes(
    planned: PlannedNode, result: Any, given: Any, view: View, reducers: Mapping[str, Reducer]
) -> tuple[list[str], list[Write]]:
    """The fields that a node read, and its checked writes."""
    schema, state = planned.schema, view._state
    if schema is None and planned.node.reads is planned.node.writes is None:
        return interpret(result, view, state, reducers)
    if isinstance(view, Narrow) and view.refused:
        raise view.refused
    if schema and given is not view:
        result = settle(schema, result, given, view, keeps_own=planned.node.reads is planned.node.writes is None)
    reads, writes = interpret(result, view, state, reducers)
    writes = check(planned, writes, state)
    if writes and schema and schema.validator and schema.validator.rules:
        writes = _obeying(planned, schema, schema.validator, writes, view, reducers)
    return reads, writes


def check(planned: PlannedNode, writes: list[Write], state: State) -> list[Write]:
    """Check and validate writes against a node's `writes=` and its graph's schema. One field may have several."""
    node, schema = planned.node, planned.schema
    if schema is None and node.writes is None:
        return writes
    _check_names(planned, writes, state)
    if node.reads is not None:
        state = state.only(declared_reads(node))
    if node.writes and node.writes.validator:
        writes = _validated(node.writes.validator, writes, state, node.into, node.writes.names)
    if schema and schema.validator:
        # Any other update is validated by its reducer, which for a subgraph may be its parent's.
        fed = {*schema.reducers, node.into} - schema.checking_reducers.keys()
        writes = _validated(schema.validator, writes, state, node.into, fed)
    return writes


def _check_names(planned: PlannedNode, writes: list[Write], state: State) -> None:
    node, schema = planned.node, planned.schema
    allowed = None if node.writes is None else declared_writes(node)
    for write in writes:
        field = write.field
        if schema and not (field in schema.known or field in state.values or schema.is_private(field)):
            raise RuleError(f"it wrote {schema.lacks(field)}")
        if allowed is not None and field not in allowed:
            if node.routes:
                raise RuleError(f"it changed {field!r}, but a router only chooses. Change it in a node before.")
            raise RuleError(
                f"it wrote {field!r}, which is not in its writes=. {suggestion(field, allowed)}Add {field!r} to "
                "writes=, or leave the field alone."
            )
        if write.value is MISSING and schema and not schema.is_dict:
            raise RuleError(f"it deleted {field!r}, which every {schema.name} has. Set it to an empty value instead.")


def _validated(
    validator: Validator, writes: list[Write], state: State, into: str | None, fed: Container[str | None]
) -> list[Write]:
    """`fed` has the fields whose updates for a reducer are validated here."""
    others = state.values | {write.field: write.value for write in writes if not write.fed}
    found = list(writes)
    nodes = validator.places
    # In the order of the class, as a validator expects the fields above its own to be done.
    for _, at in sorted((nodes[write.field], at) for at, write in enumerate(writes) if write.field in nodes):
        write = writes[at]
        if write.value is not MISSING and (not write.fed or write.field in fed):
            write = found[at] = _valid(validator, write, state, others, partial=write.field == into)
            if not write.fed:
                others[write.field] = write.value
    return found


def _valid(validator: Validator, write: Write, state: State, others: Mapping[str, Any], *, partial: bool) -> Write:
    field = write.field
    if type(write.added) is list and field in validator.by_item:
        added = validator.field(field, write.added, others)
        return replace(write, value=write.grown_from + added, added=added)
    # It is copied since it may share parts with the run's own state.
    value = validator.field(field, copy(write.value), others, partial=partial)
    if same(value, write.value):
        return write
    old = state.values.get(field, MISSING)
    return Write(field, old if not write.fed and interchangeable(old, value) else copy(value), write.fed)


def _obeying(
    planned: PlannedNode,
    schema: Schema,
    validator: Validator,
    writes: list[Write],
    view: View,
    reducers: Mapping[str, Reducer],
) -> list[Write]:
    """Run the model's own validators on the state as the node leaves it. What they change, the node has written."""
    from wavetrail.state.validation import describe

    for rule in validator.rules:
        if isinstance(view, Narrow):
            # Of a field that the node only adds to, the value is not known.
            allowed = view.allowed | {write.field for write in writes if not write.fed}
            after = view._state.apply([write for write in writes if write.field in allowed], reducers)[0]
            given, seen = _narrowed(schema, after, allowed)
        else:
            given, seen = _as_schema(schema, View(view._state.apply(writes, reducers)[0]))
        try:
            result = rule(given)
        except Exception as error:
            if isinstance(seen, Narrow) and seen.refused:
                continue
            raise RuleError(
                f"after it wrote {', '.join(repr(write.field) for write in writes)}, the state does not fit "
                f"{schema.name}: {describe(error)}. Write values that {rule.__name__} accepts."
            ) from None
        if derived := interpret(settle(schema, result, given, seen, keeps_own=False), seen, seen._state, {})[1]:
            _check_names(planned, derived, view._state)
            changed = {write.field for write in derived}
            writes = [*(write for write in writes if write.field not in changed), *derived]
        close(seen)
    return writes
