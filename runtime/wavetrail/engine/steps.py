"""Run one step: the node, and then the conditions on its edges."""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from inspect import isawaitable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from wavetrail.engine import access, threads
from wavetrail.engine import pending as reuse
from wavetrail.engine.addresses import ItemId
from wavetrail.engine.attempts import keep_trying
from wavetrail.engine.frames import Failure, Frame, Paused, running
from wavetrail.engine.routing import choose, decide
from wavetrail.engine.scheduler import Outcome, Task
from wavetrail.errors import RuleError
from wavetrail.graph.builder import Builder
from wavetrail.graph.plan import is_async
from wavetrail.record.exceptions import message_of
from wavetrail.record.scalars import clean
from wavetrail.state.values import MISSING, copy
from wavetrail.state.view import View, close, fields_read
from wavetrail.state.writes import Write

if TYPE_CHECKING:
    from wavetrail.engine.executors import Resolve
    from wavetrail.graph.parts import Edge
    from wavetrail.graph.policies import Slots
    from wavetrail.otel.steps import StepRecord
    from wavetrail.state.writes import Change

_FIELD, _INDEX = attrgetter("field"), attrgetter("index")


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """Only its own thread writes to it, from `run` until the host reports it finished."""

    task: Task
    frame: Frame
    record: StepRecord
    held: list[Slots]
    _refusal: RuleError | None
    context: Context
    outcome: Outcome
    nested: set[Callable[[], None]]
    """Cancels each `run()` that is going on inside it, which no task's cancellation could reach."""
    index: int | None = None
    """The position of its item."""
    item: Any = None
    attempt: int = 1
    item_id: ItemId = None
    before_edit: int | None = None
    """The number of the first edit that came after it had finished, if one did."""
    _call: Future[None] | None = None
    """Done once its latest call of a sync function has returned. Only a step with a `Limit` has one."""
    error: BaseException | None = None
    failed_edge: Edge | None = None
    """The edge whose condition raised `error`, if it was not the node that did."""
    inner_failure: Failure | None = None
    finished: bool = False
    abandoned: bool = False
    fell_back: bool = False
    is_async: bool = False
    on_callers_thread: bool = False
    is_reused: bool = False
    ran_graph: bool = False
    end_ns: int = 0
    asked: tuple[bytes, ...] = ()
    unanswered: Mapping[str, Any] | None = None
    """The questions that it waits on. They pause it even if the node catches what `ask` raised."""
    _is_kept: bool = False
    _view: View | None = None

    def start(self, *, on_callers_thread: bool) -> None:
        """A time limit needs an event loop, as do a wait for a worker and a subgraph that is to take up no thread."""
        planned = self.task.planned
        self.is_async = planned.is_async or bool(
            planned.node.timeout or self.frame.run.workers or (planned.inside and not on_callers_thread)
        )
        self.on_callers_thread = on_callers_thread and not self.is_async
        if feed := self.frame.run.feed:
            feed.tell("start", self, self.index)

    async def run(self, resolve: Resolve) -> None:
        running.set(self)
        self.record.make_current()
        node = self.task.planned.node
        try:
            if node.each is not None and self.index is None:
                self._do_without_items()
            elif (workers := self.frame.run.workers) and self.task.planned.inside is None:
                return await workers.run(self)
            elif node.retry or node.timeout or node.fallback:
                await keep_trying(self, resolve)
            else:
                await self.call(node.fn, resolve)
            if self.index is None and not self.outcome.stop:
                await decide(self, self.outcome, resolve)
        except BaseException as error:  # Whether it fails or ends the run is for the driver to say.
            self.fail(error)
        self.end_ns = time.time_ns()

    def _do_without_items(self) -> None:
        if self._refusal:
            raise self._refusal
        self._gather([])

    async def call(self, fn: Callable[..., Any], resolve: Resolve, error: Exception | None = None) -> None:
        """One attempt at the node, or with the `error` that it stands in for, its fallback."""
        planned, reducers = self.task.planned, self.frame.reducers
        outcome, node, self.asked = Outcome(), planned.node, ()
        given, view = access.lend(planned, self.task.state)
        self._view = view
        more = (error,) if error is not None else () if self.index is None else (copy(self.item),)
        try:
            if isinstance(fn, Builder):
                result: Any = fn
            elif self.is_async and not (planned.is_async if error is None else is_async(fn)):
                result = await threads.awaited(self._tracked(fn) if node.limit else fn, given, *more)
            else:
                result = (self._tracked(fn) if node.limit else fn)(given, *more)
            if type(result) is not dict and isawaitable(result):
                result = await resolve(result)
        except (Exception, BaseExceptionGroup, Paused):
            if not self.unanswered:
                raise
        if self.unanswered:
            raise Paused(dict(self.unanswered))
        if self.abandoned:
            raise asyncio.CancelledError

        graph = gathered = None
        if node.routes:
            outcome.taken, result = choose(self, node.routes, result), None
        elif type(result) is not dict and isinstance(result, Builder):
            graph, result = result, None
        elif node.into is not None:
            gathered, result = [copy(result)], None
        outcome.reads, outcome.writes = access.collect(planned, result, given, view, reducers)
        del result, given  # They may hold parts of what the view lent.
        close(view)
        self.outcome, self.ran_graph = outcome, graph is not None
        if graph:
            await self.frame.run.run_inside(self, graph, resolve)
        if node.each is not None:
            self._gather([outcome.gathered] if graph else gathered)

    def _tracked(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap `fn` so that the step knows when it returns, even on a thread that was left behind."""
        returned = self._call = Future()

        def call(*args: Any) -> Any:
            try:
                return fn(*args)
            finally:
                returned.set_result(None)

        return call

    @property
    def is_still_calling(self) -> bool:
        return self._call is not None and not self._call.done()

    def _gather(self, values: list[Any] | None) -> None:
        """Count `each` as read, and add `values` to `into`. The node's turn says which item starts that afresh."""
        planned, outcome = self.task.planned, self.outcome
        outcome.reads = [*dict.fromkeys([str(planned.node.each), *outcome.reads])]
        if (into := planned.node.into) is not None:
            write = Write(into, values, fed=self.index is not None or into in self.frame.reducers)
            outcome.writes = [*outcome.writes, *access.check(planned, [write], self.task.state)]

    def fail(self, error: BaseException) -> None:
        self.error = _as_pause(error) or error
        if isinstance(self.error, Paused) and not self.frame.run.recorder.is_kept:
            self.error = RuleError(
                "it asked a question, but the run is not being saved, so it could never be resumed. Name a store that "
                "can be written, with store= or WAVETRAIL_STORE."
            )
        self.outcome = Outcome(self.outcome.reads or (fields_read(self._view) if self._view is not None else ()))

    def finish(self, *, has_to_wait: bool) -> None:
        """Called by the driver, once the host has reported it and its turn has taken it in."""
        self.outcome.answered = "answered" in self.record.entry
        self.release()
        if has_to_wait or self.frame.parent:
            self.keep_result()
        if (feed := self.frame.run.feed) and not self.is_reused:
            feed.tell("end", self, copy(self.updates()))

    def keep_result(self) -> None:
        """Write down what it did, so that it never runs again. A subgraph is rebuilt from its own steps' results."""
        if self.status == "ok" and not (self._is_kept or self.is_reused):
            self._is_kept = True
            self.record.hold(self.updates(), {"end_ns": self.end_ns} if self.ran_graph else reuse.describe(self))

    def abandon(self) -> None:
        self.abandoned = True
        self.cancel_nested()

    def cancel_nested(self) -> None:
        for cancel in list(self.nested):
            cancel()

    def release(self) -> None:
        """Give back its slots. A thread that was left behind keeps the `Limit`'s slot until its call returns."""
        while self.held:
            try:
                slots = self.held.pop()
            except IndexError:  # The driver and the step's own thread came to it at once.
                return
            if self._call and slots is not self.frame.run.slots:
                self._call.add_done_callback(partial(_give, slots))
            else:
                slots.give()

    @property
    def status(self) -> str:
        if not self.finished:
            return "cancelled"
        return "ok" if self.error is None else "paused" if isinstance(self.error, Paused) else "error"

    @property
    def key(self) -> str:
        address = reuse.address(self.frame.parent, self.task, self.item_id)
        return hashlib.sha256(f"{self.frame.run.recorder.id}{address}".encode()).hexdigest()[:32]

    def updates(self) -> dict[str, Any]:
        """What it wrote, by field. Several lists for one reducer are shown as one."""
        found: dict[str, Any] = {}
        for write in self.outcome.writes:
            goes_on = write.fed and type(write.value) is type(found.get(write.field)) is list
            found[write.field] = found[write.field] + write.value if goes_on else write.value
        return {field: value for field, value in found.items() if value is not MISSING}

    def end_record(self, outcome: Outcome, changes: Iterable[Change]) -> None:
        if not self.finished and (feed := self.frame.run.feed):
            feed.tell("end", self, {})
        if self.error is not None and self.status == "error":
            self.record.attempt_failed(self.error)
        if outcome.stop:
            self.record.entry["stopped"] = True
        for write in outcome.writes:
            if not write.fed and write.field in self.frame.reducers:
                self.record.entry.setdefault("sets", []).append(clean(write.field))
        self.record.end(
            self.status,
            changes,
            reads=outcome.reads,
            writes=dict.fromkeys(map(_FIELD, outcome.writes)),
            condition_reads=outcome.condition_reads,
            edges=[*map(_INDEX, outcome.taken)],
            end_ns=self.end_ns if self.finished else None,
        )
        self.context = _NO_CONTEXT  # Its own holds it, and would keep its state alive until a collection.

    def end_unapplied(self) -> None:
        """It ran ahead of a wave that was never reached."""
        if self.status == "ok":
            self.keep_result()
            self.record.keep_update(self.updates())
        self.end_record(self.outcome if self.finished else Outcome(), ())

    def explain(self) -> str:
        """Why it failed."""
        error, name, wave = self.error, self.task.planned.node.name, self.task.wave
        assert error is not None
        who = f"Node {name!r}" + ("" if self.index is None else f" (item {self.index})")
        if self.inner_failure and self.inner_failure.cause is error:
            opening = f"{who} failed in wave {wave}, inside its subgraph. "
            return opening + self.inner_failure.message.removeprefix(opening)  # A recursion says so once.
        if isinstance(error, RuleError):
            return f"{who} broke a rule in wave {wave}: {message_of(error)}"
        if edge := self.failed_edge:
            who = f"The condition on {name} → {edge.target or 'END'}"
        elif self.fell_back:
            who = f"The fallback of n{who[1:]}"
        tries = f", after {self.attempt} attempts" if self.attempt > 1 and not edge else ""
        message = f"{who} raised {type(error).__name__} in wave {wave}{tries}: {message_of(error)}"
        missing = error.args[0] if isinstance(error, KeyError) and error.args else None
        if (
            isinstance(missing, str)
            and (edge or missing in self.outcome.reads)
            and missing not in self.task.state.values
        ):
            message += (
                f". The state has no field {missing!r} at that point. Put it in the input, write it in an "
                f"earlier node, or read it with state.get({missing!r})."
            )
        return message


def _give(slots: Slots, _: object) -> None:
    slots.give()


def _as_pause(error: BaseException) -> Paused | None:
    """A task group wraps what its tasks raise."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, Paused) else None
    pauses = [pause for inner in error.exceptions if (pause := _as_pause(inner))]
    if len(pauses) < len(error.exceptions):
        return None
    return Paused({key: question for pause in pauses for key, question in pause.questions.items()})


_NO_CONTEXT = Context()
