"""One agent's turn, and the model and tool calls that its messages reveal.

AutoGen reports a call only once it is over, so a call is timed from the message before it. It does not report prompts.
"""

from __future__ import annotations

import time
from typing import Any

from autogen_agentchat.messages import (
    ModelClientStreamingChunkEvent,
    ThoughtEvent,
    ToolCallExecutionEvent,
    ToolCallRequestEvent,
)

from wavetrail.adapters.watched_graph import WatchedStep
from wavetrail.agents.messages import as_message
from wavetrail.agents.parts import Part, fields_of, parsed, word


class AgentTurn:
    """An agent's step, from when the manager selects the agent until its reply is in the thread."""

    def __init__(self, step: WatchedStep) -> None:
        self.step = step
        self.speaker: Any = None
        """The container of the agent, once that has been asked to speak."""
        self.reply: Any = None
        self._thoughts: list[Part] = []
        self._arguments: dict[str, Any] = {}
        """The arguments of each tool call that the model has asked for, by its id."""
        self._since_ns = time.time_ns()

    def hear(self, message: Any) -> None:
        """Record the model and tool calls that one of the agent's messages reports."""
        if isinstance(message, ThoughtEvent):
            self._thoughts += as_message(message)["parts"]
        if isinstance(message, ModelClientStreamingChunkEvent | ThoughtEvent):
            return  # They are part of a model call whose usage has yet to come.
        now_ns = time.time_ns()
        if message.models_usage:
            self._model_call(message, now_ns)
        if isinstance(message, ToolCallRequestEvent):
            self._arguments |= {call.id: parsed(call.arguments) for call in message.content}
        if isinstance(message, ToolCallExecutionEvent):
            for result in message.content:
                call = {"tool": result.name, "call_id": result.call_id, "result": result.content}
                call |= {"arguments": self._arguments.pop(result.call_id, None)}
                error = result.content if result.is_error else None
                self._add(f"execute_tool {result.name}", now_ns, kind="tool", error=error, **call)
        self._since_ns = now_ns

    def end(self, state: dict[str, Any] | None, error: BaseException | None) -> None:
        self.step.end(state, error=error, reads=state or ())
        self.step.record_edges()

    def _model_call(self, message: Any, end_ns: int) -> None:
        """Record a reply, unless the agent's client is instrumented: a message's usage may be that of many calls."""
        thoughts, self._thoughts = self._thoughts, []
        if "model" in self.step.graph.recorder.kinds_of_spans(self.step.active.id):
            return
        reply, usage, model = as_message(message), message.models_usage, self._model()
        self._add(
            f"chat {model}" if model else "chat",
            end_ns,
            kind="model",
            model=model,
            reply=reply | {"parts": [*thoughts, *reply["parts"]]},
            finish_reason="tool_calls" if isinstance(message, ToolCallRequestEvent) else None,
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
        )

    def _model(self) -> str | None:
        """The agent's model. No message names it, but AutoGen's own clients keep it among their requests' arguments."""
        client = getattr(self.speaker._agent, "_model_client", None)
        return word(fields_of(getattr(client, "_create_args", None)).get("model"))

    def _add(self, name: str, end_ns: int, **parts: Any) -> None:
        self.step.add_call(name, self._since_ns, end_ns, source="wavetrail", **parts)
