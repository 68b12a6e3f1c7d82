"""Run a graph inside a step, and make the step's writes out of those of its nodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wavetrail.engine import access
from wavetrail.engine import pending as reuse
from wavetrail.engine.edits import Edit
from wavetrail.engine.executors import AsyncHost, Host, Resolve, SyncHost
from wavetrail.engine.frames import Failure, Frame
from wavetrail.engine.runner import Driver
from wavetrail.engine.scheduler import Scheduler
from wavetrail.errors import RuleError
from wavetrail.record.journal import MAX_NESTING
from wavetrail.state.state import State
from wavetrail.state.values import MISSING, same
from wavetrail.state.writes import Change, Write

if TYPE_CHECKING:
    from wavetrail.engine.steps import Step
    from wavetrail.graph.builder import Builder
    from wavetrail.graph.plan import Plan

ITEM = "item"

# On the caller's thread each level takes some 15 frames, and recording a deep value needs half of Python's stack.
_DEEPEST_ON_CALLERS_THREAD = 25


async def run_inside(step: Step, graph: Builder, resolve: Resolve) -> None:
    planned, outer = step.task.planned, step.frame
    if outer.depth >= MAX_NESTING:
        raise RuleError(f"its subgraph would be more than {MAX_NESTING} deep. Make sure that the recursion ends.")
    declared = planned.inside is not None and graph is planned.node.fn
    plan = planned.inside if declared and planned.inside else graph._plan()
    if planned.inside is None:
        step.release()  # The node itself has finished, and the steps inside may need its slots.
    state, edits = _beginning(step, plan)
    with outer.level.out.lock:
        level = step.record.open(plan.shape, differences(outer.recorded, state.values), declared=declared)
    frame = Frame(
        outer.run, plan, level, {**outer.reducers, **plan.reducers}, state.values, step, step, outer.depth + 1
    )

    scheduler = Scheduler(plan, state, frame.reducers, outer.run.options.max_waves)

    async def drive(host: Host[Any] | None = None) -> Driver | BaseException:
        try:
            await (driver := Driver(frame, scheduler, host or AsyncHost(), edits)).run()
        except (Failure, SystemExit, KeyboardInterrupt) as error:  # Raised by a task, the last two stop its loop.
            return error
        return driver

    in_place = step.on_callers_thread and frame.depth <= _DEEPEST_ON_CALLERS_THREAD
    ended = await (drive(SyncHost()) if in_place else resolve(drive()))
    if isinstance(ended, Failure):
        step.inner_failure = ended
        raise ended.cause
    if isinstance(ended, BaseException):
        raise ended
    _pass_out(step, plan, ended)
    step.outcome.stalled_loop = scheduler.stalled_loop


def _beginning(step: Step, plan: Plan) -> tuple[State, list[tuple[int, Edit]]]:
    """The state that a subgraph starts from, and the edits that came after it had started, each with its wave."""
    if (edited := step.frame.edits_in(step.task.wave)) is None:
        return _first_state(step, plan, step.task.state), []
    address = reuse.address(step.frame.parent, step.task, step.item_id, attempts=True)
    since = [edit for edit in edited.edits if address in edit.subgraphs]
    start = edited.state_before(since[0].number) if since else step.task.state
    later = []
    for edit in since:
        if (wave := edit.subgraphs[address]) is None:  # It had finished, so its conditions go by what it saw then.
            step.before_edit, step.task = edit.number, replace(step.task, state=edited.state_before(edit.number))
            break
        seen = _first_state(step, plan, edited.state_before(edit.number + 1)).values
        shared = frozenset() if step.task.planned.node.into else edit.overrules - _private_fields(step, plan)
        later.append((wave, replace(edit, values={f: seen[f] for f in edit.values if f in seen}, overrules=shared)))
    return _first_state(step, plan, start), later


def _private_fields(step: Step, plan: Plan) -> set[str]:
    """The fields of a subgraph's state that do not pass out to its parent."""
    planned, private = step.task.planned, {ITEM} if step.index is not None else set()
    if plan.schema and planned.schema and planned.node.into is None:
        private |= {*plan.schema.fields} - {*planned.schema.fields}
    return private


def _has_parents_schema(step: Step, plan: Plan) -> bool:
    """If so, the private attributes of the schema's instance go into the subgraph and come out again."""
    outer = step.task.planned.schema
    return outer is not None and plan.schema is not None and outer.cls is plan.schema.cls


def _first_state(step: Step, plan: Plan, state: State) -> State:
    node = step.task.planned.node
    if node.reads:
        state = state.only(node.reads.names)
    state = state.apply(step.outcome.writes, step.frame.reducers)[0]
    if step.index is not None:
        state = state.apply([Write(ITEM, step.item)], {})[0]
    if plan.schema:
        own = [name for name in state.values if name != ITEM] if _has_parents_schema(step, plan) else []
        values = state.only((*plan.schema.fields, *own)).values
        prepared = plan.schema.prepare(values)
        return State({f: values[f] if same(values.get(f, MISSING), new) else new for f, new in prepared.items()})
    return state


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Change]:
    changed = [Change(field, value) for field, value in new.items() if old.get(field, MISSING) is not value]
    return [*(Change(field, MISSING) for field in old if field not in new), *changed]


def _pass_out(step: Step, plan: Plan, driver: Driver) -> None:
    """Updates go on through the parent's reducers. Any other field takes the last value that it had inside."""
    planned, outcome, last = step.task.planned, step.outcome, driver.state.values
    private = _private_fields(step, plan)
    if plan.schema and (planned.node.into is not None or not _has_parents_schema(step, plan)):
        private |= last.keys() - plan.schema.known  # The private attributes of its schema's instance.
    inner = [write for each in driver.outcomes for write in each.writes if write.field not in private]
    written = dict.fromkeys(write.field for write in inner)
    reads = (field for each in driver.outcomes for field in (*each.reads, *each.condition_reads))
    outcome.reads = [*dict.fromkeys([*outcome.reads, *(field for field in reads if field in step.task.state.values)])]
    if planned.node.into is not None:
        outcome.gathered = {field: last[field] for field in written if field in last}
    else:
        writes = [write for write in inner if write.field in step.frame.reducers]
        writes += [Write(field, last.get(field, MISSING)) for field in written if field not in step.frame.reducers]
        outcome.writes = [*outcome.writes, *access.check(planned, writes, step.task.state)]
    if any(each.answered for each in driver.outcomes):
        step.record.entry["answered"] = True
    if driver.stops:
        outcome.stop = f"inside {planned.node.name!r}, {driver.stops[0]}"
