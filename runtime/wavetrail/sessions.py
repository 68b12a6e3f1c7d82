"""`session`: mark the runs that belong to one chat, and say whose they are."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from wavetrail.errors import WavetrailError


@dataclass(eq=False, slots=True)
class Session:
    """What `session` gives."""

    id: str
    user: str | None
    tags: Mapping[str, Any]
    is_named: bool = field(repr=False)
    """False if the id was made up. A workflow's own id for the chat then takes its place in the record."""
    outer: Session | None = field(default=None, repr=False)
    run_ids: list[str] = field(default_factory=list)
    """The runs that have begun inside the block so far, in order."""

    def add_run(self, run_id: str) -> None:
        self.run_ids.append(run_id)
        if self.outer:
            self.outer.add_run(run_id)


current_session: ContextVar[Session | None] = ContextVar("wavetrail_session", default=None)


@contextmanager
def session(
    id: str | int | UUID | None = None, *, user: str | int | UUID | None = None, tags: Mapping[str, Any] | None = None
) -> Iterator[Session]:
    """Mark the runs that begin inside a `with` block as one session, of one user, with these tags.

    What is left out comes from the block around this one. With no id at all, a new one is made.
    """
    for name, value in (("id", id), ("user", user)):
        if value == "" or not isinstance(value, str | int | UUID | None):
            raise WavetrailError(f"A session's {name} is some text, a number or a UUID, not {value!r:.80}.")
    if not isinstance(tags, Mapping | None):
        raise WavetrailError(f"A session's tags are a dict, such as {{'plan': 'pro'}}, not a {type(tags).__name__}.")
    around = current_session.get()
    outer = around or Session(os.urandom(6).hex(), None, {}, is_named=False)
    inner = Session(
        outer.id if id is None else str(id),
        outer.user if user is None else str(user),
        {**outer.tags, **(tags or {})},
        is_named=outer.is_named or id is not None,
        outer=around,
    )
    current_session.set(inner)
    try:
        yield inner
    finally:  # Not by a token, since a generator may be closed in another context than it began in.
        if current_session.get() is inner:
            current_session.set(around)
