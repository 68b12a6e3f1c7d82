"""The runs that one worker owns. Whichever worker Temporal gives a run's workflow to takes the run over.

The store lets one process at a time own a run. A worker that finds a run owned leaves word in the store, and the
owner, whose workflow has stopped calling, lets go. So a run stays owned, and shows as running, through a long node.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any, Final
from weakref import WeakValueDictionary

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError

from wavetrail.engine import threads
from wavetrail.engine.options import Options
from wavetrail.errors import RecordError, WavetrailError
from wavetrail.run import Run, RunFailed
from wavetrail.stores import Taken
from wavetrail.temporal import run_attempt
from wavetrail.temporal.blobs import BlobCache
from wavetrail.temporal.catalog import Catalog, NotServed
from wavetrail.temporal.codec import Json, pack, pack_error
from wavetrail.temporal.run_attempt import RunAttempt
from wavetrail.temporal.workflow import RunWorkflow, workflow_id

_WANTED: Final = ".wanted"
"""The shelf on which word is left. No run can have this id."""
_LOOK_SECONDS: Final = 0.25
_WAIT_FOR_OWNER: Final = 2.0
_ASK_SERVER_SECONDS: Final = 10.0
_COLLECT_SECONDS: Final = 60.0


class Owner:
    """It is used on one event loop."""

    def __init__(self, catalog: Catalog, client: Client) -> None:
        self._catalog, self._client, self._wanted = catalog, client, catalog.blobs(_WANTED)
        self._attempts: dict[str, RunAttempt] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._background: set[asyncio.Task[None]] = set()

    def _lock(self, run_id: str) -> asyncio.Lock:
        return self._locks.setdefault(run_id, asyncio.Lock())

    async def advance(self, call: Json) -> Json:
        """The workflow's question, and its answer: steps, `ended`, or the `trouble` that this worker has."""
        async with self._lock(run_id := call["job"]["run_id"]):
            try:
                return await self._advance(call)
            except WavetrailError as error:
                self._release(run_id)
                return {"trouble": str(error), "elsewhere": isinstance(error, NotServed)}

    def owns(self, job: Json) -> bool:
        own = self._attempts.get(job["run_id"])
        return own is not None and own.blobs.token == job["token"]

    async def go_on(self, job: Json, ticket: str, result: bytes) -> Json | None:
        """The answer that the workflow would get for a run's only step, which spares it the question.

        With None it has to ask, and the result has yet to be stored.
        """
        async with self._lock(run_id := job["run_id"]):
            if not self.owns(job):
                return None
            try:
                call = {"finished": {ticket: None}, "out": []}
                return await self._attempts[run_id].advance(call, {f"result-{ticket}": result})
            except WavetrailError:
                self._release(run_id)
                return None

    async def _advance(self, call: Json) -> Json:
        job = call["job"]
        own = self._attempts.get(run_id := job["run_id"])
        if own and (own.blobs.token != job["token"] or call["owner"] not in (None, own.name)):
            self._release(run_id)  # Another worker has had the run meanwhile.
            own = None
        if own is None and (own := await self._take(job, is_accepted=call["owner"] is not None)) is None:
            return {"ended": True}
        if call["cancel"]:
            await own.cancel()
        if (reply := await own.advance(call, {})) is not None:
            return reply
        await self._end(own)
        return {"ended": True}

    async def _end(self, own: RunAttempt) -> None:
        del self._attempts[own.blobs.run_id]
        if ending := await threads.awaited(own.ending):
            self._in_background(_drop_uncollected(own.blobs))
        await threads.awaited(_clear, own.blobs, ending)

    async def _take(self, job: Json, *, is_accepted: bool) -> RunAttempt | None:
        """None if there is nothing left to do."""
        served, blobs = self._catalog.graph(job), self._catalog.blobs(run_id := job["run_id"], job["token"])
        found = await threads.awaited(blobs.get, [blobs.request, blobs.begun])
        taken_over = is_accepted or blobs.begun in found
        if taken_over and await threads.awaited(run_attempt.has_ended, blobs.store, run_id):
            if found:  # Otherwise its last owner has tidied up, and may have left an ending.
                blobs.drop()
            return None
        if blobs.request not in found:
            raise blobs.missing()
        try:
            asked = served.unpacker.value(found[blobs.request])
            options = Options(
                **asked["options"], store=self._catalog.store, context=self._catalog.context, run_id=run_id
            )
            begin = partial(run_attempt.begin, served.plan, asked, options, taken_over=taken_over)
            ready = await self._once_free(run_id, begin)
        except RunFailed as failed:
            ready = failed.run
        except WavetrailError as error:
            if taken_over:
                raise
            # It may quote a value, so it does not go through Temporal.
            blobs.put({blobs.ending: pack({"refusal": pack_error(error)}, "the refusal")})
            blobs.drop(blobs.request)
            return None
        if isinstance(ready, Run):  # The request repeats one that has been answered.
            blobs.drop(blobs.request)
            return None
        try:
            ready.recorder.flush()
            blobs.put({blobs.begun: b"1"})
        except RecordError:
            if ready.owned:
                ready.owned.abandon()
            raise
        wake = partial(self._wake, run_id)
        own = self._attempts[run_id] = RunAttempt(served, blobs, asked, options, ready, wake, taken_over=taken_over)
        return own

    async def _once_free(self, run_id: str, begin: partial[Any]) -> Any:
        deadline, has_asked = time.monotonic() + _WAIT_FOR_OWNER, False
        try:
            while True:
                try:
                    return await threads.awaited(Context().run, begin)
                except Taken:
                    if time.monotonic() > deadline:
                        raise
                if not has_asked:
                    self._wanted.put({run_id: b"1"}, alone=(has_asked := True))
                await asyncio.sleep(_LOOK_SECONDS / 5)
        finally:
            if has_asked:
                self._wanted.drop(run_id)

    def _release(self, run_id: str) -> None:
        if own := self._attempts.pop(run_id, None):
            own.leave()

    def _wake(self, run_id: str) -> None:
        self._in_background(self._client.get_workflow_handle(workflow_id(run_id)).signal(RunWorkflow.wake))

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        async def attempt() -> None:
            with suppress(RPCError, RecordError):  # The workflow also calls by itself, and `watch` comes round again.
                await work

        self._background.add(task := asyncio.create_task(attempt(), context=Context()))
        task.add_done_callback(self._background.discard)

    async def watch(self) -> None:
        """Let go of the runs that another worker wants, and end those whose workflow has been terminated."""
        asked_at = time.monotonic()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            now = time.monotonic()
            idle = {run_id: own for run_id, own in self._attempts.items() if now - own.last_called > _LOOK_SECONDS / 5}
            with suppress(RecordError):
                for run_id in await threads.awaited(self._wanted.get, idle) if idle else ():
                    if self._attempts.get(run_id) is idle[run_id] and not self._lock(run_id).locked():
                        self._release(run_id)
            if now - asked_at > _ASK_SERVER_SECONDS:
                for own in (own for own in idle.values() if own.last_called < asked_at):
                    self._in_background(self._end_if_orphaned(own))
                asked_at = now

    async def _end_if_orphaned(self, own: RunAttempt) -> None:
        status = (await self._client.get_workflow_handle(workflow_id(run_id := own.blobs.run_id)).describe()).status
        if status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
            async with self._lock(run_id):
                if self._attempts.get(run_id) is own:
                    await own.cancel()
                    await self._end(own)

    async def close(self) -> None:
        for run_id in [*self._attempts]:
            self._release(run_id)


def _clear(blobs: BlobCache, ending: Json | None) -> None:
    blobs.drop()
    if ending:
        blobs.put({blobs.ending: pack(ending, "the run's ending")}, alone=True)


async def _drop_uncollected(blobs: BlobCache) -> None:
    """An ending holds secrets, and the caller that it is for may have died."""
    await asyncio.sleep(_COLLECT_SECONDS)
    await threads.awaited(blobs.drop, blobs.ending)
