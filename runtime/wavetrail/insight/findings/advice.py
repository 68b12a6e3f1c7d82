"""The line to add about a loop, in the terms of whatever ran it."""

from __future__ import annotations

from wavetrail.insight.laps import Stay
from wavetrail.insight.text import quoted

_LIMITS = {
    "python": "`laps(state, max_laps=...)`",
    "langgraph": "a larger `recursion_limit` in the config",
    "autogen": "a larger `max_turns=`",
}


def is_declared(stay: Stay) -> bool:
    """Whether the loop is in a Wavetrail graph, where `set_loop` applies."""
    return stay.source == "wavetrail"


def set_loop(stay: Stay, option: str) -> str:
    return f"`set_loop({quoted(stay.loop.head)}, {option})`"


def to_stop(stay: Stay, detector: str) -> str:
    if is_declared(stay):
        return set_loop(stay, f"converge={detector}")
    if stay.source == "python":
        return f"`for lap in laps(state, converge={detector})`"
    # AutoGen's detectors are given each agent's latest turn, in which a repetition is a standstill.
    return f"`instrument(app, converge={'Unchanged()' if stay.source == 'autogen' else detector})`"


def to_go_on(stay: Stay) -> str:
    """The end of the sentence "If it needs more laps, allow them with"."""
    loop = stay.loop
    if not is_declared(stay):
        return _LIMITS.get(stay.source, "the framework's own limit")
    if loop.reason == "fuse":
        return f"{set_loop(stay, 'max_laps=...')} or `max_waves=`"
    take_over = "" if stay.has_exit else ", or name a node to take over with `exit_to=`"
    return set_loop(stay, f"max_laps={loop.laps * 2}") + take_over
