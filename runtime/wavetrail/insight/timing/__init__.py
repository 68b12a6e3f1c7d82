"""Where a run's time went. Times are nanoseconds from the start of the run.

Nothing is counted twice. The nodes' `critical` times, `queued` and `between` add up to the run's duration,
however many steps ran at once. A subgraph's node has only what is left once the nodes inside it have had theirs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from wavetrail.insight.costs import Costs
from wavetrail.insight.scopes import RunScope
from wavetrail.insight.spans import nested
from wavetrail.insight.text import duration, safe
from wavetrail.insight.timing.schedule import Bar, schedule, start_of
from wavetrail.insight.walk import Visit

_SLOW_NS = 250_000_000
_SLOW_SHARE = 0.4


@dataclass(frozen=True, slots=True)
class NodeTime:
    nodes: tuple[str, ...]
    """The path to the node: the enclosing subgraph nodes, outermost first, and then the node."""
    bars: list[Bar]
    critical: int
    """The node's time on the critical path."""
    running: int
    """For how long at least one of its steps was running."""
    waiting: int
    """For how long at least one of its steps was at a barrier or in a queue."""

    @property
    def title(self) -> str:
        return safe(" / ".join(self.nodes))


@dataclass(frozen=True, slots=True)
class Timing:
    origin: int
    """When the run began, in nanoseconds since the epoch."""
    duration: int
    bars: list[Bar]
    """In the order of `walk`."""
    nodes: list[NodeTime]
    """In the order that they first ran."""
    queued: int
    """The time that the critical path spent in queues."""

    @property
    def between(self) -> int:
        """The rest of the run: the runtime's own work, pauses, and sleeps between laps."""
        return max(self.duration - self.queued - sum(node.critical for node in self.nodes), 0)

    def share(self, ns: int) -> str:
        return f"{round(100 * ns / max(self.duration, 1)) or '<1'}%"

    def slow_branch(self) -> tuple[Bar, str] | None:
        """Finds a node that ran on alone for a large part of the run. Returns its longest step and a sentence on it."""
        waves: dict[tuple[Visit | None, int], list[Bar]] = defaultdict(list)
        for bar in self.bars:
            waves[bar.visit.parent, bar.visit.step.wave].append(bar)
        leads: dict[tuple[str, ...], dict[Bar, int]] = defaultdict(dict)
        for other, last in (sorted(wave, key=lambda bar: bar.end)[-2:] for wave in waves.values() if len(wave) > 1):
            if last.critical:
                leads[last.visit.nodes][last] = last.end - max(other.end, last.start)
        slowest = max(leads.values(), key=lambda own: sum(own.values()), default={})
        lead = sum(slowest.values())
        if lead < max(_SLOW_NS, _SLOW_SHARE * self.duration):
            return None
        bar = max(slowest, key=slowest.__getitem__)
        where = f"wave {bar.visit.step.wave:,}" if len(slowest) == 1 else f"its {len(slowest):,} waves"
        return bar, (
            f"{safe(' / '.join(bar.visit.nodes))} ran on for {duration(lead)} after the rest of {where} "
            f"had finished, which is {self.share(lead)} of the run."
        )


def timing(scopes: Sequence[RunScope], visits: Sequence[Visit], costs: Costs) -> Timing:
    """Times a run, given its scopes and its `walk`."""
    origin = start_of(scopes[0].run)
    schedules = [schedule(scope, origin) for scope in scopes]
    bars = {bar.visit: bar for times in schedules for bar in times.bars}
    queued = 0
    for scope, times in zip(scopes, schedules, strict=True):
        if scope.owner:
            bars[scope.owner].inner = times.bars
        if scope.owner is None or bars[scope.owner].critical:
            for bar in times.critical_path():
                bar.critical = True
                queued += _queued(bar)

    in_order = [bars[visit] for visit in visits]
    _give_spans(in_order, costs)
    by_node: dict[tuple[str, ...], list[Bar]] = defaultdict(list)
    for bar in in_order:
        by_node[bar.visit.nodes].append(bar)
    nodes = [_node_time(names, own) for names, own in by_node.items()]
    return Timing(origin, schedules[0].duration, in_order, nodes, queued)


def _queued(bar: Bar) -> int:
    """A step's time in a queue, less the time in which the previous step on the critical path was still running."""
    return min(bar.queue, bar.start - bar.held_by.end) if bar.held_by else bar.queue


def _give_spans(bars: list[Bar], costs: Costs) -> None:
    """Gives each bar its spans. A span that both a subgraph's step and an inner step list goes to the inner step."""
    seen: set[str] = set()
    for bar in reversed(bars):
        if spans := bar.visit.step.spans:
            tree = nested(spans, costs.call_by_span)
            bar.spans = [each for each in tree if not (bar.inner and each.span.span_id in seen)]
            seen.update(span.span_id for span in spans)


def _node_time(names: tuple[str, ...], bars: list[Bar]) -> NodeTime:
    inner = [each for bar in bars for each in bar.inner]
    critical = sum(bar.end - bar.start for bar in bars if bar.critical)
    critical -= sum(bar.end - bar.start + _queued(bar) for bar in inner if bar.critical)
    running = _covered((bar.start, bar.end) for bar in bars) - _covered((bar.start, bar.end) for bar in inner)
    waits = [(wait.start, wait.end) for bar in bars for wait in bar.waits]
    return NodeTime(names, bars, max(critical, 0), max(running, 0), _covered(waits))


def _covered(stretches: Iterable[tuple[int, int]]) -> int:
    """The time that lies in at least one of the stretches."""
    total = reached = 0
    for start, end in sorted(stretches):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
