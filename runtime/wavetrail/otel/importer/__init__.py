"""Rebuild runs from their traces, with no access to the machine that ran them.

A trace may have come from anywhere, and may lack any of its spans or values. It gives snapshots that say what they
lack, or a `RecordError` that names the source and the cause. Nothing that it does not hold is guessed.
"""

from __future__ import annotations

from typing import NamedTuple

from wavetrail.errors import RecordError
from wavetrail.otel.importer import formats
from wavetrail.otel.importer.attempts import traced_runs
from wavetrail.otel.importer.formats import is_trace
from wavetrail.otel.importer.parts import Damaged
from wavetrail.otel.importer.runs import rebuild
from wavetrail.record import reader
from wavetrail.record.models import Snapshot
from wavetrail.record.sizes import check_size, memory_named

__all__ = ["Imported", "is_trace", "runs_in"]


class Imported(NamedTuple):
    snapshot: Snapshot
    json: bytes


def runs_in(data: bytes, source: str) -> list[Imported]:
    """Every run in Jaeger's JSON or OTLP JSON, in the order that they began. `source` names the data in errors."""
    check_size(len(data), source)
    with memory_named(source):
        spans = formats.spans_in(data, source)
    try:
        rebuilt = [rebuild(run) for run in traced_runs(spans)]
    except Damaged as error:
        raise RecordError(f"{source} is a damaged trace ({error}). Get an unedited copy of it.") from None
    if not rebuilt:
        raise RecordError(
            f"{source} has no run: none of its {len(spans):,} spans has the attributes that Wavetrail gives "
            "a run or a step. Check that it is the right trace, and that nothing on its way drops `wavetrail.*`."
        )
    found = [Imported(reader.parse(json, f"The run in {source}"), json) for json in rebuilt]
    return sorted(found, key=lambda run: run.snapshot.start_ns)
