"""Recognise a message, however a framework or a provider writes it, and give it as a `role` and `parts`.

A message may be a dict or an object. `agents.parts` lists the kinds of part.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from wavetrail.agents.parts import Part, fields_of, part_of, parts_of, tool_call, tool_response, word

Json: TypeAlias = dict[str, Any]

_ROLES: Final = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **dict.fromkeys(("human", "HumanMessageChunk", "UserMessage"), "user"),
    **dict.fromkeys(("ai", "model", "chatbot", "AIMessageChunk", "AssistantMessage"), "assistant"),
    **dict.fromkeys(("function", "ToolMessageChunk"), "tool"),
    **dict.fromkeys(("SystemMessage", "SystemMessageChunk"), "system"),
}
"""The role that each `role` or `type` stands for."""

_RESPONSE_ITEMS: Final = {"function_call": "assistant", "function_call_output": "tool", "reasoning": "assistant"}
"""The items of OpenAI's Responses API that are a part with no message around it."""

_BODIES: Final = ("content", "parts", "blocks", "tool_calls", "function_call")


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a prompt or a conversation."""

    role: str
    """`system`, `developer`, `user`, `assistant` or `tool`. A prompt may have others, such as `unknown`."""
    parts: list[Part]
    """Dicts with a `type`, as in OpenTelemetry's GenAI conventions."""
    name: str | None = None
    """Who spoke, if the framework names its agents."""

    @property
    def text(self) -> str:
        """The message's text parts, joined."""
        return "".join(part["content"] for part in self.of_type("text") if type(part.get("content")) is str)

    def of_type(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part["type"] == kind]

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def to_json(self) -> Json:
        return {"role": self.role, "parts": self.parts} | ({"name": self.name} if self.name else {})

    @classmethod
    def from_json(cls, value: Any) -> Message:
        """The message that `to_json` wrote. A record may come from anywhere, so other JSON is an `unknown` message."""
        match value:
            case {"role": str(role), "parts": list(parts)} if all(map(_is_part, parts)):
                return cls(role, parts, word(value.get("name")))
        return cls(**_unknown(value))


def as_message(value: Any) -> Json:
    """A model's message as the JSON of a `Message`, whatever its role. An odd one is kept in an `unknown` part."""
    with suppress(Exception):  # An object whose own code fails when it is looked at.
        if message := read_message(value):
            return message
        fields = fields_of(value)
        if (role := word(fields.get("role"))) and any(map(fields.__contains__, _BODIES)):
            return _chat_message(role, fields)
    return _unknown(value)


def read_message(value: Any) -> Json | None:
    """`value` as the JSON of a `Message`, or None if it is no message."""
    if type(value) is tuple:  # LangChain's shorthand.
        is_message = len(value) == 2 and type(value[0]) is type(value[1]) is str and value[0] in _ROLES
        return {"role": _ROLES[value[0]], "parts": parts_of(value[1])} if is_message else None
    fields = fields_of(value)
    kind = word(fields.get("type"))
    if role := _ROLES.get(word(fields.get("role")) or kind or ""):
        if any(map(fields.__contains__, _BODIES)):
            return _chat_message(role, fields)
        return read_message(fields["data"]) if isinstance(fields.get("data"), Mapping) else None
    if kind in _RESPONSE_ITEMS and ("call_id" in fields or "summary" in fields):
        return {"role": _RESPONSE_ITEMS[kind], "parts": [part_of(fields)]}
    if kind and kind.endswith(("Message", "Event")) and "content" in fields:
        return _autogen_message(kind, fields)
    return None


def names_a_message(role_or_type: Any) -> bool:
    """Whether a message may have this `role` or `type`. It spares a look at all the rest of a value."""
    name = word(role_or_type) or ""
    return name in _ROLES or name in _RESPONSE_ITEMS or name.endswith(("Message", "Event"))


def _chat_message(role: str, fields: Mapping[str, Any]) -> Json:
    extra = fields_of(fields.get("additional_kwargs"))
    body = fields.get("parts") or fields.get("blocks") or fields.get("content")
    if role == "tool" and "parts" not in fields:
        call_id = word(fields.get("tool_call_id") or extra.get("tool_call_id"))
        failed = word(fields.get("status")) == "error"
        return {"role": role, "parts": [tool_response(call_id, "" if body is None else body, is_error=failed)]}
    parts = parts_of(body)
    if role == "assistant":
        parts = [*_reasoning(fields, extra), *parts, *parts_of(word(fields.get("refusal")))]
        parts += _tool_calls(fields, extra, parts)
    name = word(fields.get("name") or fields.get("source"))
    return {"role": role, "parts": parts, "name": name} if name and name != role else {"role": role, "parts": parts}


def _reasoning(fields: Mapping[str, Any], extra: Mapping[str, Any]) -> list[Part]:
    """Reasoning that stands beside a message's content, as open models' servers and AutoGen put it."""
    text = word(fields.get("reasoning_content") or fields.get("reasoning") or fields.get("thought")) or word(
        extra.get("reasoning_content")
    )
    return [{"type": "reasoning", "content": text}] if text else []


def _tool_calls(fields: Mapping[str, Any], extra: Mapping[str, Any], parts: list[Part]) -> list[Part]:
    """The tool calls that stand beside a message's content, less those that its `parts` have too."""
    listed = [*_items(fields.get("tool_calls")), *_items(fields.get("invalid_tool_calls"))]
    listed = listed or _items(extra.get("tool_calls")) or _items(fields.get("function_call"))
    if not listed:
        return []
    known = {part["id"] for part in parts if part["type"] == "tool_call"}
    return [call for call in map(tool_call, listed) if call["id"] not in known]


def _items(value: Any) -> list[Any]:
    return [] if value is None else [*value] if isinstance(value, list | tuple) else [value]


def _autogen_message(kind: str, fields: Mapping[str, Any]) -> Json | None:
    content, source = fields["content"], word(fields.get("source"))
    if kind in ("ToolCallExecutionEvent", "FunctionExecutionResultMessage"):
        results = [
            tool_response(word(each.get("call_id")), each.get("content"), is_error=each.get("is_error") is True)
            for each in map(fields_of, _items(content))
        ]
        return {"role": "tool", "parts": results}
    if source is None:
        return None
    if kind == "ToolCallRequestEvent":
        parts = [*map(tool_call, _items(content))]
    elif kind == "ThoughtEvent" and isinstance(content, str):
        parts = [{"type": "reasoning", "content": content}]
    else:
        parts = parts_of(content)
    return (
        {"role": "user", "parts": parts} if source == "user" else {"role": "assistant", "parts": parts, "name": source}
    )


def _unknown(value: Any) -> Json:
    return {"role": "unknown", "parts": [{"type": "unknown", "content": value}]}


def _is_part(part: Any) -> bool:
    match part:
        case {"type": "tool_call", "name": str()} | {"type": "tool_call_response"}:
            return isinstance(part.get("id"), str | None)
        case {"type": str(kind)}:
            return kind != "tool_call"
    return False
