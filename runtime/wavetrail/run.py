"""`Run`, which is how programs see a run, and the ways to get a stored one.

All that a `Run` shows comes from its snapshot, which is parsed only when it is needed. The exception is the
`state` of a run that has just been returned: that has the real values, secrets and live objects included.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, get_args
from uuid import UUID

from wavetrail import display
from wavetrail.errors import RecordError, WavetrailError
from wavetrail.record.decoder import decode_state
from wavetrail.record.journal import FORMAT
from wavetrail.record.states import States
from wavetrail.stores import find, matching, open_store

if TYPE_CHECKING:
    from wavetrail.agents.messages import Message
    from wavetrail.agents.usage import Usage
    from wavetrail.insight.calls import Call
    from wavetrail.insight.findings import Finding
    from wavetrail.insight.run_view import RunView
    from wavetrail.record.models import Error, Loop, Question, RunStatus, Snapshot, Step, Summary


class Run:
    # A stream ends with its run, which can be told from an event like any other.
    kind: Final = "run"
    node: Final = None
    wave: Final = None

    def __init__(
        self,
        summary: Mapping[str, Any],
        data: bytes | Callable[[], bytes],
        state: dict[str, Any] | None = None,
    ) -> None:
        self._summary, self._data, self._state = summary, data, state
        self.id: str = summary["id"]
        self.trace_id: str = summary["trace_id"]
        self.name: str = summary["name"]
        self.status: RunStatus = summary["status"]

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.name!r}: {self.status}, {self._summary['step_count']} steps>"

    def _repr_html_(self) -> str:
        """The run's replay, which a notebook shows in the place of its `repr`."""
        return display.notebook_html(self)

    def __getitem__(self, field: str) -> Any:
        """A field of the result. Unlike `run.state[field]`, it raises unless the run completed."""
        if self.status != "completed":
            why = " ".join([self.error.message] if self.error else [f.message for f in self.findings[:1]])
            raise WavetrailError(
                f"Run {self.id} is {self.status}, not completed, so it has no result. {why}".rstrip()
                + f" For the value as it was left, read run.state[{field!r}]."
            )
        return self.state[field]

    def __contains__(self, field: object) -> bool:
        return field in self.state

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self._summary, self.to_json(), self._state)

    @property
    def data(self) -> Run:
        return self

    @property
    def state(self) -> dict[str, Any]:
        if self._state is None:
            self._state = decode_state(self.snapshot.state)
        return self._state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._state = state

    @property
    def tags(self) -> dict[str, Any]:
        return decode_state(self._summary["tags"])

    @property
    def path(self) -> list[tuple[int, str]]:
        """Each step's wave and node."""
        return [(step.wave, step.node) for step in self.steps if not step.ahead]

    @property
    def steps(self) -> list[Step]:
        return self.snapshot.steps

    @property
    def loops(self) -> list[Loop]:
        return self.snapshot.loops

    @property
    def questions(self) -> list[Question]:
        return self.snapshot.questions

    @property
    def error(self) -> Error | None:
        return self.snapshot.error

    @property
    def session(self) -> str | None:
        return self._summary.get("session") or (self.summary.session if self.status in ("running", "crashed") else None)

    @property
    def user(self) -> str | None:
        return self._summary.get("user")

    @property
    def calls(self) -> list[Call]:
        """Every model call, tool call and retrieval, at any depth, in order of start."""
        return self._view.calls

    @cached_property
    def conversation(self) -> list[Message]:
        """The run's messages as a person would read them, each once."""
        return [utterance.message for utterance in self._view.conversation]

    @cached_property
    def usage(self) -> Usage:
        """The tokens of all the run's model calls, and what they cost."""
        return self.summary.usage

    @cached_property
    def _view(self) -> RunView:
        from wavetrail.insight.run_view import RunView

        return RunView(self.snapshot)

    @cached_property
    def findings(self) -> list[Finding]:
        """What went wrong. A healthy run has none."""
        from wavetrail.insight.findings import findings

        return findings(self.snapshot)

    @cached_property
    def summary(self) -> Summary:
        from wavetrail.record.models import Summary

        known = self._summary
        if known.get("spent") is None:  # It has not ended, or is in format 1, so only its steps can tell its usage.
            known = {**known, **{part: self.snapshot[part] for part in ("spent", "preview", "session")}}
        return Summary.model_validate({"format": FORMAT, **known})

    @cached_property
    def snapshot(self) -> Snapshot:
        from wavetrail.record.reader import parse

        return parse(self.to_json(), f"Run {self.id}")

    def state_at(self, step: int) -> dict[str, Any]:
        """The recorded state after a step. Steps count from 0, and -1 is the last."""
        steps = self.steps
        if not -len(steps) <= step < len(steps):
            raise IndexError(f"Run {self.id} has {len(steps)} steps, counted from 0, so there is no step {step}.")
        return decode_state(self._states.before(step % len(steps) + 1))

    @cached_property
    def _states(self) -> States:
        return States(self.snapshot.input, self.steps)

    def to_json(self) -> bytes:
        """The snapshot, in UTF-8."""
        if not isinstance(self._data, bytes):
            self._data = self._data()
        return self._data

    def save(self, path: str | Path) -> Path:
        """Write the snapshot to a file, which `load` and the dashboard can open."""
        path = Path(path).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.to_json())
        return path


class RunFailed(WavetrailError, RuntimeError):
    """A run did not complete. `run` is its record, and a node's own exception is `__cause__`."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.run)


class RunStopped(RunFailed):
    """The default detector stopped a loop that has no `set_loop`. `run` is `stopped`, and can be resumed."""


def from_json(data: bytes, source: str) -> Run:
    """The run whose snapshot is `data`. `source` names it in errors."""
    from wavetrail.record.models import Summary
    from wavetrail.record.reader import as_utf8, parse

    snapshot = parse(data, source)
    run = Run({name: snapshot[name] for name in Summary.model_fields}, as_utf8(data))
    run.snapshot = snapshot
    return run


def load(run: str | Path, *, store: str | Path | None = None) -> Run:
    """A stored run, named by its id, its trace id, the start of either, a file, or `last`."""
    from wavetrail.record.reader import read_file

    if isinstance(run, Path) or os.sep in run or run.endswith(".json") or (run != "last" and os.path.isfile(run)):
        return from_json(read_file(Path(run)), str(run))
    opened = open_store(store)
    run_id = find(opened, run)
    return from_json(opened.read(run_id), f"Run {run_id} in {opened.location}")


def runs(
    *,
    name: str | None = None,
    status: str | None = None,
    tags: Mapping[str, Any] | None = None,
    session: str | int | UUID | None = None,
    user: str | int | UUID | None = None,
    since: datetime | timedelta | float | None = None,
    limit: int | None = None,
    store: str | Path | None = None,
) -> list[Run]:
    """The stored runs that match, newest first. Each is read only when more than its summary is asked for.

    `since` is a moment, as a `datetime` or seconds since the epoch, or a `timedelta` back from now.
    """
    from wavetrail.record.models import RunStatus

    if status not in (None, *get_args(RunStatus)):
        raise WavetrailError(f"No run can have the status {status!r}. Use one of: {', '.join(get_args(RunStatus))}.")
    if limit is not None and limit < 0:
        raise WavetrailError(f"limit must be 0 or more, or None for every run, not {limit!r}.")
    if isinstance(since, timedelta):
        since = datetime.now(UTC) - since
    opened = open_store(store)
    found = (
        Run(vars(summary), partial(opened.read, summary.id))
        for summary in matching(opened.summaries(), name=name, status=status, since=since)
        if (user is None or summary.user == str(user))
        and (not tags or tags.items() <= decode_state(summary.tags).items())
    )
    return [*islice((run for run in found if session is None or _is_in(run, str(session))), limit)]


def _is_in(run: Run, session: str) -> bool:
    try:
        return run.session == session
    except RecordError:  # It has not ended, so its spans had to be read, and its journal is damaged.
        return False
