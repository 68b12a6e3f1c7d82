"""`wavetrail prune`: delete old runs."""

from __future__ import annotations

from datetime import datetime

import click

from wavetrail.cli.options import STATUSES, chosen_store, name_option, parse_moment, store_option
from wavetrail.insight.text import count, safe

_STATUSES = [status for status in STATUSES if status != "running"]


@click.command()
@click.option(
    "--older-than",
    "before",
    required=True,
    metavar="WHEN",
    callback=parse_moment,
    help="An age (12h, 30d) or an ISO date. 0s is every run.",
)
@name_option
@click.option("--status", type=click.Choice(_STATUSES), metavar="STATUS", help=f"{', '.join(_STATUSES)}.")
@click.option("--dry-run", is_flag=True, help="List what would be deleted, and delete nothing.")
@store_option
def prune(before: datetime, name: str | None, status: str | None, dry_run: bool) -> None:
    """Delete old runs.

    Runs that are running or wait to be resumed are spared, and so are the parents of forks that can still be resumed.
    """
    from wavetrail.stores import open_store, retention

    store = open_store(chosen_store())
    deleted, spared = retention.prune(
        store,
        before.timestamp(),
        chosen=lambda run: name in (None, run.name) and status in (None, run.status),
        dry_run=dry_run,
    )
    if dry_run:
        for run in deleted:
            click.echo(safe(f"{run.id}  {run.status:<9}  {run.name}"))
    click.echo(safe(f"{'Would delete' if dry_run else 'Deleted'} {count(len(deleted), 'run')} from {store.location}."))
    if spared:
        click.echo(f"Spared {count(len(spared), 'run')}: running, paused, or needed by a fork that can be resumed.")
