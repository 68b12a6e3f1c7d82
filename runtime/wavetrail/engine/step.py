"""A step in flight, and what it shares with the other steps of its graph and of its run."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from wavetrail.engine import addresses
from wavetrail.engine.addresses import ItemId
from wavetrail.engine.edits import EditedWave
from wavetrail.engine.executors import AsyncioExecutor, Executor, Wait
from wavetrail.engine.options import Options
from wavetrail.engine.pending import Pending
from wavetrail.engine.streams import Event, Feed
from wavetrail.engine.tasks import Outcome, Task
from wavetrail.graph.builder import Builder
from wavetrail.graph.parts import Edge
from wavetrail.graph.plan import Plan
from wavetrail.graph.policies import Slots
from wavetrail.record.active import ActiveStep, EventTarget
from wavetrail.record.events import TOP, StepFacts
from wavetrail.state.checkpoint import Checkpoint
from wavetrail.state.view import View
from wavetrail.state.writes import Reducer

RunSubgraph: TypeAlias = Callable[["Attempt", Builder, Outcome, Wait], Awaitable[dict[str, Any]]]


@dataclass(slots=True)
class RunContext:
    """What all the steps of a run share, at any depth."""

    recorder: EventTarget
    options: Options
    slots: Slots
    """The run's `concurrency`."""
    run_subgraph: RunSubgraph
    """`subgraphs.run_subgraph`. Steps cannot import it, since it runs steps itself."""
    pending: Pending | None = None
    feed: Feed | None = None
    thread_slots: tuple[Slots, ...] = ()
    """A sync node needs a slot from one of these. There are none if the run does not share the process's threads."""
    new_executor: Callable[[], Executor[Step]] = AsyncioExecutor
    """Makes the executor of a subgraph that runs on an event loop."""


@dataclass(slots=True)
class GraphContext:
    """What the steps of one graph share: the run's own graph, or one run of a subgraph."""

    run: RunContext
    plan: Plan
    reducers: Mapping[str, Reducer]
    scope: str = TOP
    """The graph's name in the record's events."""
    parent: Step | None = None
    """The step that runs the graph, if that is a subgraph."""
    caller: Step | None = None
    """The enclosing step: the subgraph's parent, or the node of another run that called `run`."""
    depth: int = 0
    edited: EditedWave | None = None

    def edits_in(self, wave: int) -> EditedWave | None:
        """The edits that came while this wave was unfinished, if any did."""
        return self.edited if self.edited and self.edited.wave == wave else None

    def address_of(self, task: Task, item: ItemId, *, attempts: bool = False) -> str:
        """A step's address. With `attempts` it also tells apart the attempts of the subgraphs around the step."""
        own = addresses.part(task.wave, item, task.planned.node.name)
        if (parent := self.parent) is None:
            return own
        number = parent.attempt.number if attempts and parent.attempt else 1
        return parent.address(attempts=attempts) + (f"#{number}" if number > 1 else "") + own


class Item(NamedTuple):
    """One item of a fan-out."""

    position: int
    id: ItemId
    value: Any


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """One run of a node, or of one of its items, from its start until it is committed."""

    task: Task
    graph: GraphContext
    item: Item | None
    record: ActiveStep
    slots: list[Slots]
    """The slots that the step holds: of its `Limit`, its run's concurrency and the process's threads."""
    context: Context
    on_loop: bool = False
    """Whether the step runs on an event loop rather than on a thread."""
    on_callers_thread: bool = False
    attempt: Attempt | None = None
    """The latest attempt, once the step has begun to run."""
    outcome: Outcome | None = None
    """Set by the runner when the step has finished."""
    is_written_down: bool = False
    """Whether the record has the step's result, so that a resumed run does not run it again."""
    is_cancelled: bool = False
    nested: set[Callable[[], None]] = field(default_factory=set)
    """A function to cancel each `run()` inside the step. No task's cancellation could reach those."""
    checkpoint: Checkpoint | None = None
    """What the plain objects that the step was given held then. A pause puts that back, since the step runs again."""

    def add_to_checkpoint(self, plain_objects: list[Any]) -> None:
        if plain_objects and self.outcome is None:  # A thread that was left behind may still read its view.
            self.checkpoint = self.checkpoint or Checkpoint()
            self.checkpoint.add(plain_objects)

    def end_checkpoint(self, *, undo: bool) -> None:
        """Keep or `undo` the changes to the plain objects that the step has been given so far."""
        checkpoint, self.checkpoint = self.checkpoint, None
        if checkpoint:
            checkpoint.end(undo=undo)

    def choose_place(self, *, may_use_callers_thread: bool) -> None:
        """Choose a thread or an event loop. A time limit needs a loop, as does a subgraph that is to take no thread."""
        planned = self.task.planned
        self.on_loop = planned.is_async or bool(planned.node.timeout or (planned.inside and not may_use_callers_thread))
        self.on_callers_thread = may_use_callers_thread and not self.on_loop

    def address(self, *, attempts: bool = False) -> str:
        """The step's name within its run, which is the same when it runs again. See `addresses`."""
        return self.graph.address_of(self.task, self.item.id if self.item else None, attempts=attempts)

    @property
    def key(self) -> str:
        """The step's idempotency key."""
        return hashlib.sha256(f"{self.graph.run.recorder.id}{self.address()}".encode()).hexdigest()[:32]

    def tell(self, feed: Feed, kind: Literal["start", "emit", "end"], data: Any, status: str = "running") -> None:
        """Send an event about the step to the run's stream."""
        inside: tuple[str, ...] = ()
        item, outer = self.item, self.graph.parent
        while outer:
            item, inside, outer = item or outer.item, (outer.task.planned.node.name, *inside), outer.graph.parent
        node, number = self.task.planned.node.name, self.attempt.number if self.attempt else 1
        feed.put(Event(kind, node, self.task.wave, data, status, item.position if item else None, inside, number))

    def cancel(self) -> None:
        """Give the step up. Whatever its node goes on to do is discarded."""
        self.is_cancelled = True
        self.cancel_nested()

    def cancel_nested(self) -> None:
        for cancel in list(self.nested):
            cancel()

    def release(self) -> None:
        """Give back the step's slots. A thread that was left behind keeps the `Limit`'s slot until its call returns."""
        run = self.graph.run
        while self.slots:
            try:
                slots = self.slots.pop()
            except IndexError:  # The runner and the step's own thread came to it at once.
                return
            if self.attempt and self.attempt.returned and slots not in (run.slots, *run.thread_slots):
                self.attempt.returned.add_done_callback(partial(_give, slots))
            else:
                slots.give()


def _give(slots: Slots, _: object) -> None:
    slots.give()


@dataclass(slots=True, eq=False, repr=False)
class Attempt:
    """One try at a step, or the call of its fallback.

    Users' code finds it in the context, so a thread that was left behind is never taken for the next attempt.
    """

    step: Step
    facts: StepFacts
    """Becomes the `Outcome.facts`."""
    number: int = 1
    stands_in_for: Exception | None = None
    """For a fallback, the error of the last attempt."""
    has_failed: bool = False
    view: View | None = None
    """The state that the node was given."""
    returned: Future[None] | None = None
    """Done once a sync node's call has returned. Only a node with a `Limit` has this."""
    testing: Edge | None = None
    """The edge whose condition is being tested."""
    inner_failure: tuple[BaseException, str] | None = None
    """The error that failed the step's subgraph, and its explanation."""
    asked: tuple[bytes, ...] = ()
    """A key for each question that the attempt has asked so far."""
    unanswered: dict[str, Any] | None = None
    """The questions that have no answer. They pause the step even if the node catches what `ask` raised."""


running: ContextVar[Attempt | None] = ContextVar("wavetrail_attempt", default=None)
