"""What `wavetrail demo` prints while it runs."""

from __future__ import annotations

from wavetrail.cli.views.terminal import Terminal, joined, padded, sentence, status, styled
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import count, took
from wavetrail.insight.usage_text import cost_text
from wavetrail.record.models import Snapshot

_LEAD = 15


def print_introduction(terminal: Terminal, title: str, caveat: str) -> None:
    terminal.line(styled(title, "bold"))
    terminal.paragraph("", styled(caveat, "dim"))
    terminal.line()


def print_turn(terminal: Terminal, run: Snapshot) -> None:
    """Prints one turn of the chat: the question, the tools that it took, and what it cost."""
    terminal.paragraph(joined("  ", padded(status(run.status), _LEAD - 2)), styled(run.preview or "", "bold"))
    tools = [call for call in RunView(run).calls if call.kind == "tool"]
    names = [styled(f"✗ {call.name}", "red") if call.error else styled(call.name) for call in tools]
    terminal.paragraph(" " * _LEAD, styled(", ").join(names), styled(f"  {took(run)}, {cost_text(run.usage)}", "dim"))
    terminal.line()


def print_outcome(terminal: Terminal, run: Snapshot) -> None:
    terminal.line(
        "  ",
        padded(status(run.status), _LEAD - 2),
        styled(run.input["topic"], "bold"),
        styled(f"  {count(len(run.steps), 'step')}, {took(run)}", "dim"),
    )
    for outcome in _outcomes(run):
        terminal.paragraph(" " * _LEAD, sentence(outcome))
    terminal.line()


def print_next_commands(terminal: Terminal, purposes: dict[str, str]) -> None:
    width = max(map(len, purposes))
    for command, purpose in purposes.items():
        terminal.whole("  ", styled(command.ljust(width), "cyan"), styled(f"  # {purpose}", "dim"))
    terminal.line()


def _outcomes(run: Snapshot) -> list[str]:
    if run.error:
        return [f"{step.node} raised {error.type}: {error.message}" for step in run.steps for error in step.errors]
    view = RunView(run)
    return [finding.what for finding in view.findings] or [
        f"{loop_run.title} passed on lap {loop_run.loop.laps}." for loop_run in view.scopes[None].loop_runs
    ]
