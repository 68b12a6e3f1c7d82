"""`wavetrail export`: one run as a file for someone else."""

from __future__ import annotations

from pathlib import Path

import click

from wavetrail import settings
from wavetrail.cli.options import load_run, run_argument, store_option
from wavetrail.errors import WavetrailError
from wavetrail.insight.text import count, safe
from wavetrail.run import Run
from wavetrail.stores import shown

_SUFFIXES = {".json": "json", ".mmd": "mermaid", ".mermaid": "mermaid", ".svg": "svg", ".html": "html", ".htm": "html"}


@click.command()
@run_argument
@click.option(
    "-f",
    "--format",
    "kind",
    type=click.Choice(list(dict.fromkeys(_SUFFIXES.values())), case_sensitive=False),
    help="What to write.  [default: by the suffix of FILE, else json]",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    default="-",
    help="Where to write it.  [default: standard output]",
)
@click.option("--otlp", is_flag=True, help="Send its spans to $OTEL_EXPORTER_OTLP_ENDPOINT, else to localhost.")
@store_option
def export(ref: str, kind: str | None, output: Path, otlp: bool) -> None:
    """Write a run as JSON, a diagram or an HTML replay, or send its spans.

    The HTML is one file that opens with no server, to attach to a bug report. RUN is as for `show`.
    """

    to_file = output != Path("-")
    if otlp:
        if kind or to_file:
            raise click.UsageError("--otlp writes no file. Leave out --format and --output.")
        _send(load_run(ref))
        return
    kind = kind or (_SUFFIXES.get(output.suffix.lower()) if to_file else "json")
    if kind is None:
        raise click.UsageError(f"The name of FILE gives no format. Use --format, or one of {', '.join(_SUFFIXES)}.")
    content = _rendered(load_run(ref), kind).rstrip() + b"\n"
    if not to_file:
        click.echo(content, nl=False)
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(content)
    except OSError as error:
        raise WavetrailError(f"{output} cannot be written: {error.strerror}. Give -o another path.") from None


def _send(run: Run) -> None:
    from wavetrail.otel.destination import destination
    from wavetrail.otel.exporter.sender import send
    from wavetrail.otel.stored_spans import spans_of

    settings.update(otlp=settings.current().otlp or True)
    if (where := destination()) is None:
        raise WavetrailError("OTEL_SDK_DISABLED is set, so no spans are sent. Unset it.")
    spans = spans_of(run.snapshot)
    if unsent := send(spans, where):
        raise WavetrailError(
            f"{unsent:,} of {count(len(spans), 'span')} did not reach {shown(where.url)}. Try `wavetrail doctor`."
        )
    click.echo(safe(f"Sent {count(len(spans), 'span')} of trace {run.trace_id} to {shown(where.url)}."))


def _rendered(run: Run, kind: str) -> bytes:
    snapshot = run.snapshot  # read first, so that a broken file is refused as JSON too
    match kind:
        case "mermaid":
            from wavetrail.insight.mermaid import run_to_mermaid

            return run_to_mermaid(snapshot).encode()
        case "svg":
            from wavetrail.insight.svg import to_svg

            return to_svg(snapshot).encode()
        case "html":
            from wavetrail.viewer.export import to_html

            return to_html(snapshot).encode()
    return run.to_json()
