"""One run while one worker owns it: the engine's runner in a task, which the workflow asks for steps."""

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

from wavetrail.engine import threads
from wavetrail.engine.execution import Execution, ReadyRun
from wavetrail.engine.options import Options, Request
from wavetrail.engine.resume import start
from wavetrail.engine.step import RunContext
from wavetrail.engine.subgraphs import run_subgraph
from wavetrail.errors import RecordError, WavetrailError
from wavetrail.graph.plan import Plan
from wavetrail.graph.policies import Slots
from wavetrail.record.events import Json
from wavetrail.record.masking import MASK
from wavetrail.run import Run, RunFailed
from wavetrail.sessions import Session, current_session
from wavetrail.stores import Store
from wavetrail.temporal.blobs import BlobCache
from wavetrail.temporal.catalog import ServedGraph
from wavetrail.temporal.codec import pack_error
from wavetrail.temporal.remote_steps import ActivityExecutor, RemoteSteps

_WAIT_FOR_STEPS, _WAIT_FOR_MORE = 0.25, 0.05
"""Seconds that `advance` waits for a busy runner: with no step to hand out yet, and with some.

A step that starts later than that wakes the workflow with a signal.
"""


def begin(plan: Plan, asked: Json, options: Options, *, taken_over: bool) -> ReadyRun | Run:
    """Start the run that a caller `asked` for, or resume it from its record if it is `taken_over`.

    Call this in a new `Context`, since it attaches the caller's trace context and session.
    """
    request = Request(**asked["request"])
    otel_context.attach(TraceContextTextMapPropagator().extract(asked["trace"]))
    if asked["session"]:
        current_session.set(Session(*asked["session"]))
    return start.begin(plan, Request("resume", {}, source=str(options.run_id)) if taken_over else request, options)


def has_ended(store: Store, run_id: str) -> bool:
    """Whether the run is stored as ended or paused."""
    if store.revision(run_id) is None:
        return False
    return orjson.loads(store.read(run_id))["status"] not in ("running", "crashed")


class RunAttempt:
    """Runs a run from where this worker took it, until it ends or moves to another worker."""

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
        """`asked` is the caller's decoded request. `wake` signals the workflow to call `advance`."""
        self.name, self.blobs = os.urandom(6).hex(), blobs
        self.last_called = time.monotonic()
        self._is_awaited, self._recorder, self._wake = asked["awaited"], ready.recorder, wake
        self._owned = ready.owned
        self._is_call_expected = True
        """Whether the workflow is calling now or has been signalled to, so that no further signal is needed."""
        steps = self._steps = RemoteSteps(ready, blobs, served.unpacker, self._notify, taken_over=taken_over)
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
            self._notify()
        return None

    def _notify(self) -> None:
        """Signal the workflow that there is news, unless it is going to call anyway."""
        if not (self._is_call_expected or self._execution.is_handed_over):
            self._is_call_expected = True
            self._wake()

    async def advance(self, call: Json, unstored: dict[str, bytes]) -> Json | None:
        """Take in the steps that have finished, and return those to start and to cancel, or None at the run's end.

        The reply is worked out from the steps that the workflow says it has `out`, so a call whose reply was lost can
        be repeated. `unstored` has result blobs that came straight from an activity in this process. Unless the run
        ends, they are stored with the new orders.
        """
        steps, self._is_call_expected = self._steps, True
        await self._take(call["finished"], unstored)
        await self._settle()
        if self._task.done():
            return None
        starting, out = [], {*call["out"]}
        for ticket, waiting in steps.waiting.items():
            if ticket not in out:
                starting.append([ticket, waiting.node, waiting.may_have_run])
                waiting.may_have_run = True
        steps.given_up &= out
        reply = {"owner": self.name, "start": starting, "cancel": [*steps.given_up]}
        self._is_call_expected = False  # A step that starts during the write is not in this reply.
        await threads.awaited(self._store, steps.take_orders() | unstored)
        self.last_called = time.monotonic()
        return reply

    def _store(self, blobs: dict[str, bytes]) -> None:
        """Write the journal, and then the blobs, so that no worker gets a step before the record has its start."""
        self._recorder.flush()
        if blobs:
            self.blobs.put(blobs)

    async def _take(self, finished: dict[str, str | None], unstored: dict[str, bytes]) -> None:
        """Deliver the results of finished activities to the steps that wait for them.

        After a takeover, a result may come before its step has been started again. It then stays in the store, where
        the step's next activity finds it.
        """
        waiting = self._steps.waiting
        names = {f"result-{ticket}" for ticket in finished if ticket in waiting}
        found = await threads.awaited(self.blobs.take, names) if names and not unstored else unstored
        for ticket, why in finished.items():
            if ticket in waiting and (name := f"result-{ticket}") in names:  # Steps come and go during the read.
                missing = WavetrailError(f"no worker could run it. {why or self.blobs.missing()}")
                self._steps.deliver(ticket, found.get(name) or missing)

    async def _settle(self) -> None:
        """Wait briefly for the runner to start every step that it can, so that one reply has them all."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_MORE if self._steps.waiting else _WAIT_FOR_STEPS):
                await self._steps.at_rest.wait()

    async def cancel(self) -> None:
        self._is_call_expected = True
        await self._has_started.wait()  # A task that has yet to start would not end its run.
        self._task.cancel()
        await asyncio.wait([self._task])

    async def leave(self) -> None:
        """Release the run without ending it. The next owner records and sends out its unfinished steps."""
        if not (self._task.done() or self._execution.is_handed_over):
            self._execution.is_handed_over = True
            self._steps.recorder.hand_over()
            self._task.cancel()
            if self._owned:
                await threads.awaited(self._owned.abandon)

    def ending(self) -> Json | None:
        """What a waiting caller needs that the record lacks: the secrets in the last state, and the exception.

        Returns None if there is nothing, or nobody waits. Raises `RecordError` if the runner stopped but the run has
        not ended, because the store was lost or the run was taken over.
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
