"""One kickoff of a flow, as steps and their causes. All of it is called on the flow's event loop."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping
from enum import Enum
from functools import cached_property
from typing import Any

from crewai.flow.async_feedback.types import HumanFeedbackPending
from opentelemetry import context

from wavetrail.adapters.change_tracker import fields_of
from wavetrail.adapters.crewai.shape import events_of, satisfying, shape_of
from wavetrail.adapters.options import WatchOptions
from wavetrail.adapters.watch import Watch
from wavetrail.adapters.watched_graph import WatchedStep
from wavetrail.state.values import copy


class FlowRun:
    """Reports one kickoff to a `Watch`. A method's step follows the steps whose events met its condition."""

    def __init__(self, flow: Any, options: WatchOptions) -> None:
        self.flow, self.over = flow, False
        self._options = options
        self._senders: dict[str, WatchedStep] = {}
        """The step that last sent each event."""
        self._heard: dict[str, dict[str, WatchedStep | None]] = defaultdict(dict)
        """For each condition, the events that it has had since it last held."""
        self._due: dict[str, deque[dict[str, WatchedStep]]] = defaultdict(deque)
        """For each method, what triggered the calls that have yet to begin."""
        self._running = 0
        self._overlapped = False

    @cached_property
    def _watch(self) -> Watch:
        """The run's watch, made on first use: CrewAI must first put the inputs, or a persisted state, in place."""
        definition, options = self.flow._definition, self._options
        return Watch(options.name or definition.name, "crewai", self._state(), shape_of(self._methods), options.tags)

    @cached_property
    def _methods(self) -> Mapping[str, Any]:
        return dict(self.flow._definition.methods)

    def _state(self) -> Mapping[str, Any]:
        state = self.flow.state
        if self._overlapped:  # A method on another thread may edit it while it is being read.
            state = copy(state)
        fields = fields_of(state)
        return {str(field): value for field, value in state.items()} if fields is None else fields

    def enter_body(self) -> None:
        """Begin the record, and from now on record the calls that this task makes outside the flow's methods."""
        context.attach(self._watch.body.context(context.get_current()))

    def hear(self, key: str, condition: Any, event: str, met: bool) -> bool:
        """Note that CrewAI has tried a method's condition on an event, and return whether the method is to run.

        A stalled loop is stopped here: its head is not triggered, and the flow ends as if no one were listening.
        """
        self._heard[key][event] = self._senders.get(event)
        if not met:
            return False
        node, heard = key.removeprefix("start:"), self._heard.pop(key)
        listens = self._methods[node].listen
        if key != node and listens and satisfying(listens, [event]):
            return True  # It has run as a listener to this event, so CrewAI will not start it as well.
        # What ran before a resumed flow was paused has no step in this run.
        causes = {event: step for event in satisfying(condition, heard) if (step := heard[event])}
        if causes:
            if self._stalled(node, causes):
                _tell_routes(node, causes)  # Or the router would seem to have chosen none.
                return False
            self._due[node].append(causes)
        return True

    def _stalled(self, node: str, causes: Mapping[str, WatchedStep]) -> bool:
        detectors = self._options.detectors
        return bool(detectors and self._watch.verdict(node, [*causes.values()], self._state(), detectors))

    def begin(self, node: str) -> WatchedStep:
        causes = self._due[node].popleft() if self._due[node] else {}
        if not causes:
            self._stalled(node, causes)  # The detectors need the state that the first lap began with.
        step = self._watch.begin(node, [*dict.fromkeys(causes.values())])
        step.reports_own_end = True
        self._running += 1
        self._overlapped |= self._running > 1
        _tell_routes(node, causes)
        return step

    def end(self, step: WatchedStep, returned: Any, error: BaseException | None) -> None:
        """End a method's step. `returned` is CrewAI's tuple, which starts with the method's result."""
        if self.over:
            return
        self._running -= 1
        step.end(self._state(), error=error, paused=isinstance(error, HumanFeedbackPending))
        if error is not None:
            return
        self._senders[step.node] = step
        if self._methods[step.node].router and (result := returned[0]) is not None:
            label = str(result.value if isinstance(result, Enum) else result)
            self._senders[label] = step
            if not any(label in events_of(method) for method in self._methods.values()):
                step.take_route(None, label)

    def finish(self, result: Any, error: BaseException | None) -> None:
        self.over = True
        if error is not None:  # A `RecursionError` that no method raised is CrewAI's `max_method_calls`.
            fused = isinstance(error, RecursionError) and not self._watch.step_that_raised(error)
            self._watch.finish(error, fused=fused)
        elif isinstance(result, HumanFeedbackPending):
            self._watch.finish(questions={result.context.method_name: result.context.message})
        elif "_watch" in vars(self):  # Else it only made a stream, which kicks off again when it is read.
            self._watch.finish()


def _tell_routes(node: str, causes: Mapping[str, WatchedStep]) -> None:
    """Record the routes that led to `node`. An event that is not its sender's own name is a router's label."""
    for event, cause in causes.items():
        if event != cause.node:
            cause.take_route(node, event)
