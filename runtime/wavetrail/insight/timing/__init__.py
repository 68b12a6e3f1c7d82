"""Where a run's time and tokens went. Times are nanoseconds from the start of the run.

Nothing is counted twice. The nodes' `critical` times, `queued` and `between` add up to the run's duration,
however many steps ran at once, and the nodes' tokens add up to the run's. A subgraph's node has only what
is left once the nodes inside it have had theirs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wavetrail.insight.scopes import RunScope
from wavetrail.insight.text import duration, safe
from wavetrail.insight.timing.schedule import schedule
from wavetrail.insight.walk import Visit
from wavetrail.record.calls import Call, Tokens, calls

_SLOW_NS = 250_000_000
_SLOW_SHARE = 0.4


@dataclass(slots=True, eq=False)
class Bar:
    """A step on the timeline."""

    visit: Visit
    start: int
    end: int
    queue: int
    """How long a concurrency limit kept the step waiting, just before `start`."""
    barrier: int
    """How long the step waited at the wave's barrier for `held_by`, which it did not depend on."""
    held_by: Bar | None = None
    critical: bool = False
    calls: list[Call] = field(default_factory=list)
    inner: list[Bar] = field(default_factory=list)

    @property
    def tokens(self) -> Tokens:
        return Tokens.sum(call.tokens for call in self.calls) if self.calls else Tokens()

    @property
    def waits(self) -> list[Wait]:
        """The step's wait at the barrier and then its wait in a queue, if it had them."""
        found = []
        if self.barrier and self.held_by:
            found.append(Wait(self, self.held_by.end - self.barrier, self.held_by.end, self.held_by))
        if self.queue:
            found.append(Wait(self, self.start - self.queue, self.start, None))
        return found


class Wait(NamedTuple):
    """A stretch of time in which a step was ready but did not run."""

    bar: Bar
    start: int
    end: int
    blocker: Bar | None
    """The unrelated step that it waited for at the barrier, or None for a wait in a queue."""

    @property
    def length(self) -> int:
        return self.end - self.start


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
    tokens: Tokens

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

    @property
    def tokens(self) -> Tokens:
        return Tokens.sum(node.tokens for node in self.nodes)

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


def timing(scopes: Sequence[RunScope], visits: Sequence[Visit]) -> Timing:
    """Times a run, given its scopes and its `walk`."""
    schedules = [(scope, schedule(scope.run)) for scope in scopes]
    whole = schedules[0][1]
    bars: dict[int, Bar] = {}
    queued = 0
    for scope, times in schedules:
        own = [
            Bar(visit, slot.start - whole.start, slot.end - whole.start, slot.queue, slot.barrier)
            for visit, slot in zip(scope.visits, times.slots, strict=True)
        ]
        for bar, slot in zip(own, times.slots, strict=True):
            bar.held_by = own[slot.held_by.position] if slot.held_by else None
            bars[bar.visit.index] = bar
        if scope.owner:
            bars[scope.owner.index].inner = own
        if scope.owner is None or bars[scope.owner.index].critical:
            for slot in times.critical_path():
                own[slot.position].critical = True
                queued += _queued(own[slot.position])

    in_order = [bars[visit.index] for visit in visits]
    _give_calls(in_order)
    by_node: dict[tuple[str, ...], list[Bar]] = defaultdict(list)
    for bar in in_order:
        by_node[bar.visit.nodes].append(bar)
    nodes = [_node_time(names, own) for names, own in by_node.items()]
    return Timing(whole.start, whole.end - whole.start, in_order, nodes, queued)


def _queued(bar: Bar) -> int:
    """A step's time in a queue, less the time in which the previous step on the critical path was still running."""
    return min(bar.queue, bar.start - bar.held_by.end) if bar.held_by else bar.queue


def _give_calls(bars: list[Bar]) -> None:
    """Gives each bar its spans. A span that both a subgraph's step and an inner step list goes to the inner step."""
    seen: set[str] = set()
    for bar in reversed(bars):
        if spans := bar.visit.step.spans:
            bar.calls = [call for call in calls(spans) if not (bar.inner and call.span.span_id in seen)]
            seen.update(span.span_id for span in spans)


def _node_time(names: tuple[str, ...], bars: list[Bar]) -> NodeTime:
    inner = [each for bar in bars for each in bar.inner]
    critical = sum(bar.end - bar.start for bar in bars if bar.critical)
    critical -= sum(bar.end - bar.start + _queued(bar) for bar in inner if bar.critical)
    running = _covered((bar.start, bar.end) for bar in bars) - _covered((bar.start, bar.end) for bar in inner)
    waits = [(wait.start, wait.end) for bar in bars for wait in bar.waits]
    tokens = Tokens.sum(call.tokens for bar in bars for call in bar.calls)
    return NodeTime(names, bars, max(critical, 0), max(running, 0), _covered(waits), tokens)


def _covered(stretches: Iterable[tuple[int, int]]) -> int:
    """The time that lies in at least one of the stretches."""
    total = reached = 0
    for start, end in sorted(stretches):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
