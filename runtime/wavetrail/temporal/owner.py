"""The runs that one worker owns. Whichever worker Temporal gives a run's workflow to takes the run over.

The store lets one process at a time own a run, and an owner keeps it between the workflow's calls, so that the run
shows as running through a long node. A worker that finds a run owned by another writes a "wanted" blob. The old owner,
which the workflow no longer calls, sees that blob and releases the run.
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
from wavetrail.engine.execution import ReadyRun
from wavetrail.engine.options import Options
from wavetrail.errors import RecordError, WavetrailError
from wavetrail.record.events import Json
from wavetrail.run import Run, RunFailed
from wavetrail.stores import Taken
from wavetrail.temporal import run_attempt
from wavetrail.temporal.blobs import BlobCache
from wavetrail.temporal.catalog import Catalog, NotServed
from wavetrail.temporal.codec import pack, pack_error
from wavetrail.temporal.run_attempt import RunAttempt
from wavetrail.temporal.workflow import RunWorkflow, workflow_id

_WANTED: Final = ".wanted"
"""The run id under which the "wanted" blobs are stored, each named for its run. No real run can have this id."""
_LOOK_SECONDS: Final = 0.25
_WAIT_FOR_OWNER: Final = 2.0
_ASK_SERVER_SECONDS: Final = 10.0
_COLLECT_SECONDS: Final = 60.0


class Owner:
    """Holds a `RunAttempt` for each run that this worker owns. It must be used on one event loop.

    Async nodes share that loop, so every use of the store is awaited on a thread.
    """

    def __init__(self, catalog: Catalog, client: Client) -> None:
        self._catalog, self._client, self._wanted = catalog, client, catalog.blobs(_WANTED)
        self._attempts: dict[str, RunAttempt] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._background: set[asyncio.Task[None]] = set()

    def _lock(self, run_id: str) -> asyncio.Lock:
        return self._locks.setdefault(run_id, asyncio.Lock())

    async def advance(self, call: Json) -> Json:
        """Answer a workflow's call for its next steps, taking the run over first if need be.

        The reply has the steps to `start` and to `cancel`, or `ended`, or the `trouble` that keeps this worker from
        going on. With `trouble`, `elsewhere` says whether another worker might do better.
        """
        async with self._lock(run_id := call["job"]["run_id"]):
            try:
                return await self._advance(call)
            except WavetrailError as error:
                await self._release(run_id)
                return {"trouble": str(error), "elsewhere": isinstance(error, NotServed)}

    def owns(self, job: Json) -> bool:
        attempt = self._attempts.get(job["run_id"])
        return attempt is not None and attempt.blobs.token == job["token"]

    async def advance_with_result(self, job: Json, ticket: str, result: bytes) -> Json | None:
        """Take the result of a run's only running step straight from its activity, and return the next reply.

        The activity carries that reply to the workflow, which saves a call to `advance`. None means that there is no
        reply, so the activity has to store the result and the workflow has to call.
        """
        async with self._lock(run_id := job["run_id"]):
            if not self.owns(job):
                return None
            try:
                call = {"finished": {ticket: None}, "out": []}
                return await self._attempts[run_id].advance(call, {f"result-{ticket}": result})
            except WavetrailError:
                await self._release(run_id)
                return None

    async def _advance(self, call: Json) -> Json:
        job = call["job"]
        attempt = self._attempts.get(run_id := job["run_id"])
        if attempt and (attempt.blobs.token != job["token"] or call["owner"] not in (None, attempt.name)):
            await self._release(run_id)  # Another worker has had the run meanwhile.
            attempt = None
        if attempt is None and (attempt := await self._take(job, is_accepted=call["owner"] is not None)) is None:
            return {"ended": True}
        if call["cancel"]:
            await attempt.cancel()
        if (reply := await attempt.advance(call, {})) is not None:
            return reply
        await self._end(attempt)
        return {"ended": True}

    async def _end(self, attempt: RunAttempt) -> None:
        """Remove an ended run's blobs, and store its ending if a caller waits for it."""
        del self._attempts[attempt.blobs.run_id]
        if ending := await threads.awaited(attempt.ending):
            self._in_background(_drop_uncollected(attempt.blobs))
        await threads.awaited(_clear, attempt.blobs, ending)

    async def _take(self, job: Json, *, is_accepted: bool) -> RunAttempt | None:
        """Begin a job's run, or take it over from its record. None if it has ended, or the request is refused."""
        served, blobs = self._catalog.graph(job), self._catalog.blobs(run_id := job["run_id"], job["token"])
        found = await threads.awaited(blobs.get, [blobs.request, blobs.begun])
        taken_over = is_accepted or blobs.begun in found
        if taken_over and await threads.awaited(run_attempt.has_ended, blobs.store, run_id):
            if found:  # Otherwise the last owner has cleaned up, and its ending may await the caller.
                await threads.awaited(blobs.drop)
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
            await threads.awaited(_refuse, blobs, error)
            return None
        if isinstance(ready, Run):  # The request repeats one that has been answered.
            await threads.awaited(blobs.drop, blobs.request)
            return None
        await threads.awaited(_accept, blobs, ready)
        wake = partial(self._wake, run_id)
        attempt = self._attempts[run_id] = RunAttempt(served, blobs, asked, options, ready, wake, taken_over=taken_over)
        return attempt

    async def _once_free(self, run_id: str, begin: partial[Any]) -> Any:
        """Call `begin`. While another worker owns the run, ask that worker to release it, and try again."""
        deadline, has_asked = time.monotonic() + _WAIT_FOR_OWNER, False
        try:
            while True:
                try:
                    return await threads.awaited(Context().run, begin)
                except Taken:
                    if time.monotonic() > deadline:
                        raise
                if not has_asked:
                    has_asked = True
                    await threads.awaited(partial(self._wanted.put, {run_id: b"1"}, alone=True))
                await asyncio.sleep(_LOOK_SECONDS / 5)
        finally:
            if has_asked:
                await threads.awaited(self._wanted.drop, run_id)

    async def _release(self, run_id: str) -> None:
        if attempt := self._attempts.pop(run_id, None):
            await attempt.leave()

    async def _release_between_calls(self, run_id: str) -> None:
        async with self._lock(run_id):
            await self._release(run_id)

    def _wake(self, run_id: str) -> None:
        self._in_background(self._client.get_workflow_handle(workflow_id(run_id)).signal(RunWorkflow.wake))

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        async def guarded() -> None:
            with suppress(RPCError, RecordError):  # Safe to lose: the workflow and `watch` both try again.
                await work

        self._background.add(task := asyncio.create_task(guarded(), context=Context()))
        task.add_done_callback(self._background.discard)

    async def watch(self) -> None:
        """Keep releasing the runs that another worker wants, and ending those whose workflow was terminated."""
        asked_at = time.monotonic()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            now = time.monotonic()
            idle = {
                run_id: attempt
                for run_id, attempt in self._attempts.items()
                if now - attempt.last_called > _LOOK_SECONDS / 5
            }
            with suppress(RecordError):
                for run_id in await threads.awaited(self._wanted.get, idle) if idle else ():
                    if self._attempts.get(run_id) is idle[run_id] and not self._lock(run_id).locked():
                        await self._release_between_calls(run_id)
            if now - asked_at > _ASK_SERVER_SECONDS:
                for attempt in (attempt for attempt in idle.values() if attempt.last_called < asked_at):
                    self._in_background(self._end_if_orphaned(attempt))
                asked_at = now

    async def _end_if_orphaned(self, attempt: RunAttempt) -> None:
        status = (await self._client.get_workflow_handle(workflow_id(run_id := attempt.blobs.run_id)).describe()).status
        if status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
            async with self._lock(run_id):
                if self._attempts.get(run_id) is attempt:
                    await attempt.cancel()
                    await self._end(attempt)

    async def close(self) -> None:
        await asyncio.gather(*map(self._release_between_calls, self._attempts))


def _accept(blobs: BlobCache, ready: ReadyRun) -> None:
    """Store the start of a run, and the mark that its request has been begun. If that fails, release the run."""
    try:
        ready.recorder.flush()
        blobs.put({blobs.begun: b"1"})
    except RecordError:
        if ready.owned:
            ready.owned.abandon()
        raise


def _refuse(blobs: BlobCache, error: WavetrailError) -> None:
    """Leave the caller an error. It may quote a value, so it goes through the store and not Temporal's history."""
    blobs.put({blobs.ending: pack({"refusal": pack_error(error)}, "the refusal")})
    blobs.drop(blobs.request)


def _clear(blobs: BlobCache, ending: Json | None) -> None:
    blobs.drop()
    if ending:
        blobs.put({blobs.ending: pack(ending, "the run's ending")}, alone=True)


async def _drop_uncollected(blobs: BlobCache) -> None:
    """Remove a run's ending after a while, since it holds secrets and its caller may have died."""
    await asyncio.sleep(_COLLECT_SECONDS)
    await threads.awaited(blobs.drop, blobs.ending)
