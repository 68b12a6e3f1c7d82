"""`wavetrail demo`: record the examples' runs, say how each ended, and replay the most telling."""

from __future__ import annotations

import sys

import click

from wavetrail.cli.dashboard import serve_dashboard
from wavetrail.cli.options import chosen_store, command_line, no_browser_option, port_option, store_option


@click.command()
@click.option(
    "--open/--no-open",
    "open_dashboard",
    default=None,
    help="Whether to start the dashboard afterwards.  [default: only from a terminal]",
)
@port_option
@no_browser_option
@store_option
def demo(open_dashboard: bool | None, port: int | None, no_browser: bool) -> None:
    """Record runs of two example agents, and replay them.

    A support agent calls tools through three turns of a chat. A research agent passes once, converges
    without passing once, and fails once. The models are scripted stand-ins, so no key or network is needed.
    """
    from wavetrail import configure
    from wavetrail.cli.views import demo as view
    from wavetrail.cli.views.terminal import Terminal
    from wavetrail.examples.demo import demo_chat, demo_runs

    configure()  # installs a tracer provider, without which the stand-ins' spans go nowhere
    terminal = Terminal()
    view.print_introduction(
        terminal, "A chat with a support agent", "Its model is a script, with made-up tokens and costs."
    )
    turns = demo_chat(chosen_store())
    for turn in turns:
        view.print_turn(terminal, turn.snapshot)
    view.print_introduction(
        terminal,
        "Three runs of a research-and-write agent",
        "Its model and its search are scripted stand-ins, with made-up costs.",
    )
    runs = []
    for run in demo_runs(chosen_store()):
        view.print_outcome(terminal, run.snapshot)
        runs.append(run)
    telling = max(runs, key=lambda run: len(run.findings))
    view.print_next_commands(
        terminal,
        {
            command_line("show", turns[0].id, "--conversation"): "read the chat's first turn",
            command_line("show", telling.id): "read the run that stalled",
            command_line("list"): "list the runs",
            command_line("dashboard"): "replay them in the browser",
        },
    )
    if sys.stdout.isatty() if open_dashboard is None else open_dashboard:
        serve_dashboard(None, port=port, browser=not no_browser, run=telling.id)
