"""Read what a call was given and gave back from its span's attributes: messages, tools, arguments and results.

The GenAI conventions put each list in one attribute, as JSON. OpenInference and older OpenLLMetry flatten it into an
attribute for each field, and OpenInference adds the raw request and response as `input.value` and `output.value`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Final

from wavetrail.agents.messages import Json, as_message, read_message
from wavetrail.agents.parts import fields_of, parsed, parts_of, word

CONTENT_NAMES: Final = re.compile(
    r"gen_ai\.(input\.messages|output\.messages|system_instructions|tool\.definitions|tool\.call\.(arguments|result))$"
    r"|gen_ai\.retrieval\.(query\.text|documents)$|(input|output)\.value$|traceloop\.entity\.(input|output)$"
    r"|gcp\.vertex\.agent\.(llm_request|llm_response|tool_call_args|tool_response)$|llm\.prompts|llm\.choices"
    r"|llm\.prompt_template\.variables$"
    r"|(gen_ai\.(prompt|completion)|llm\.(input_messages|output_messages|tools|request\.functions)|retrieval\.documents"
    r"|embedding\.embeddings)\.\d"
)
"""Matches the names of the attributes that hold a call's content."""

PROMPT_NAMES: Final = re.compile(
    CONTENT_NAMES.pattern
    + r"|llm\.(invocation_parameters|prompt_template\.template|function_call)$|gen_ai\.(prompt|completion)$"
)
"""Matches those, and the other attributes that may quote a prompt, an offered tool or a reply, on any kind of span."""

CUT_PROMPT: Final = {
    "role": "unknown",
    "parts": [{"type": "text", "content": "[Part of this prompt is missing: its span was cut to fit a limit.]"}],
}
"""The first message of a prompt that may not be whole."""

_FINISH_REASONS: Final = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed", "complete"), "stop"),
    **dict.fromkeys(("tool_call", "tool_use", "function_call", "function_calls"), "tool_calls"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("refusal", "safety", "content_filtered"), "content_filter"),
}


def finish_reason(told: Any, reply: Json | None) -> str | None:
    """Why a reply ended, in OpenAI's words: `stop`, `tool_calls`, `length` or `content_filter`. Others are kept."""
    reason = (word(told) or "").lower()
    reason = _FINISH_REASONS.get(reason, reason)
    asks = reason == "stop" and reply and any(part.get("type") == "tool_call" for part in reply["parts"])
    return "tool_calls" if asks else reason or None


def tool_definition(tool: Any) -> Any:
    """A function that a model was offered, in the conventions' shape. Any other kind of tool is returned as it is."""
    fields = fields_of(fields_of(tool).get("function") or tool)
    schema = parsed(fields.get("parameters") or fields.get("input_schema"))
    if "name" not in fields or schema is None:
        return tool
    described = {"description": fields["description"]} if fields.get("description") else {}
    return {"type": "function", "name": fields["name"], **described, "parameters": schema}


def model_content(attributes: Mapping[str, Any], *, is_cut: bool) -> Json:
    """The prompt, the tools and the reply of a model call. `is_cut` says that the span has lost attributes."""
    request, response = fields_of(parsed(attributes.get("input.value"))), raw_response(attributes)
    choices = [*map(fields_of, listed(response.get("choices")))]
    replies = listed(attributes.get("gen_ai.output.messages"))
    replies = replies or [each["message"] for each in choices if "message" in each] or listed(response.get("output"))
    replies = replies or ([response] if "content" in response else [])
    replies = replies or _flattened_messages(attributes, "llm.output_messages.", "gen_ai.completion.")
    are_items = attributes.get("openai.api.type") == "responses" or "output" in response
    reply = _reply([*map(as_message, replies)], are_items=are_items)
    reasons = listed(first(attributes, ("gen_ai.response.finish_reasons", "llm.finish_reason")))
    reasons = reasons or [fields_of(each).get("finish_reason") for each in choices or replies]
    told = [
        fields_of(response.get("incomplete_details")).get("reason"),
        *(reasons[-1:] if are_items else reasons[:1]),
        response.get("stop_reason") or response.get("status") or attributes.get("anthropic.message.stop_reason"),
    ]
    return {
        "messages": _prompt(attributes, request, is_cut=is_cut) or None,
        "reply": reply,
        "tools": _tools(attributes, request) or None,
        "finish_reason": finish_reason(next(filter(None, told), None), reply),
    }


def raw_response(attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    """The response of OpenAI's or Anthropic's API, if `output.value` holds one.

    OpenInference sets it before the flattened prompt, so it is still there when a long prompt has filled the span.
    """
    response = fields_of(parsed(attributes.get("output.value")))
    return response if "model" in response and response.keys() & {"choices", "output", "content"} else {}


def tool_content(attributes: Mapping[str, Any]) -> Json:
    """The arguments and the result of a tool call, or the query and the documents of a retrieval."""
    given = ("gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", "input.value", "traceloop.entity.input")
    got = ("gen_ai.tool.call.result", "output.value", "traceloop.entity.output")
    documents = [each.get("document", each) for each in _flattened(attributes, "retrieval.documents.")]
    documents = documents or listed(attributes.get("gen_ai.retrieval.documents"))
    return {
        "arguments": parsed(first(attributes, (*given, "gcp.vertex.agent.tool_call_args"))),
        "result": documents or first(attributes, (*got, "gcp.vertex.agent.tool_response")),
    }


def _prompt(attributes: Mapping[str, Any], request: Mapping[str, Any], *, is_cut: bool) -> list[Json]:
    system = parsed(attributes.get("gen_ai.system_instructions"))
    if "gen_ai.input.messages" in attributes:
        messages = listed(attributes["gen_ai.input.messages"])
        is_cut = any(type(message) is str for message in messages)  # JSON that was shortened does not parse.
    elif messages := _requested_messages(request):
        system, is_cut = request.get("system") or request.get("instructions"), False
    elif messages := _flattened_messages(attributes, "llm.input_messages.", "gen_ai.prompt."):
        roles = ("llm.input_messages.{}.message.role", "gen_ai.prompt.{}.role")
        is_cut |= not all(any(role.format(at) in attributes for role in roles) for at in range(len(messages)))
        is_cut |= not request and str(attributes.get("input.value")).startswith("{")
    else:
        return []
    opening = [{"role": "system", "parts": parts}] if (parts := parts_of(system)) else []
    return [*[CUT_PROMPT] * is_cut, *opening, *map(as_message, messages)]


def _requested_messages(request: Mapping[str, Any]) -> list[Any]:
    """The messages of a raw request to OpenAI or Anthropic. It is one attribute, so it is whole if it parses."""
    messages = request.get("messages") or request.get("input") if "model" in request else None
    if type(messages) is str:
        return [{"role": "user", "content": messages}]
    return messages if type(messages) is list and any(map(read_message, messages)) else []


def _reply(messages: list[Json], *, are_items: bool) -> Json | None:
    """The reply among a span's output messages, which are either the items of one reply or alternatives to it."""
    if not messages:
        return None
    parts = [part for each in messages for part in each["parts"]]
    return {"role": "assistant", "parts": parts} if are_items else messages[0]


def _tools(attributes: Mapping[str, Any], request: Mapping[str, Any]) -> list[Any]:
    if tools := listed(attributes.get("gen_ai.tool.definitions")):
        return tools
    schemas = [parsed(fields_of(each.get("tool")).get("json_schema")) for each in _flattened(attributes, "llm.tools.")]
    tools = listed(request.get("tools")) or schemas or _flattened(attributes, "llm.request.functions.")
    return [*map(tool_definition, tools)]


def _flattened_messages(attributes: Mapping[str, Any], *prefixes: str) -> list[Any]:
    """Messages that are spread over attributes such as `llm.input_messages.0.message.role`, as OpenAI's dicts."""
    messages = []
    for entry in (entry for prefix in prefixes for entry in _flattened(attributes, prefix)):
        message = dict(fields_of(entry.get("message")) or entry)
        if blocks := _numbered(message.pop("contents", None)):
            message["content"] = [block.get("message_content", block) for block in blocks]
        message["tool_calls"] = [call.get("tool_call", call) for call in _numbered(message.get("tool_calls"))]
        messages.append(message)
    return messages


def _flattened(attributes: Mapping[str, Any], prefix: str) -> list[Json]:
    """The list that the attributes `{prefix}0.a.b`, `{prefix}1.a.b` and so on spell, as nested dicts."""
    tree: Json = {}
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


def _numbered(branch: Any) -> list[Json]:
    keys = [key for key in branch if key.isdecimal() and type(branch[key]) is dict] if type(branch) is dict else []
    return [branch[key] for key in sorted(keys, key=int)]


def listed(value: Any) -> list[Any]:
    """An attribute that holds a list, as such or in JSON."""
    value = parsed(value)
    return [] if value is None else [*value] if isinstance(value, list | tuple) else [value]


def first(attributes: Mapping[str, Any], names: tuple[str, ...], cls: type | None = None) -> Any:
    """The first of the attributes `names` that is there, and if `cls` is given, is of that class."""
    for name in names:
        if name in attributes and cls in (None, type(attributes[name])):
            return attributes[name]
    return None
