"""The finding that a step succeeded only because a fallback or a router's default stood in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from wavetrail.insight.findings.finding import Finding
from wavetrail.insight.text import clip, count, failure, safe
from wavetrail.record.models import Snapshot


def degraded_findings(run: Snapshot) -> Iterator[Finding]:
    degraded: dict[tuple[str, str], list[int]] = defaultdict(list)
    for position, step in enumerate(run.steps):
        if step.degraded:
            degraded[step.node, step.degraded].append(position)
    runs = Counter(step.node for step in run.steps)
    for (node, how), positions in degraded.items():
        step = run.steps[positions[0]]
        when = f"{len(positions):,} of its {runs[node]:,} steps" if runs[node] > 1 else f"wave {step.wave:,}"
        why = ""
        if step.errors:
            reason = " ".join(failure(step.errors[-1].type, step.errors[-1].message).replace("`", "'").split())
            tries = f"{count(step.attempts, 'attempt')} ended in " if step.attempts > 1 else ""
            why = f", after {tries}`{clip(reason, 100)}`"
        if how == "fallback":
            what = f"{safe(node)} used its fallback in {when}{why}."
            more = f"Retry(attempts={max(step.attempts + 2, 3)})"
            fix = f"Mend the cause, or if it passes with time, allow more attempts with `retry={more}`."
        else:
            targets = dict.fromkeys(safe(run.graph.edges[at].target or "END") for at in step.edges)
            to = f" to {' and '.join(targets)}" if targets else ""
            what = f"{safe(node)} chose none of its routes in {when} and took the default{to}{why}."
            fix = "Make it return one of its labels, or add the missing case to `routes`."
        yield Finding("degraded", what, fix, positions[0], (node,))
