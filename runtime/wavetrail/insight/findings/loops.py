"""Findings about loops: why one made no progress, or did not end by its own conditions.

Laps are judged by what moved in them, so a stall is found whether or not a detector stopped it. A loop
with a `poll_interval` is meant to stand still, and is reported only if something had to stop it. A lap with a
person's answer is never wasted, and a loop that touches a live object is never said to have stood still.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from wavetrail.convergence import Unchanged
from wavetrail.insight.findings import advice
from wavetrail.insight.findings.finding import Finding, Kind
from wavetrail.insight.laps import Lap, Stay
from wavetrail.insight.repeats import repetition
from wavetrail.insight.text import count, listed, quoted, safe
from wavetrail.record.live import records_live

_PATIENCE = 2
"""How many laps in a row must be wasted. One is an ordinary retry."""


def loop_findings(stays: Iterable[Stay]) -> Iterator[Finding]:
    found: dict[tuple[str, str], Finding] = {}
    for stay in stays:
        for check in (_stale_exit, _stopped_stall, _unstopped_stall, _idle_loop, _lap_limit):
            if finding := check(stay):
                found.setdefault((stay.loop.head, finding.kind), finding)
    return iter(found.values())


def _stale_exit(stay: Stay) -> Finding | None:
    reads, reason = stay.condition_reads, stay.loop.reason
    cut_short = reason is None and len(stay.laps) <= _PATIENCE
    forked = stay.begins_mid_lap or stay.laps[0].number > 1  # A step before the fork may have written them.
    if reason == "exited" or cut_short or forked or _polls(stay) or not reads:
        return None
    if set(reads) & set(stay.writes).union(*(lap.moves for lap in stay.laps)):
        return None
    if set(reads) & set(stay.live_fields()):
        return None
    instead = f", or test what the loop does write: {listed(stay.writes)}" if stay.writes else ""
    return _finding(
        stay,
        "stale_exit",
        f"{stay.title} had no way out: its conditions read only {listed(reads)}, which no node in it wrote.",
        f"Return {listed(reads)} from a node in the loop{instead}.",
    )


def _stopped_stall(stay: Stay) -> Finding | None:
    loop = stay.loop
    if loop.reason == "oscillating":
        cause = f"{_moving(stay.laps[-2:]) or 'the state'} kept going in circles"
    elif loop.reason == "converged" and stay.laps[-1].repeats:
        cause = f"it kept {_repeating(stay.laps[-1])}"
    elif loop.reason == "converged":
        moving = {*stay.laps[-1].moves, *stay.live_fields()}
        still = [field for field in stay.writes if field not in moving]
        cause = f"{listed(still)} had stopped changing" if still else "it had stopped making progress"
    else:
        return None
    what = f"{stay.title} was stopped after {count(loop.laps, 'lap')} because {cause}"
    if loop.exit_to:
        what += f", and the run went on to {safe(loop.exit_to)}"
    fix = f"Give {safe(loop.head)} something new to work with on each lap"
    if not stay.has_exit and advice.is_declared(stay):
        fix += f", or name a node to take over with {advice.set_loop(stay, 'exit_to=...')}"
    return _finding(stay, "stalled_loop", f"{what}.", f"{fix}.")


def _unstopped_stall(stay: Stay) -> Finding | None:
    if _was_stopped_as_stalled(stay) or _polls(stay):
        return None
    if (still := _longest_stretch(stay, lambda lap: not lap.moves)) and not stay.live_fields():
        fix = _stop_or_wait(stay, "Unchanged()", recovered=_recovered(stay, still))
        subject = f"{listed(stay.writes)} did not change" if stay.writes else "nothing changed"
        return _finding(stay, "stalled_loop", f"{_went_round(stay, still)} {subject}.", fix, still[0])
    if (circle := _first_circle(stay)) and not stay.live_fields():
        what = f"{_went_round(stay, [])} {_moving(circle)} kept going in circles."
        return _finding(stay, "stalled_loop", what, _stop_or_wait(stay, "Unchanged()"), circle[0])
    return None


def _idle_loop(stay: Stay) -> Finding | None:
    if _was_stopped_as_stalled(stay) or _polls(stay):
        return None
    idle = _longest_stretch(stay, lambda lap: bool(lap.moves) and {*lap.moves.values()} <= {"counted", "repeated"})
    moves = {field: move for lap in idle for field, move in lap.moves.items()}
    if repeating := [lap for lap in idle if lap.repeats and not records_live(lap.repeats)]:
        lap = repeating[0]
        option = f"Repeating({quoted(next(iter(lap.repeats)))})"
        fix = _stop_or_wait(stay, option, recovered=_recovered(stay, idle))
        return _finding(stay, "idle_loop", f"{_went_round(stay, idle)} kept {_repeating(lap)}.", fix, lap)
    # A loop that writes nothing but the number that it is counting up to is a `for` loop.
    counts_to_its_end = stay.loop.reason == "exited" or set(moves) & set(stay.condition_reads)
    if not moves or (set(stay.writes) <= set(moves) and counts_to_its_end) or stay.live_fields():
        return None
    what = f"{_went_round(stay, idle)} only {listed([*moves])} changed"
    ignore = ", ".join(map(quoted, moves))
    fix = _stop_or_wait(stay, f"Unchanged(ignore=[{ignore}])", recovered=_recovered(stay, idle))
    return _finding(stay, "idle_loop", f"{what}.", fix, idle[0])


def _lap_limit(stay: Stay) -> Finding | None:
    loop = stay.loop
    reads = f"its conditions on {listed(stay.condition_reads)}" if stay.condition_reads else "its conditions"
    laps = count(loop.laps, "lap")
    if loop.reason == "fuse":
        what = f"{stay.title} blew the fuse after {laps}, before {reads} let it out."
    elif loop.reason == "max_laps":
        what = f"{stay.title} reached its limit of {laps} before {reads} let it out."
    else:
        return None
    return _finding(stay, "lap_limit", what, f"If it needs more laps, allow them with {advice.to_go_on(stay)}.")


def _polls(stay: Stay) -> bool:
    return stay.shape.poll_interval is not None


def _was_stopped_as_stalled(stay: Stay) -> bool:
    return stay.loop.reason in ("converged", "oscillating")


def _recovered(stay: Stay, wasted: list[Lap]) -> bool:
    """Whether it moved again after the `wasted` laps and left by itself, as an undeclared poller does."""
    return stay.loop.reason == "exited" and wasted[-1] is not stay.laps[-1]


def _whole_laps(stay: Stay) -> list[Lap]:
    """Half a lap would look still merely because its nodes have not run yet, or ran before a fork."""
    return stay.laps[int(stay.begins_mid_lap) : None if stay.loop.reason else -1]


def _longest_stretch(stay: Stay, wasted: Callable[[Lap], bool]) -> list[Lap]:
    groups = groupby(_whole_laps(stay), lambda lap: wasted(lap) and not lap.answered)
    stretches = ([*laps] for is_wasted, laps in groups if is_wasted)
    return max((laps for laps in stretches if len(laps) >= _PATIENCE), key=len, default=[])


def _first_circle(stay: Stay) -> list[Lap]:
    """The laps of the first cycle of states that the default detector would have stopped."""
    laps = _whole_laps(stay)
    detector, fields = Unchanged(), set(laps[-1].marks if laps else ())
    history: list[dict[str, str]] = []
    seen: dict[frozenset[tuple[str, str]], int] = {}
    for position, lap in enumerate(laps):
        if lap.answered:
            history, seen = [], {}
        history.append(lap.marks)
        state = frozenset(lap.marks.items())
        if state in seen and detector.reason(history, fields) == "oscillating":
            return laps[seen[state] : position + 1]
        seen[state] = position
    return []


def _moving(laps: list[Lap]) -> str:
    fields = (field for lap in laps for field, move in lap.moves.items() if move == "changed")
    return listed([*dict.fromkeys(fields)])


def _repeating(lap: Lap) -> str:
    entries = [entry for gained in lap.repeats.values() for entry in gained]
    return f"repeating {repetition(entries)}, adding the same entries to {listed([*lap.repeats])} each time"


def _went_round(stay: Stay, wasted: list[Lap]) -> str:
    """The start of a sentence. It names the wasted laps unless they are all that followed the first."""
    start = f"{stay.title} went round {stay.loop.laps:,} times"
    if not wasted or (wasted[0].number <= 2 and wasted[-1] is _whole_laps(stay)[-1]):
        return f"{start} and"
    return f"{start}, and from lap {wasted[0].number:,} to lap {wasted[-1].number:,}"


def _stop_or_wait(stay: Stay, detector: str, *, recovered: bool = False) -> str:
    may_poll = recovered and advice.is_declared(stay)
    waiting = ", or declare `poll_interval=` if it waits on the outside world" if may_poll else ""
    return f"Stop it sooner with {advice.to_stop(stay, detector)}{waiting}."


def _finding(stay: Stay, kind: Kind, what: str, fix: str, lap: Lap | None = None) -> Finding:
    """It links to the start of `lap`, or else to the step that the loop ended with."""
    return Finding(kind, what, fix, lap.steps[0] if lap else stay.last_step, tuple(stay.nodes))
