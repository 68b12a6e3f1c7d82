"""Keep the calls of a step on a worker, so that they count even if the step's result never reaches the run's owner.

Each call is stored as a blob as it ends. If the worker dies, the step's next activity picks those blobs up. If the
owner gives the step up, it leaves a mark and then reads them. A call that finds the mark, or that ends after its
step's result has gone, amends the stored run. The record ignores a call that it has already.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, Final

from wavetrail import settings
from wavetrail.agents.parts import fields_of
from wavetrail.engine import threads
from wavetrail.errors import RecordError
from wavetrail.record.calls import CallOptions
from wavetrail.record.events import SpanEnded
from wavetrail.record.late_calls import LateCall
from wavetrail.record.masking import Masker
from wavetrail.record.remask import secrets_in_json
from wavetrail.stores.amendments import amend
from wavetrail.temporal.blobs import BlobCache

_AT_A_TIME: Final = 16


class StepCalls:
    """The calls of the step that has this ticket."""

    def __init__(self, blobs: BlobCache, ticket: str, trace_id: str, masker: Masker) -> None:
        self._blobs, self._trace_id, self._masker = blobs, trace_id, masker
        self._prefix, self._mark, self._numbers = f"call-{ticket}-", f"given-up-{ticket}", count()
        self.has_result_gone = False

    def keep(self, event: SpanEnded) -> None:
        """Store a call that has just ended on this worker, without blocking an event loop."""
        job = partial(self._store, f"{self._prefix}{next(self._numbers)}", event, is_late=self.has_result_gone)
        threads.STORE_POOL.start(job) if asyncio._get_running_loop() else job()

    def _store(self, name: str, event: SpanEnded, *, is_late: bool) -> None:
        blobs, options = self._blobs, settings.current()
        with suppress(RecordError):  # The step's result has the call too.
            if not is_late:
                data = json.dumps(event).encode()
                blobs.put({name: b"%b\n%b" % (data, json.dumps(secrets_in_json(self._masker, data)).encode())})
                is_late = blobs.get([blobs.begun, self._mark]).keys() != {blobs.begun}
            if is_late:
                call = LateCall(event, self._trace_id, self._masker, CallOptions.of(options))
                amend(blobs.store, blobs.run_id, call)

    def stored(self) -> list[SpanEnded]:
        """The calls that the step's activities have stored so far. The masker is told of the secrets in them."""
        return [*self._read()]

    def give_up(self) -> list[SpanEnded]:
        """The calls so far, for an owner that will not wait for the step's result. Later ones amend the run."""
        with suppress(RecordError):
            self._blobs.put({self._mark: b"1"})
            return self.stored()
        return []

    def _read(self) -> Iterator[SpanEnded]:
        start = 0
        while found := self._blobs.get([f"{self._prefix}{at}" for at in range(start, start + _AT_A_TIME)]):
            for blob in found.values():
                event, secrets = map(json.loads, blob.split(b"\n"))
                self._masker.seek(secrets, always=True)
                yield SpanEnded(*event)
            start += _AT_A_TIME
        self._numbers = count(start)


def portable(event: SpanEnded) -> SpanEnded:
    """A span as plain JSON. A tool may return any object, which must not keep the step's result from being sent."""
    span = {}
    for name, part in event.span.items():
        with suppress(Exception):
            span[name] = json.loads(json.dumps(part, default=_plain, skipkeys=True))
    return event._replace(span=span)


def _plain(value: Any) -> Any:
    fields = {name: field for name, field in fields_of(value).items() if not str(name).startswith("_")}
    return fields or repr(value)
