"""`wavetrail diff`: how one run differs from another."""

from __future__ import annotations

import json

import click

from wavetrail.cli.options import load_run, store_option


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--ignore", multiple=True, metavar="NAME", help="Do not compare this field or key. May be repeated.")
@click.option("--full", is_flag=True, help="Show every step and whole values, with ids and times too.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@click.option("--exit-code", is_flag=True, help="Exit with 3 if the runs differ.")
@store_option
def diff(a: str, b: str, ignore: tuple[str, ...], full: bool, as_json: bool, exit_code: bool) -> None:
    """Align two runs, and show where they first part.

    A and B are each an id, the start of one, a trace id, a snapshot file, or `last`.
    """
    from wavetrail.insight.compare import compare

    found = compare(load_run(a).snapshot, load_run(b).snapshot, ignore=ignore)
    if as_json:
        from wavetrail.insight.compare.report import report

        click.echo(json.dumps(report(found), indent=2))
    else:
        from wavetrail.cli.views.comparison import print_comparison
        from wavetrail.cli.views.terminal import Terminal

        print_comparison(Terminal(), found, full=full)
    if exit_code and not found.same:
        click.get_current_context().exit(3)
