"""The reasons for which a stored run cannot be resumed or forked as asked. Each error names the fix."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from wavetrail.engine.options import Options
from wavetrail.engine.resume.history import Json
from wavetrail.engine.resume.replay import Replay, lost_edge, matching_edges
from wavetrail.engine.resume.restore import RestoredValues
from wavetrail.errors import RecordError, WavetrailError
from wavetrail.graph.plan import Plan
from wavetrail.record.journal import DAMAGE, fault_of
from wavetrail.record.scalars import clean
from wavetrail.run import from_json
from wavetrail.state.values import same
from wavetrail.stores import Store


def check_same_id(options: Options, run_id: str) -> None:
    if options.run_id not in (None, run_id):
        raise WavetrailError(f"A resumed run keeps its id, {run_id}. To go on under another run_id=, fork it.")


@contextmanager
def naming_damage(store: Store, run_id: str) -> Iterator[None]:
    """Turn an error that a damaged record or a failing store causes into a `RecordError` that names the run."""
    try:
        yield
    except OSError as error:
        raise RecordError(f"The store {store.location} cannot be written: {error.strerror or error}.") from error
    except WavetrailError:
        raise
    except DAMAGE as error:
        source = f"Run {run_id} in {store.location}"
        from_json(store.read(run_id), source)  # The whole check is too slow for every resume, but says where.
        raise RecordError(
            f"{source} is damaged, and cannot go on ({fault_of(error)}). Get an unedited copy."
        ) from error


def fork_point(record: Json, step: int) -> int:
    """The position of the step to fork from, counted from the start. Raises if no fork can start there."""
    steps = [each for each in record["steps"] if not each.get("ahead")]
    if type(step) is not int or not -len(steps) <= step < len(steps):
        raise WavetrailError(f"Run {record['id']} has {len(steps)} steps, counted from 0, so it has no step {step!r}.")
    for position, earlier in enumerate(steps[:step]):
        if earlier["status"] != "ok" or "patch" not in earlier:
            raise WavetrailError(f"Step {position}, {earlier['node']!r}, did not finish. Fork from it or before it.")
    return step % len(steps)


def misfit(steps: Sequence[Json], shape: Json, plan: Plan) -> str | None:
    """Names a node or an edge that `steps` used and that today's graph lacks, if any.

    `Replay` checks the settled steps. This checks the others: those of the unfinished wave, and of its subgraphs.
    """
    nodes, edges = {clean(name): planned for name, planned in plan.nodes.items()}, matching_edges(shape, plan)
    for step in (step for step in steps if not step.get("ahead")):
        if (planned := nodes.get(node := step["node"])) is None:
            return f"it had reached {node!r}, which the graph no longer has"
        if why := lost_edge(step, shape, edges):
            return why
        inner = step.get("graph") or next(each.get("graph") for each in shape["nodes"] if each["name"] == node)
        if planned.inside and inner and (why := misfit(step.get("steps", ()), inner, planned.inside)):
            return f"inside {node!r}, {why}"
    return None


def check_asked(record: Json, answers: Mapping[str, Any]) -> None:
    """Refuse an answer to a question that the run is not waiting on."""
    waiting = [question["id"] for question in record.get("questions", ())]
    for key in answers:
        if key not in waiting:
            why = "has been answered already" if key in record.get("answers", {}) else "is not one that it asked"
            now = f"It waits on {', '.join(waiting)}." if waiting else "It waits on none."
            raise RecordError(f"Run {record['id']} was not resumed: question {key!r} {why}. {now}")


def fan_outs(plan: Plan) -> Iterator[tuple[str, str]]:
    """Each fan-out's node with the field of its items, at any depth."""
    for name, planned in plan.nodes.items():
        if planned.node.each is not None:
            yield clean(name), planned.node.each
        if planned.inside:
            yield from fan_outs(planned.inside)


def check_items_stay(replay: Replay, values: RestoredValues, fields: Collection[str] = ()) -> None:
    """Refuse an edit that moves items which are known only by position.

    Those are the items that a fork has left behind in its parent, and all those of `fields`.
    """
    counts = {task.planned.node.each: task.first_item for task in replay.due.values() if task.first_item}
    for field in values.edit.keys() & {*counts, *fields} & values.unedited.keys():
        old, new = values.unedited[field], values.edit[field]
        if not (isinstance(old, Sequence) and isinstance(new, Sequence)):
            continue
        count = min(len(old), len(new)) if field in fields else counts[field]
        if not same([*old[:count]], [*new[:count]]):
            fix = "Fork with no answers=, and it asks afresh" if field in fields else "Fork from its first item's step"
            raise RecordError(f"The edit of {field!r} changes items that have a result or an answer already. {fix}.")


def check_parents_items_stayed(record: Json, wave: int, fields: Collection[str]) -> None:
    """Refuse a fork's answers if its parent edited one of the lists in `fields`, in `wave` or later.

    The parent's questions then went by other positions than the fork's will, so an answer could reach another item.
    """
    for edit in record.get("edits", ()):
        for field in edit["values"].keys() & fields if edit["wave"] >= wave else ():
            raise RecordError(
                f"Run {record['id']} was resumed with an edit of {field!r}, so its answers could reach other items in "
                "a fork. Fork with no answers=, and it asks afresh."
            )
