"""What one step did: its changes, the ways out that it had, what decided them, and its spans."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wavetrail.errors import WavetrailError
from wavetrail.insight.changes import ValueChange, changes_of
from wavetrail.insight.text import count, listed
from wavetrail.insight.walk import Visit, walk
from wavetrail.record import patches
from wavetrail.record.calls import Tokens, calls

if TYPE_CHECKING:
    from wavetrail.record.models import Edge, Shape, Snapshot, Step


@dataclass(frozen=True, slots=True)
class Account:
    """All that is known of one step."""

    visit: Visit
    changes: list[ValueChange]
    exits: list[tuple[Edge, bool]]
    """Each edge that it could take, and whether it did."""
    tested: dict[str, Any]
    inner: list[Visit]

    def to_json(self) -> dict[str, Any]:
        return {
            "step": self.visit.name,
            **self.visit.step.model_dump(),
            "changes": [change.to_json() for change in self.changes],
            "exits": [{**edge.model_dump(), "taken": taken} for edge, taken in self.exits],
            "tested": self.tested,
            "state_before": self.visit.before,
            "state_after": self.visit.after,
        }


def account(snapshot: Snapshot, name: str) -> Account:
    visits = walk(snapshot)
    visit = _named(visits, name)
    step = visit.step
    ways = [(edge, at in step.edges) for at, edge in exits(visit.graph)[step.node] if chose(step)]
    inner = [other for other in visits if other.parent is visit]
    return Account(visit, changes_of(visit), ways, tested(visit, wave_starts(visits)[visit.index]), inner)


def _named(visits: Sequence[Visit], name: str) -> Visit:
    """The step that users call `4` or `4.1`."""
    for visit in visits:
        if visit.name == name.removeprefix("#"):
            return visit
    own = sum(visit.parent is None for visit in visits)
    hint = ", numbered from 0. Step 1 inside the subgraph of step 4 is 4.1." if own else "."
    raise WavetrailError(f"There is no step {name!r}. The run has {count(own, 'step')}{hint}")


def exits(graph: Shape) -> dict[str, list[tuple[int, Edge]]]:
    """The edges that each node's steps choose from, with their positions in the graph."""
    found = defaultdict(list)
    for position, edge in enumerate(graph.edges):
        if edge.kind != "exit_to":
            found[edge.source].append((position, edge))
    return found


def is_router(visit: Visit) -> bool:
    return any(node.kind == "router" and node.name == visit.step.node for node in visit.graph.nodes)


def rewritten(step: Step, made: Sequence[ValueChange]) -> list[str]:
    """The fields that a step wrote with the values that they had already."""
    if step.status != "ok" or step.update:
        return []
    changed = {change.field for change in made}
    return [field for field in step.writes if field not in changed]


def preset_notes(step: Step) -> list[str]:
    """Why its changes include fields that its node did not set."""
    causes = {"reset": "The loop reset", "edit": "A person set", "lost": "Missing steps may have changed"}
    fields = {cause: [name for name, why in step.preset.items() if why == cause] for cause in causes}
    return [f"{causes[cause]} {listed(names)} just before this step." for cause, names in fields.items() if names]


def error_title(step: Step, number: int) -> str:
    """What the step's error of that number, from 1, ended. Nothing if it is the only one that there could be."""
    if number > step.attempts:
        return "Failed after its fallback was called" if step.status == "error" else ""
    return f"Attempt {number} of {step.attempts} failed" if step.attempts > 1 else ""


def own_changes(step: Step) -> list[str]:
    """The fields that its node changed."""
    return [name for name in patches.fields(step.patch) if name not in step.preset or name in step.writes]


def chose(step: Step) -> bool:
    """Whether the step's conditions were tested. A fan-out tests them once, and not for each item."""
    tests = step.item is None or bool(step.condition_reads)
    return bool(step.edges) or (step.status == "ok" and tests and step.update is None)


def deciding(visit: Visit) -> list[str]:
    """The fields that decided where the run went from the step."""
    step = visit.step
    return step.condition_reads or (step.reads if step.reads and step.edges and is_router(visit) else [])


def wave_starts(visits: Sequence[Visit]) -> dict[int, Visit]:
    """The first step of each step's wave, by its index. The state before that is what its node saw."""
    first: dict[tuple[Visit | None, int], Visit] = {}
    return {visit.index: first.setdefault((visit.parent, visit.step.wave), visit) for visit in visits}


def tested(visit: Visit, first: Visit) -> dict[str, Any]:
    """The values that the step's conditions read, given the first step of its wave.

    A field that a reducer also fed with a sibling's update is left out, since the record has only their sum.
    """
    values = {}
    for name in deciding(visit):
        wrote = name in visit.step.writes or name in own_changes(visit.step)
        fed = wrote and name in visit.graph.reducers and visit is not first
        mixed = fed and visit.field_before(name) != first.field_before(name)
        state = visit.field_after(name) if wrote else first.field_before(name)
        if name in first.step.preset and not wrote:
            state, mixed = first.field_after(name), name in first.step.writes
        if name in state and not mixed:
            values[name] = state[name]
    return values


def model_use(step: Step) -> str:
    """`2 model calls · tokens 1,200 in · 85 out`, with no token counted twice. Nothing if none were used."""
    spent = [call.tokens for call in calls(step.spans) if any(call.tokens)]
    return f"{count(len(spent), 'model call')} · {usage(*Tokens.sum(spent))}" if spent else ""


def usage(tokens_in: int | None, tokens_out: int | None) -> str:
    """`tokens 1,200 in · 85 out`, or nothing if neither is known."""
    sides = [f"{tokens:,} {side}" for side, tokens in [("in", tokens_in), ("out", tokens_out)] if tokens is not None]
    return f"tokens {' · '.join(sides)}" if sides else ""
