"""Which edges a step takes: by a router's answer, and by the conditions."""

from __future__ import annotations

from collections.abc import Hashable
from inspect import isawaitable
from operator import attrgetter
from typing import Any

from wavetrail.engine import access
from wavetrail.engine.executors import Wait
from wavetrail.engine.step import Attempt
from wavetrail.engine.tasks import Outcome
from wavetrail.errors import RuleError
from wavetrail.graph.parts import Edge, Routes
from wavetrail.state.view import close, fields_read

_INDEX = attrgetter("index")


def choose_routes(attempt: Attempt, routes: Routes, answer: Any) -> list[Edge]:
    """The edges that a router's answer names: one label, or several."""
    taken = {}
    for label in answer if isinstance(answer, list | tuple | set | frozenset) else [answer]:
        if (edge := routes.edges.get(label) if isinstance(label, Hashable) else None) is None:
            if (edge := routes.default) is None:
                raise RuleError(
                    f"it chose {label!r:.200}, which is not one of its routes: {', '.join(map(repr, routes.edges))}. "
                    "Return one of those, or give the router a default=."
                )
            attempt.facts["degraded"] = "default"
        taken[edge.index] = edge
    return [taken[index] for index in sorted(taken)]


async def test_conditions(attempt: Attempt, outcome: Outcome, wait: Wait) -> None:
    """Complete `outcome` with the edges that hold on the state that its node saw, plus its own writes."""
    step = attempt.step
    planned = step.task.planned
    taken, reads = [*outcome.taken, *planned.plain_edges], [*outcome.reads] if planned.node.routes else []
    if planned.conditions:
        before = step.task.so_far or step.task.state
        state, changes = before.apply(outcome.writes, step.graph.reducers)
        outcome.applied = before, state, changes
        for edge, condition in planned.conditions:
            given, view = access.state_for_condition(planned, state)
            attempt.testing = edge
            holds = condition(given)
            if type(holds) is not bool:
                holds = bool(await wait(holds) if isawaitable(holds) else holds)
            attempt.testing = None
            reads += fields_read(view)
            del given  # It may hold parts of the view's working copies, which could then not be reused.
            close(view)
            if holds:
                taken.append(edge)
        reads = [*dict.fromkeys(reads)]
    if len(taken) > 1:
        taken.sort(key=_INDEX)
    outcome.taken, outcome.condition_reads, outcome.decided = taken, reads, True
