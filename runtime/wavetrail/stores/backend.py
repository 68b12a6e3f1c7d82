"""What a kind of store has to provide: bytes under a run's id, and one owner at a time for each run.

A backend never looks inside the bytes. `Store` does that, in the same way for every backend.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Literal, NamedTuple, Protocol, TypeAlias

from wavetrail.errors import RecordError

_RUN_ID = re.compile(r"\w[\w.-]{0,127}", re.ASCII)

RunState: TypeAlias = Literal["ended", "running", "crashed"]
"""A run has `ended` once it has a snapshot. Until then it is `running` if its owner lives, and otherwise `crashed`."""


class Stored(NamedTuple):
    """What a backend holds of one run."""

    state: RunState
    data: bytes
    """The snapshot of a run that has ended, or else the lines of its journal."""
    path: str | None = None
    """The file that holds the data, if there is one, to be named in errors."""


class Head(NamedTuple):
    """The few bytes of a run that a listing needs."""

    id: str
    state: RunState
    data: bytes
    """The snapshot's first line, or the last `head` given to the journal. If it is empty, the whole run is read."""


class Taken(RecordError):
    """The run exists already, or another process owns it."""


class BackendJournal(Protocol):
    """Writes one run that this process owns.

    Its methods raise `OSError` when the store cannot be written, and `ConnectionError` if trying later may help. They
    also raise once the run has been taken over, so that an owner which was only stalled can write nothing more.
    """

    def append(self, lines: bytes, head: bytes) -> None:
        """Add whole lines. They outlive the process once this returns."""

    def rewrite(self, lines: bytes, head: bytes) -> None:
        """Atomically replace all that is stored of the run, a snapshot included, with these lines."""

    def keep_secrets(self, secrets: bytes) -> None:
        """Add to the run's secrets, which resuming needs and which are stored apart from the record."""

    def finish(self, snapshot: bytes, *, resumable: bool) -> None:
        """Atomically replace the journal with the snapshot, and release the run. Only a `resumable` keeps secrets."""

    def abandon(self) -> None:
        """Release the run, and leave what is stored. It never raises."""


class Blobs(Protocol):
    """Named bytes that the processes of one run on Temporal hand to each other.

    They hold real values, so they are stored as secrets are, and deleted with their run. Any process may write them,
    even before the run exists. Names are safe as file names. Every method raises `OSError` if the store fails.
    """

    def put(self, run_id: str, blobs: Mapping[str, bytes], *, beside: str | None = None) -> None:
        """Store each blob atomically. With `beside`, nothing is written unless the blob of that name still exists."""

    def get(self, run_id: str, names: Collection[str]) -> dict[str, bytes]:
        """The blobs with these names. Any that does not exist is left out."""

    def drop(self, run_id: str, name: str | None = None) -> None:
        """Remove one of a run's blobs, or all of them."""


class Backend(Protocol):
    """Holds runs. Every method raises `OSError` when the store cannot be used, and may be called from any thread."""

    location: str
    """Names the store in messages, so it has no password."""
    keeps_heads: bool
    """Whether journals store the `head` of each write. Otherwise it is empty, and listing reads unfinished runs."""

    @property
    def blobs(self) -> Blobs | None:
        """None for a store that other processes cannot reach."""

    def begin(self, run_id: str) -> BackendJournal:
        """Own a new run. Raises `Taken` if there is one with that id. The run exists from its first whole line."""

    def take_over(self, run_id: str) -> BackendJournal:
        """Own a run that has ended or crashed. Raises `Taken` if it has a live owner, and `RecordError` if unknown.

        Until the journal is rewritten, `read` gives what it did before, though a crashed run may show as running.
        """

    def delete(self, run_id: str) -> None:
        """Remove a run, its secrets and its blobs. Raises `Taken` if it has a live owner."""

    def read(self, run_id: str) -> Stored | None:
        """What is stored of a run, or None if it is unknown."""

    def secrets(self, run_id: str) -> bytes | None:
        """All that `keep_secrets` was given for a run, joined."""

    def revision(self, run_id: str) -> Hashable:
        """A value that changes whenever `read` would give another result, or None for an unknown run."""

    def heads(self) -> Iterable[Head]:
        """The head of every run, in any order."""


def is_run_id(text: str) -> bool:
    """Whether `text` can name a run. One that can is also safe as a file's name."""
    return _RUN_ID.fullmatch(text) is not None


def first_line(snapshot: bytes) -> bytes:
    """The head of a run that has ended."""
    return snapshot[: snapshot.find(b"\n") + 1]


def without_password(address: str) -> str:
    """An address as it may be shown. Its options are left out too, since a password can be one of them."""
    scheme, _, rest = address.partition("://")
    rest = re.sub(r"[?&](?:ssl_?)?password=.*", "", rest, flags=re.IGNORECASE | re.DOTALL)
    credentials, _, place = rest.rpartition("@")
    user = credentials.partition(":")[0]
    return f"{scheme}://{user}{'@' if user else ''}{place.partition('?')[0]}"


class Located(Protocol):
    """A store or its backend, as the errors below need it."""

    location: str


def exists_already(store: Located, run_id: str) -> Taken:
    return Taken(f"There is already a run {run_id!r} in {store.location}. Resume it, or give this one another id.")


def has_owner(store: Located, run_id: str) -> Taken:
    return Taken(
        f"Run {run_id} in {store.location} is running, and only one process at a time can own a run. "
        "Wait for it to end, or stop the process that runs it."
    )


def not_the_owner() -> OSError:
    return OSError("this process no longer owns the run, which was taken over or let go")


def no_such_run(store: Located, name: str) -> RecordError:
    return RecordError(
        f"There is no run {name!r} in {store.location}. `wavetrail list` shows the runs there, and "
        "WAVETRAIL_STORE names another store."
    )
