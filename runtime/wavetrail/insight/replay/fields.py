"""Each field's history for the viewer. The values are in the steps' changes, and are not repeated here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from wavetrail.insight.fields import FieldWrite, histories
from wavetrail.insight.text import safe

if TYPE_CHECKING:
    from wavetrail.insight.changes import ValueChange
    from wavetrail.insight.walk import Visit
    from wavetrail.record.models import Snapshot


def field_histories(snapshot: Snapshot, made: Mapping[Visit, list[ValueChange]]) -> list[dict[str, Any]]:
    return [
        {"name": safe(name), "lost": sum(write.lost for write in writes), "writes": [*map(_write, writes)]}
        for name, writes in histories(snapshot, made).items()
    ]


def _write(write: FieldWrite) -> dict[str, Any]:
    view: dict[str, Any] = {"step": write.visit and write.visit.index, "kind": write.kind}
    if write.readers:
        view["readers"] = [reader.index for reader in write.readers]
    if write.overwritten_by:
        view["by"] = write.overwritten_by.index
    if write.lost:
        view["lost"] = True
    return view
