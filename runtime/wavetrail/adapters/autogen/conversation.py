"""Report one run of a flow to a `Watch`, from what the hooks see of it.

A turn begins when the flow's manager selects its agent, and ends when the manager adds its reply to the thread.
So steps are in the thread's own order. All of it happens on one event loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from wavetrail.adapters.autogen.messages import THREAD, entry, transcript
from wavetrail.adapters.autogen.shape import shape_of
from wavetrail.adapters.autogen.turns import AgentTurn
from wavetrail.adapters.options import WatchOptions
from wavetrail.adapters.watch import Watch
from wavetrail.adapters.watched_graph import WatchedStep

_LIMITS = ("Maximum number of turns", "Maximum number of messages")
"""How `max_turns` and `MaxMessageTermination` begin their stop reasons, which is all that tells them apart."""


class Conversation:
    """One watched run of a flow. `thread` has the messages that it begins with."""

    def __init__(self, flow: Any, options: WatchOptions, thread: Iterable[Any]) -> None:
        shape = shape_of(flow._graph)
        self.stop_reason: str | None = None
        self.detectors, self._agents = options.detectors, list(flow._graph.nodes)
        self._state = {THREAD: [entry(message) for message in thread]}
        self._said: dict[str, str] = {}
        """The text of each agent's latest turn."""
        self._turns: list[AgentTurn] = []
        self._arrived: dict[tuple[str, str], list[WatchedStep]] = defaultdict(list)
        """The steps whose edges have fired, by the agent and the activation group that they wait at."""
        self._wave = 0
        self.watch = Watch(options.name or flow.name, "autogen", self._state, shape, options.tags)

    def select(self, speakers: Sequence[str], groups: Mapping[str, Collection[str]]) -> None:
        """Begin a wave. `groups` has the activation groups that made each agent ready."""
        self._wave += 1
        for speaker in speakers:
            step = self.watch.begin(speaker, self._causes(speaker, groups), wave=self._wave)
            self._turns.append(AgentTurn(step))
        for speaker in speakers:
            for group in groups.get(speaker, ()):
                self._arrived.pop((speaker, group), None)

    def ask(self, container: Any) -> AgentTurn | None:
        """Find the turn that the agent in `container` is about to take, and mark it as taken."""
        for turn in self._turns:
            if turn.speaker is None and turn.step.node == container._agent.name:
                turn.speaker = container
                return turn
        return None

    def append(self, messages: Sequence[Any], fired: Iterable[Any], error: BaseException | None) -> None:
        """End the turn that added `messages` to the thread. The edges `fired` held, or a condition raised `error`."""
        turn = next((turn for turn in self._turns if turn.reply is messages[-1]), None)
        if turn is None:  # It is the task, which the run began with.
            return
        self._turns.remove(turn)
        step = turn.step
        for edge in fired:
            step.take_edge(edge.target)
            self._arrived[edge.target, edge.activation_group].append(step)
        self._state[THREAD] += map(entry, messages)
        if self.detectors:
            self._said[step.node] = transcript(messages)
        turn.end(self._state, error)

    def stall(self, ready: Iterable[str], groups: Mapping[str, Collection[str]]) -> str | None:
        """Why the flow should stop between waves, if one of the `ready` agents would start a pointless lap.

        The thread grows even when nothing is new, so detectors look at each agent's latest turn.
        """
        if self._turns:  # A turn was missed through a fault, and what went unheard must not pass for a stall.
            return None
        state, watch, wave = self._said | self._state, self.watch, self._wave + 1
        try:
            for speaker in dict.fromkeys(ready):
                causes = self._causes(speaker, groups)
                if reason := watch.verdict(speaker, causes, state, self.detectors, wave=wave, fields=self._agents):
                    return f"Wavetrail stopped the loop at {speaker}: {reason}."
        except Exception as error:
            if error is not watch.detector_error:  # The hook raises that one to the user.
                raise
        return None

    def finish(self, error: BaseException | None = None) -> None:
        if isinstance(error, GeneratorExit) and self.stop_reason is not None:
            error = None  # Closing the stream does not stop a flow, and this one got to its end.
        elif isinstance(error, Exception | GeneratorExit) and self.watch.failures:
            error, _ = self.watch.failures[0]  # AutoGen passes on only the text of what an agent raised.
        cut_short = error is None and any(limit in (self.stop_reason or "") for limit in _LIMITS)
        self.watch.stopped |= cut_short
        self.watch.finish(error, fused=cut_short)

    def _causes(self, speaker: str, groups: Mapping[str, Collection[str]]) -> list[WatchedStep]:
        arrivals = (step for group in sorted(groups.get(speaker, ())) for step in self._arrived[speaker, group])
        return [*dict.fromkeys(arrivals)]
