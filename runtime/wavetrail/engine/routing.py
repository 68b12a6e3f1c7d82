"""Which edges a step takes: by a router's answer, and by the conditions."""

from __future__ import annotations

from collections.abc import Hashable
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from wavetrail.engine import access
from wavetrail.errors import RuleError
from wavetrail.state.view import close, fields_read

if TYPE_CHECKING:
    from wavetrail.engine.executors import Resolve
    from wavetrail.engine.scheduler import Outcome
    from wavetrail.engine.steps import Step
    from wavetrail.graph.parts import Edge, Routes


def choose(step: Step, routes: Routes, answer: Any) -> list[Edge]:
    taken = {}
    for label in answer if isinstance(answer, list | tuple | set | frozenset) else [answer]:
        if (edge := routes.edges.get(label) if isinstance(label, Hashable) else None) is None:
            if (edge := routes.default) is None:
                raise RuleError(
                    f"it chose {label!r:.200}, which is not one of its routes: {', '.join(map(repr, routes.edges))}. "
                    "Return one of those, or give the router a default=."
                )
            step.record.entry["degraded"] = "default"
        taken[edge.index] = edge
    return [taken[index] for index in sorted(taken)]


async def decide(step: Step, outcome: Outcome, resolve: Resolve) -> None:
    """Complete `outcome` with the edges that hold on the state that its node saw, plus its own writes."""
    planned, state = step.task.planned, step.task.so_far or step.task.state
    taken, reads = [*outcome.taken], [*outcome.reads] if planned.node.routes else []
    for edge in planned.edges:
        if edge.route is not None:
            continue
        if edge.cond is not None:
            if outcome.applied is None:
                outcome.applied = state, *state.apply(outcome.writes, step.frame.reducers)
            given, view = access.lend_to_condition(planned, outcome.applied[1])
            step.failed_edge = edge
            holds = edge.cond(given)
            if type(holds) is not bool:
                holds = bool(await resolve(holds) if isawaitable(holds) else holds)
            step.failed_edge = None
            reads += fields_read(view)
            del given
            close(view)
            if not holds:
                continue
        taken.append(edge)
    outcome.taken, outcome.condition_reads, outcome.decided = taken, list(dict.fromkeys(reads)), True
