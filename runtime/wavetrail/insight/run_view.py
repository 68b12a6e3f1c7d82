"""The view model of one run. The CLI prints it, and `insight.replay` turns it into JSON for the viewer.

Each part is derived on first use and then kept, so a command pays only for what it shows.
"""

from __future__ import annotations

from difflib import get_close_matches
from functools import cached_property
from typing import Any

from wavetrail.agents.usage import Usage
from wavetrail.errors import WavetrailError
from wavetrail.insight.calls import Call, calls_of
from wavetrail.insight.changes import ValueChange, every_change
from wavetrail.insight.conversation import Utterance, conversation_of
from wavetrail.insight.costs import Costs
from wavetrail.insight.fields import FieldHistory, histories
from wavetrail.insight.findings import Finding, findings_in
from wavetrail.insight.history import History
from wavetrail.insight.prompts import earlier_calls
from wavetrail.insight.scopes import RunScope, scopes
from wavetrail.insight.step_details import StepView, outgoing_edges
from wavetrail.insight.text import count, listed
from wavetrail.insight.timing import Timing, timing
from wavetrail.insight.tool_use import ToolUse, tool_uses
from wavetrail.insight.turns import Turn, turns_of
from wavetrail.insight.walk import Visit, walk
from wavetrail.record.models import Edge, Snapshot


class RunView:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.visits = walk(snapshot)
        self.scopes: dict[Visit | None, RunScope] = {scope.owner: scope for scope in scopes(snapshot, self.visits)}
        """The run's own scope under None, and each subgraph's under the step in which it ran."""

    def step(self, visit: Visit) -> StepView:
        inner = [*map(self.step, self.scopes[visit].visits)] if visit in self.scopes else []
        first_in_wave = self.scopes[visit.parent].waves[visit.step.wave][0]
        edges = self._outgoing_edges[id(visit.graph)][visit.step.node]
        return StepView(visit, self._changes[visit], inner, edges, first_in_wave, self.costs)

    def step_named(self, name: str) -> StepView:
        """The step that users call `4` or `4.1`. Raises `WavetrailError` if the run has none."""
        for visit in self.visits:
            if visit.name == name.removeprefix("#"):
                return self.step(visit)
        own = len(self.snapshot.steps)
        hint = ", numbered from 0. Step 1 inside the subgraph of step 4 is 4.1." if own else "."
        raise WavetrailError(f"There is no step {name!r}. The run has {count(own, 'step')}{hint}")

    @cached_property
    def fields(self) -> dict[str, FieldHistory]:
        return histories(self.snapshot, self._changes)

    def field_named(self, name: str) -> FieldHistory:
        """A field's history. Raises `WavetrailError`, naming the closest fields, if the run has no such field."""
        if name not in self.fields:
            nearest = get_close_matches(name, self.fields, n=len(self.fields) or 1, cutoff=0)
            raise WavetrailError(f"The run has no field {name!r}. It has {listed(nearest, most=12) or 'none'}.")
        return self.fields[name]

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_in([*self.scopes.values()])

    @cached_property
    def calls(self) -> list[Call]:
        return calls_of(self.snapshot, self.visits)

    @cached_property
    def earlier_calls(self) -> dict[Call, Call]:
        """For each model call, the call whose prompt it goes on from."""
        return earlier_calls(self.calls)

    @cached_property
    def conversation(self) -> list[Utterance]:
        return conversation_of(self.snapshot, self.visits, self.calls, self.earlier_calls)

    @cached_property
    def history(self) -> History:
        return History(self.conversation)

    @cached_property
    def turns(self) -> list[Turn]:
        """The conversation with each tool result linked to its request, and with the calls that left no message."""
        return turns_of(self.conversation, self.calls, self.visits)

    @cached_property
    def tool_uses(self) -> dict[Visit, list[ToolUse]]:
        return tool_uses(self.calls, self.turns)

    @cached_property
    def usage(self) -> Usage:
        return Usage.total(call.usage for call in self.calls)

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.calls)

    @cached_property
    def timing(self) -> Timing:
        return timing([*self.scopes.values()], self.visits, self.costs)

    @property
    def supplied_values(self) -> list[tuple[str, dict[str, Any]]]:
        """The values that people gave the run after its input, in titled groups: each edit, and then the answers."""
        run = self.snapshot
        groups = [("Edited for this fork", run.parent.edit)] if run.parent else []
        groups += [(f"Edited before wave {edit.wave:,}", edit.values) for edit in run.edits]
        return [(title, values) for title, values in [*groups, ("Answers", run.answers)] if values]

    @cached_property
    def wave_count(self) -> int:
        """How many waves the run reached. A wave whose steps all ran ahead of it does not count."""
        return len({step.wave for step in self.snapshot.steps if not step.ahead})

    @cached_property
    def ending_step(self) -> Visit | None:
        """The step that best shows why the run ended early, or None if no step ran or had a part in the error.

        It is a step of the node that the run's error blames, if there is one. Among those, the first that failed
        wins, then the last that did not finish, and then the last of all.
        """
        blamed = self.snapshot.error.node if self.snapshot.error else None
        if self.snapshot.error and blamed is None and self.snapshot.source != "wavetrail":
            return None  # A watched workflow's own code raised it.

        def rank(visit: Visit) -> tuple[bool, bool, bool, int]:
            step, failed = visit.step, visit.step.status == "error"
            return step.node == blamed, failed, step.status != "ok", -visit.position if failed else visit.position

        return max(self.scopes[None].visits, key=rank, default=None)

    @cached_property
    def _changes(self) -> dict[Visit, list[ValueChange]]:
        return every_change(self.visits)

    @cached_property
    def _outgoing_edges(self) -> dict[int, dict[str, dict[int, Edge]]]:
        """By the `id` of the graph, since all the runs of a subgraph usually share one."""
        graphs = {id(visit.graph): visit.graph for visit in self.visits}
        return {key: outgoing_edges(graph) for key, graph in graphs.items()}
