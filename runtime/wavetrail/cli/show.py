"""`wavetrail show`: one run, or one of its steps or fields, as text or as JSON."""

from __future__ import annotations

import json

import click

from wavetrail.cli.options import load_run, run_argument, store_option


@click.command()
@run_argument
@click.option("--step", metavar="N", help="Show one step in depth. 4.1 is step 1 inside the subgraph of step 4.")
@click.option("--field", metavar="NAME", help="Show who wrote, read and overwrote one field of the state.")
@click.option("--full", is_flag=True, help="Show every step and whole values, with nothing folded or cut.")
@click.option("--time", "as_time", is_flag=True, help="Show where the time and the tokens went.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON: the run's snapshot, the step, or the field.")
@store_option
def show(ref: str, step: str | None, field: str | None, full: bool, as_time: bool, as_json: bool) -> None:
    """Show what a run did, and what went wrong.

    RUN is an id, the start of one, a trace id, a snapshot file, or `last`, which is the default.
    """
    if step is not None and field is not None:
        raise click.UsageError("Give --step or --field, not both.")
    if as_time and (step is not None or field is not None):
        raise click.UsageError("--time is about the whole run. Leave out --step and --field.")

    run = load_run(ref)
    snapshot = run.snapshot  # Read first, so that a broken file is refused with --json too.
    if as_json and step is None and field is None:
        click.echo(run.to_json().rstrip())
        return

    from wavetrail.insight.run_view import RunView

    view = RunView(snapshot)
    if as_json:
        part = view.step_named(step) if step is not None else view.field_named(field or "")
        click.echo(json.dumps(part.to_json()))
        return

    from wavetrail.cli.views.field import print_field
    from wavetrail.cli.views.run import print_run
    from wavetrail.cli.views.step import print_step
    from wavetrail.cli.views.terminal import Terminal
    from wavetrail.cli.views.timing import print_timing

    if step is not None:
        print_step(Terminal(), view.step_named(step), full=full)
    elif field is not None:
        print_field(Terminal(), view.field_named(field), full=full)
    else:
        (print_timing if as_time else print_run)(Terminal(), view, full=full)
