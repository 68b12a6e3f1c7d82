"""AutoGen's messages as entries of the recorded thread, and as the text that detectors compare."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Final

from autogen_agentchat.messages import BaseChatMessage, TextMessage, ToolCallExecutionEvent, ToolCallRequestEvent

THREAD: Final = "messages"

_BOOKKEEPING: Final = {"id", "created_at", "models_usage"}
"""Fields that are left out, since they differ between messages that say the same. The step has times and tokens."""


def entry(message: Any) -> dict[str, Any]:
    """A message as it is recorded in the thread."""
    fields = message.model_dump(exclude=_BOOKKEEPING, warnings=False)
    if not fields["metadata"]:
        del fields["metadata"]
    return dict(fields)


def task_messages(task: Any) -> list[Any]:
    """The messages that a task adds to the thread. A malformed task adds none, and AutoGen will refuse it."""
    if isinstance(task, str):
        return [TextMessage(content=task, source="user")]
    return [each for each in (task if isinstance(task, list) else [task]) if isinstance(each, BaseChatMessage)]


def transcript(messages: Iterable[Any]) -> str:
    """All that an agent said and did in one turn, without the ids of its tool calls."""
    return "\n".join(line for message in messages for line in _lines(message))


def _lines(message: Any) -> Iterator[str]:
    if isinstance(message, ToolCallRequestEvent):
        yield from (f"{call.name}({call.arguments})" for call in message.content)
    elif isinstance(message, ToolCallExecutionEvent):
        yield from (result.content for result in message.content)
    else:
        yield message.to_text()
