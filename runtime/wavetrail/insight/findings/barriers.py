"""The finding that waiting for unrelated nodes made a run much longer than it needed to be.

A wait that cost nothing, because the run had to wait for the slow node anyway, is not reported.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from wavetrail.insight.findings.finding import Finding
from wavetrail.insight.scopes import RunScope
from wavetrail.insight.text import duration, safe
from wavetrail.insight.timing.schedule import Bar, schedule

_LEAST_NS = 50_000_000
"""A shorter wait is not reported, since it is within the jitter of a busy machine."""
_LEAST_SHARE = 0.2


def barrier_findings(scope: RunScope, whole_ns: int) -> Iterator[Finding]:
    """Reports the costliest wait at a barrier. `scope` may be a subgraph of a run that took `whole_ns` in all."""
    run = scope.run
    if len({(step.node, step.wave) for step in run.steps}) == len({step.wave for step in run.steps}):
        return
    times = schedule(scope)
    whole_ns, lost = max(whole_ns, times.duration), times.avoidable
    if lost < max(_LEAST_NS, _LEAST_SHARE * whole_ns):
        return
    waits: dict[tuple[str, str], list[Bar]] = defaultdict(list)
    for bar in times.critical_path():
        if bar.barrier and bar.held_by:
            waits[bar.visit.step.node, bar.held_by.visit.step.node].append(bar)
    if not waits:
        return
    (waiter, slow), bars = max(waits.items(), key=lambda entry: sum(bar.barrier for bar in entry[1]))
    if run.source == "wavetrail":
        fix = f"Declare `reads=` and `writes=` on {safe(waiter)} and {safe(slow)}, so that {safe(waiter)} starts early."
    else:
        fix = f"Make the branch with {safe(waiter)} one node or subgraph, so that it keeps its own pace."
    yield Finding(
        "barrier_wait",
        f"{safe(waiter)} waited {duration(sum(bar.barrier for bar in bars))} for {safe(slow)}, which it does not "
        f"depend on, and such waits cost {duration(lost)} of the run's {duration(whole_ns)}.",
        fix,
        max(bars, key=lambda bar: bar.barrier).visit.position,
        (waiter, slow),
    )
