"""The options that several commands share."""

from __future__ import annotations

import shlex

import click

_STORE = "wavetrail.store"


def _remember_store(ctx: click.Context, _: click.Parameter, value: str | None) -> None:
    if value is not None:
        ctx.meta[_STORE] = value


store_option = click.option(
    "--store",
    metavar="FOLDER",
    expose_value=False,
    callback=_remember_store,
    help="Where runs are kept.  [default: $WAVETRAIL_STORE, else .wavetrail]",
)
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="The dashboard's port.  [default: 8501, or a free one]"
)
no_browser_option = click.option(
    "--no-browser", is_flag=True, help="Print the dashboard's address, and do not open a browser."
)


def chosen_store() -> str | None:
    """The `--store` given before or after the command's name, if any."""
    store: str | None = click.get_current_context().meta.get(_STORE)
    return store


def command_line(*words: str) -> str:
    """A command to suggest, which looks in the same store as this one."""
    store = chosen_store()
    return shlex.join(["wavetrail", *words, *(["--store", store] if store else [])])
