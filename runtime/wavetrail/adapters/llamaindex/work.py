"""One step of the record: all the calls that LlamaIndex makes for one piece of work.

It calls a step again, from the top, to retry it, when an event that it waits for has come, and when another call has
added to the events that it collects.
"""

from __future__ import annotations

import os
import time
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workflows.events import Event, InputRequiredEvent

from wavetrail.adapters.watch import WatchedStep

current_work: ContextVar[WorkItem | None] = ContextVar("wavetrail_llamaindex_work", default=None)


class Origin(NamedTuple):
    event: Event
    """Held so that its `id` stays its own."""
    work: WorkItem
    position: int
    """Among the events of its type that the step emitted."""

    @property
    def item(self) -> int | None:
        return self.position if self.work.counts[type(self.event)] > 1 else None


@dataclass
class EventOrigins:
    """Who emitted each event of a run, by the event's `id`, and the questions that no one has answered yet."""

    origins: dict[int, Origin] = field(default_factory=dict)
    questions: list[tuple[WorkItem, Event]] = field(default_factory=list)
    _answers: dict[int, tuple[Event, WatchedStep]] = field(default_factory=dict)

    def askers(self, answer: Event) -> list[WatchedStep]:
        """An event from outside is taken to answer the oldest open question, for every step that accepts it."""
        if id(answer) not in self._answers and self.questions:
            self._answers[id(answer)] = answer, self.questions.pop(0)[0].step
        return [self._answers[id(answer)][1]] if id(answer) in self._answers else []


@dataclass(eq=False)
class WorkItem:
    step: WatchedStep
    trigger: Event
    sent: EventOrigins
    events: list[Event] = field(default_factory=list)
    """What it has emitted, and what it was given from outside the workflow."""
    counts: Counter[type] = field(default_factory=Counter)
    waiting: dict[str, Any] | None = None
    """The question that it is suspended on."""
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    """Fields of the store."""
    _streamed: dict[type, dict[str, Any]] = field(default_factory=dict)

    def emit(self, event: Event) -> None:
        self.sent.origins[id(event)] = Origin(event, self, self.counts[type(event)])
        self.counts[type(event)] += 1
        self.events.append(event)
        if isinstance(event, InputRequiredEvent):
            self.sent.questions.append((self, event))

    def stream(self, event: Event) -> None:
        """A stream may be one event a token, so only the number and the times of each type are kept."""
        now = time.time_ns()
        span = self._streamed.setdefault(type(event), {"start_ns": now, "attributes": {"events": 0}})
        span["end_ns"] = now
        span["attributes"]["events"] += 1
        if isinstance(event, InputRequiredEvent):
            self.sent.questions.append((self, event))

    def record_streams(self) -> None:
        record = self.step.record
        for cls, span in self._streamed.items():
            ids = {"span_id": os.urandom(8).hex(), "parent_id": record.id, "traced": False}
            record.add_span({"name": f"stream {cls.__name__}", "model": None, "error": None, **ids, **span})
        self._streamed = {}
