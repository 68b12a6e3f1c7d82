"""`wavetrail show`: one run, as a story or as its snapshot."""

from __future__ import annotations

import click

from wavetrail.cli.options import chosen_store, store_option


@click.command()
@click.argument("ref", metavar="[RUN]", default="last")
@click.option("--full", is_flag=True, help="Show every step and whole values, with nothing folded or cut.")
@click.option("--json", "as_json", is_flag=True, help="Print the run's snapshot.")
@store_option
def show(ref: str, full: bool, as_json: bool) -> None:
    """Show what a run did, and what went wrong.

    RUN is an id, the start of one, a trace id, a snapshot file, or `last`, which is the default.
    """
    from wavetrail import load

    run = load(ref, store=chosen_store())
    snapshot = run.snapshot  # read first, so that a broken file is refused with --json too
    if as_json:
        click.echo(run.to_json().rstrip())
        return

    from wavetrail.cli.views.run import print_run
    from wavetrail.cli.views.terminal import Terminal

    print_run(Terminal(), snapshot, full=full)
