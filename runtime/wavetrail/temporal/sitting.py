"""A run for as long as one worker owns it: the engine's own driver, whose steps the workflow comes to fetch."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from contextvars import Context
from typing import Any

import orjson
from opentelemetry import context as otel_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from wavetrail.engine.elsewhere import Request
from wavetrail.engine.execution import Beginning, Execution
from wavetrail.engine.executors import AsyncHost
from wavetrail.engine.options import Options
from wavetrail.engine.resume import start as resuming
from wavetrail.errors import RecordError, RunFailed, WavetrailError
from wavetrail.graph.plan import Plan
from wavetrail.record.masking import MASK
from wavetrail.run import Run
from wavetrail.stores import Store
from wavetrail.temporal.handing import Handing
from wavetrail.temporal.packing import Json, pack_error
from wavetrail.temporal.serving import Served
from wavetrail.temporal.shipping import Shelf

_WAIT_FOR_STEPS = 0.25
"""How long a call waits while no step is out. Whatever comes later wakes the workflow with a signal."""
_QUIET_TURNS = 8
"""Turns of the event loop that it takes for a result to lead to the next step, or a subgraph to its first."""


def begin(plan: Plan, asked: Json, options: Options, *, taken_over: bool) -> Beginning | Run:
    """`asked` is what the executor left in the store. Call it in a context of its own."""
    request = Request(**asked["request"])
    otel_context.attach(TraceContextTextMapPropagator().extract(asked["trace"]))
    if taken_over:
        return resuming.resume(plan, str(options.run_id), {}, {}, options)
    if request.kind == "run":
        return resuming.once(plan, dict(request.values), request.given, options)
    if request.kind == "resume":
        return resuming.resume(plan, request.source, request.values, request.answers, options)
    return resuming.fork(plan, request.source, request.step, request.values, request.answers, options)


def has_ended(store: Store, run_id: str) -> bool:
    """Whether the run is stored as ended or paused."""
    if store.revision(run_id) is None:
        return False
    return orjson.loads(store.read(run_id))["status"] not in ("running", "crashed")


class Sitting:
    def __init__(
        self,
        served: Served,
        shelf: Shelf,
        asked: Json,
        options: Options,
        beginning: Beginning,
        wake: Callable[[], None],
        *,
        taken_over: bool,
    ) -> None:
        """`wake` asks the workflow to call."""
        self.name, self.shelf = os.urandom(6).hex(), shelf
        self.last_called = time.monotonic()
        self._is_awaited, self._recorder, self._wake = asked["awaited"], beginning.recorder, wake
        self._news = asyncio.Event()
        self._is_expected = True
        """Whether the workflow is here, or has been asked to come."""
        self._handing = Handing(beginning, shelf, served.unpacker, self._tell, taken_over=taken_over)
        self._handing.spent = max(time.time() - asked["began"], 0)
        execution = Execution(served.plan, options, lambda: beginning, self._handing)
        self._task = asyncio.create_task(self._drive(execution), context=Context())

    async def _drive(self, execution: Execution) -> BaseException | None:
        try:
            await execution.run(AsyncHost())
        except BaseException as error:  # Raised by a task, SystemExit would stop the loop.
            return error
        finally:
            self._tell()
        return None

    def _tell(self) -> None:
        self._news.set()
        if not (self._is_expected or self._handing.has_left):
            self._is_expected = True
            self._wake()

    async def advance(self, call: Json, unstored: dict[str, bytes]) -> Json | None:
        """Take in the steps that have finished, and give those to start and to cancel, or None at the run's end.

        It goes by what the workflow has out, not by what it was told, so a call whose answer was lost can be repeated.
        `unstored` are the parcels of results that come by hand. Unless the run ends, they go with the orders.
        """
        handing, self._is_expected = self._handing, True
        self._take(call["finished"], unstored)
        await self._settle()
        if self._task.done():
            return None
        self._recorder.flush()
        handing.store_orders(unstored)
        start, out = [], {*call["out"]}
        for ticket, handed in handing.waiting.items():
            if ticket not in out:
                start.append([ticket, handed.node, handed.may_have_run])
                handed.may_have_run = True
        handing.given_up &= out
        self._is_expected, self.last_called = False, time.monotonic()
        return {"owner": self.name, "start": start, "cancel": [*handing.given_up]}

    def _take(self, finished: dict[str, str | None], unstored: dict[str, bytes]) -> None:
        """A result that nothing waits for yet stays in the store, where the step's next activity finds it."""
        waiting = self._handing.waiting
        mine = {ticket: why for ticket, why in finished.items() if ticket in waiting}
        found = unstored or self.shelf.take(f"result-{ticket}" for ticket in mine)
        for ticket, why in mine.items():
            if (result := waiting.pop(ticket).result).done():  # It was cancelled a moment ago.
                continue
            if data := found.get(f"result-{ticket}"):
                result.set_result(data)
            else:
                result.set_exception(WavetrailError(f"no worker could run it. {why or self.shelf.missing()}"))

    async def _settle(self) -> None:
        self._news.clear()
        if not (self._handing.waiting or self._task.done()):
            timer = asyncio.get_running_loop().call_later(_WAIT_FOR_STEPS, self._news.set)
            await self._news.wait()
            timer.cancel()
        while True:
            self._news.clear()
            for _ in range(_QUIET_TURNS):
                await asyncio.sleep(0)
            if not self._news.is_set():
                return

    async def cancel(self) -> None:
        self._is_expected = True
        await asyncio.sleep(0)  # A task that has yet to start would not end its run.
        self._task.cancel()
        await asyncio.wait([self._task])

    def leave(self) -> None:
        if not (self._task.done() or self._handing.has_left):
            self._handing.leave()
            self._task.cancel()

    def ending(self) -> Json | None:
        """What a caller who waits gets besides the record: the secrets in the last state, and the exception.

        Raises `RecordError` if it was only this sitting that ended, because the store was lost or the run taken over.
        """
        error, recorder = self._task.result(), self._recorder
        if error is not None and not has_ended(self.shelf.store, recorder.id):
            raise RecordError(f"Run {recorder.id} could not be written to {self.shelf.store.location}.")
        ending: dict[str, Any] = {}
        if known := recorder.top.out.masker.secrets:
            masks = MASK.findall(orjson.dumps(recorder.top.out.masker.again(recorder.top.mirror.state)).decode())
            ending |= {"secrets": {mask: known[mask] for mask in masks if mask in known}} if masks else {}
        if isinstance(error, RunFailed) and error.__cause__:
            ending["cause"] = pack_error(error.__cause__)
        return ending if ending and self._is_awaited else None
