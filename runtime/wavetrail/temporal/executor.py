"""`Temporal`, the caller's side: it submits a run to the workers and gets the result.

The caller holds nothing that the run needs, so it may exit at any time.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, Final, TypeVar, Unpack

from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle, WorkflowQueryFailedError
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import TemporalError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from wavetrail.engine import threads
from wavetrail.engine.execution import checked_input
from wavetrail.engine.executors import ThreadExecutor, complete
from wavetrail.engine.options import Options, Request, RunOptions, as_options, as_state
from wavetrail.engine.resume.checks import check_same_id
from wavetrail.engine.resume.start import repeated
from wavetrail.errors import RecordError, RuleError, WavetrailError
from wavetrail.graph.builder import Builder
from wavetrail.graph.plan import Plan
from wavetrail.graph.policies import is_seconds
from wavetrail.otel.logs import logger
from wavetrail.record.events import Json
from wavetrail.run import Run
from wavetrail.sessions import current_session
from wavetrail.stores import find, has_owner, open_store
from wavetrail.temporal import run_result
from wavetrail.temporal.blobs import BlobCache
from wavetrail.temporal.codec import pack, version_of
from wavetrail.temporal.run_attempt import has_ended
from wavetrail.temporal.workflow import RunWorkflow, workflow_id

T = TypeVar("T")

_LOCAL_ONLY: Final = {
    "context": "Give it to the workers, with `wavetrail worker --context app:clients`.",
    "on_node": "Follow the run in the dashboard, in its spans or with wavetrail.load.",
}
_MOST_WORKERS_ASKED: Final = 10
"""How often a request is offered. During a deployment, some workers may have the run's graph and some not."""


class Temporal:
    """Runs a graph on the `wavetrail worker` processes of a task queue: `graph.run(state, executor=Temporal(…))`.

    `wait` is how many seconds the server, and then a worker, get to answer. `connect` is for temporalio's
    `Client.connect`, such as `tls` and `api_key`. What is not given comes from Temporal's own variables and profile.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        task_queue: str = "wavetrail",
        namespace: str | None = None,
        wait: float = 15,
        **connect: Any,
    ) -> None:
        if not (is_seconds(wait) and wait > 0):
            raise WavetrailError(f"wait must be a number of seconds above 0, not {wait!r}.")
        self._connect: Json = {**ClientConfig.load_client_connect_config(), **connect}
        self.address: str = address or self._connect.get("target_host") or "localhost:7233"
        self.namespace: str = namespace or self._connect.get("namespace") or "default"
        self.task_queue, self.wait = task_queue, wait
        self._client: Client | None = None

    def __repr__(self) -> str:
        return f"Temporal({self.address!r}, task_queue={self.task_queue!r}, namespace={self.namespace!r})"

    def start(self, graph: Builder, state: Any = None, **options: Unpack[RunOptions]) -> str:
        """Start a run without waiting for its end. Returns the run's id once a worker has begun it."""
        return _blocking(self.astart(graph, state, **options))

    async def astart(self, graph: Builder, state: Any = None, **options: Unpack[RunOptions]) -> str:
        """`start` on the caller's event loop."""
        plan, given = graph._plan(), as_state(state)
        request = Request("run", checked_input(plan, given), [*given])
        return (await self._submit(plan, as_options(options), request, awaited=False)).run_id

    def result(self, graph: Builder, run_id: str, *, store: str | Path | None = None) -> Run:
        """Wait for a run that any process began, until it ends or pauses. Raises `RunFailed` if it failed."""
        return _blocking(self.aresult(graph, run_id, store=store))

    async def aresult(self, graph: Builder, run_id: str, *, store: str | Path | None = None) -> Run:
        """`result` on the caller's event loop."""
        opened = open_store(store)
        return await self._outcome(
            graph._plan(), BlobCache(opened, await threads.awaited(find, opened, run_id), ""), {}
        )

    def cancel(self, run_id: str) -> None:
        """Ask for a run to be cancelled. It can be resumed later."""
        _blocking(self.acancel(run_id))

    async def acancel(self, run_id: str) -> None:
        """`cancel` on the caller's event loop."""
        with self._errors_named():
            await (await self._handle(run_id)).cancel()

    async def client(self) -> Client:
        """temporalio's client, which is connected when it is first needed."""
        if self._client is None:
            options: Json = self._connect | {"target_host": self.address, "namespace": self.namespace}
            try:
                self._client = await asyncio.wait_for(Client.connect(**options), self.wait)
            except (RuntimeError, ValueError, TimeoutError) as error:
                raise WavetrailError(
                    f"No Temporal server answers at {self.address}. Check the address, or start one with "
                    "`temporal server start-dev`."
                ) from error
        return self._client

    async def execute(self, plan: Plan, options: Options, request: Request) -> Run:
        """Submit a request and wait for its run, for `Graph`. Cancelling this call cancels the run."""
        blobs = await self._submit(plan, options, request, awaited=True)
        try:
            return await self._outcome(plan, blobs, {} if request.kind == "resume" else {**request.values})
        except asyncio.CancelledError:
            with suppress(WavetrailError, TimeoutError):
                await asyncio.wait_for(self.acancel(blobs.run_id), 1)
            raise

    async def _submit(self, plan: Plan, options: Options, request: Request, *, awaited: bool) -> BlobCache:
        """Submit a request, and return its blobs once a worker has begun the run.

        `awaited` says that this caller will wait for the result, so the owner should leave it the run's ending.
        """
        store = open_store(options.store)
        blobs = BlobCache(store, options.run_id or os.urandom(6).hex(), os.urandom(8).hex())
        if request.kind != "run":
            request = replace(request, source=await threads.awaited(find, store, request.source))
        if request.kind == "resume":
            check_same_id(options, request.source)
            blobs.run_id = request.source
        asked = _packed(request, options, awaited=awaited)
        with self._errors_named():
            for _ in range(_MOST_WORKERS_ASKED):
                try:
                    last = await self._start_workflow(plan, blobs, asked)
                except WorkflowAlreadyStartedError:
                    if await self._joins(plan, options, request, blobs):
                        return blobs
                    last = {"trouble": str(has_owner(store, blobs.run_id))}
                    continue
                if "trouble" not in last:
                    await threads.awaited(run_result.raise_refusal, plan, blobs)
                    if session := current_session.get():
                        session.add_run(blobs.run_id)
                    return blobs
                if not last["elsewhere"]:
                    break
        raise WavetrailError(f"Run {blobs.run_id} of {plan.name!r} did not start. {last['trouble']}")

    async def _start_workflow(self, plan: Plan, blobs: BlobCache, asked: bytes) -> Json:
        """Store the request and start its workflow. Returns `{}` once a worker has begun the run.

        If the workflow ends first, this returns its result. The stored request is removed unless the run has begun.
        """
        job = {"run_id": blobs.run_id, "token": blobs.token, "graph": plan.name, "version": version_of(plan)}
        client, is_begun = await self.client(), False
        await threads.awaited(lambda: blobs.put({blobs.request: asked}, alone=True))
        try:
            handle = await client.start_workflow(
                RunWorkflow.run, args=[job, {}], id=workflow_id(blobs.run_id), task_queue=self.task_queue
            )
            try:
                is_begun = await self._is_accepted(handle)
            except (TimeoutError, asyncio.CancelledError):
                with suppress(RPCError):
                    await handle.terminate(reason="Its caller gave up before a worker had begun it.")
                raise
            last: Json = {} if is_begun else await handle.result()
            return last
        finally:
            if not is_begun:
                with suppress(RecordError):
                    await threads.awaited(blobs.drop, blobs.request)

    async def _is_accepted(self, handle: WorkflowHandle[Any, Any]) -> bool:
        """Wait for a worker to begin the run. False if the workflow ends first; `TimeoutError` if none answers."""
        deadline = time.monotonic() + self.wait
        try:
            async with asyncio.timeout(self.wait):
                return await handle.execute_update(RunWorkflow.accepted)
        except TemporalError as error:
            # Either the workflow ended before it could be asked, or the SDK reported our time limit as its own error.
            if time.monotonic() >= deadline:
                raise TimeoutError from None
            if isinstance(error, RPCError) and error.status is not RPCStatusCode.NOT_FOUND:
                raise
            return False

    async def _joins(self, plan: Plan, options: Options, request: Request, blobs: BlobCache) -> bool:
        """Handle a request for a run that has a workflow already.

        Returns True if the request repeats the one that started that workflow, so that both callers share the run.
        Returns False once the workflow has ended and a new one may start. Raises if the run is still going on.
        """
        handle = await self._handle(blobs.run_id)
        if request.kind == "run" and await self._is_accepted(handle):
            await threads.awaited(repeated, plan, request.values, request.given, options)
            return True
        if request.kind != "run" and not await threads.awaited(has_ended, blobs.store, blobs.run_id):
            raise has_owner(blobs.store, blobs.run_id)
        with suppress(WorkflowFailureError):
            await asyncio.wait_for(handle.result(), self.wait)
        return False

    async def _outcome(self, plan: Plan, blobs: BlobCache, given: Json) -> Run:
        """Wait for the workflow to end, and read the run from the store."""
        handle = await self._handle(blobs.run_id)
        watching = asyncio.create_task(self._warn_while_stuck(handle, blobs.run_id))
        try:
            with self._errors_named():
                last = await _last_answer(handle)
        finally:
            watching.cancel()
        run: Run = await threads.awaited(
            run_result.run_of, plan, BlobCache(blobs.store, blobs.run_id, last["token"]), last, given
        )
        return run

    async def _warn_while_stuck(self, handle: WorkflowHandle[Any, Any], run_id: str) -> None:
        """Log why the run is not moving. Its caller goes on waiting, since workers and servers can come back."""
        told = None
        while True:
            await asyncio.sleep(self.wait)
            try:
                trouble = await handle.query(RunWorkflow.trouble, rpc_timeout=timedelta(seconds=self.wait))
            except (RPCError, WorkflowQueryFailedError):
                trouble = self._no_worker()
            if trouble and trouble != told:
                logger.warning("Run %s is waiting. %s", run_id, trouble)
            told = trouble

    async def _handle(self, run_id: str) -> WorkflowHandle[Any, Any]:
        return (await self.client()).get_workflow_handle(workflow_id(run_id))

    def _no_worker(self) -> str:
        queue = "" if self.task_queue == "wavetrail" else f" --task-queue {self.task_queue}"
        return (
            f"No worker answered on task queue {self.task_queue!r} at {self.address} within {self.wait:g} s. "
            f"Start one with `wavetrail worker app:graph --temporal {self.address}{queue}`."
        )

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise WavetrailError(self._no_worker()) from None
        except RPCError as error:
            raise WavetrailError(
                f"The Temporal server at {self.address} could not be used, in namespace {self.namespace!r}: "
                f"{error.message.rstrip('.')}."
            ) from error


async def _last_answer(handle: WorkflowHandle[Any, Any]) -> Json:
    """Wait for the workflow's result. If there is none, `trouble` says why; the run may be stored even so."""
    while True:
        try:
            last: Json = await handle.result()
        except WorkflowFailureError as error:
            return {"token": "", "trouble": f"Its workflow was ended: {error.cause}"}
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                return {"token": "", "trouble": "Temporal has no workflow for it."}
            if error.status not in (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.UNKNOWN):
                raise
            await asyncio.sleep(1)  # The server may be restarting.
        else:
            return last


def _packed(request: Request, options: Options, *, awaited: bool) -> bytes:
    """Encode a request, with its options and the caller's trace context, for the worker that will own the run."""
    for name, instead in _LOCAL_ONLY.items():
        if getattr(options, name) is not None:
            raise WavetrailError(f"{name}= cannot be sent to Temporal's workers, which are other processes. {instead}")
    trace: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(trace)
    session = current_session.get()
    parts = {part.name: getattr(request, part.name) for part in fields(request)}
    limits = {name: getattr(options, name) for name in ("max_waves", "timeout", "concurrency")}
    asked = {
        "request": parts | {"values": dict(request.values), "answers": dict(request.answers)},
        "options": limits | {"tags": options.tags and dict(options.tags)},
        "trace": trace,
        "session": session and [session.id, session.user, dict(session.tags), session.is_named],
        "began": time.time(),
        "awaited": awaited,
    }
    try:
        return pack(asked, "a tag or an answer", request.values)
    except RuleError as error:
        raise WavetrailError(f"The run cannot go to Temporal: {error}") from None


def _blocking(awaitable: Awaitable[T]) -> T:
    """Wait on this thread while the background event loop runs an awaitable."""
    result: T = complete(ThreadExecutor[Any]().wait(awaitable))
    return result
