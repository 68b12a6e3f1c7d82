"""Rebuild the steps of a run, and of its subgraphs, from the spans that arrived."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import Any

from wavetrail.agents.conventions import read_span
from wavetrail.otel.attributes import APART
from wavetrail.otel.importer.attempts import TracedRun, TracedStep
from wavetrail.otel.importer.formats import Span
from wavetrail.otel.importer.gaps import Gaps
from wavetrail.otel.importer.parts import CallParts, Damaged, Inside, RestOfRun, errors_in, read
from wavetrail.otel.importer.values import State, Values
from wavetrail.record import patches
from wavetrail.record.journal import MAX_NESTING
from wavetrail.record.masking import Masker
from wavetrail.record.models import Edge, Node, Shape
from wavetrail.record.payloads import PayloadWriter
from wavetrail.record.spans import PAYLOAD_PARTS, detached, recorded_span

Json = dict[str, Any]

# The parts of a step's span that are not copied into its entry as they are.
_REBUILT_PARTS = {"diff", "changed", "next", "rest"}
_REBUILT_REST = {"at", "edges", "after", "within", "is_cut", "inside", "update", "errors", "spans", "traced"}
# AutoGen's runtime opens several spans below the run's for each message that it passes. The record leaves them out.
_RUNTIME_SCOPES = {"autogen SingleThreadedAgentRuntime"}


class Steps:
    """Builds the step entries of one run, and notes in `gaps` what their spans lack."""

    def __init__(self, run: TracedRun, rest: RestOfRun | None, values: Values, gaps: Gaps, masker: Masker) -> None:
        self._run, self._values, self._gaps, self._masker = run, values, gaps, masker
        self.payloads: list[bytes] = []
        self._payload_writer = PayloadWriter(masker, self.payloads.append)
        self._listed: set[str] = set()
        levels = [*(attempt.steps for attempt in run.attempts.values()), *run.subgraphs.values()]
        self._all = {step.span.id: step for level in levels for step in level.values()}
        self._changed = rest.changed if rest else None
        self._late_edges = rest.late_edges if rest else {}

    def level(
        self, traced: Mapping[int, TracedStep], count: int, graph: Shape, state: State, depth: int = 0
    ) -> tuple[list[Json], State]:
        """The steps of one graph, and the state after them. `count` is how many it had, missing ones included."""
        if depth > MAX_NESTING:
            raise Damaged(f"its subgraphs are more than {MAX_NESTING} deep")
        places = sorted(at for at in traced if at < count)
        positions = {at: position for position, at in enumerate(places)}
        self._gaps.lost_steps += count - len(places)
        bases = {at: _base(at, inside) for at in places if (inside := traced[at].rest.inside)}
        wanted = {bisect_left(places, base) for base in bases.values()}
        before: dict[int, State] = {}
        steps: list[Json] = []
        for position, at in enumerate(places):
            one = traced[at]
            if position in wanted:
                before[position] = state
            step = self._step(one, graph)
            step["after"] = [positions[cause] for cause in one.rest.after if cause < at and cause in positions]
            if inside := one.rest.inside:
                base = step["base"] = bisect_left(places, bases[at])
                stale = bases[at] > 0 and bases[at] - 1 not in positions
                step |= self._subgraph(one, inside, graph, before[base], depth, stale=stale)
            if at and at - 1 not in positions:
                state = self.lose(step, state, self._in_doubt(state))
            patch, state = self._values.follow(state, one.parts.diff, one.parts.changed)
            step["patch"] += patch
            steps.append(step)
        if count and count - 1 not in positions and depth and steps:  # At the top, the run's span tells more.
            state = self.lose(steps[-1], state, self._in_doubt(state))
        return steps, state

    def spans_apart(self) -> list[Json]:
        """The spans of no listed step: of steps that were run again, and of a watched workflow's own body."""
        found: dict[str, Json] = {}
        for span, parts, _ in (step for step_id, step in self._all.items() if step_id not in self._listed):
            for call in self._run.calls_in(span.id):
                found[call.id] = detached(vars(parts), self._call(call))
        for attempt_id in filter(None, self._run.attempts):
            for call in self._run.calls_in(attempt_id):
                if call.scope not in _RUNTIME_SCOPES:
                    place = read(CallParts, call).apart
                    found[call.id] = detached(vars(place) if place else {}, self._call(call))
        return [*found.values()]

    def lose(self, step: Json, state: State, fields: Iterable[str]) -> State:
        """Make fields unknown in a step's patch, and mark them as `lost` so that the node is not blamed."""
        forgotten = self._values.forget(fields := [*fields])
        step["patch"] += forgotten
        step["preset"] = step.get("preset", {}) | dict.fromkeys(fields, "lost")
        return patches.apply(state, forgotten)

    def _in_doubt(self, state: State) -> list[str]:
        """The fields that a missing step may have changed."""
        return [field for field in state if self._changed is None or field in self._changed]

    def _step(self, traced: TracedStep, graph: Shape) -> Json:
        span, parts, rest = traced
        self._gaps.damaged |= rest.is_cut
        step = parts.model_dump(exclude=_REBUILT_PARTS, exclude_defaults=True) | {
            "status": parts.status,
            "span_id": span.id,
        }
        step |= rest.model_dump(exclude=_REBUILT_REST, exclude_defaults=True)
        step |= {"start_ns": span.start_ns, "end_ns": None if parts.status == "running" else span.end_ns}
        step |= {"edges": self._edges(traced, graph), "patch": []}
        if errors := errors_in([*rest.errors, *span.events]):
            step["errors"] = errors
        if rest.update is not None:
            step["update"] = self._values.fields(rest.update)
        self._listed.add(span.id)
        calls = [self._call(call) for call in self._run.calls_in(span.id)]
        self._gaps.lost_calls += max(rest.traced - len(calls), 0)
        for call in rest.spans:
            told = call.model_dump(exclude={"attributes", *PAYLOAD_PARTS}, exclude_none=True)
            calls.append(told | {"attributes": self._values.fields(call.attributes)})
        return step | {"spans": calls} if calls else step

    def _edges(self, traced: TracedStep, graph: Shape) -> list[int]:
        """The positions of the edges that a step took. They are found by target if the run resumed on another graph."""
        span, parts, rest = traced
        edges = self._late_edges.get(span.id, rest.edges)
        taken = [graph.edges[at] for at in edges if at < len(graph.edges) and graph.edges[at].source == parts.node]
        targets = [edge.target for edge in taken if edge.target]
        if len(taken) == len(edges) and (span.id in self._late_edges or parts.next in (None, targets)):
            return edges
        own = {edge.target: at for at, edge in enumerate(graph.edges) if edge.source == parts.node}
        ends = [*(parts.next or ()), *[None] * (len(edges) > len(parts.next or ()))]
        found = [own[target] for target in ends if target in own]
        self._gaps.damaged |= len(found) < len(edges) and not self._gaps.no_run_span
        return found

    def _subgraph(
        self, owner: TracedStep, inside: Inside, outer: Shape, state: State, depth: int, *, stale: bool
    ) -> Json:
        traced = self._run.subgraphs.pop(inside.name, {})
        declared = next((node.graph for node in outer.nodes if node.name == owner.parts.node), None)
        graph = inside.graph or declared or shape_of(traced.values())
        forgotten = self._values.forget(self._in_doubt(state) if stale else ())
        opening, state = self._values.follow(patches.apply(state, forgotten), inside.opening, None)
        return {
            "opening": forgotten + opening,
            "loops": [loop.model_dump() for loop in inside.loops],
            "graph": None if graph is declared else graph.model_dump(),
            "steps": self.level(traced, inside.step_count, graph, state, depth + 1)[0],
        }

    def _call(self, span: Span) -> Json:
        """The record of a span inside a step. It is masked here, since an application's provider sends it unmasked."""
        told: Json = {"name": span.name, "span_id": span.id, "parent_id": span.parent, "error": span.error}
        told |= {"start_ns": span.start_ns, "end_ns": span.end_ns, "source": span.scope}
        attributes = {name: value for name, value in span.attributes.items() if name != APART}
        told |= read_span(attributes, is_cut="wavetrail.cut" in attributes)
        return recorded_span(told, self._payload_writer, self._masker, {}, with_prompts=True)


def _base(at: int, inside: Inside) -> int:
    return at if inside.base is None else min(inside.base, at)


def shape_of(steps: Iterable[TracedStep]) -> Shape:
    """As much of a graph as its steps show: the nodes that ran or were triggered, and the edges taken."""
    ordered = [step.parts for step in sorted(steps, key=lambda step: step.rest.at)]
    pairs = dict.fromkeys((step.node, target) for step in ordered for target in step.next or ())
    names = dict.fromkeys([*(step.node for step in ordered), *(target for _, target in pairs)])
    return Shape(
        nodes=[Node(name=name) for name in names],
        edges=[Edge(source=source, target=target) for source, target in pairs],
        entries=[*dict.fromkeys(step.node for step in ordered if step.wave == 1)],
    )
