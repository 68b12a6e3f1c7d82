"""The options that several commands share."""

from __future__ import annotations

import re
import shlex
from datetime import UTC, datetime, timedelta

import click

from wavetrail.run import Run, load
from wavetrail.stores import shown

# The same as `models.RunStatus`, which would cost every command an import of pydantic.
STATUSES = ("completed", "stopped", "failed", "running", "paused", "cancelled", "crashed", "unknown")

_STORE = "wavetrail.store"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _remember_store(ctx: click.Context, _: click.Parameter, value: str | None) -> None:
    if value is not None:
        ctx.meta[_STORE] = value


store_option = click.option(
    "--store",
    metavar="STORE",
    expose_value=False,
    callback=_remember_store,
    help="A folder, postgresql://… or redis://….  [default: $WAVETRAIL_STORE, else .wavetrail]",
)
run_argument = click.argument("ref", metavar="[RUN]", default="last")
name_option = click.option("--name", metavar="NAME", help="Only runs of the graph with this name.")
context_option = click.option(
    "--context", metavar="MODULE:NAME", help="What nodes get from current().context, such as app:clients."
)
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="The dashboard's port.  [default: 8501, or a free one]"
)
no_browser_option = click.option(
    "--no-browser", is_flag=True, help="Print the dashboard's address, and do not open a browser."
)


def parse_moment(ctx: click.Context, _: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+)([smhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{text!r} is not a time. Give an age such as 30m, 2h or 7d, or a date such as 2026-05-31."
        ) from None


def parse_pairs(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, str]]:
    """Splits each use of an option such as `--tag KEY=VALUE` into its name and its text."""
    parts = [one.partition("=") for one in given]
    for name, equals, text in parts:
        if not (name and equals):
            raise click.BadParameter(f"Write {option.metavar}, not {name + equals + text!r}.")
    return [(name, text) for name, _, text in parts]


def chosen_store() -> str | None:
    """The `--store` given before or after the command's name, if any."""
    store: str | None = click.get_current_context().meta.get(_STORE)
    return store


def load_run(ref: str) -> Run:
    return load(ref, store=chosen_store())


def command_line(*words: str) -> str:
    """A command to suggest, which looks in the same store as this one."""

    store = chosen_store()
    return shlex.join(["wavetrail", *words, *(["--store", shown(store)] if store else [])])
