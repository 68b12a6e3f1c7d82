"""Words a loop finding's fix as the code to add, for the framework that ran the loop."""

from __future__ import annotations

from wavetrail.insight.laps import LoopRunView
from wavetrail.insight.text import quoted

_LIMITS = {
    "python": "`laps(state, max_laps=...)`",
    "langgraph": "a larger `recursion_limit` in the config",
    "autogen": "a larger `max_turns=`",
}


def is_declared(loop_run: LoopRunView) -> bool:
    """Whether the loop is in a Wavetrail graph, where `set_loop` applies."""
    return loop_run.source == "wavetrail"


def set_loop(loop_run: LoopRunView, option: str) -> str:
    return f"`set_loop({quoted(loop_run.loop.head)}, {option})`"


def to_stop(loop_run: LoopRunView, detector: str) -> str:
    if is_declared(loop_run):
        return set_loop(loop_run, f"converge={detector}")
    if loop_run.source == "python":
        return f"`for lap in laps(state, converge={detector})`"
    # AutoGen's detectors are given each agent's latest turn, in which a repetition is a standstill.
    return f"`instrument(app, converge={'Unchanged()' if loop_run.source == 'autogen' else detector})`"


def to_go_on(loop_run: LoopRunView) -> str:
    """The end of the sentence "If it needs more laps, allow them with"."""
    loop = loop_run.loop
    if not is_declared(loop_run):
        return _LIMITS.get(loop_run.source, "the framework's own limit")
    if loop.reason == "fuse":
        return f"{set_loop(loop_run, 'max_laps=...')} or `max_waves=`"
    take_over = "" if loop_run.has_exit else ", or name a node to take over with `exit_to=`"
    return set_loop(loop_run, f"max_laps={loop.laps * 2}") + take_over
