"""The `wavetrail` command. It shows what `insight` derives, and computes nothing of its own.

A command imports rich, pydantic, the engine and OpenTelemetry only when it runs, so that none pays for another's.
"""

from __future__ import annotations

import gc
from typing import Any

import click

from wavetrail.cli.dashboard import dashboard
from wavetrail.cli.demo import demo
from wavetrail.cli.diff import diff
from wavetrail.cli.doctor import doctor
from wavetrail.cli.export import export
from wavetrail.cli.import_command import import_trace
from wavetrail.cli.list_command import list_runs
from wavetrail.cli.options import store_option
from wavetrail.cli.prune import prune
from wavetrail.cli.resume import fork, resume
from wavetrail.cli.run import report, run
from wavetrail.cli.show import show
from wavetrail.cli.worker import worker
from wavetrail.errors import WavetrailError
from wavetrail.insight.text import safe

__all__ = ["main"]


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Runs a command, and prints a `WavetrailError` without a traceback, since it gives its own cause and fix."""
        try:
            return super().invoke(ctx)
        except WavetrailError as error:
            raise click.ClickException(safe(str(error), lines=True)) from error


@click.group(
    cls=_Commands,
    commands=[
        demo,
        run,
        list_runs,
        show,
        diff,
        export,
        import_trace,
        resume,
        fork,
        worker,
        dashboard,
        prune,
        doctor,
        report,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="wavetrail", message="wavetrail %(version)s")
@store_option
def main() -> None:
    """Record, read and replay the runs of agent workflows.

    To see it work, run `wavetrail demo`.
    """
    # Modules and snapshots are many objects that all stay alive, and by default Python searches them again and again.
    gc.set_threshold(50_000)
