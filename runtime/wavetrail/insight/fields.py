"""Who wrote each field of the state, who read what they wrote, and who overwrote it.

A subgraph's step holds the sum of its inner steps' patches, so a write is credited to the innermost step that
made it. A step reads the state as its wave began, so it is never a reader of its siblings' writes.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import Any, Literal

from wavetrail.insight.changes import ValueChange
from wavetrail.insight.text import count, safe
from wavetrail.insight.walk import Visit, children
from wavetrail.record.models import Snapshot

WriteKind = Literal["input", "reset", "set", "replaced", "merged", "appended", "edited", "removed", "unchanged"]

_LIST_ITEM = re.compile(r"\[\d+\]")


@dataclass(slots=True, eq=False)
class FieldWrite:
    visit: Visit | None
    """None for the value that the run was given."""
    kind: WriteKind
    changes: list[ValueChange]
    readers: list[Visit] = field(default_factory=list)
    """The steps that read the value that this write left in the field."""
    overwritten_by: Visit | None = None
    unread: bool = False
    """Whether the value was overwritten before any step read it. Never set if the run does not record reads."""

    @property
    def lost(self) -> bool:
        """Whether a different node overwrote the value before any step read it, which is seldom intended."""
        by = self.overwritten_by
        own = None if self.kind == "reset" else self.visit
        return self.unread and own is not None and by is not None and by.nodes != own.nodes

    def to_json(self) -> dict[str, Any]:
        return {
            "step": self.visit and self.visit.name,
            "node": self.visit and self.visit.step.node,
            "kind": self.kind,
            "changes": [change.to_json() for change in self.changes],
            "read_by": [reader.name for reader in self.readers],
            "overwritten_by": self.overwritten_by and self.overwritten_by.name,
            "unread": self.unread,
        }


@dataclass(frozen=True, slots=True)
class FieldHistory:
    name: str
    writes: list[FieldWrite]

    @property
    def writers(self) -> list[Visit]:
        """The steps that wrote the field. The input and a loop's resets are not counted."""
        return [write.visit for write in self.writes if write.visit and write.kind != "reset"]

    @property
    def summary(self) -> str:
        """`3 writes by 2 nodes`, or `never written`."""
        nodes = [visit.nodes for visit in self.writers]
        return f"{count(len(nodes), 'write')} by {count(len(set(nodes)), 'node')}" if nodes else "never written"

    def to_json(self) -> dict[str, Any]:
        return {"field": self.name, "writes": [write.to_json() for write in self.writes]}


def histories(snapshot: Snapshot, made: Mapping[Visit, list[ValueChange]]) -> dict[str, FieldHistory]:
    """Each field's history, in the order that the fields appeared. `made` is the result of `every_change`."""
    inside = children(made)
    found = {
        name: [FieldWrite(None, "input", [ValueChange(name, safe(name), "added", new=value)])]
        for name, value in snapshot.input.items()
    }

    def scan(parent: Visit | None, seen: dict[str, FieldWrite]) -> dict[str, FieldWrite]:
        """Records the steps inside `parent`, which begin by seeing `seen`. Returns their last writes."""
        last: dict[str, FieldWrite] = {}
        for _, wave in groupby(inside[parent], lambda visit: visit.step.wave):
            written: dict[str, FieldWrite] = {}
            for visit in wave:
                for name, write in _resets(visit, made[visit]).items():
                    found.setdefault(name, []).append(write)
                    seen[name] = last[name] = write
                inner = scan(visit, dict(seen)) if visit.step.steps else {}
                own = {name: write for name, write in _writes(visit, made[visit]).items() if name not in inner}
                for name, write in own.items():
                    found.setdefault(name, []).append(write)
                read = [seen.get(name) for name in visit.step.reads if not visit.step.steps]
                tested = [own.get(name) or inner.get(name) or seen.get(name) for name in visit.step.condition_reads]
                for source in filter(None, {*read, *tested}):
                    source.readers.append(visit)
                written |= inner | own
            seen |= written
            last |= written
        return last

    scan(None, {name: writes[0] for name, writes in found.items()})
    knows_reads = any(visit.step.reads or visit.step.condition_reads for visit in made)
    for writes in found.values():
        _mark_overwritten(writes, knows_reads)
    return {name: FieldHistory(name, writes) for name, writes in found.items()}


def _resets(visit: Visit, changes: list[ValueChange]) -> dict[str, FieldWrite]:
    """The fields that a loop reset just before the step.

    If the node then wrote such a field too, the record has only the combined change, which is credited to the node.
    """
    step = visit.step
    names = [name for name, why in step.preset.items() if why == "reset"]
    made = [change for change in changes if change.field not in step.writes] if names else []
    return {name: FieldWrite(visit, "reset", [change for change in made if change.field == name]) for name in names}


def _writes(visit: Visit, changes: list[ValueChange]) -> dict[str, FieldWrite]:
    step = visit.step
    applied = step.status == "ok" and step.update is None
    made: dict[str, list[ValueChange]] = {name: [] for name in step.writes if applied}
    for change in changes:
        if change.field in made or step.preset.get(change.field) != "reset":
            made.setdefault(change.field, []).append(change)
    return {name: FieldWrite(visit, _kind(part, name in visit.graph.reducers), part) for name, part in made.items()}


def _kind(made: list[ValueChange], reduced: bool) -> WriteKind:
    if not made:
        return "unchanged"
    whole = next((change for change in made if change.whole), None)
    if whole is None:
        return "appended" if all(change.kind == "appended" for change in made) else "edited"
    if whole.kind == "changed":
        # A reducer that sums or joins keeps the old value in the new one. One that drops a whole list does not.
        return "merged" if reduced and not isinstance(whole.old, list | dict) else "replaced"
    return "set" if whole.kind == "added" else "removed"


def _mark_overwritten(writes: list[FieldWrite], knows_reads: bool) -> None:
    reads_before = [0, *accumulate(len(write.readers) for write in writes)]
    standing: dict[int, None] = {}
    sole: dict[str, int] = {}
    """For each path inside the field, the earlier write whose only change was at that path."""
    for at, write in enumerate(writes):
        if write.kind in ("replaced", "removed", "reset"):
            gone, sole = [*standing], {}
        else:
            places = [change.path for change in write.changes if change.kind == "changed" and not change.whole]
            gone = [sole.pop(place) for place in places if place in sole]
        for earlier in gone:
            del standing[earlier]
            if write.kind != "reset":  # A loop's reset is not a step's mistake.
                writes[earlier].overwritten_by = write.visit
                writes[earlier].unread = knows_reads and reads_before[at] == reads_before[earlier]
        if any(change.kind != "removed" for change in write.changes):
            standing[at] = None
            # A list's items shift, so only a key names the same place from one write to the next.
            if len(write.changes) == 1 and not _LIST_ITEM.search(write.changes[0].path):
                sole[write.changes[0].path] = at
