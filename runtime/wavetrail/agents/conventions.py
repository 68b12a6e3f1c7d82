"""Read a call from a span's attributes, as the GenAI conventions, OpenInference or OpenLLMetry write them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Final

from wavetrail.agents.messages import as_message
from wavetrail.agents.parts import parsed, parts_of

_TEXTS: Final = {
    "model": ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name"),
    "provider": ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
    "response_id": ("gen_ai.response.id",),
    "tool": ("gen_ai.tool.name", "tool.name"),
    "call_id": ("gen_ai.tool.call.id", "tool.id"),
}
_COUNTS: Final = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cached_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
}
USAGE_NAMES: Final = frozenset(name for names in (*_TEXTS.values(), *_COUNTS.values()) for name in names)
"""The attributes that say what was called and what it used, and hold none of the user's data."""

_KIND_NAMES: Final = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
_KINDS: Final = {
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("retrieval", "retriever"), "retrieval"),
    **dict.fromkeys(("invoke_agent", "create_agent", "invoke_workflow", "agent", "chain", "workflow", "task"), "agent"),
    **dict.fromkeys(("chat", "text_completion", "generate_content", "embeddings", "llm", "embedding"), "model"),
}

_CONTENT: Final = re.compile(
    r"gen_ai\.(input\.messages|output\.messages|system_instructions|tool\.definitions|tool\.call\.(arguments|result))$"
    r"|gen_ai\.retrieval\.(query\.text|documents)$|(input|output)\.value$|traceloop\.entity\.(input|output)$"
    r"|(gen_ai\.(prompt|completion)|llm\.(input_messages|output_messages|tools|request\.functions)|retrieval\.documents)"
    r"\.\d"
)


def read_span(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """What a span's attributes say of its call, as the parts of a `record.events.SpanEnded`'s span.

    The attributes that hold the call's content are taken out of `attributes`, since each prompt repeats the last.
    """
    facts = {fact: _first(attributes, names, str) for fact, names in _TEXTS.items()}
    facts |= {fact: _first(attributes, names, int) for fact, names in _COUNTS.items()}
    kind = _KINDS.get((_first(attributes, _KIND_NAMES, str) or "").lower())
    has_tokens = facts["input_tokens"] is not None or facts["output_tokens"] is not None
    if kind == "agent":  # Its tokens count only as far as the calls inside it do not account for them.
        return facts | {"kind": "model" if has_tokens else "other", "attributes": _without_content(attributes)}
    kind = kind or ("tool" if facts["tool"] else "model" if has_tokens or facts["model"] else None)
    if kind is None:
        return {"attributes": dict(attributes)}
    content = _model_content(attributes) if kind == "model" else _tool_content(attributes)
    return facts | content | {"kind": kind, "attributes": _without_content(attributes)}


def _without_content(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not _CONTENT.match(name)}


def _model_content(attributes: Mapping[str, Any]) -> dict[str, Any]:
    messages = _listed(attributes.get("gen_ai.input.messages"))
    messages = messages or _flattened_messages(attributes, "llm.input_messages.", "gen_ai.prompt.")
    if system := parts_of(parsed(attributes.get("gen_ai.system_instructions"))):
        messages.insert(0, {"role": "system", "parts": system})
    replies = _listed(attributes.get("gen_ai.output.messages"))
    replies = replies or _flattened_messages(attributes, "llm.output_messages.", "gen_ai.completion.")
    tools = _listed(attributes.get("gen_ai.tool.definitions"))
    tools = tools or [parsed(each.get("tool", {}).get("json_schema")) for each in _flattened(attributes, "llm.tools.")]
    reasons = _listed(attributes.get("gen_ai.response.finish_reasons") or attributes.get("llm.finish_reason"))
    reasons += [reply.get("finish_reason") for reply in replies if isinstance(reply, Mapping)]
    return {
        "messages": [*map(as_message, messages)] or None,
        "reply": as_message(replies[0]) if replies else None,
        "tools": tools or _flattened(attributes, "llm.request.functions.") or None,
        "finish_reason": next((reason for reason in reasons if type(reason) is str), None),
    }


def _tool_content(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments and the result of a tool call, or the query and the documents of a retrieval."""
    given = ("gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", "input.value", "traceloop.entity.input")
    got = ("gen_ai.tool.call.result", "gen_ai.retrieval.documents", "output.value", "traceloop.entity.output")
    documents = [each.get("document", each) for each in _flattened(attributes, "retrieval.documents.")]
    return {"arguments": parsed(_first(attributes, given)), "result": documents or _first(attributes, got)}


def _flattened_messages(attributes: Mapping[str, Any], *prefixes: str) -> list[Any]:
    """Messages that are spread over attributes such as `llm.input_messages.0.message.role`, as OpenAI's dicts."""
    messages = []
    for entry in (entry for prefix in prefixes for entry in _flattened(attributes, prefix)):
        message = entry.get("message", entry)
        if blocks := _numbered(message.pop("contents", None)):
            message["content"] = [block.get("message_content", block) for block in blocks]
        message["tool_calls"] = [call.get("tool_call", call) for call in _numbered(message.get("tool_calls"))]
        messages.append(message)
    return messages


def _flattened(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that the attributes `{prefix}0.a.b`, `{prefix}1.a.b` and so on spell, as nested dicts."""
    tree: dict[str, Any] = {}
    for name, value in attributes.items():
        if name.startswith(prefix):
            *path, last = name.removeprefix(prefix).split(".")
            branch = tree
            for key in path:
                if type(branch.get(key)) is not dict:
                    branch[key] = {}
                branch = branch[key]
            branch[last] = value
    return _numbered(tree)


def _numbered(branch: Any) -> list[dict[str, Any]]:
    keys = [key for key in branch if key.isdecimal() and type(branch[key]) is dict] if type(branch) is dict else []
    return [branch[key] for key in sorted(keys, key=int)]


def _listed(value: Any) -> list[Any]:
    """An attribute that holds a list, as such or in JSON."""
    value = parsed(value)
    return [] if value is None else [*value] if isinstance(value, list | tuple) else [value]


def _first(attributes: Mapping[str, Any], names: tuple[str, ...], cls: type | None = None) -> Any:
    """The first of the attributes `names` that is there, and if `cls` is given, is of that class."""
    for name in names:
        if name in attributes and cls in (None, type(attributes[name])):
            return attributes[name]
    return None
