"""Durations, loop outcomes and tokens as OpenTelemetry metrics, for an application that has a meter provider.

Wavetrail never makes a meter provider, and without one it imports and measures nothing. Attributes hold names
from the graph and never ids, tags or values, so the number of series is bounded by the graph's size.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from wavetrail.otel.scope import SCOPE
from wavetrail.record.calls import calls

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider

# The SDK's own buckets suit milliseconds, and would put every step under five seconds in one.
_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_LAPS = (1, 2, 3, 5, 8, 12, 25, 50, 100, 1000)


def for_run(name: str, source: str) -> RunMetrics | None:
    """The metrics of a run that starts now, or None if they would go nowhere."""
    if "opentelemetry.metrics" not in sys.modules:  # Whoever set a provider has imported it.
        return None
    from opentelemetry.metrics import get_meter_provider

    provider = get_meter_provider()
    if type(provider).__module__.startswith("opentelemetry.metrics"):  # The API's own providers are placeholders.
        return None
    return RunMetrics(_instruments(provider), {"gen_ai.workflow.name": name, "wavetrail.source": source})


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
    """Made once for the provider in use. Providers are compared by identity, since some are not hashable."""
    global _latest
    if (latest := _latest) is None or latest.provider is not provider:
        latest = _latest = _Instruments(provider)
    return latest


@dataclass(slots=True)
class _Stay:
    head: str
    laps: int = 0
    reason: str | None = None
    last_wave: int | None = None


class RunMetrics:
    """Like spans, these follow the work that is done: a resumed run does not count again what it had done."""

    def __init__(self, instruments: _Instruments, about: dict[str, str]) -> None:
        self._instruments = instruments
        self._about = about
        self._stays: dict[object, dict[int, _Stay]] = {}
        self._counted: Counter[tuple[str, str | None, int | None]] = Counter()

    def go_on_from(self, record: Mapping[str, Any], kept_steps: int) -> None:
        """Resuming tells again of the loops that had ended, in the run and in its unfinished subgraphs."""
        loops = [*record.get("loops", ()), *_loops_in(record["steps"][kept_steps:])]
        self._counted.update((loop["head"], loop.get("reason"), loop.get("last_wave")) for loop in loops)

    def step(self, step: Mapping[str, Any], span: trace.Span) -> None:
        """`step` is a `record.models.Step`, as JSON. Its span becomes the exemplar, if it is sampled."""
        about, within = self._about | {"wavetrail.node": step["node"]}, trace.set_span_in_context(span)
        error = step["errors"][-1] if step["status"] == "error" else None
        seconds = _seconds(step["start_ns"], step["end_ns"])
        self._instruments.node_duration.record(seconds, about | _ending(step["status"], error), within)
        if "spans" in step:
            from wavetrail.record.models import Span

            for call in calls(Span.model_construct(**inner) for inner in step["spans"]):
                model = {"gen_ai.request.model": call.span.model} if call.span.model else {}
                for side, tokens in call.tokens._asdict().items():
                    if tokens:
                        self._instruments.tokens.add(tokens, about | model | {"gen_ai.token.type": side}, within)

    def lap(self, level: object, stay: int, head: str) -> None:
        self._stays.setdefault(level, {}).setdefault(stay, _Stay(head)).laps += 1

    def end_loop(self, level: object, stay: int, reason: str, last_wave: int) -> None:
        if found := self._stays.get(level, {}).get(stay):
            found.reason, found.last_wave = reason, last_wave

    def end_level(self, level: object) -> None:
        """Loops are counted only now, because an adapter may revise why one ended."""
        for stay in self._stays.pop(level, {}).values():
            if self._counted[key := (stay.head, stay.reason, stay.last_wave)]:
                self._counted[key] -= 1
            elif stay.reason:
                about = self._about | {"wavetrail.loop.head": stay.head, "wavetrail.loop.reason": stay.reason}
                self._instruments.loop_outcomes.add(1, about)
                self._instruments.loop_laps.record(stay.laps, about)

    def end_run(
        self, summary: Mapping[str, Any], error: Mapping[str, Any] | None, start_ns: int, span: trace.Span
    ) -> None:
        """`start_ns` is when this process took the run up, so that a pause is no part of the duration."""
        about = self._about | _ending(summary["status"], error)
        seconds = _seconds(start_ns, summary["end_ns"])
        self._instruments.run_duration.record(seconds, about, trace.set_span_in_context(span))


def _seconds(start_ns: int, end_ns: int) -> float:
    return max(end_ns - start_ns, 0) / 1e9  # The clock may have been set back.


def _ending(status: str, error: Mapping[str, Any] | None) -> dict[str, str]:
    return {"wavetrail.status": status} | ({"error.type": error["type"]} if error else {})


def _loops_in(steps: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    for step in steps:
        yield from step.get("loops", ())
        yield from _loops_in(step.get("steps", ()))
