"""Bring a scheduler to where a record left off, without running any of the user's code. Pure.

The record says which edges were taken and which loops were stopped, and the scheduler works out the rest as it did
before. Meanwhile each field holds only a `Version`, so a step costs the same however large the state is.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from wavetrail.engine.loop_run import LoopRun
from wavetrail.engine.resume.history import Json, Segment, Version, ends_node, is_after_stop
from wavetrail.engine.scheduler import Scheduler
from wavetrail.engine.tasks import Outcome, SubgraphOutcome, Task
from wavetrail.errors import RecordError
from wavetrail.graph.parts import Edge
from wavetrail.graph.plan import Plan, PlannedNode
from wavetrail.record import patches
from wavetrail.record.scalars import clean
from wavetrail.state.state import State
from wavetrail.state.values import MISSING
from wavetrail.state.writes import Write

if TYPE_CHECKING:
    from wavetrail.record.models import Op

_STOPS = ("converged", "oscillating", "max_laps")


class Replay(Scheduler):
    """A scheduler that has replayed a history. Once `fill` has given it real values, it goes on like any other."""

    def __init__(self, plan: Plan, segments: Sequence[Segment], max_waves: int | None, *, forking: bool) -> None:
        super().__init__(plan, State({}), plan.reducers, max_waves)
        self.due: dict[str, Task] = {}
        """The tasks of the unfinished wave that have yet to be committed, by node."""
        self._own = segments[-1]
        self._replaying = True
        self._steps = -sum(segment.length for segment in (segments if forking else segments[:-1]))
        self._stopped: dict[tuple[str, int], str] = {}
        self._marks: Json = {}
        """Stands in for each field's value when parallel writes are compared: its JSON if the record gives it whole,
        and otherwise its `Version`."""
        self._collecting: dict[str, list[Op]] = {p.node.into: [] for p in plan.nodes.values() if p.node.into}
        """For each field of an `into=`, the operations that its mark has yet to take. Items rebuild an equal list in
        several steps, so its versions would differ where its value does not."""
        for segment in segments:
            self._take(segment)
        if forking:
            self._leave_ended_loops_behind()
        elif self._own.length:  # A stop that was replayed still raises, even if its loop has been declared since.
            self.stalled_loop = self.stalled_loop or self._own.record["steps"][self._own.length - 1].get("after_stall")

    def _take(self, segment: Segment) -> None:
        record = segment.record
        self._leave_ended_loops_behind()
        self._stopped = {
            (loop["head"], loop["waves"][-1]): loop["reason"] for loop in record["loops"] if loop["reason"] in _STOPS
        }
        self._begin_from(segment)
        edges = matching_edges(record["graph"], self._plan)
        for position, step in enumerate(segment.steps):
            if not self.due:
                self._open_wave()
            self._commit_recorded(segment, position, step, edges)
        following = record["steps"][segment.length : segment.length + 1]
        # The wave after a stall is left to the live scheduler, which judges the loop by the graph's rules of today.
        if following and not (following[0].get("ahead") or is_after_stop(record, following[0]) or self.due):
            self._open_wave()

    def _leave_ended_loops_behind(self) -> None:
        """Drop the news of loops that have ended, since a fork records only those that were going when it began."""
        self.news[:] = [news for news in self.news if self._going.get(news.run.loop) is news.run]

    def _begin_from(self, segment: Segment) -> None:
        """Start a segment from its own input. A fork's parent may have lost the secrets in its values since."""
        for field in self._collecting:
            self._collected(field)
        old, edited = self.state.values, (segment.record.get("parent") or {}).get("edit", {})
        new = {field: Version(segment, 0, field) for field in segment.record["input"]}
        changed = {*edited, *(change.field for _, change in self.preset)}
        self._marks = segment.record["input"] | {f: mark for f, mark in self._marks.items() if f not in changed}
        self.state, self.preset = State(new), []
        self._conflicts.overrule(edited)
        if self.due:
            seen = next(iter(self.due.values())).state.values
            shared = State({**seen, **{f: new[f] for f in new if f in edited or seen.get(f) is old.get(f)}})
            self.due = {name: replace(task, state=shared) for name, task in self.due.items()}

    def _open_wave(self) -> None:
        self._conflicts.found.clear()
        self.due = {clean(task.planned.node.name): task for task in self.next_wave()}

    def _commit_recorded(self, segment: Segment, position: int, step: Json, edges: Mapping[int, Edge]) -> None:
        node, task = step["node"], self.due.get(step["node"])
        if task is None or task.wave != step["wave"]:
            instead = ", ".join(map(repr, self.due)) or "nothing"
            raise self.misfit(f"it ran {node!r} in wave {step['wave']}, where the graph would now run {instead}")
        if why := lost_edge(step, segment.record["graph"], edges):
            raise self.misfit(why)
        values, marks = self.state.values.copy(), self._marks
        for op in step["patch"]:
            field, *inside = patches.split(op["path"])
            if op["op"] == "remove" and not inside:
                values.pop(field, None)
                self._collected(field)
                marks.pop(field, None)
            else:
                values[field] = Version(segment, position + 1, field)
                if inside and field in self._collecting:
                    self._collecting[field].append(op)
                else:
                    self._collected(field)
                    marks[field] = values[field] if inside else op["value"]
        last, sets = ends_node(step), step.get("sets", ())
        for field in step["writes"] if last else ():
            self._collected(field)
        outcome = Outcome(
            step["reads"],
            [Write(f, marks.get(f, MISSING), f in self._reducers and f not in sets) for f in step["writes"]],
            step["condition_reads"],
            [edges[index] for index in step["edges"]],
            decided=last,
            applied=(self.state, State(values), []),
            facts={"answered": True} if step.get("answered") else {},
        )
        if step.get("stopped"):
            outcome.subgraph = SubgraphOutcome(f"the subgraph of {node!r} was stopped.", step.get("after_stall"))
        self._conflicts.overrule(field for field, why in step.get("preset", {}).items() if why == "edit")
        self.commit(task, outcome, last=last)
        self.preset.clear()
        if last:
            del self.due[node]
        else:
            self.due[node] = replace(task, first_item=step["item"] + 1)

    def _collected(self, field: str) -> Any:
        if not self._replaying:
            return super()._collected(field)
        if ops := self._collecting.get(field):
            self._marks |= patches.apply({field: self._marks[field]}, ops)
            ops.clear()
        return self._marks.get(field)

    def misfit(self, why: str) -> RecordError:
        return RecordError(
            f"Run {self._own.record['id']} does not fit graph {self._plan.name!r} as it is now: {why}. Nodes' code may "
            "change, but the nodes and edges on the recorded path must run."
        )

    def _verdict(self, run: LoopRun) -> str | None:
        if not self._replaying:
            return super()._verdict(run)
        return self._stopped.get((clean(run.loop.head), run.lap_wave))

    def _check_fuse(self, ready: list[PlannedNode]) -> None:
        if not self._replaying:
            super()._check_fuse(ready)

    @property
    def next_to_run(self) -> int:
        """The number of the unfinished wave."""
        return self._wave if self.due else self._wave + 1

    @property
    def wave_began_with(self) -> Mapping[str, Version]:
        """The state as the unfinished wave began."""
        return next(iter(self.due.values())).state.values if self.due else self.state.values

    def needed(self) -> Iterator[Version]:
        """The values that a node may yet be given. Those of the committed state come first."""
        yield from self.state.values.values()
        yield from self.wave_began_with.values()
        for run in self._going.values():
            yield from (write.value for write in run.resets if write.value is not MISSING)

    def compared(self) -> Iterator[Version]:
        """The values in the loops' earlier laps, which only convergence detectors will see."""
        return (version for run in self._going.values() for state in run.monitor.history for version in state.values())

    def fill(self, real: Callable[[Any], Any], edit: Mapping[str, Any], earlier: Mapping[str, Any]) -> None:
        """Put values in the place of versions. `earlier` is what was edited in this wave and is already recorded."""

        def filled(state: Mapping[str, Any]) -> dict[str, Any]:
            return {field: real(version) for field, version in state.items()}

        self._replaying = False
        values = filled(self.state.values)
        self._conflicts.revalue(self._marks, values)
        seen = State({**filled(self.wave_began_with), **earlier, **edit})
        self.state = State(values)
        self.preset = [(why, change._replace(value=real(change.value))) for why, change in self.preset]
        self.edit(edit)
        for run in self._going.values():
            run.resets = [replace(write, value=real(write.value)) for write in run.resets]
            for at in range(len(run.monitor.history)):
                run.monitor.history[at] = filled(run.monitor.history[at])
        self.due = {
            name: replace(task, state=seen, so_far=self.state if task.first_item else None)
            for name, task in self.due.items()
        }


def matching_edges(shape: Json, plan: Plan) -> dict[int, Edge]:
    """Today's edge for each recorded one that is still there. Edges with the same ends are matched in order."""

    def ends(edge: Json) -> tuple[Any, ...]:
        return edge["source"], edge["target"], edge["kind"] == "exit_to"

    today: dict[tuple[Any, ...], list[Edge]] = defaultdict(list)
    for edge, described in zip(plan.edges, plan.shape["edges"], strict=True):
        today[ends(described)].append(edge)
    found = {}
    for index, old in enumerate(shape["edges"]):
        if twins := today[ends(old)]:
            found[index] = twins.pop(0) if len(twins) > 1 else twins[0]
    return found


def lost_edge(step: Json, shape: Json, edges: Mapping[int, Edge]) -> str | None:
    """Names an edge that a step took and that today's graph lacks, if any. `edges` is from `matching_edges`."""
    for index in step.get("edges", ()):
        if index not in edges:
            target = shape["edges"][index]["target"] or "END"
            return f"it took the edge {step['node']} → {target}, which the graph no longer has"
    return None
