"""Findings about parallel steps that share a field. Steps are parallel if neither led to the other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from wavetrail.insight.causes import StepGroup, groups_by_wave
from wavetrail.insight.changes import own_changes
from wavetrail.insight.findings.finding import Finding
from wavetrail.insight.text import listed, quoted, safe
from wavetrail.record import patches
from wavetrail.record.models import Snapshot


def parallel_findings(run: Snapshot) -> Iterator[Finding]:
    waves = groups_by_wave(run.steps)
    if all(len(wave) == 1 for wave in waves):
        return
    lineage = _Lineage(waves)
    # The engine fails such a run, with an error that says all this. Where parallel steps edit one shared object,
    # the record cannot tell which of them made a change.
    if run.source not in ("wavetrail", "crewai", "python"):
        yield from _lost_writes(run, waves, lineage)
    missed: dict[str, tuple[StepGroup, StepGroup, dict[str, None]]] = {}
    for reader, writer, field in _missed_writes(run, waves, lineage):
        _, first_writer, fields = missed.setdefault(reader.node, (reader, writer, {}))
        if first_writer.node == writer.node:
            fields[field] = None
    for reader, writer, fields in missed.values():
        yield _sibling_read(run, reader, writer, [*fields])


class _Lineage:
    """Knows which step groups led to which. Each group's ancestors are held as the bits of an integer."""

    def __init__(self, waves: list[list[StepGroup]]) -> None:
        self._numbers: dict[StepGroup, int] = {}
        self._lines: dict[StepGroup, int] = {}
        for number, group in enumerate(group for wave in waves for group in wave):
            line = 1 << number
            for cause in group.causes:
                line |= self._lines[cause]
            self._numbers[group], self._lines[group] = number, line

    def parallel(self, earlier: StepGroup, later: StepGroup) -> bool:
        return not self._lines[later] >> self._numbers[earlier] & 1


def _missed_writes(
    run: Snapshot, waves: list[list[StepGroup]], lineage: _Lineage
) -> Iterator[tuple[StepGroup, StepGroup, str]]:
    """Yields `(reader, writer, field)` for each read that missed a parallel write.

    The field changed in the reader's wave, or got its first value in a later one. A later change to a field that
    was already set is no miss, since the reader did get a value.
    """
    pollers = {node for loop in run.graph.loops if loop.poll_interval is not None for node in loop.nodes}
    too_early: dict[str, dict[str, StepGroup]] = defaultdict(dict)
    written: set[str] = set()
    for wave in waves:
        writers: dict[str, dict[StepGroup, None]] = defaultdict(dict)
        for group in wave:
            for at in group.steps:
                for field in own_changes(run.steps[at]):
                    writers[field][group] = None
        for field, groups in writers.items():
            writer = next(iter(groups))
            for reader in too_early.pop(field, {}).values():
                if lineage.parallel(reader, writer):
                    yield reader, writer, field
        written.update(writers)
        for reader in (group for group in wave if group.node not in pollers):
            for field in _reads(run, reader):
                if rival := next((group for group in writers.get(field, ()) if group is not reader), None):
                    yield reader, rival, field
                elif field not in written and field not in run.input:
                    too_early[field][reader.node] = reader


def _reads(run: Snapshot, group: StepGroup) -> list[str]:
    """The fields that a group's steps and conditions read.

    A field that they read in order to add to it through its reducer is left out, since that is what a fan-out is
    for.
    """
    steps = [run.steps[at] for at in group.steps]
    own = {field for step in steps for field in step.writes}
    tested = (field for step in steps for field in step.condition_reads if field not in own)
    read = (field for step in steps for field in step.reads if not (field in own and field in run.graph.reducers))
    return [*dict.fromkeys([*read, *tested])]


def _sibling_read(run: Snapshot, reader: StepGroup, writer: StepGroup, fields: list[str]) -> Finding:
    when = "was writing" if reader.wave == writer.wave else f"wrote only in wave {writer.wave:,}"
    fix = f"If it needs the new value, run it afterwards with `add_edge({quoted(writer.node)}, {quoted(reader.node)})`"
    if shared := [field for field in fields if field in run.steps[reader.steps[0]].writes]:
        fix += f", or give {listed(shared)} a reducer so that both updates count"
    return Finding(
        "sibling_read",
        f"In wave {reader.wave:,}, {safe(reader.node)} read {listed(fields)}, which the parallel node "
        f"{safe(writer.node)} {when}, so it did not see the new value.",
        f"{fix}.",
        reader.steps[0],
        (reader.node, writer.node),
    )


def _lost_writes(run: Snapshot, waves: list[list[StepGroup]], lineage: _Lineage) -> Iterator[Finding]:
    settled = set(run.graph.reducers)
    last: dict[str, StepGroup] = {}
    for group, at in ((each, at) for wave in waves for each in wave for at in each.steps):
        for op in run.steps[at].patch:
            field, *inside = patches.split(op["path"])
            rival, last[field] = last.get(field), group
            if rival and not inside and field not in settled and lineage.parallel(rival, group):
                settled.add(field)
                yield Finding(
                    "lost_write",
                    f"In wave {group.wave:,}, {safe(group.node)} overwrote the value that the parallel node "
                    f"{safe(rival.node)} had written to {listed([field])}.",
                    f"Give {listed([field])} a reducer, let each node write its own field, or put them in sequence.",
                    at,
                    (group.node, rival.node),
                )
