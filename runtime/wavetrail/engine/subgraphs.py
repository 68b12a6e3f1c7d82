"""Run a graph inside a step, and make the step's writes out of those of the graph's nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final

from wavetrail.engine import access
from wavetrail.engine.edits import Edit
from wavetrail.engine.executors import Executor, ThreadExecutor, Wait
from wavetrail.engine.runner import Runner
from wavetrail.engine.scheduler import Scheduler
from wavetrail.engine.step import Attempt, GraphContext, Step
from wavetrail.engine.tasks import Failure, Outcome, SubgraphOutcome
from wavetrail.errors import RuleError
from wavetrail.graph.builder import Builder
from wavetrail.graph.plan import Plan
from wavetrail.record.events import SubgraphStarted
from wavetrail.record.journal import MAX_NESTING
from wavetrail.state.state import State
from wavetrail.state.values import MISSING, same
from wavetrail.state.writes import Write

ITEM: Final = "item"
"""The field in which a subgraph finds its fan-out's item."""

# On the caller's thread each level takes some 15 frames, and recording a deep value needs half of Python's stack.
_DEEPEST_ON_CALLERS_THREAD: Final = 25


async def run_subgraph(attempt: Attempt, subgraph: Builder, outcome: Outcome, wait: Wait) -> dict[str, Any]:
    """Run a step's subgraph, and add what it did to the step's `outcome`. Gives the fields that `into` collects."""
    step = attempt.step
    planned, outer = step.task.planned, step.graph
    if outer.depth >= MAX_NESTING:
        raise RuleError(f"its subgraph would be more than {MAX_NESTING} deep. Make sure that the recursion ends.")
    is_declared = planned.inside is not None and subgraph is planned.node.fn
    plan = planned.inside if is_declared and planned.inside else subgraph._plan()
    if planned.inside is None:
        step.release()  # The node itself has finished, and the steps inside may need its slots.
    state, edits = _starting_point(step, plan, outcome)
    scope = f"{step.record.id}.{attempt.number + (attempt.stands_in_for is not None)}"
    outer.run.recorder.record(SubgraphStarted(step.record.id, scope, plan.shape, state.values, is_declared))
    graph = GraphContext(outer.run, plan, {**outer.reducers, **plan.reducers}, scope, step, step, outer.depth + 1)
    scheduler = Scheduler(plan, state, graph.reducers, outer.run.options.max_waves)

    async def run(executor: Executor[Step] | None = None) -> Runner | BaseException:
        try:
            await (runner := Runner(graph, scheduler, executor or outer.run.new_executor(), edits=edits)).run()
        except (Failure, SystemExit, KeyboardInterrupt) as error:  # Raised by a task, the last two stop its loop.
            return error
        return runner

    stays_on_thread = step.on_callers_thread and graph.depth <= _DEEPEST_ON_CALLERS_THREAD
    ended = await (run(ThreadExecutor()) if stays_on_thread else wait(run()))
    if isinstance(ended, Failure):
        attempt.inner_failure = ended.cause, ended.message
        raise ended.cause
    if isinstance(ended, BaseException):
        raise ended
    stop = f"inside {planned.node.name!r}, {scheduler.stops[0]}" if scheduler.stops else None
    outcome.subgraph = SubgraphOutcome(stop, scheduler.stalled_loop)
    return _pass_out(step, plan, ended.outcomes, scheduler.state, outcome)


def _starting_point(step: Step, plan: Plan, outcome: Outcome) -> tuple[State, list[tuple[int, Edit]]]:
    """The state that a subgraph starts from, and the edits that came after it had started, each with its wave."""
    if (edited := step.graph.edits_in(step.task.wave)) is None:
        return _first_state(step, plan, step.task.state, outcome.writes), []
    address = step.address(attempts=True)
    since = [edit for edit in edited.edits if address in edit.subgraphs]
    start = edited.state_before(since[0].number) if since else step.task.state
    later = []
    for edit in since:
        if (wave := edit.subgraphs[address]) is None:  # It had finished, so its conditions go by what it saw then.
            outcome.before_edit, step.task = edit.number, replace(step.task, state=edited.state_before(edit.number))
            break
        seen = _first_state(step, plan, edited.state_before(edit.number + 1), outcome.writes).values
        shared = frozenset() if step.task.planned.node.into else edit.overrules - _private_fields(step, plan)
        later.append((wave, replace(edit, values={f: seen[f] for f in edit.values if f in seen}, overrules=shared)))
    return _first_state(step, plan, start, outcome.writes), later


def _first_state(step: Step, plan: Plan, state: State, writes: Sequence[Write]) -> State:
    """A subgraph's view of its parent's `state`. `writes` are those of the node that returned the graph."""
    node = step.task.planned.node
    if node.reads:
        state = state.only(node.reads.names)
    state = state.apply(writes, step.graph.reducers)[0]
    if step.item:
        state = state.apply([Write(ITEM, step.item.value)], {})[0]
    if plan.schema:
        own = [name for name in state.values if name != ITEM] if _has_parents_schema(step, plan) else []
        values = state.only((*plan.schema.fields, *own)).values
        prepared = plan.schema.prepare(values)
        return State({f: values[f] if same(values.get(f, MISSING), new) else new for f, new in prepared.items()})
    return state


def _private_fields(step: Step, plan: Plan) -> set[str]:
    """The fields of a subgraph's state that do not pass out to its parent."""
    planned, private = step.task.planned, {ITEM} if step.item else set()
    if plan.schema and planned.schema and planned.node.into is None:
        private |= {*plan.schema.fields} - {*planned.schema.fields}
    return private


def _has_parents_schema(step: Step, plan: Plan) -> bool:
    """Whether a subgraph has its parent's schema. Then the instance's private attributes go in and come out again."""
    outer = step.task.planned.schema
    return outer is not None and plan.schema is not None and outer.cls is plan.schema.cls


def _pass_out(step: Step, plan: Plan, inside: Sequence[Outcome], end: State, outcome: Outcome) -> dict[str, Any]:
    """Add a subgraph's reads and writes to its step's, and give the fields that it wrote with their last values.

    Updates go on through the parent's reducers. Any other field takes the last value that it had inside.
    """
    planned, last, reducers = step.task.planned, end.values, step.graph.reducers
    private = _private_fields(step, plan)
    if plan.schema and (planned.node.into is not None or not _has_parents_schema(step, plan)):
        private |= last.keys() - plan.schema.known  # The private attributes of its schema's instance.
    inner = [write for each in inside for write in each.writes if write.field not in private]
    written = dict.fromkeys(write.field for write in inner)
    reads = (field for each in inside for field in (*each.reads, *each.condition_reads))
    outcome.reads = [*dict.fromkeys([*outcome.reads, *(field for field in reads if field in step.task.state.values)])]
    if planned.node.into is None:
        writes = [write for write in inner if write.field in reducers]
        writes += [Write(field, last.get(field, MISSING)) for field in written if field not in reducers]
        outcome.writes = [*outcome.writes, *access.check(planned, writes, step.task.state)]
    if any("answered" in each.facts for each in inside):
        outcome.facts["answered"] = True
    return {field: last[field] for field in written if field in last}
