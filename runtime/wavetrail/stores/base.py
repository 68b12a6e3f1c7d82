"""What every store does. A store keeps bytes: it knows a run's id and nothing of workflows."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Protocol

import orjson

from wavetrail.errors import RecordError
from wavetrail.record.journal import SUMMARY_END

if TYPE_CHECKING:
    from wavetrail.record.models import Snapshot, Summary
    from wavetrail.stores.blobs import Blobs

_RUN_ID = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


class Unreadable(NamedTuple):
    """A stored run that cannot be opened. It is listed, so that it neither hides nor is hidden."""

    id: str
    reason: str


class Taken(RecordError):
    """The run exists already, or another process owns it."""


class Journal(Protocol):
    """A run that this process owns. Its methods raise `OSError` when the store cannot be written, and also once
    the run has been taken over, so that an owner which was only stalled can write nothing more.
    """

    def append(self, lines: bytes) -> None:
        """Add whole lines. They outlive the process once this returns."""

    def rewrite(self, lines: bytes) -> None:
        """Put other lines in the place of all that is stored of the run, a snapshot included, at once."""

    def keep_secrets(self, secrets: bytes) -> None:
        """Add to what is kept apart from the record, for the owner alone, so that the run can be resumed."""

    def finish(self, snapshot: bytes, *, resumable: bool = False) -> None:
        """Put the snapshot in the journal's place, all at once, and let go. Unless `resumable`, the secrets go."""

    def abandon(self) -> None:
        """Let go of the run, and leave what is stored."""


class Store(Protocol):
    location: str

    @property
    def blobs(self) -> Blobs | None:
        """None for a store that other processes cannot reach."""

    def begin(self, run_id: str) -> Journal:
        """Own a new run. Raises `Taken` if there is one with that id, and `OSError` if nothing can be written."""

    def take_over(self, run_id: str) -> Journal:
        """Own a run that has ended or crashed. Raises `Taken` if it has a live owner, and `RecordError` if unknown.

        Until the journal is rewritten, `read` gives what it did before, though a crashed run may show as running.
        """

    def secrets(self, run_id: str) -> bytes | None: ...

    def delete(self, run_id: str) -> None:
        """Remove a run, its secrets and its blobs. Raises `Taken` if it has a live owner."""

    def summaries(self) -> list[Summary | Unreadable]:
        """Every run, newest first, with the unreadable ones last."""

    def read(self, run_id: str) -> bytes:
        """A run's snapshot, as far as the run has got. Raises `RecordError` if there is none."""

    def revision(self, run_id: str) -> Hashable:
        """Something that changes whenever `read` would give another result, and None for an unknown run."""


def is_run_id(text: str) -> bool:
    """Whether `text` can name a run. One that can is also safe as a file's name."""
    return _RUN_ID.fullmatch(text) is not None


def stored_snapshot(store: Store, run_id: str) -> Snapshot:
    """Raises `RecordError` if there is none, or if it cannot be read."""
    from wavetrail.record.reader import parse

    return parse(store.read(run_id), f"Run {run_id} in {store.location}")


def summarise(store: Store, run_id: str, first_line: bytes) -> Summary | Unreadable:
    """A run's summary, from the first line of its snapshot if that is laid out as Wavetrail writes it."""
    from wavetrail.record.models import Summary

    try:
        summary = Summary.model_validate(orjson.loads(first_line.removesuffix(SUMMARY_END) + b"}"))
    except ValueError:
        try:
            snapshot = stored_snapshot(store, run_id)
        except RecordError as error:
            return Unreadable(run_id, str(error))
        summary = Summary(**{name: snapshot[name] for name in Summary.model_fields})
    # A file that was copied in or renamed goes by the name that opens it.
    return summary if summary.id == run_id else summary.model_copy(update={"id": run_id})


def listing(store: Store, first_lines: Iterable[tuple[str, bytes]]) -> list[Summary | Unreadable]:
    """The summaries of these runs, less any that has been deleted meanwhile or has yet to write its first line."""
    found = []
    for run_id, first_line in first_lines:
        run = summarise(store, run_id, first_line)
        if isinstance(run, Unreadable):
            if store.revision(run_id) is None:
                continue
            run = summarise(store, run_id, b"")  # Its first line may have come only now.
        found.append(run)
    return newest_first(found)


def newest_first(found: list[Summary | Unreadable]) -> list[Summary | Unreadable]:
    return sorted(found, key=lambda run: 1 if isinstance(run, Unreadable) else -run.start_ns)


def matching(
    listed: Iterable[Summary | Unreadable], *, name: str | None, status: str | None, since: datetime | float | None
) -> list[Summary]:
    """The readable runs with that name and status, begun no earlier than `since`. None asks for nothing."""
    earliest_ns = (since.timestamp() if isinstance(since, datetime) else since or 0) * 1e9
    return [
        run
        for run in listed
        if not isinstance(run, Unreadable)
        and name in (None, run.name)
        and status in (None, run.status)
        and run.start_ns >= earliest_ns
    ]


def without_password(address: str) -> str:
    """An address as it may be shown. Options go too, since a password can be one of them."""
    scheme, _, rest = address.partition("://")
    rest = re.sub(r"[?&](?:ssl_?)?password=.*", "", rest, flags=re.IGNORECASE | re.DOTALL)
    credentials, _, place = rest.rpartition("@")
    user = credentials.partition(":")[0]
    return f"{scheme}://{user}{'@' if user else ''}{place.partition('?')[0]}"


def exists_already(store: Store, run_id: str) -> Taken:
    return Taken(f"There is already a run {run_id!r} in {store.location}. Resume it, or give this one another id.")


def has_owner(store: Store, run_id: str) -> Taken:
    return Taken(
        f"Run {run_id} in {store.location} is running, and only one process at a time can own a run. "
        "Wait for it to end, or stop the process that runs it."
    )


def not_the_owner() -> OSError:
    return OSError("this process no longer owns the run, which was taken over or let go")


def no_such_run(store: Store, name: str) -> RecordError:
    return RecordError(
        f"There is no run {name!r} in {store.location}. `wavetrail list` shows the runs there, and "
        "WAVETRAIL_STORE names another store."
    )
