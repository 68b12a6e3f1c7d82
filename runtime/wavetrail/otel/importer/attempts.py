"""Sort a trace's spans into runs, and find the span that stands for each step.

A run has one attempt for each time that it was started or resumed, and each attempt has a span of its own. A later
attempt keeps the first steps of the earlier ones, and its own steps replace the others.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from wavetrail.otel.importer.formats import Span
from wavetrail.otel.importer.parts import Damaged, RestOfStep, RunParts, StepParts, read
from wavetrail.stores import is_run_id


class TracedStep(NamedTuple):
    span: Span
    parts: StepParts
    rest: RestOfStep


@dataclass(slots=True)
class Attempt:
    """One start or resume of a run. `span` and `parts` are None if its own span did not arrive."""

    span: Span | None = None
    parts: RunParts | None = None
    steps: dict[int, TracedStep] = field(default_factory=dict)

    @property
    def kept(self) -> int:
        """How many steps of earlier attempts it keeps."""
        return self.parts.rest.kept if self.parts and self.parts.rest else min(self.steps, default=0)

    @property
    def end_ns(self) -> int:
        return self.span.end_ns if self.span else max(step.span.end_ns for step in self.steps.values())


@dataclass(slots=True)
class TracedRun:
    """The spans of one run, sorted by attempt and by subgraph."""

    trace_id: str
    id: str
    children: dict[str | None, list[Span]]
    """The trace's spans that are neither runs nor steps, by their parent's id."""
    attempts: dict[str | None, Attempt] = field(default_factory=lambda: defaultdict(Attempt))
    subgraphs: dict[str, dict[int, TracedStep]] = field(default_factory=lambda: defaultdict(dict))
    unplaced: int = 0
    """How many steps' spans do not say where they stand."""

    def add_attempt(self, span: Span) -> None:
        attempt, parts = self.attempts[span.id], read(RunParts, span)
        attempt.span, attempt.parts = span, parts
        for span_id, start_ns, end_ns, attributes in parts.rest.carried if parts.rest else ():
            self.add_step(Span(span.trace_id, span_id, span.id, "", start_ns, end_ns, attributes, []))

    def add_step(self, span: Span) -> None:
        parts = read(StepParts, span)
        if (rest := parts.rest) is None:
            self.unplaced += 1
        else:
            level = self.subgraphs[rest.within] if rest.within else self.attempts[span.parent].steps
            level[rest.at] = TracedStep(span, parts, rest)

    def in_order(self) -> list[Attempt]:
        return sorted(self.attempts.values(), key=lambda attempt: (attempt.end_ns, attempt.kept))

    def steps(self) -> dict[int, TracedStep]:
        """The steps of the run's top graph that no later attempt replaced, by position."""
        found: dict[int, TracedStep] = {}
        for attempt in self.in_order():
            unsettled = (at for at, step in found.items() if step.parts.status != "ok" or step.parts.ahead)
            kept = min([attempt.kept, *unsettled])
            found = {at: step for at, step in found.items() if at < kept} | attempt.steps
        return found

    def calls_in(self, span_id: str) -> list[Span]:
        """The spans that a step opened, in the order that they ended, without those of a run that it started."""
        found: dict[str, Span] = {}
        parents = [span_id]
        while parents:
            for span in self.children.get(parents.pop(), ()):
                if span.id not in found:
                    parents.append(span.id)
                found[span.id] = span
        return sorted(found.values(), key=lambda span: span.end_ns)


def traced_runs(spans: list[Span]) -> list[TracedRun]:
    """Group spans by run. If a span was sent twice, as after `wavetrail export`, the one that ended last counts."""
    children: dict[str, dict[str | None, list[Span]]] = defaultdict(lambda: defaultdict(list))
    runs: dict[tuple[str, str], TracedRun] = {}
    for span in sorted(spans, key=lambda span: span.end_ns):
        trace_id, attributes = span.trace_id, span.attributes
        run_id, is_step = attributes.get("wavetrail.run.id"), "wavetrail.node" in attributes
        if run_id is None or not (is_step or "wavetrail.source" in attributes):
            children[trace_id][span.parent].append(span)
            continue
        if not isinstance(run_id, str) or not is_run_id(run_id):
            raise Damaged(f"in span {span.id}, wavetrail.run.id is {str(run_id)[:60]!r}, which cannot name a run")
        if (run := runs.get((trace_id, run_id))) is None:
            run = runs[trace_id, run_id] = TracedRun(trace_id, run_id, children[trace_id])
        run.add_step(span) if is_step else run.add_attempt(span)
    return [*runs.values()]
