"""Findings about conditions: none of a node's held, or two held that should exclude each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from wavetrail.insight.findings.finding import Finding
from wavetrail.insight.text import listed, quoted, safe
from wavetrail.record.models import Snapshot


def dead_ends(snapshot: Snapshot) -> Iterator[Finding]:
    kinds: dict[str, list[str]] = defaultdict(list)
    for edge in snapshot.graph.edges:
        if edge.kind != "exit_to":
            kinds[edge.source].append(edge.kind)
    # In other frameworks, a router ends a workflow by choosing nothing that is listened for.
    kinds_of_choice = {"condition", "route"} if snapshot.source == "wavetrail" else {"condition"}
    choosers = {node for node, out in kinds.items() if len(out) > 1 and set(out) <= kinds_of_choice}
    # The items of a fan-out are steps of one node in one wave, and their edges fire once, from the last.
    settled = {
        (step.node, step.wave)
        for step in snapshot.steps
        if step.node in choosers and (step.edges or step.status != "ok" or step.update is not None)
    }
    lasts = {(step.node, step.wave): (position, step) for position, step in enumerate(snapshot.steps)}
    for position, step in lasts.values():
        if step.node in choosers and (step.node, step.wave) not in settled:
            choosers.remove(step.node)
            on = f" on {listed(step.condition_reads)}" if step.condition_reads else ""
            why = f"none of its {len(kinds[step.node])} conditions{on} held"
            fix = f"say that ending here is meant with `add_edge({quoted(step.node)}, END, cond=...)`"
            if "route" in kinds[step.node]:
                why, fix = "it chose no route", "give it a route to `END` if ending here is meant"
            yield Finding(
                "dead_end",
                f"The path ended at {safe(step.node)} in wave {step.wave:,}, because {why}.",
                f"Add an edge for this case, or {fix}.",
                position,
                (step.node,),
            )


def overlaps(snapshot: Snapshot) -> Iterator[Finding]:
    loops_around: dict[str, list[set[str]]] = defaultdict(list)
    for loop in snapshot.graph.loops:
        members = set(loop.nodes)
        for node in members:
            loops_around[node].append(members)
    for position, step in enumerate(snapshot.steps):
        if len(step.edges) < 2:
            continue
        held = [edge for at in step.edges if (edge := snapshot.graph.edges[at]).kind == "condition"]
        for members in loops_around[step.node]:
            inside = [edge for edge in held if edge.target in members]
            outside = [edge for edge in held if edge.target not in members]
            if inside and outside:
                del loops_around[step.node]
                on = f" on {listed(step.condition_reads)}" if step.condition_reads else ""
                yield Finding(
                    "overlap",
                    f"In wave {step.wave:,}, the conditions{on} sent {safe(step.node)} both round its loop "
                    f"to {safe(inside[0].target or 'END')} and out of it to {safe(outside[0].target or 'END')}.",
                    "Make one condition the opposite of the other, so that only one can hold.",
                    position,
                    (step.node,),
                )
                break
