"""`wavetrail list`: the runs in a store, from their summaries alone wherever those can tell."""

from __future__ import annotations

import json
from datetime import datetime
from typing import TYPE_CHECKING, get_args

import click

from wavetrail.cli.options import (
    STATUSES,
    chosen_store,
    command_line,
    name_option,
    parse_moment,
    parse_pairs,
    store_option,
)
from wavetrail.errors import RecordError
from wavetrail.insight.text import count, safe, tag
from wavetrail.stores import Store, Unreadable, matching, open_store, stored_snapshot

if TYPE_CHECKING:
    from wavetrail.record.models import Summary

_SCREENFUL = 20


def _parse_finding(ctx: click.Context, option: click.Parameter, kind: str | None) -> str | None:
    if kind is None:
        return None
    from wavetrail.insight.findings.finding import Kind

    return str(click.Choice(["any", *get_args(Kind)]).convert(kind, option, ctx))


@click.command("list")
@name_option
@click.option("--status", type=click.Choice(STATUSES), metavar="STATUS", help=f"{', '.join(STATUSES)}.")
@click.option("--tag", "tags", metavar="KEY=VALUE", multiple=True, callback=parse_pairs, help="May be repeated.")
@click.option("--session", metavar="ID", help="Only the runs of this session.")
@click.option("--user", metavar="ID", help="Only the runs of this user.")
@click.option("--finding", metavar="KIND", callback=_parse_finding, help="A kind such as idle_loop, or any.")
@click.option("--since", metavar="WHEN", callback=parse_moment, help="An age (30m, 2h, 7d) or an ISO date.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"At most this many.  [default: {_SCREENFUL}, and all with --json]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the runs' summaries as a JSON array.")
@store_option
def list_runs(
    name: str | None,
    status: str | None,
    tags: list[tuple[str, str]],
    session: str | None,
    user: str | None,
    finding: str | None,
    since: datetime | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List the recorded runs, newest first."""

    store = open_store(chosen_store())
    stored = store.summaries()
    chosen = matching(stored, name=name, status=status, since=since)
    found = [run for run in chosen if _has_tags(run, tags) and user in (None, run.user)]
    if session is not None:  # A call's span may name the session, and only the whole run has its spans.
        found = [run if run.session else _with_usage(store, run) for run in found]
        found = [run for run in found if run.session == session]
    found = [run for run in found if finding is None or _has_finding(store, run, finding)]
    shown = [_with_usage(store, run) for run in found[: limit or (None if as_json else _SCREENFUL)]]
    if as_json:
        listed = [run.model_dump() | {"usage": None if run.spent is None else run.usage.to_json()} for run in shown]
        click.echo(json.dumps(listed, indent=2))
    elif found:
        from wavetrail.cli.views.run_list import print_runs
        from wavetrail.cli.views.terminal import Terminal

        print_runs(Terminal(), shown, total=len(found))
    elif stored:
        click.echo(safe(f"No run matches. {store.location} has {count(len(stored), 'run')} in all."))
    else:
        click.echo(safe(f"No runs in {store.location} yet. Run a graph, or try `{command_line('demo')}`."))
    for run in stored:
        if isinstance(run, Unreadable):
            click.echo(safe(f"Skipped: {run.reason}"), err=True)


def _with_usage(store: Store, run: Summary) -> Summary:
    """The summary with its usage and its preview, which for a live, crashed or format 1 run takes reading the run."""
    if run.spent is not None:
        return run
    whole = store.summary(run.id)
    if isinstance(whole, Unreadable):
        click.echo(safe(f"Usage unknown: {whole.reason}"), err=True)
        return run
    return whole


def _has_finding(store: Store, run: Summary, kind: str) -> bool:
    from wavetrail.insight.findings import findings

    try:
        return any(kind in ("any", finding.kind) for finding in findings(stored_snapshot(store, run.id)))
    except RecordError as error:  # A file can be cut short after its summary.
        click.echo(safe(f"Skipped: {error}"), err=True)
        return False


def _has_tags(run: Summary, wanted: list[tuple[str, str]]) -> bool:
    """Tags are matched as the list shows them, because a command line cannot tell 3 from "3"."""
    return not wanted or {tag(*pair) for pair in wanted} <= {tag(key, value) for key, value in run.tags.items()}
