"""What went wrong in a run, worked out from its snapshot alone. A healthy run has no findings.

A fault that happens again, in every lap or every stay in an inner loop, is reported once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wavetrail.insight import laps
from wavetrail.insight.findings.edges import edge_findings
from wavetrail.insight.findings.finding import Finding
from wavetrail.insight.findings.loops import loop_findings

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot

__all__ = ["Finding", "findings"]


def findings(snapshot: Snapshot, stays: Sequence[laps.Stay] | None = None) -> list[Finding]:
    """The run's findings, causes before their effects. Pass `laps.stays(snapshot)` if it is at hand."""
    stays = laps.stays(snapshot) if stays is None else stays
    return [*edge_findings(snapshot), *loop_findings(stays)]
