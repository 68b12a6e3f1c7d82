"""What `wavetrail demo` prints while it runs."""

from __future__ import annotations

from wavetrail.cli.views.terminal import Terminal, padded, sentence, status, styled
from wavetrail.insight.run_view import RunView
from wavetrail.insight.text import count, took
from wavetrail.record.models import Snapshot

_LEAD = 15


def print_introduction(terminal: Terminal) -> None:
    terminal.line(styled("Three runs of a research-and-write agent", "bold"))
    terminal.paragraph("", styled("Its model and its search are scripted stand-ins, not real ones.", "dim"))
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
