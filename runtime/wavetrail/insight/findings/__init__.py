"""Finds what went wrong in a run, from its snapshot alone. A healthy run has no findings.

A fault that recurs, in every lap, every run of an inner loop or every run of a subgraph, is reported once. If a
record lacks what a check needs, such as the fields read, that check reports nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wavetrail.insight.findings.barriers import barrier_findings
from wavetrail.insight.findings.degraded import degraded_findings
from wavetrail.insight.findings.edges import dead_ends, overlaps
from wavetrail.insight.findings.finding import Finding
from wavetrail.insight.findings.loops import loop_findings
from wavetrail.insight.findings.parallel import parallel_findings
from wavetrail.insight.scopes import RunScope, scopes
from wavetrail.insight.text import safe
from wavetrail.insight.walk import walk
from wavetrail.record.models import Snapshot

__all__ = ["Finding", "findings", "findings_in"]


def findings(snapshot: Snapshot) -> list[Finding]:
    """The run's own findings, and then those inside its subgraphs."""
    return findings_in(scopes(snapshot, walk(snapshot)))


def findings_in(run_scopes: Sequence[RunScope]) -> list[Finding]:
    """The same as `findings`, for a run that is already split into scopes."""
    top, *subgraphs = run_scopes
    snapshot = top.run
    whole_ns = (snapshot.end_ns or snapshot.start_ns) - snapshot.start_ns
    own = [*_in_scope(top, whole_ns)]
    inner: dict[object, Finding] = {}
    for scope in subgraphs:
        assert scope.owner
        within = scope.owner.nodes
        for finding in _in_scope(scope, whole_ns):
            what = f"Inside {safe(' / '.join(within))}: {finding.what}"
            step = None if finding.step is None else scope.visits[finding.step].index
            placed = replace(finding, what=what, step=step, inner_name=f"{scope.owner.name}.{finding.step}")
            inner.setdefault((within, finding.kind, finding.nodes), placed)
    return [finding for finding in (*own, *inner.values()) if _is_sure(finding, snapshot)]


def _is_sure(finding: Finding, run: Snapshot) -> bool:
    """Whether a finding holds in spite of the gaps in an imported trace.

    An unknown value equals no other, so it cannot make a loop look stalled. A missing step could.
    """
    gaps = {gap.kind for gap in run.gaps}
    if gaps & {"no_run_span", "lost_steps", "damaged", "mismatch"}:
        return finding.kind in ("degraded", "overlap", "lap_limit")
    return finding.kind != "lost_write" or not gaps & {"keys_only", "cut"}


def _in_scope(scope: RunScope, whole_ns: int) -> Iterator[Finding]:
    """Runs every check: first those that explain the path, then those that doubt the result, then those on speed."""
    yield from dead_ends(scope.run)
    yield from overlaps(scope.run)
    yield from loop_findings(scope.loop_runs)
    yield from parallel_findings(scope.run)
    yield from degraded_findings(scope.run)
    yield from barrier_findings(scope, whole_ns)
