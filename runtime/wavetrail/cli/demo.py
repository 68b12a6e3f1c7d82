"""`wavetrail demo`: record the example's three runs, say how each ended, and replay the most telling."""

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
    """Record three runs of an example agent, and replay them.

    One run passes, one converges without passing, and one fails. The model is a scripted stand-in, so no
    key or network is needed.
    """
    from wavetrail import configure
    from wavetrail.cli.views import demo as view
    from wavetrail.cli.views.terminal import Terminal
    from wavetrail.examples.demo import demo_runs

    configure()  # installs a tracer provider, without which the stand-ins' spans go nowhere
    terminal = Terminal()
    view.print_introduction(terminal)
    runs = []
    for run in demo_runs(chosen_store()):
        view.print_outcome(terminal, run.snapshot)
        runs.append(run)
    telling = max(runs, key=lambda run: len(run.findings))
    view.print_next_commands(
        terminal,
        {
            command_line("show", telling.id): "read the run that stalled",
            command_line("list"): "list the runs",
            command_line("dashboard"): "replay them in the browser",
        },
    )
    if sys.stdout.isatty() if open_dashboard is None else open_dashboard:
        serve_dashboard(None, port=port, browser=not no_browser, run=telling.id)
