"""`wavetrail import`: rebuild runs from a trace, and put them in the store."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wavetrail.cli.options import chosen_store, command_line, store_option
from wavetrail.errors import RecordError
from wavetrail.insight.text import count
from wavetrail.record.sizes import MAX_BYTES
from wavetrail.stores import Store, open_store, stored_snapshot

if TYPE_CHECKING:
    from wavetrail.otel.importer import Imported


@click.command("import")
@click.argument("source")
@click.option("--jaeger", metavar="URL", help="Jaeger's UI.  [default: $WAVETRAIL_JAEGER, else http://localhost:16686]")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array of the runs' summaries and gaps.")
@store_option
def import_trace(source: str, jaeger: str | None, as_json: bool) -> None:
    """Rebuild the runs in a trace, to show and replay.

    SOURCE is a trace id, a link to a trace in Jaeger, Jaeger's downloaded JSON, or OTLP JSON.
    """

    from wavetrail.cli.views.run import print_gaps
    from wavetrail.cli.views.terminal import Terminal, status, styled
    from wavetrail.otel.importer import runs_in
    from wavetrail.record.models import Summary

    store, found = open_store(chosen_store()), runs_in(*_read(source, jaeger))
    kept = [(run.snapshot, _keep(store, run)) for run in found]
    if as_json:
        parts = {*Summary.model_fields, "gaps"}
        click.echo(json.dumps([run.model_dump(include=parts) | {"stored": stored} for run, stored in kept]))
        return
    terminal = Terminal()
    for run, stored in kept:
        terminal.whole(
            styled(run.id, "bold"), f"  {run.name}  ", status(run.status), f"  {count(run.step_count, 'step')}"
        )
        if stored:
            print_gaps(terminal, run)
        else:
            terminal.paragraph("  ", "Not stored: the store has a run of its own with this id. Give another --store.")
    terminal.whole(styled("To read it: ", "dim"), styled(command_line("show", kept[0][0].id), "cyan"))


def _read(source: str, given: str | None) -> tuple[bytes, str]:
    from wavetrail.otel.importer import jaeger
    from wavetrail.record.reader import read_file

    if not os.path.exists(source) and (named := jaeger.named_trace(source)):
        trace_id, linked = named
        return jaeger.fetch(jaeger.address(given or linked), trace_id, MAX_BYTES), f"Trace {trace_id}"
    if not os.path.exists(os.path.expanduser(source)):
        raise RecordError(
            f"{source.rpartition('@')[2]} is neither a file, a trace id, nor a link to a trace in Jaeger."
        )
    return read_file(Path(source)), source


def _keep(store: Store, run: Imported) -> bool:
    """Stores an imported run, and returns whether it did.

    It replaces an earlier import, since more spans may have arrived, but never a run's own record.
    """

    run_id = run.snapshot.id
    is_new = store.revision(run_id) is None
    if not is_new and not stored_snapshot(store, run_id).imported:
        return False
    try:
        (store.begin if is_new else store.take_over)(run_id).finish(run.json)
    except OSError as error:
        raise RecordError(f"The store {store.location} cannot be written: {error.strerror or error}.") from None
    return True
