"""`wavetrail resume` and `wavetrail fork`: go on with a stored run, in this process, and show how it ended."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from wavetrail.cli.options import chosen_store, context_option, load_run, parse_pairs, store_option
from wavetrail.errors import WavetrailError
from wavetrail.insight.text import safe
from wavetrail.run import Run, RunFailed, RunStopped

if TYPE_CHECKING:
    from wavetrail.engine.graph import Graph

_RUN_FAILED = 4


@contextmanager
def _blaming(option: str) -> Iterator[None]:
    try:
        yield
    except WavetrailError as error:
        raise click.BadParameter(str(error), param_hint=f"'{option}'") from None


def _edit(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    from wavetrail.insight.input_parsing import read_all

    with _blaming("--edit"):
        return read_all(parse_pairs(context, option, given))


def _answers(ref: str, entered: list[tuple[str, str]]) -> dict[str, Any]:
    """Parses the `--answer` options. It loads the stored run, since each question says which type its answer has."""
    from wavetrail.insight.input_parsing import read_answers

    if not entered:
        return {}
    run = load_run(ref).snapshot
    with _blaming("--answer"):
        return read_answers(run, entered)


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("ref", metavar="RUN"),
        click.option("--graph", required=True, metavar="MODULE:NAME", help="The run's graph, such as app:graph."),
        click.option(
            "--edit",
            multiple=True,
            metavar="FIELD=VALUE",
            callback=_edit,
            help="Set a field first. VALUE is JSON, or else text. May be repeated.",
        ),
        click.option(
            "--answer",
            "answers",
            multiple=True,
            metavar="ID=VALUE",
            callback=parse_pairs,
            help="Answer a paused run's question, by the id that `wavetrail show` gives. May be repeated.",
        ),
        context_option,
        click.option("--max-waves", type=click.IntRange(1), metavar="N", help="Fail rather than go past this wave."),
        click.option("--timeout", type=float, metavar="SECONDS", help="Fail after this long."),
        click.option("--json", "as_json", is_flag=True, help="Print the run's snapshot."),
        store_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_shared_options
def resume(ref: str, **options: Any) -> None:
    """Go on with a paused, failed, cancelled or crashed run, or one that raised RunStopped.

    Steps that finished do not run again. RUN is an id, the start of one, a trace id, or `last`.
    """
    _run_and_show(lambda graph, given: graph.resume(ref, **given), ref, **options)


@click.command()
@click.option("--step", required=True, type=click.IntRange(0), metavar="N", help="The first step to run again.")
@_shared_options
def fork(ref: str, step: int, **options: Any) -> None:
    """Start a new run from a step of another, which is left as it is.

    RUN is an id, the start of one, a trace id, or `last`.
    """
    _run_and_show(lambda graph, given: graph.fork(ref, step=step, **given), ref, **options)


def _run_and_show(
    start: Callable[[Graph, dict[str, Any]], Run],
    ref: str,
    *,
    graph: str,
    context: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    from wavetrail.cli.graph_loader import load_graph, load_object
    from wavetrail.cli.views.run import print_run
    from wavetrail.cli.views.terminal import Terminal
    from wavetrail.insight.run_view import RunView

    failed = False
    # What the user's code prints must not end up in the JSON.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        loaded = load_graph(graph)  # First, since its module may configure the store.
        options["answers"] = _answers(ref, options["answers"])
        try:
            run = start(loaded, {**options, "context": context and load_object(context), "store": chosen_store()})
        except RunFailed as failure:
            run, failed = failure.run, True
            if isinstance(failure, RunStopped):  # Only its message has the lines to add.
                click.echo(safe(str(failure), lines=True), err=True)
    if as_json:
        click.echo(run.to_json().rstrip())
    else:
        code = ["--graph", graph, *(["--context", context] if context else [])]
        print_run(Terminal(), RunView(run.snapshot), full=False, code=code)
    if failed:
        click.get_current_context().exit(_RUN_FAILED)
