"""A run and each run of a subgraph in it, all as snapshots, so that one analysis serves every depth."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wavetrail.insight.walk import Visit, walk

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot


@dataclass(frozen=True, slots=True)
class RunScope:
    run: Snapshot
    indexes: Sequence[int]
    """The `Visit.index` of each of its steps."""
    owner: Visit | None = None
    """The step in which the subgraph ran."""


def scopes(snapshot: Snapshot, visits: Sequence[Visit] | None = None) -> list[RunScope]:
    """The run itself and then its subgraphs, outer before inner. Pass `walk(snapshot)` if it is at hand."""
    if visits is None:
        visits = walk(snapshot) if any(step.steps for step in snapshot.steps) else []
    inside: dict[Visit, list[Visit]] = defaultdict(list)
    for visit in visits:
        if visit.parent:
            inside[visit.parent].append(visit)
    found = [RunScope(snapshot, range(len(snapshot.steps)))]
    for owner, inner in inside.items():
        own = {part: owner.step[part] for part in ("steps", "loops", "start_ns", "end_ns")}
        own |= {"graph": inner[0].graph, "input": inner[0].before, "state": inner[-1].after}
        found.append(RunScope(snapshot.model_copy(update=own), [visit.index for visit in inner], owner))
    return found
