"""`wavetrail show`: one run, or one part of it, as text or as JSON."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

import click

from wavetrail.cli.options import command_line, load_run, run_argument, store_option

if TYPE_CHECKING:
    from wavetrail.insight.run_view import RunView


@click.command()
@run_argument
@click.option("--step", metavar="N", help="Show one step in depth. 4.1 is step 1 inside the subgraph of step 4.")
@click.option("--field", metavar="NAME", help="Show who wrote, read and overwrote one field of the state.")
@click.option("--conversation", is_flag=True, help="Show every message whole, with its step and its call.")
@click.option("--call", type=int, metavar="N", help="Show one model call or tool call whole. The first is 0.")
@click.option(
    "--brief", is_flag=True, help="Show the findings, the path and the turns around the fault, in under 8 KB."
)
@click.option("--time", "as_time", is_flag=True, help="Show where the time and the tokens went.")
@click.option("--full", is_flag=True, help="Show every step and whole values, with nothing folded or cut.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON: the run's snapshot, or the part that you chose.")
@store_option
def show(
    ref: str,
    step: str | None,
    field: str | None,
    conversation: bool,
    call: int | None,
    brief: bool,
    as_time: bool,
    full: bool,
    as_json: bool,
) -> None:
    """Show what a run did, and what went wrong.

    RUN is an id, the start of one, a trace id, a snapshot file, or `last`, which is the default.
    """
    values = {"--step": step, "--field": field, "--call": call}
    flags = {"--conversation": conversation, "--brief": brief, "--time": as_time}
    chosen = [*(option for option in values if values[option] is not None), *filter(flags.get, flags)]
    if len(chosen) > 1:
        raise click.UsageError(f"Give {chosen[0]} or {chosen[1]}, not both. Each shows the run in another way.")
    if brief and full:
        raise click.UsageError("Give --brief or --full, not both. A brief is always cut to under 8 KB.")

    run = load_run(ref)
    snapshot = run.snapshot  # Read first, so that a broken file is refused with --json too.
    if as_json and chosen in ([], ["--time"]):
        click.echo(run.to_json().rstrip())
        return

    from wavetrail.insight.run_view import RunView

    view = RunView(snapshot)
    command = command_line("show", ref if ref != "last" and os.path.isfile(os.path.expanduser(ref)) else run.id)
    if brief:
        _show_brief(view, command, as_json=as_json)
    elif as_json:
        click.echo(json.dumps(_part_as_json(view, step, field, call)))
    elif conversation:
        _show_conversation(view, command)
    else:
        _show_as_text(view, step, field, call, as_time=as_time, full=full)


def _show_brief(view: RunView, command: str, *, as_json: bool) -> None:
    from wavetrail.insight.brief import brief

    written = brief(view, command)
    click.echo((written.json if as_json else written.text).encode())  # As bytes, since the limit is in UTF-8.


def _part_as_json(view: RunView, step: str | None, field: str | None, call: int | None) -> Any:
    """The step, the field or the call that is named, or else the conversation."""
    from wavetrail.insight.call_details import call_numbered

    if step is not None:
        found = view.step_named(step)
        return found.to_json() | {"calls": [each.number for each in view.costs.calls_within(found.visit)]}
    if field is not None:
        return view.field_named(field).to_json()
    if call is not None:
        return call_numbered(view, call).to_json()
    return [turn.to_json() for turn in view.turns]


def _show_conversation(view: RunView, command: str) -> None:
    from wavetrail.cli.views.conversation import print_conversation
    from wavetrail.cli.views.terminal import Terminal

    print_conversation(Terminal(), view, command)


def _show_as_text(
    view: RunView, step: str | None, field: str | None, call: int | None, *, as_time: bool, full: bool
) -> None:
    from wavetrail.cli.views.call import print_call
    from wavetrail.cli.views.field import print_field
    from wavetrail.cli.views.run import print_run
    from wavetrail.cli.views.step import print_step
    from wavetrail.cli.views.terminal import Terminal
    from wavetrail.cli.views.timing import print_timing
    from wavetrail.insight.call_details import call_numbered

    if step is not None:
        found = view.step_named(step)
        print_step(Terminal(), found, view.costs.calls_within(found.visit), full=full)
    elif field is not None:
        print_field(Terminal(), view.field_named(field), full=full)
    elif call is not None:
        print_call(Terminal(), call_numbered(view, call))
    else:
        (print_timing if as_time else print_run)(Terminal(), view, full=full)
