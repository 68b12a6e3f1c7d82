"""A run for as long as one worker owns it: the engine's own driver, whose steps the workflow comes to fetch."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

import orjson
from opentelemetry import context as otel_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from wavetrail.engine.execution import Execution, ReadyRun
from wavetrail.engine.options import Options, Request
from wavetrail.engine.resume import start
from wavetrail.engine.step import RunContext
from wavetrail.engine.subgraphs import run_subgraph
from wavetrail.errors import RecordError, WavetrailError
from wavetrail.graph.plan import Plan
from wavetrail.graph.policies import Slots
from wavetrail.record.masking import MASK
from wavetrail.run import Run, RunFailed
from wavetrail.stores import Store
from wavetrail.temporal.blobs import BlobCache
from wavetrail.temporal.catalog import ServedGraph
from wavetrail.temporal.codec import Json, pack_error
from wavetrail.temporal.remote_steps import ActivityExecutor, RemoteSteps

_WAIT_FOR_STEPS, _WAIT_FOR_MORE = 0.25, 0.05
"""How long a call waits for a runner that is busy, without and with steps to give. Later ones wake the workflow."""


def begin(plan: Plan, asked: Json, options: Options, *, taken_over: bool) -> ReadyRun | Run:
    """`asked` is what the executor left in the store. Call it in a context of its own."""
    request = Request(**asked["request"])
    otel_context.attach(TraceContextTextMapPropagator().extract(asked["trace"]))
    return start.begin(plan, Request("resume", {}, source=str(options.run_id)) if taken_over else request, options)


def has_ended(store: Store, run_id: str) -> bool:
    """Whether the run is stored as ended or paused."""
    if store.revision(run_id) is None:
        return False
    return orjson.loads(store.read(run_id))["status"] not in ("running", "crashed")


class RunAttempt:
    def __init__(
        self,
        served: ServedGraph,
        blobs: BlobCache,
        asked: Json,
        options: Options,
        ready: ReadyRun,
        wake: Callable[[], None],
        *,
        taken_over: bool,
    ) -> None:
        """`wake` asks the workflow to call."""
        self.name, self.blobs = os.urandom(6).hex(), blobs
        self.last_called = time.monotonic()
        self._is_awaited, self._recorder, self._wake = asked["awaited"], ready.recorder, wake
        self._is_expected = True
        """Whether the workflow is here, or has been asked to come."""
        steps = self._steps = RemoteSteps(ready, blobs, served.unpacker, self._tell, taken_over=taken_over)
        slots, new_executor = Slots(options.concurrency), partial(ActivityExecutor, steps)
        run = RunContext(steps.recorder, options, slots, run_subgraph, ready.pending, new_executor=new_executor)
        spent = max(time.time() - asked["began"], 0)
        self._execution = Execution(served.plan, ready, run, new_executor(), spent=spent)
        self._has_started = asyncio.Event()
        self._task = asyncio.create_task(self._drive(), context=Context())

    async def _drive(self) -> BaseException | None:
        self._has_started.set()
        try:
            await self._execution.run()
        except BaseException as error:  # Raised by a task, SystemExit would stop the loop.
            return error
        finally:
            self._steps.at_rest.set()
            self._tell()
        return None

    def _tell(self) -> None:
        if not (self._is_expected or self._execution.is_handed_over):
            self._is_expected = True
            self._wake()

    async def advance(self, call: Json, unstored: dict[str, bytes]) -> Json | None:
        """Take in the steps that have finished, and give those to start and to cancel, or None at the run's end.

        It goes by what the workflow has out, not by what it was told, so a call whose answer was lost can be repeated.
        `unstored` are the parcels of results that come by hand. Unless the run ends, they go with the orders.
        """
        steps, self._is_expected = self._steps, True
        self._take(call["finished"], unstored)
        await self._settle()
        if self._task.done():
            return None
        self._recorder.flush()
        steps.store_orders(unstored)
        starting, out = [], {*call["out"]}
        for ticket, handed in steps.waiting.items():
            if ticket not in out:
                starting.append([ticket, handed.node, handed.may_have_run])
                handed.may_have_run = True
        steps.given_up &= out
        self._is_expected, self.last_called = False, time.monotonic()
        return {"owner": self.name, "start": starting, "cancel": [*steps.given_up]}

    def _take(self, finished: dict[str, str | None], unstored: dict[str, bytes]) -> None:
        """A result that nothing waits for yet stays in the store, where the step's next activity finds it."""
        waiting = self._steps.waiting
        mine = {ticket: why for ticket, why in finished.items() if ticket in waiting}
        found = unstored or self.blobs.take(f"result-{ticket}" for ticket in mine)
        for ticket, why in mine.items():
            missing = WavetrailError(f"no worker could run it. {why or self.blobs.missing()}")
            self._steps.deliver(ticket, found.get(f"result-{ticket}") or missing)

    async def _settle(self) -> None:
        """Wait until the results have led to all the steps that they will, so that one answer can give them all."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_MORE if self._steps.waiting else _WAIT_FOR_STEPS):
                await self._steps.at_rest.wait()

    async def cancel(self) -> None:
        self._is_expected = True
        await self._has_started.wait()  # A task that has yet to start would not end its run.
        self._task.cancel()
        await asyncio.wait([self._task])

    def leave(self) -> None:
        """Let go of the run as it stands. The steps that have not ended are the next owner's to record and to send."""
        if not (self._task.done() or self._execution.is_handed_over):
            self._execution.is_handed_over = True
            self._steps.recorder.hand_over()
            self._task.cancel()

    def ending(self) -> Json | None:
        """What a caller who waits gets besides the record: the secrets in the last state, and the exception.

        Raises `RecordError` if it was only this sitting that ended, because the store was lost or the run taken over.
        """
        error, recorder = self._task.result(), self._recorder
        if error is not None and not has_ended(self.blobs.store, recorder.id):
            raise RecordError(f"Run {recorder.id} could not be written to {self.blobs.store.location}.")
        ending: dict[str, Any] = {}
        if known := recorder.masker.secrets:
            masks = MASK.findall(orjson.dumps(recorder.recorded_state()).decode())
            ending |= {"secrets": {mask: known[mask] for mask in masks if mask in known}} if masks else {}
        if isinstance(error, RunFailed) and error.__cause__:
            ending["cause"] = pack_error(error.__cause__)
        return ending if ending and self._is_awaited else None
