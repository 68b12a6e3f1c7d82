"""One agent's turn, and the model and tool calls that its messages reveal.

AutoGen reports a call only once it is over, so a call is timed from the message before it.
"""

from __future__ import annotations

import time
from typing import Any

from autogen_agentchat.messages import ModelClientStreamingChunkEvent, ThoughtEvent, ToolCallExecutionEvent

from wavetrail.adapters.watched_graph import WatchedStep


class AgentTurn:
    """An agent's step, from when the manager selects the agent until its reply is in the thread."""

    def __init__(self, step: WatchedStep) -> None:
        self.step = step
        self.speaker: Any = None
        """The container of the agent, once that has been asked to speak."""
        self.reply: Any = None
        self._calls: list[dict[str, Any]] = []
        self._since_ns = time.time_ns()

    def hear(self, message: Any) -> None:
        """Note the model and tool calls that one of the agent's messages reports."""
        if isinstance(message, ModelClientStreamingChunkEvent | ThoughtEvent):
            return  # They are part of a model call whose usage has yet to come.
        now_ns = time.time_ns()
        if usage := message.models_usage:
            self._call("chat", "model", now_ns, input_tokens=usage.prompt_tokens, output_tokens=usage.completion_tokens)
        if isinstance(message, ToolCallExecutionEvent):
            for result in message.content:
                self._call(f"execute_tool {result.name}", "tool", now_ns, result.content if result.is_error else None)
        self._since_ns = now_ns

    def end(self, state: dict[str, Any] | None, error: BaseException | None) -> None:
        self.add_calls()
        self.step.end(state, error=error, reads=state or ())
        self.step.record_edges()

    def add_calls(self) -> None:
        """Record the calls heard so far, except those of a kind that has real spans, which would count twice."""
        calls, self._calls = self._calls, []
        traced = self.step.graph.recorder.kinds_of_spans(self.step.active.id)
        for call in calls:
            if call["kind"] not in traced:
                self.step.add_call(**call)

    def _call(self, name: str, kind: str, end_ns: int, error: str | None = None, **tokens: int) -> None:
        self._calls.append(
            {"name": name, "start_ns": self._since_ns, "end_ns": end_ns, "kind": kind, "error": error, **tokens}
        )
