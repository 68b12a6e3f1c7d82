"""`wavetrail show`: one run, or one of its steps or fields, as a story or as JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from wavetrail.cli.options import chosen_store, run_argument, store_option

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot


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

    from wavetrail import load

    run = load(ref, store=chosen_store())
    snapshot = run.snapshot  # read first, so that a broken file is refused with --json too
    if step is not None:
        _show_step(snapshot, step, full=full, as_json=as_json)
    elif field is not None:
        _show_field(snapshot, field, full=full, as_json=as_json)
    elif as_json:
        click.echo(run.to_json().rstrip())
    else:
        from wavetrail.cli.views.run import print_run
        from wavetrail.cli.views.terminal import Terminal
        from wavetrail.cli.views.timing import print_timing

        (print_timing if as_time else print_run)(Terminal(), snapshot, full=full)


def _show_step(snapshot: Snapshot, name: str, *, full: bool, as_json: bool) -> None:
    from wavetrail.cli.views.step import print_step
    from wavetrail.cli.views.terminal import Terminal
    from wavetrail.insight.step_details import account

    step = account(snapshot, name)
    if as_json:
        _echo_json(step.to_json())
    else:
        print_step(Terminal(), step, full=full)


def _show_field(snapshot: Snapshot, name: str, *, full: bool, as_json: bool) -> None:
    from wavetrail.cli.views.field import print_field
    from wavetrail.cli.views.terminal import Terminal
    from wavetrail.insight.fields import history

    writes = history(snapshot, name)
    if as_json:
        _echo_json({"field": name, "writes": [write.to_json() for write in writes]})
    else:
        print_field(Terminal(), name, writes, full=full)


def _echo_json(document: dict[str, Any]) -> None:
    import json

    click.echo(json.dumps(document))
