"""Describes a comparison in sentences. The runs are called A and B, and code stands between backticks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from wavetrail.insight.compare import Comparison, Row, significant, targets
from wavetrail.insight.compare.alignment import with_inherited_loops
from wavetrail.insight.compare.values import ABSENT, Difference
from wavetrail.insight.coverage import caption
from wavetrail.insight.text import clip, count, failure, glance, listed, origin, safe, short
from wavetrail.insight.walk import Visit
from wavetrail.insight.word_diff import from_the_difference
from wavetrail.record.messages import message_in
from wavetrail.record.models import Shape, Snapshot

_WIDEST_LIST = 120
_COUNTS = re.compile("token|usage|eval_count", re.IGNORECASE)


def headline(found: Comparison) -> str:
    """The first divergence, in a sentence."""
    if found.divergence is not None:
        row = found.rows[found.divergence]
        if row.diverges:
            return f"The paths part at {_place(row)}: {note(row)}."
        return f"The path is the same. The values first differ at {_place(row)}, in {_fields(row.differences)}."
    if "running" in (found.a.status, found.b.status):
        return "The steps are the same so far."
    if found.a.status != found.b.status:
        return f"The steps are the same, but A is {found.a.status} and B is {found.b.status}."
    if not found.same:
        return "Every step did the same in both runs, but their states differ."
    noise = [*found.input, *found.state, *(one for row in found.rows for one in row.differences)]
    kinds = "ids, times and token counts" if any(map(_COUNTS.search, (one.path for one in noise))) else "ids and times"
    return f"The runs took the same path and wrote the same values{f', apart from {kinds}' if noise else ''}."


def context(found: Comparison) -> Iterator[str]:
    """Yields sentences on what may have caused the divergence, and on how each run went on."""
    for side, run, name, other in (("A", found.a, "B", found.b), ("B", found.b, "A", found.a)):
        if run.parent:
            yield f"{side} is a fork from {origin(run.parent, name if run.parent.id == other.id else '')}."
    if inputs := significant(found.input):
        yield f"The inputs differ in {_fields(inputs)}."
    if (first := found.first_value) is not None and found.first_path is not None and first < found.first_path:
        row = found.rows[first]
        yield f"The values first differ earlier, at {_place(row)}, in {_fields(row.differences)}."
    yield from _graphs(found.a.graph, found.b.graph)
    a, b = with_inherited_loops(found.a, found.b), with_inherited_loops(found.b, found.a)
    for head in dict.fromkeys(loop.head for loop in [*found.a.loops, *found.b.loops]):
        if (in_a := _laps(a, head)) != (in_b := _laps(b, head)):
            yield f"The loop at `{safe(head)}`: in A, {in_a}; in B, {in_b}."
    for side, run in (("A", found.a), ("B", found.b)):
        if run.error and not (found.divergence is not None and found.rows[found.divergence].kind == "outcome"):
            yield f"{side} ended with {_error(run.error.type, run.error.message)}"


def note(row: Row) -> str:
    """How the paths differ in a row, or nothing if they do not."""
    if row.kind == "before_fork":
        return f"it comes before {'B' if row.a else 'A'}, a fork, begins"
    if row.a is None or row.b is None:
        return f"only {'A' if row.a else 'B'} ran it"
    match row.kind:
        case "outcome":
            return f"A {_outcome(row.a)}, and B {_outcome(row.b)}"
        case "route":
            return f"A went {_onward(row.a)}, and B went {_onward(row.b)}"
        case "order":
            return "B ran it earlier than A did"
    return ""


def deciding(found: Comparison, row: Row) -> list[Difference]:
    """Why two steps went different ways: the differences in what their conditions, or a router, read."""
    if row.kind != "route" or row.a is None or row.b is None:
        return []
    fields = [field for step in (row.a.step, row.b.step) for field in step.condition_reads]
    if any(row.a.graph.edges[at].kind == "route" for at in row.a.step.edges):
        fields += [*row.a.step.reads, *row.b.step.reads]
    # Whole fields, since a condition may well have looked at the length of a list and at none of its items.
    read = [
        Difference(f, safe(f), row.a.after.get(f, ABSENT), row.b.after.get(f, ABSENT)) for f in dict.fromkeys(fields)
    ]
    differing = [one for one in read if found.values.differ(one.field, one.a, one.b)]
    # A condition may test a token count or a time, which then is the cause.
    return differing or [one for one in read if found.values.differ(one.field, one.a, one.b, even_in_noise=True)]


def label(visit: Visit) -> str:
    item = "" if visit.step.item is None else f"[{visit.step.item}]"
    return safe(" › ".join(visit.nodes) + item)


def sides(difference: Difference, width: int) -> list[str | None]:
    """Each run's value as one line, or None if it has none. Long texts start near their first difference."""
    a, b = difference.a, difference.b
    if isinstance(a, str) and isinstance(b, str) and max(len(a), len(b)) > width - 2:
        a, b = from_the_difference(a, b, context=width // 4)
    if isinstance(a, list) and isinstance(b, list):
        if a and b and message_in(a[-1]) and message_in(b[-1]):  # Two histories begin alike, and end otherwise.
            return [clip(glance(items, _WIDEST_LIST), width) for items in (a, b)]
        return [
            clip(f"{count(len(items), 'item')}: {short(items, width)}", min(width, _WIDEST_LIST)) for items in (a, b)
        ]
    alike = a is not ABSENT and b is not ABSENT and short(a, width) == short(b, width)
    return [None if value is ABSENT else short(value, width, raw=alike) for value in (a, b)]


def _laps(run: Snapshot, head: str) -> str:
    return caption([loop_run for loop_run in run.loops if loop_run.head == head]).replace(" · ", ", ")


def _place(row: Row) -> str:
    return f"`{label(row.visit)}`" + (f" in lap {row.visit.lap}" if row.visit.lap else "")


def _fields(differences: list[Difference]) -> str:
    return listed(list(dict.fromkeys(difference.field for difference in significant(differences))), most=4)


def _onward(visit: Visit) -> str:
    return f"to {listed(names, most=3)}" if (names := targets(visit)) else "no further"


def _outcome(visit: Visit) -> str:
    step = visit.step
    if step.status == "error":
        return f"failed with {_error(step.errors[-1].type, step.errors[-1].message)}" if step.errors else "failed"
    if step.degraded:
        return f"used its {step.degraded}"
    return {"ok": "succeeded", "running": "did not finish", "cancelled": "was cancelled"}.get(step.status, "paused")


def _error(kind: str, message: str) -> str:
    return "`" + clip(failure(kind, message).partition("\n")[0], 120).replace("`", "'") + "`"


def _graphs(a: Shape, b: Shape) -> Iterator[str]:
    for side, own, other in (("A", a, b), ("B", b, a)):
        shared, links = {node.name for node in other.nodes}, {(e.source, e.target) for e in other.edges}
        new = [node.name for node in own.nodes if node.name not in shared]
        edges = [e for e in own.edges if (e.source, e.target) not in links and not {e.source, e.target} & {*new}]
        if parts := [*new, *(f"{edge.source} → {edge.target or 'END'}" for edge in edges)]:
            yield f"Only {side}'s graph has {listed(parts, most=4)}."
    conditions = {(edge.source, edge.target, edge.label) for edge in b.edges}
    links = {condition[:2] for condition in conditions}
    edges = [e for e in a.edges if (e.source, e.target) in links and (e.source, e.target, e.label) not in conditions]
    if changed := [f"{edge.source} → {edge.target or 'END'}" for edge in edges]:
        yield f"The graphs have different conditions on {listed(changed, most=3)}."
