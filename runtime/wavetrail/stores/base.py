"""What every store does. A store keeps bytes: it knows a run's id and nothing of workflows."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple, Protocol

import orjson

from wavetrail.errors import RecordError
from wavetrail.record.journal import SUMMARY_END

if TYPE_CHECKING:
    from wavetrail.record.models import Summary

_RUN_ID = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


class Unreadable(NamedTuple):
    """A stored run that cannot be opened. It is listed, so that it neither hides nor is hidden."""

    id: str
    reason: str


class Journal(Protocol):
    """A run that is being written. Its methods raise `OSError` when the store cannot be written."""

    def append(self, lines: bytes) -> None:
        """Add whole lines. They outlive the process once this returns."""

    def rewrite(self, lines: bytes) -> None:
        """Put other lines in the place of all so far, at once."""

    def finish(self, snapshot: bytes) -> None:
        """Put the snapshot in the journal's place, all at once."""

    def abandon(self) -> None:
        """Let go of the run, and leave what was written."""


class Store(Protocol):
    location: str

    def begin(self, run_id: str) -> Journal: ...

    def summaries(self) -> list[Summary | Unreadable]:
        """Every run, newest first, with the unreadable ones last."""

    def read(self, run_id: str) -> bytes:
        """A run's snapshot, as far as the run has got. Raises `RecordError` if there is none."""

    def revision(self, run_id: str) -> Hashable:
        """Something that changes whenever `read` would give another result, and None for an unknown run."""


def is_run_id(text: str) -> bool:
    """Whether `text` can name a run. One that can is also safe as a file's name."""
    return _RUN_ID.fullmatch(text) is not None


def summarise(store: Store, run_id: str, first_line: bytes) -> Summary | Unreadable:
    """A run's summary, from the first line of its snapshot if that is laid out as Wavetrail writes it."""
    from wavetrail.record.models import Summary
    from wavetrail.record.reading import parse

    try:
        summary = Summary.model_validate(orjson.loads(first_line.removesuffix(SUMMARY_END) + b"}"))
    except ValueError:
        try:
            snapshot = parse(store.read(run_id), f"Run {run_id} in {store.location}")
        except RecordError as error:
            return Unreadable(run_id, str(error))
        summary = Summary(**{name: snapshot[name] for name in Summary.model_fields})
    # A file that was copied in or renamed goes by the name that opens it.
    return summary if summary.id == run_id else summary.model_copy(update={"id": run_id})


def newest_first(found: list[Summary | Unreadable]) -> list[Summary | Unreadable]:
    return sorted(found, key=lambda run: 1 if isinstance(run, Unreadable) else -run.start_ns)


def no_such_run(store: Store, name: str) -> RecordError:
    return RecordError(
        f"There is no run {name!r} in {store.location}. `wavetrail list` shows the runs there, and "
        "WAVETRAIL_STORE names another store."
    )
