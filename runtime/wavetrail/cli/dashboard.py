"""`wavetrail dashboard`: hand over to the dashboard's own package."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from wavetrail import settings
from wavetrail.cli.options import chosen_store, context_option, no_browser_option, port_option, store_option


@click.command()
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--graph",
    "graphs",
    multiple=True,
    metavar="MODULE:NAME",
    help="A graph, such as app:graph, whose runs the page may answer, resume and fork. May be repeated.",
)
@context_option
@port_option
@no_browser_option
@click.option(
    "--jaeger",
    metavar="URL",
    help="The Jaeger UI to link to and fetch from.  [default: $WAVETRAIL_JAEGER, else http://localhost:16686]",
)
@store_option
def dashboard(
    path: Path | None,
    graphs: tuple[str, ...],
    context: str | None,
    port: int | None,
    no_browser: bool,
    jaeger: str | None,
) -> None:
    """Replay runs in the browser.

    PATH is a store folder or one snapshot file. The page is served on this machine only.
    """
    from wavetrail.cli.graph_loader import load_graphs, load_object

    if context and not graphs:
        raise click.UsageError("--context is for a graph's nodes. Give --graph too.")
    code = {"graphs": load_graphs(graphs), "context": context and load_object(context)}
    serve_dashboard(path, port=port, browser=not no_browser, jaeger=jaeger, **code)


def serve_dashboard(path: Path | None, **options: Any) -> None:
    """Serve `path`, or else the chosen store, and exit when the server does."""
    from wavetrail_dashboard.launch import serve

    if store := chosen_store():
        settings.update(store=store)
    click.get_current_context().exit(serve(path, **options))
