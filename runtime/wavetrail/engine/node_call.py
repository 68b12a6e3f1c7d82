"""Call a node's function once, and turn what it did into an `Outcome`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Mapping, Set
from concurrent.futures import Future
from inspect import isawaitable
from typing import Any

from wavetrail.engine import access, threads
from wavetrail.engine.executors import Wait
from wavetrail.engine.routes import choose_routes
from wavetrail.engine.step import Attempt, Step
from wavetrail.engine.tasks import Outcome, Paused, Task
from wavetrail.errors import RuleError
from wavetrail.graph.builder import Builder
from wavetrail.graph.plan import is_async
from wavetrail.state.checkpoint import plain_objects_in
from wavetrail.state.values import MISSING, copy
from wavetrail.state.view import close
from wavetrail.state.writes import Write


async def call_node(attempt: Attempt, wait: Wait) -> Outcome:
    """Call the step's node, or its fallback, on a view of the state. Raises what that raises."""
    step = attempt.step
    planned, item = step.task.planned, step.item
    node = planned.node
    given, view = access.state_for_node(planned, step.task.state)
    attempt.view, view._on_plain_objects = view, step.add_to_checkpoint
    if item:
        step.add_to_checkpoint(plain_objects_in(item.value))
    if attempt.stands_in_for is None:
        fn, fn_is_async, arguments = node.fn, planned.is_async, (given, copy(item.value)) if item else (given,)
    else:
        fn, fn_is_async, arguments = node.fallback, is_async(node.fallback), (given, attempt.stands_in_for)
    try:
        if isinstance(fn, Builder):
            result: Any = fn
        else:
            if node.limit and not fn_is_async:
                fn = _noting_return(fn, attempt)
            result = await threads.awaited(fn, *arguments) if step.on_loop and not fn_is_async else fn(*arguments)
            if type(result) is not dict and isawaitable(result):
                result = await wait(result)
    except (Exception, BaseExceptionGroup, Paused):
        if not attempt.unanswered:
            raise
    if attempt.unanswered:
        raise Paused(dict(attempt.unanswered))
    if step.is_cancelled:
        raise asyncio.CancelledError

    outcome, subgraph, collected = Outcome(facts=attempt.facts), None, None
    if node.routes:
        outcome.taken, result = choose_routes(attempt, node.routes, result), None
    elif type(result) is not dict and isinstance(result, Builder):
        subgraph, result = result, None
    elif node.into is not None:
        collected, result = copy(result), None
    outcome.reads, outcome.writes = access.reads_and_writes(planned, result, given, view, step.graph.reducers)
    del result, given, arguments  # They may hold parts of the view's working copies, which could then not be reused.
    close(view)
    if subgraph:
        step.end_checkpoint(undo=False)  # The steps inside have their own.
        collected = await step.graph.run.run_subgraph(attempt, subgraph, outcome, wait)
    if item:
        _collect(step, outcome, [collected])
    return outcome


def _noting_return(fn: Callable[..., Any], attempt: Attempt) -> Callable[..., Any]:
    """Wrap `fn` so that the attempt knows when it returns, even on a thread that was left behind."""
    returned = attempt.returned = Future()

    def call(*arguments: Any) -> Any:
        try:
            return fn(*arguments)
        finally:
            returned.set_result(None)

    return call


def items_of(task: Task) -> list[Any]:
    """The items of a fan-out. Raises `RuleError` if its field holds no list."""
    field = task.planned.node.each
    items = task.state.values.get(str(field), MISSING)
    if isinstance(items, Collection) and not isinstance(items, str | bytes | Mapping | Set):  # Those have no order.
        return list(items)
    found = "the state lacks" if items is MISSING else f"holds a {type(items).__name__}"
    raise RuleError(f"each= names {field!r}, which {found}. It must be a list of the items.")


def outcome_without_items(step: Step) -> Outcome:
    """What a fan-out does when it has no items to run."""
    items_of(step.task)
    _collect(step, outcome := Outcome(), [])
    return outcome


def _collect(step: Step, outcome: Outcome, results: list[Any]) -> None:
    """Count the `each` field as read, and add `results` to `into`. The `NodeRun` says which item starts that afresh."""
    planned = step.task.planned
    outcome.reads = [*dict.fromkeys([str(planned.node.each), *outcome.reads])]
    if (into := planned.node.into) is not None:
        write = Write(into, results, fed=step.item is not None or into in step.graph.reducers)
        outcome.writes = [*outcome.writes, *access.check(planned, [write], step.task.state)]
