"""`wavetrail worker`: run the steps of graphs that other processes hand to Temporal."""

from __future__ import annotations

import asyncio
import signal

import click

from wavetrail.cli.options import chosen_store, context_option, store_option
from wavetrail.insight.text import listed, safe
from wavetrail.stores import shown


@click.command()
@click.argument("graphs", nargs=-1, required=True, metavar="MODULE:NAME...")
@click.option("--temporal", "address", metavar="ADDRESS", help="[default: $TEMPORAL_ADDRESS, else localhost:7233]")
@click.option("--task-queue", default="wavetrail", show_default=True, metavar="NAME", help="The queue to work on.")
@click.option("--namespace", metavar="NAME", help="[default: $TEMPORAL_NAMESPACE, else default]")
@click.option(
    "--concurrency", type=click.IntRange(1), default=100, metavar="N", help="The most steps at once.  [default: 100]"
)
@click.option(
    "--grace",
    type=click.FloatRange(0, 86400),
    default=20,
    metavar="SECONDS",
    help="How long running steps get to finish after SIGTERM or Ctrl-C.  [default: 20]",
)
@context_option
@store_option
def worker(
    graphs: tuple[str, ...],
    address: str | None,
    task_queue: str,
    namespace: str | None,
    concurrency: int,
    grace: float,
    context: str | None,
) -> None:
    """Work on the runs that are given executor=Temporal(…).

    Start any number, on any machines, with the same graphs and the same store as the runs.
    """

    from wavetrail.cli.graph_loader import load_graphs, load_object
    from wavetrail.temporal import Temporal
    from wavetrail.temporal.catalog import Catalog
    from wavetrail.temporal.worker import serve

    catalog = Catalog(load_graphs(graphs).values(), chosen_store(), context and load_object(context))
    temporal = Temporal(address, task_queue=task_queue, namespace=namespace)

    def ready() -> None:
        where = f"task queue {task_queue!r} at {temporal.address}, with the store {shown(catalog.store)}"
        click.echo(safe(f"Working on {listed([*catalog.graphs])}, from {where}."), err=True)

    async def work() -> None:
        stop, loop, signals = asyncio.Event(), asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM)

        def stopping() -> None:
            stop.set()
            for number in signals:  # A second one ends the process at once, which loses nothing either.
                signal.signal(number, signal.SIG_DFL)

        for number in signals:
            loop.add_signal_handler(number, stopping)
        await serve(temporal, catalog, stop, steps=concurrency, grace=grace, ready=ready)

    asyncio.run(work())
