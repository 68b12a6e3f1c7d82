"""One agent's turn, and the model and tool calls that its messages reveal.

AutoGen reports a call only once it is over, so a call is timed from the message before it.
"""

from __future__ import annotations

import os
import time
from typing import Any

from autogen_agentchat.messages import ModelClientStreamingChunkEvent, ThoughtEvent, ToolCallExecutionEvent

from wavetrail.adapters.watch import WatchedStep


class AgentTurn:
    def __init__(self, step: WatchedStep) -> None:
        self.step = step
        self.speaker: Any = None
        """The container of the agent, once that has been asked to speak."""
        self.reply: Any = None
        self._calls: list[dict[str, Any]] = []
        self._since_ns = time.time_ns()

    def hear(self, message: Any) -> None:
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
        self.step.settle()

    def add_calls(self) -> None:
        """Calls that have real spans, from AutoGen or an instrumented model client, must not count twice."""
        record, calls, self._calls = self.step.record, self._calls, []
        traced = self.step.graph.recorder.kinds_of_spans(record.id)
        for call in calls:
            if call["kind"] not in traced:
                record.add_span(call)

    def _call(self, name: str, kind: str, end_ns: int, error: str | None = None, **tokens: int) -> None:
        self._calls.append(
            {
                "name": name,
                "span_id": os.urandom(8).hex(),
                "parent_id": self.step.record.id,
                "start_ns": self._since_ns,
                "end_ns": end_ns,
                "kind": kind,
                "model": None,
                "error": error,
                "attributes": {},
                "traced": False,
                **tokens,
            }
        )
