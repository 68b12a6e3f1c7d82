"""Splits a run into scopes: the run itself, and each run of a subgraph in it.

Each scope has a snapshot of its own, so that one analysis serves every depth.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from wavetrail.insight import laps
from wavetrail.insight.walk import Visit, children
from wavetrail.record.models import Snapshot


@dataclass(frozen=True, eq=False)
class RunScope:
    run: Snapshot
    visits: list[Visit]
    """The `Visit` for each of `run.steps`."""
    owner: Visit | None = None
    """The step in which the subgraph ran, or None for the run itself."""

    @cached_property
    def waves(self) -> dict[int, list[Visit]]:
        """The steps of each wave, by the wave's number, in ascending order."""
        found = defaultdict(list)
        for visit in self.visits:
            found[visit.step.wave].append(visit)
        return dict(sorted(found.items()))

    @cached_property
    def loop_runs(self) -> list[laps.LoopRunView]:
        return laps.loop_runs(self.run)


def scopes(snapshot: Snapshot, visits: Sequence[Visit]) -> list[RunScope]:
    """The run's own scope and then its subgraphs', outer before inner. `visits` is `walk(snapshot)`."""
    inside = children(visits)
    found = [RunScope(snapshot, inside[None])]
    for owner, inner in inside.items():
        if owner:
            own = {part: owner.step[part] for part in ("steps", "loops", "start_ns", "end_ns")}
            own |= {"graph": inner[0].graph, "input": inner[0].before, "state": inner[-1].after}
            found.append(RunScope(snapshot.model_copy(update=own), inner, owner))
    return found
