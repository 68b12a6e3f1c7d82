"""One step of the record: all the calls that LlamaIndex makes for one piece of work.

LlamaIndex calls a step again, from the top, to retry it, when an event that it waits for has come, and when another
call has added to the events that it collects.
"""

from __future__ import annotations

import time
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workflows.events import Event, InputRequiredEvent

from wavetrail.adapters.guard import Guard
from wavetrail.adapters.watched_graph import WatchedStep

guard = Guard("LlamaIndex")

current_work: ContextVar[WorkItem | None] = ContextVar("wavetrail_llamaindex_work", default=None)


class Origin(NamedTuple):
    """The step that emitted an event."""

    event: Event
    """Kept alive, so that no other event can get its `id`."""
    work: WorkItem
    position: int
    """The event's place among those of its type that the step emitted."""

    @property
    def item(self) -> int | None:
        """The event's index in a fan-out, or None if the step emitted no other of its type."""
        return self.position if self.work.counts[type(self.event)] > 1 else None


@dataclass
class EventOrigins:
    """Who emitted each event of a run, by the event's `id`, and the questions that no one has answered yet."""

    origins: dict[int, Origin] = field(default_factory=dict)
    questions: list[tuple[WorkItem, Event]] = field(default_factory=list)
    _answers: dict[int, tuple[Event, WatchedStep]] = field(default_factory=dict)

    def askers(self, answer: Event) -> list[WatchedStep]:
        """The step, if any, whose question an event from outside answers. That is taken to be the oldest open one."""
        if id(answer) not in self._answers and self.questions:
            self._answers[id(answer)] = answer, self.questions.pop(0)[0].step
        return [self._answers[id(answer)][1]] if id(answer) in self._answers else []


@dataclass(eq=False)
class WorkItem:
    """A step of the record, with what it has emitted, streamed, read and written over all its calls."""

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
    """The fields of the store that it has read, and those that it has written."""
    _streamed: dict[type, dict[str, Any]] = field(default_factory=dict)

    def emit(self, event: Event) -> None:
        self.sent.origins[id(event)] = Origin(event, self, self.counts[type(event)])
        self.counts[type(event)] += 1
        self.events.append(event)
        if isinstance(event, InputRequiredEvent):
            self.sent.questions.append((self, event))

    def stream(self, event: Event) -> None:
        """Count a streamed event. There may be one a token, so only the number and times of each type are kept."""
        now = time.time_ns()
        span = self._streamed.setdefault(type(event), {"start_ns": now, "attributes": {"events": 0}})
        span["end_ns"] = now
        span["attributes"]["events"] += 1
        if isinstance(event, InputRequiredEvent):
            self.sent.questions.append((self, event))

    def record_streams(self) -> None:
        """Record one call for each type of event that the step streamed."""
        for cls, span in self._streamed.items():
            self.step.add_call(f"stream {cls.__name__}", **span)
        self._streamed = {}
