"""Pairs each step of one run with the corresponding step of another.

Steps are paired by what they are, not by where they are listed: the same node, in the same lap of every loop
around it, for the same item. So lap 3 meets lap 3, a longer loop or a detour shifts nothing after it, the
order within a wave does not matter, and the work is linear. Each step is in exactly one pair.

A fork's record begins in the middle of a run. The other run's steps up to that point stand alone, and laps are
counted from there on both sides.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from wavetrail.insight.walk import Visit, children, walk
from wavetrail.record.models import Shape, Snapshot


class Pair(NamedTuple):
    a: Visit | None
    b: Visit | None
    moved: bool = False
    """Whether the step comes after another step in A, but before that step in B."""
    earlier: bool = False
    """Whether the step comes before the point at which the other run, a fork, begins."""


def align(a: Snapshot, b: Snapshot) -> list[Pair]:
    """Pairs the steps, in A's order. A step that only B has goes just before the next step that both runs have."""
    in_a, in_b = children(walk(a)), children(walk(b))

    def pairs(left: Sequence[Visit], right: Sequence[Visit], *, earlier: bool = False) -> Iterator[Pair]:
        for pair in _one_level(left, right):
            yield pair._replace(earlier=True) if earlier else pair
            inner = in_a.get(pair.a, []) if pair.a else [], in_b.get(pair.b, []) if pair.b else []
            if any(inner):
                yield from pairs(*inner, earlier=earlier)

    start_a, start_b = fork_point(b, a), fork_point(a, b)
    before = pairs(in_a[None][:start_a], in_b[None][:start_b], earlier=True)
    return [*before, *pairs(in_a[None][start_a:], in_b[None][start_b:])]


def fork_point(fork: Snapshot, other: Snapshot) -> int:
    """How many of `other`'s steps come before the one that `fork` begins with. 0 unless `fork` is the later fork."""
    if fork.parent is None or other.parent_id == fork.id:
        return 0
    if fork.parent.id == other.id:
        return min(fork.parent.step, len(other.steps))
    if not fork.steps or (other.parent and other.steps and other.steps[0].wave >= fork.steps[0].wave):
        return 0
    first = fork.steps[0]
    alike = [at for at, s in enumerate(other.steps) if (s.node, s.item, s.lap) == (first.node, first.item, first.lap)]
    return min(alike, key=lambda at: abs(other.steps[at].wave - first.wave), default=0)


def with_inherited_loops(run: Snapshot, other: Snapshot) -> Snapshot:
    """If `run` is a fork of `other`, returns a copy that also has the loop runs that ended before the fork began."""
    if run.parent_id != other.id or not run.steps:
        return run
    over = [
        loop_run
        for loop_run in other.loops
        if loop_run.last_wave is not None and loop_run.last_wave < run.steps[0].wave
    ]
    return run.model_copy(update={"loops": [*(loop_run for loop_run in over if loop_run not in run.loops), *run.loops]})


def _one_level(left: Sequence[Visit], right: Sequence[Visit]) -> Iterator[Pair]:
    around = _shared_loops(left[0].graph, right[0].graph) if left and right else {}
    by_key = dict(zip(_keys(right, around), right, strict=True))
    partners = [by_key.pop(key, None) for key in _keys(left, around)]
    alone = list(reversed(by_key.values()))
    wave = reached = passed = 0  # B's latest paired wave: `reached` includes A's current wave, `passed` does not.
    for visit, partner in zip(left, partners, strict=True):
        if visit.step.wave != wave:
            wave, passed = visit.step.wave, reached
        if partner is None:
            yield Pair(visit, None)
            continue
        while alone and alone[-1].position < partner.position:
            yield Pair(None, alone.pop())
        reached = max(reached, partner.step.wave)
        yield Pair(visit, partner, moved=partner.step.wave < passed)
    yield from (Pair(None, visit) for visit in reversed(alone))


def _shared_loops(a: Shape, b: Shape) -> dict[str, list[str]]:
    """For each node, the heads of the loops that are around it in both graphs, the outermost first."""
    in_b = {loop.head: set(loop.nodes) for loop in b.loops}
    around = defaultdict(list)
    for loop in a.loops:
        for node in in_b.get(loop.head, set()).intersection(loop.nodes):
            around[node].append(loop.head)
    return around


def _keys(visits: Sequence[Visit], around: dict[str, list[str]]) -> Iterator[Hashable]:
    laps: dict[str, tuple[int, ...]] = {}  # By head: the laps of the loops around its loop, and then its own.
    seen: Counter[Hashable] = Counter()
    for visit in visits:
        step = visit.step
        heads = around.get(step.node, [])
        if heads and heads[-1] == step.node and not step.item:
            outer = laps.get(heads[-2], ()) if len(heads) > 1 else ()
            last = laps.get(step.node, ())
            laps[step.node] = (*outer, last[-1] + 1 if last and last[:-1] == outer else 1)
        key = (step.node, step.item, laps.get(heads[-1]) if heads else None)
        seen[key] += 1
        yield key, seen[key]
