"""The view of one step: its changes, the edges that it chose from, what decided them, its errors and its spans."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from wavetrail.agents.usage import Usage
from wavetrail.insight.changes import ValueChange, own_changes
from wavetrail.insight.costs import Costs
from wavetrail.insight.spans import NestedSpan, nested, span_of
from wavetrail.insight.text import count, dotted, duration, listed
from wavetrail.insight.usage_text import usage_text
from wavetrail.insight.walk import Visit
from wavetrail.record.models import Edge, Error, Shape, Step

_PRESET_CAUSES = {"reset": "The loop reset", "edit": "A person set", "lost": "Missing steps may have changed"}


@dataclass(frozen=True, slots=True)
class StepView:
    """What the CLI and the viewer show of a step. `RunView.step` makes one."""

    visit: Visit
    changes: list[ValueChange]
    inner: list[StepView]
    """The steps of the subgraph that ran in this step."""
    _edges: dict[int, Edge]
    _first_in_wave: Visit
    """The first step of the same wave. The state before it is the one that every node of the wave saw."""
    _costs: Costs

    @property
    def step(self) -> Step:
        return self.visit.step

    @property
    def exits(self) -> dict[int, Edge]:
        """The edges that the step chose from, by their position in the graph. `step.edges` has those that it took.

        Empty if its conditions were never tested. A fan-out tests them once, and not for each item.
        """
        step = self.step
        tests = step.item is None or bool(step.condition_reads)
        return self._edges if step.edges or (step.status == "ok" and tests and step.update is None) else {}

    @property
    def is_router(self) -> bool:
        return any(node.kind == "router" and node.name == self.step.node for node in self.visit.graph.nodes)

    @property
    def deciding_fields(self) -> list[str]:
        """The fields that decided where the run went next: those that the conditions, or a router, read."""
        step = self.step
        return step.condition_reads or (step.reads if step.reads and step.edges and self.is_router else [])

    @property
    def tested(self) -> dict[str, Any]:
        """The values of `deciding_fields` as the conditions saw them.

        A field that a reducer also fed with a sibling's update is left out, since the record has only their sum.
        """
        visit, first, values = self.visit, self._first_in_wave, {}
        for name in self.deciding_fields:
            wrote = name in visit.step.writes or name in own_changes(visit.step)
            reduced = wrote and name in visit.graph.reducers and visit is not first
            mixed = reduced and visit.field_before(name) != first.field_before(name)
            state = visit.field_after(name) if wrote else first.field_before(name)
            if name in first.step.preset and not wrote:
                state, mixed = first.field_after(name), name in first.step.writes
            if name in state and not mixed:
                values[name] = state[name]
        return values

    @property
    def rewritten(self) -> list[str]:
        """The fields that the step wrote with the values that they already had."""
        if self.step.status != "ok" or self.step.update:
            return []
        changed = {change.field for change in self.changes}
        return [field for field in self.step.writes if field not in changed]

    @property
    def notes(self) -> list[str]:
        """Sentences that explain why `changes` includes fields that the node did not set."""
        preset = self.step.preset
        if not preset:
            return []
        fields = {words: [name for name in preset if preset[name] == why] for why, words in _PRESET_CAUSES.items()}
        return [f"{words} {listed(names)} just before this step." for words, names in fields.items() if names]

    @property
    def delays(self) -> str:
        """`queued 40 ms · 2 attempts`. Empty for a step that started at once and ran once."""
        queued, attempts = self.step.queued_ns, self.step.attempts
        return dotted(
            f"queued {duration(queued)}" if queued else "", count(attempts, "attempt") if attempts > 1 else ""
        )

    @property
    def errors(self) -> list[tuple[str, Error]]:
        """Each error with a title that says which attempt it ended. A step's only attempt has an empty title."""
        return [(_error_title(self.step, number), error) for number, error in enumerate(self.step.errors, 1)]

    @property
    def spans(self) -> list[NestedSpan]:
        """The spans inside the step, each followed by its children."""
        return nested(self.step.spans, self._costs.call_by_span) if self.step.spans else []

    @property
    def calls_before_rerun(self) -> list[NestedSpan]:
        """The calls that the step made before a resume ran it again. They were paid for, so they count for it."""
        calls = self._costs.calls_within(self.visit)
        return [span_of(call) for call in calls if call.visit is self.visit and call.span["node"]]

    @property
    def usage(self) -> Usage:
        """What the step's calls used, with those of the steps inside it and `calls_before_rerun`."""
        return Usage.total(call.usage for call in self._costs.calls_within(self.visit))

    @property
    def model_use(self) -> str:
        """`2 model calls · tokens 1,200 in · 85 out · $0.0123`. Empty if no model was called."""
        return usage_text(self.usage) if self._costs.calls_within(self.visit) else ""

    def to_json(self) -> dict[str, Any]:
        """The document that `wavetrail show --step N --json` prints."""
        return {
            "step": self.visit.name,
            **self.step.model_dump(),
            "changes": [change.to_json() for change in self.changes],
            "exits": [{**edge.model_dump(), "taken": at in self.step.edges} for at, edge in self.exits.items()],
            "tested": self.tested,
            "state_before": self.visit.before,
            "state_after": self.visit.after,
        }


def outgoing_edges(graph: Shape) -> dict[str, dict[int, Edge]]:
    """The edges that each node's steps choose from, by their position in the graph."""
    found: dict[str, dict[int, Edge]] = defaultdict(dict)
    for position, edge in enumerate(graph.edges):
        if edge.kind != "exit_to":
            found[edge.source][position] = edge
    return found


def _error_title(step: Step, number: int) -> str:
    if number > step.attempts:
        return "Failed after its fallback was called" if step.status == "error" else ""
    return f"Attempt {number} of {step.attempts} failed" if step.attempts > 1 else ""
