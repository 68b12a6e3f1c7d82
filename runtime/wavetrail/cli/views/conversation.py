"""A run's conversation in a terminal, whole. What a sub-agent said is indented behind a rule."""

from __future__ import annotations

from collections.abc import Sequence

from wavetrail.cli.views.call import call_facts
from wavetrail.cli.views.messages import ROLE_STYLES, passages
from wavetrail.cli.views.run import print_ending, print_header
from wavetrail.cli.views.terminal import Terminal, joined, styled
from wavetrail.insight.calls import Call
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import dotted, safe
from wavetrail.insight.turns import Turn, agent_name
from wavetrail.insight.walk import Visit

_DEEPEST = 8
"""How many levels of sub-agents are indented."""


def print_conversation(terminal: Terminal, view: RunView, command: str) -> None:
    """`command` is the `wavetrail show` that names the run."""
    print_header(terminal, view.snapshot)
    agents: Sequence[Visit | Call] = []
    for turn in view.turns:
        shared = next(at for at in range(len(agents), -1, -1) if agents[:at] == turn.agents[:at])
        terminal.whole(styled(_margin(shared), "dim"))
        agents = turn.agents
        for depth in range(shared, len(agents)):
            terminal.line(styled(f"{_margin(depth)}┌ ", "dim"), styled(agent_name(agents[depth]), "bold"))
        _print_turn(terminal, turn, _margin(len(agents)))
    if not view.turns:
        terminal.line()
        terminal.paragraph("", "This run has no conversation: no message is in its state, and none in a model call.")
    print_ending(terminal, view, full=False)
    if view.turns and view.visits:
        options = "--call N, or --step N for #N" if view.calls else "--step N for #N"
        terminal.whole(styled("For more: ", "dim"), styled(f"{command} {options}", "cyan"))


def _print_turn(terminal: Terminal, turn: Turn, margin: str) -> None:
    call, message = turn.call, turn.message
    place = "input" if turn.is_input else f"#{turn.visit.name}" if turn.visit else ""
    facts = dotted(place, *([f"call {call.number}", *call_facts(call, briefly=True)] if call else []))
    speaker = styled(turn.speaker, ROLE_STYLES.get(message.role, "bold"))
    title = joined(styled(f"✗ {turn.speaker}", "bold red") if turn.failed else speaker, styled(f"  {facts}", "dim"))
    terminal.line(styled(margin, "dim"), title)
    said = [*passages(message, terminal.room(f"{margin}  "))]
    # A tool's result often repeats its exception's message, without the type before it.
    if call and call.error and not any(call.error.split(": ", 1)[-1] in text for text, _ in said):
        said.append((safe(call.error, lines=True), "red"))
    terminal.block(f"{margin}  ", said or [("(empty)" if turn.utterance else "(the reply was not recorded)", "dim")])


def _margin(depth: int) -> str:
    return "  │ " * min(depth, _DEEPEST)
