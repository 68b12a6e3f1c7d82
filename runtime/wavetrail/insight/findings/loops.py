"""Findings about loops: why one made no progress, or did not end by its own conditions.

Laps are judged by what moved in them, so a stall is found whether or not a detector stopped it. A loop
with a `poll_interval` is meant to stand still, and is reported only if something had to stop it. A lap with a
person's answer is never wasted, and a loop that touches a live object is never said to have stood still.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from wavetrail.convergence import Unchanged
from wavetrail.convergence.entries import ARGUMENT_KEYS
from wavetrail.insight.findings.finding import Finding, Kind
from wavetrail.insight.laps import Lap, LoopRunView
from wavetrail.insight.text import clip, count, listed, quoted, safe, short
from wavetrail.record.live import records_live

_PATIENCE = 2
"""How many laps in a row must be wasted before that is reported. One wasted lap is an ordinary retry."""

_LAP_LIMITS = {
    "python": "`laps(state, max_laps=...)`",
    "langgraph": "a larger `recursion_limit` in the config",
    "autogen": "a larger `max_turns=`",
}
"""How each framework allows more laps."""


def loop_findings(loop_runs: Iterable[LoopRunView]) -> Iterator[Finding]:
    found: dict[tuple[str, str], Finding] = {}
    for loop_run in loop_runs:
        for check in (_stale_exit, _stopped_stall, _unstopped_stall, _idle_loop, _lap_limit):
            if finding := check(loop_run):
                found.setdefault((loop_run.loop.head, finding.kind), finding)
    return iter(found.values())


def _stale_exit(loop_run: LoopRunView) -> Finding | None:
    reads, reason = loop_run.condition_reads, loop_run.loop.reason
    cut_short = reason is None and len(loop_run.laps) <= _PATIENCE
    forked = loop_run.begins_mid_lap or loop_run.laps[0].number > 1  # A step before the fork may have written them.
    if reason == "exited" or cut_short or forked or _polls(loop_run) or not reads:
        return None
    if set(reads) & set(loop_run.writes).union(*(lap.moves for lap in loop_run.laps)):
        return None
    if set(reads) & set(loop_run.live_fields()):
        return None
    instead = f", or test what the loop does write: {listed(loop_run.writes)}" if loop_run.writes else ""
    return _finding(
        loop_run,
        "stale_exit",
        f"{loop_run.title} had no way out: its conditions read only {listed(reads)}, which no node in it wrote.",
        f"Return {listed(reads)} from a node in the loop{instead}.",
    )


def _stopped_stall(loop_run: LoopRunView) -> Finding | None:
    loop = loop_run.loop
    if loop.reason == "oscillating":
        cause = f"{_moving(loop_run.laps[-2:]) or 'the state'} kept going in circles"
    elif loop.reason == "converged" and loop_run.laps[-1].repeats:
        cause = f"it kept {_repeating(loop_run.laps[-1])}"
    elif loop.reason == "converged":
        moving = {*loop_run.laps[-1].moves, *loop_run.live_fields()}
        still = [field for field in loop_run.writes if field not in moving]
        cause = f"{listed(still)} had stopped changing" if still else "it had stopped making progress"
    else:
        return None
    what = f"{loop_run.title} was stopped after {count(loop.laps, 'lap')} because {cause}"
    if loop.exit_to:
        what += f", and the run went on to {safe(loop.exit_to)}"
    fix = f"Give {safe(loop.head)} something new to work with on each lap"
    if not loop_run.has_exit and loop_run.source == "wavetrail":
        fix += f", or name a node to take over with {_set_loop(loop_run, 'exit_to=...')}"
    return _finding(loop_run, "stalled_loop", f"{what}.", f"{fix}.")


def _unstopped_stall(loop_run: LoopRunView) -> Finding | None:
    if _was_stopped_as_stalled(loop_run) or _polls(loop_run):
        return None
    if (still := _longest_stretch(loop_run, lambda lap: not lap.moves)) and not loop_run.live_fields():
        fix = _stop_or_wait(loop_run, "Unchanged()", recovered=_recovered(loop_run, still))
        subject = f"{listed(loop_run.writes)} did not change" if loop_run.writes else "nothing changed"
        return _finding(loop_run, "stalled_loop", f"{_went_round(loop_run, still)} {subject}.", fix, still[0])
    if (circle := _first_circle(loop_run)) and not loop_run.live_fields():
        what = f"{_went_round(loop_run, [])} {_moving(circle)} kept going in circles."
        return _finding(loop_run, "stalled_loop", what, _stop_or_wait(loop_run, "Unchanged()"), circle[0])
    return None


def _idle_loop(loop_run: LoopRunView) -> Finding | None:
    if _was_stopped_as_stalled(loop_run) or _polls(loop_run):
        return None
    idle = _longest_stretch(loop_run, lambda lap: bool(lap.moves) and {*lap.moves.values()} <= {"counted", "repeated"})
    moves = {field: move for lap in idle for field, move in lap.moves.items()}
    if repeating := [lap for lap in idle if lap.repeats and not records_live(lap.repeats)]:
        lap = repeating[0]
        option = f"Repeating({quoted(next(iter(lap.repeats)))})"
        fix = _stop_or_wait(loop_run, option, recovered=_recovered(loop_run, idle))
        return _finding(loop_run, "idle_loop", f"{_went_round(loop_run, idle)} kept {_repeating(lap)}.", fix, lap)
    # A loop that writes nothing but the number that it is counting up to is a `for` loop.
    counts_to_its_end = loop_run.loop.reason == "exited" or set(moves) & set(loop_run.condition_reads)
    if not moves or (set(loop_run.writes) <= set(moves) and counts_to_its_end) or loop_run.live_fields():
        return None
    what = f"{_went_round(loop_run, idle)} only {listed([*moves])} changed"
    ignore = ", ".join(map(quoted, moves))
    fix = _stop_or_wait(loop_run, f"Unchanged(ignore=[{ignore}])", recovered=_recovered(loop_run, idle))
    return _finding(loop_run, "idle_loop", f"{what}.", fix, idle[0])


def _lap_limit(loop_run: LoopRunView) -> Finding | None:
    loop = loop_run.loop
    reads = f"its conditions on {listed(loop_run.condition_reads)}" if loop_run.condition_reads else "its conditions"
    laps = count(loop.laps, "lap")
    if loop.reason == "fuse":
        what = f"{loop_run.title} blew the fuse after {laps}, before {reads} let it out."
        more = _set_loop(loop_run, "max_laps=...") + " or `max_waves=`"
    elif loop.reason == "max_laps":
        what = f"{loop_run.title} reached its limit of {laps} before {reads} let it out."
        more = _set_loop(loop_run, f"max_laps={loop.laps * 2}")
        more += "" if loop_run.has_exit else ", or name a node to take over with `exit_to=`"
    else:
        return None
    if loop_run.source != "wavetrail":
        more = _LAP_LIMITS.get(loop_run.source, "the framework's own limit")
    return _finding(loop_run, "lap_limit", what, f"If it needs more laps, allow them with {more}.")


def _polls(loop_run: LoopRunView) -> bool:
    return loop_run.shape.poll_interval is not None


def _was_stopped_as_stalled(loop_run: LoopRunView) -> bool:
    return loop_run.loop.reason in ("converged", "oscillating")


def _recovered(loop_run: LoopRunView, wasted: list[Lap]) -> bool:
    """Whether the loop moved again after the `wasted` laps and then exited, as an undeclared poller does."""
    return loop_run.loop.reason == "exited" and wasted[-1] is not loop_run.laps[-1]


def _whole_laps(loop_run: LoopRunView) -> list[Lap]:
    """The laps that ran from start to end. A partial lap would look stalled only because some nodes are missing."""
    return loop_run.laps[int(loop_run.begins_mid_lap) : None if loop_run.loop.reason else -1]


def _longest_stretch(loop_run: LoopRunView, wasted: Callable[[Lap], bool]) -> list[Lap]:
    groups = groupby(_whole_laps(loop_run), lambda lap: wasted(lap) and not lap.answered)
    stretches = ([*laps] for is_wasted, laps in groups if is_wasted)
    return max((laps for laps in stretches if len(laps) >= _PATIENCE), key=len, default=[])


def _first_circle(loop_run: LoopRunView) -> list[Lap]:
    """The laps of the first cycle of states that the default detector would have stopped."""
    laps = _whole_laps(loop_run)
    detector, fields = Unchanged(), set(laps[-1].marks if laps else ())
    history: list[dict[str, int | str]] = []
    seen: dict[frozenset[tuple[str, int | str]], int] = {}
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
    """Says what a lap repeats: the first tool call among its repeated entries, or else the first entry."""
    entries = [entry for gained in lap.repeats.values() for entry in gained]
    call = next(_tool_calls(entries), None)
    code = clip(call or short(entries[0]), 72).replace("`", "'")
    what = f"the call `{code}`" if call else f"`{code}`"
    return f"repeating {what}, adding the same entries to {listed([*lap.repeats])} each time"


def _tool_calls(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        name = value.get("name", value.get("tool", value.get("tool_name")))
        key = next((key for key in ARGUMENT_KEYS if key in value), None)
        if isinstance(name, str) and key:
            yield safe(f"{name}({_arguments(value[key])})")
        # The parsed calls read better than a provider's raw copy of them.
        value = [value.get("tool_calls"), *(item for key, item in value.items() if key != "tool_calls")]
    if isinstance(value, list):
        for item in value:
            yield from _tool_calls(item)


def _arguments(given: Any) -> str:
    if isinstance(given, dict):
        return ", ".join(f"{key}={short(item)}" for key, item in given.items() if not key.startswith("$"))
    return given if isinstance(given, str) else short(given)


def _went_round(loop_run: LoopRunView, wasted: list[Lap]) -> str:
    """The start of a finding's sentence. It names the wasted laps, unless every lap after the first was wasted."""
    start = f"{loop_run.title} went round {loop_run.loop.laps:,} times"
    if not wasted or (wasted[0].number <= 2 and wasted[-1] is _whole_laps(loop_run)[-1]):
        return f"{start} and"
    return f"{start}, and from lap {wasted[0].number:,} to lap {wasted[-1].number:,}"


def _stop_or_wait(loop_run: LoopRunView, detector: str, *, recovered: bool = False) -> str:
    """The fix for wasted laps, as the code to add in the framework that ran the loop."""
    if loop_run.source == "wavetrail":
        waiting = ", or declare `poll_interval=` if it waits on the outside world" if recovered else ""
        code = _set_loop(loop_run, f"converge={detector}") + waiting
    elif loop_run.source == "python":
        code = f"`for lap in laps(state, converge={detector})`"
    else:  # AutoGen's detectors are given each agent's latest turn, in which a repetition is a standstill.
        code = f"`instrument(app, converge={'Unchanged()' if loop_run.source == 'autogen' else detector})`"
    return f"Stop it sooner with {code}."


def _set_loop(loop_run: LoopRunView, option: str) -> str:
    return f"`set_loop({quoted(loop_run.loop.head)}, {option})`"


def _finding(loop_run: LoopRunView, kind: Kind, what: str, fix: str, lap: Lap | None = None) -> Finding:
    """Makes a finding that points to the first step of `lap`, or else to the loop run's last step."""
    return Finding(kind, what, fix, lap.steps[0] if lap else loop_run.last_step, tuple(loop_run.nodes))
