"""Durations, loop outcomes and tokens as OpenTelemetry metrics, for an application that has a meter provider.

Wavetrail never makes a meter provider, and without one it imports and measures nothing. Attributes hold names
from the graph and never ids, tags or values, so the number of series is bounded by the graph's size.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from wavetrail.agents.counting import calls_in
from wavetrail.otel.scope import SCOPE
from wavetrail.record.events import EarlierRecord, Json
from wavetrail.record.sinks import RecordedStep, Sink

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider

# The SDK's own buckets suit milliseconds, and would put every step under five seconds in one.
_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_LAPS = (1, 2, 3, 5, 8, 12, 25, 50, 100, 1000)


def sink_for(
    name: str, source: str, start_ns: int, span: trace.Span, earlier: EarlierRecord | None
) -> MetricSink | None:
    """The metrics of a run that starts now, or None if they would go nowhere."""
    if "opentelemetry.metrics" not in sys.modules:  # Whoever set a provider has imported it.
        return None
    from opentelemetry.metrics import get_meter_provider

    provider = get_meter_provider()
    if type(provider).__module__.startswith("opentelemetry.metrics"):  # The API's own providers are placeholders.
        return None
    about = {"gen_ai.workflow.name": name, "wavetrail.source": source}
    return MetricSink(_instruments(provider), about, start_ns, span, earlier)


class _Instruments:
    def __init__(self, provider: MeterProvider) -> None:
        self.provider = provider
        meter = provider.get_meter(SCOPE)
        self.run_duration = meter.create_histogram(
            "wavetrail.run.duration", "s", "How long runs took.", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self.node_duration = meter.create_histogram(
            "wavetrail.node.duration", "s", "How long steps took.", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self.loop_laps = meter.create_histogram(
            "wavetrail.loop.laps", "{lap}", "How many laps loops took.", explicit_bucket_boundaries_advisory=_LAPS
        )
        self.loop_outcomes = meter.create_counter("wavetrail.loop.outcomes", "{loop}", "Loops that ended, by reason.")
        self.tokens = meter.create_counter("wavetrail.node.tokens", "{token}", "Tokens that steps' model calls used.")


_latest: _Instruments | None = None


def _instruments(provider: MeterProvider) -> _Instruments:
    """The instruments of a provider, made once. Providers are compared by identity, since some are not hashable."""
    global _latest
    if (latest := _latest) is None or latest.provider is not provider:
        latest = _latest = _Instruments(provider)
    return latest


class MetricSink(Sink):
    """Measures one run. Like spans, metrics follow the work done: a resumed run does not count again what it had."""

    def __init__(
        self,
        instruments: _Instruments,
        about: dict[str, str],
        start_ns: int,
        span: trace.Span,
        earlier: EarlierRecord | None,
    ) -> None:
        """`start_ns` is when this process took the run up, so that a pause is no part of the run's duration."""
        self._instruments, self._about, self._start_ns, self._span = instruments, about, start_ns, span
        self._counted: Counter[tuple[str, str | None, int | None]] = Counter()
        """The loops that had ended before the run was resumed. Resuming tells of them again."""
        self._spans: dict[str, list[Json]] = {}
        """The spans of each step that has any. A call that ends late may repeat what one of them has reported."""
        self._tokens: dict[str, Counter[tuple[str | None, str]]] = {}
        """What has been counted of each step, by model and side."""
        self._uncounted: dict[str, str | None] = {}
        """The nodes of the steps that have had a span since they were counted."""
        self._has_ended = False
        if earlier:
            unsettled = earlier.record["steps"][len(earlier.steps) :]
            self._counted.update(map(_identity, [*earlier.record.get("loops", ()), *_loops_in(unsettled)]))

    def step_ended(self, step: RecordedStep) -> None:
        if not step.was_sent:
            self._measure(step.entry, step.span)

    def _measure(self, step: Json, span: trace.Span) -> None:
        """Record a step's duration and tokens. Its span becomes the exemplar, if it is sampled."""
        about, within = self._about | {"wavetrail.node": step["node"]}, trace.set_span_in_context(span)
        error = step["errors"][-1] if step["status"] == "error" else None
        seconds = _seconds(step["start_ns"], step["end_ns"])
        self._instruments.node_duration.record(seconds, about | _ending(step["status"], error), within)
        if "spans" in step:
            self._spans[step["span_id"]] = [*step["spans"]]
            self._count_tokens(step["span_id"], step["node"], span)

    def span_ended_outside(self, step_id: str, span: Json) -> None:
        self._spans.setdefault(step_id, []).append(span)
        self._uncounted[step_id] = span.get("node")
        if self._has_ended:
            self._count_the_rest()

    def _count_the_rest(self) -> None:
        while self._uncounted:
            self._count_tokens(*self._uncounted.popitem(), self._span)

    def _count_tokens(self, step_id: str, node: str | None, span: trace.Span) -> None:
        """Count the tokens of a step's calls, less those that have been counted."""
        spent: Counter[tuple[str | None, str]] = Counter()
        for call in calls_in(self._spans[step_id]):
            spent.update({(call.get("model"), side): call.get(f"{side}_tokens") or 0 for side in ("input", "output")})
        counted = self._tokens.setdefault(step_id, Counter())
        for (model, side), tokens in (spent - counted).items():
            told = {"wavetrail.node": node, "gen_ai.request.model": model, "gen_ai.token.type": side}
            about = self._about | {name: value for name, value in told.items() if value}
            self._instruments.tokens.add(tokens, about, trace.set_span_in_context(span))
        counted |= spent

    def scope_ended(self, loops: Sequence[Json]) -> None:
        """Count a scope's loops. That waits for the scope's end, because an adapter may revise why a loop ended."""
        for loop in loops:
            if self._counted[_identity(loop)]:
                self._counted[_identity(loop)] -= 1
            elif loop.get("reason"):
                about = self._about | {"wavetrail.loop.head": loop["head"], "wavetrail.loop.reason": loop["reason"]}
                self._instruments.loop_outcomes.add(1, about)
                self._instruments.loop_laps.record(loop["laps"], about)

    def run_ended(self, summary: Json, body: Json) -> None:
        self._has_ended = True
        self._count_the_rest()
        about = self._about | _ending(summary["status"], body["error"])
        seconds = _seconds(self._start_ns, summary["end_ns"])
        self._instruments.run_duration.record(seconds, about, trace.set_span_in_context(self._span))


def _identity(loop: Mapping[str, Any]) -> tuple[str, str | None, int | None]:
    return loop["head"], loop.get("reason"), loop.get("last_wave")


def _seconds(start_ns: int, end_ns: int) -> float:
    return max(end_ns - start_ns, 0) / 1e9  # The clock may have been set back.


def _ending(status: str, error: Mapping[str, Any] | None) -> dict[str, str]:
    return {"wavetrail.status": status} | ({"error.type": error["type"]} if error else {})


def _loops_in(steps: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    for step in steps:
        yield from step.get("loops", ())
        yield from _loops_in(step.get("steps", ()))
