"""`wavetrail run`: become `python SCRIPT`, with Wavetrail loaded as the interpreter starts.

The process is replaced, not imitated, so `__main__`, tracebacks, signals and the exit status are Python's own.
"""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

import click

from wavetrail import settings
from wavetrail.cli.options import chosen_store, store_option
from wavetrail.stores import absolute, open_store

_STARTUP = Path(__file__).with_name("startup")
_USUAL_STORE = "WAVETRAIL_RUN_USUAL_STORE"  # Where a later command in the same shell looks for runs.


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as for python -m.")
@store_option
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(is_module: bool, script: str, arguments: tuple[str, ...]) -> None:
    """Run a Python program, and record its workflows.

    LangGraph, LlamaIndex Workflows, CrewAI Flows and AutoGen GraphFlow need no edit. All that follows SCRIPT
    goes to the program. When it ends, its runs and their findings are listed on standard error.
    """
    from wavetrail.adapters import launch

    open_store(chosen_store())  # A wrong store or setting is refused now, and not after an hour's unrecorded work.
    settings.current()
    store = absolute(chosen_store())
    file, notes = tempfile.mkstemp(prefix="wavetrail-run-")
    os.close(file)
    variables = os.environ | launch.variables(notes) | {_USUAL_STORE: absolute(None)}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    if chosen_store():
        variables["WAVETRAIL_STORE"] = store  # Absolute, since the program may change its folder.
    os.execve(sys.executable, [sys.executable, *(["-m"] if is_module else []), script, *arguments], variables)


@click.command(hidden=True)
def report() -> None:
    """List the runs of a program that has ended. Its process calls this as it exits."""
    from wavetrail.adapters.launch import take_notes
    from wavetrail.cli.views.launch_report import print_launched
    from wavetrail.cli.views.terminal import Terminal

    if _USUAL_STORE not in os.environ:
        raise click.UsageError("Only `wavetrail run` calls this. To list runs, use `wavetrail list`.")
    print_launched(Terminal(sys.stderr), take_notes(), os.environ[_USUAL_STORE])
