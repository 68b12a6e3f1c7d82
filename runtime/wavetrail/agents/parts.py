"""Turn the content of a message into parts, in the shape of OpenTelemetry's GenAI conventions.

text, reasoning      `content`
tool_call            `id`, `name`, `arguments`
tool_call_response   `id`, `response`, and `is_error` if it failed
blob                 `modality`, `mime_type`, and `content` in base64
uri, file            `modality`, and a `uri` or a `file_id`
unknown              `content`: a block of a shape that is not known here, as it was
"""

from __future__ import annotations

import base64
from collections.abc import Mapping
from enum import Enum
from typing import Any, Final, TypeAlias

import orjson

Part: TypeAlias = dict[str, Any]

_MODALITIES: Final = {
    **dict.fromkeys(("image", "image_url", "input_image"), "image"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
    **dict.fromkeys(("file", "input_file", "document"), "document"),
    "video": "video",
}


def fields_of(value: Any) -> Mapping[str, Any]:
    """The entries of a mapping, or the attributes of an object. Anything else has none."""
    if value is None:
        return {}
    if type(value) is dict or isinstance(value, Mapping):
        return value
    fields, extra = getattr(value, "__dict__", {}), getattr(value, "__pydantic_extra__", None)
    return {**fields, **extra} if type(extra) is dict else fields


def word(value: Any) -> str | None:
    """A role, a name or an id as plain text, or None if it is not text."""
    if value is None or type(value) is str:
        return value
    if isinstance(value, Enum):
        value = value.value
    return str.__str__(value) if isinstance(value, str) else None


def parts_of(content: Any) -> list[Part]:
    """The parts of a message's content, which is a text or a list of blocks."""
    if content is None:
        return []
    if isinstance(content, str):
        return [{"type": "text", "content": content}] if content else []
    parts = map(part_of, content if isinstance(content, list | tuple) else [content])
    return [part for part in parts if part.get("content") != ""]


def part_of(block: Any) -> Part:
    """One block of content, as OpenAI, Anthropic, Gemini, LangChain, LlamaIndex or the conventions write it."""
    if isinstance(block, str):
        return {"type": "text", "content": block}
    fields = fields_of(block)
    kind = word(fields.get("type") or fields.get("block_type"))
    if kind in ("text", "input_text", "output_text", "refusal") or (kind is None and fields.get("text")):
        if (text := _first_text(fields, "text", "content", "refusal")) is not None:
            return {"type": "reasoning" if fields.get("thought") is True else "text", "content": text}
    elif kind in ("reasoning", "thinking", "redacted_thinking"):
        summary = fields.get("summary")
        steps = [_first_text(fields_of(each), "text") or "" for each in summary] if type(summary) is list else []
        text = _first_text(fields, "content", "thinking", "reasoning", "text") or "\n\n".join(steps)
        return {"type": "reasoning", "content": text}
    elif kind in ("tool_call", "tool_use", "server_tool_use", "function_call", "invalid_tool_call"):
        return tool_call(fields)
    elif kind in ("tool_call_response", "tool_result", "function_call_output"):
        call_id = _first_text(fields, "tool_use_id", "call_id", "id")
        result = _first(fields, "response", "result", "content", "output")
        return tool_response(call_id, result, is_error=fields.get("is_error") is True)
    elif kind in ("blob", "uri", "unknown") or (kind == "file" and "modality" in fields):
        return {name: value for name, value in fields.items() if value is not None} | {"type": kind}
    elif kind in _MODALITIES and (media := _media(_MODALITIES[kind], fields)):
        return media
    elif kind is None and fields.keys() >= {"id", "name", "arguments"}:  # AutoGen's `FunctionCall`.
        return tool_call(fields)
    elif kind is None and fields.get("function_call"):
        return tool_call(fields["function_call"])
    elif kind is None and (response := fields_of(fields.get("function_response"))):
        return tool_response(word(response.get("id")), response.get("response"))
    return {"type": "unknown", "content": block}


def tool_call(call: Any) -> Part:
    """A model's request for a tool."""
    fields = fields_of(call)
    function = fields_of(fields.get("function")) or fields
    streamed = fields.get("partial_json")  # LangChain leaves the `input` of a streamed Anthropic block empty.
    return {
        "type": "tool_call",
        "id": _first_text(fields, "call_id", "tool_call_id", "id"),
        "name": _first_text(function, "name", "tool_name") or "",
        "arguments": parsed(streamed or _first(function, "arguments", "args", "input", "tool_kwargs")),
    }


def tool_response(call_id: str | None, result: Any, *, is_error: bool = False) -> Part:
    """A tool's answer. One that is only blocks of text becomes that text, and one with media becomes parts."""
    if type(result) is list and result:
        parts = [*map(part_of, result)]
        if all(part["type"] == "text" for part in parts) and not isinstance(result[0], str):
            result = "\n".join(part["content"] for part in parts)
        elif any(part["type"] in ("blob", "uri", "file") for part in parts):
            result = parts
    part: Part = {"type": "tool_call_response", "id": call_id, "response": result}
    return part | {"is_error": True} if is_error else part


def is_media(part: Mapping[str, Any]) -> bool:
    """Whether a part is an image, a sound or a file."""
    return part["type"] in ("blob", "uri", "file") and "modality" in part


def media_parts(result: Any) -> list[Part]:
    """The parts of a tool's result that `tool_response` made into parts for its media. Empty for any other result."""
    is_parts = type(result) is list and all(type(each) is dict and "type" in each for each in result)
    return result if is_parts and any(map(is_media, result)) else []


def parsed(value: Any) -> Any:
    """The object or the list that a text spells in JSON. Anything else is returned as it is."""
    if type(value) is str and value.lstrip()[:1] in ("{", "["):
        try:
            return orjson.loads(value)
        except ValueError:
            return value
    return value


def _media(modality: str, block: Mapping[str, Any]) -> Part | None:
    """An image, a sound or a file, which each provider nests and names in its own way."""
    fields = dict(block)
    for name in ("source", "image_url", "input_audio", "file", "image"):
        if isinstance(block.get(name), Mapping):
            fields |= block[name]
    mime_type = _first_text(fields, "mime_type", "media_type", "image_mimetype", "document_mimetype")
    if fields.get("type") == "text" and (text := _first_text(fields, "data")) is not None:  # A plain document.
        return {"type": "text", "content": text}
    uri = _first_text(fields, "url", "image_url", "file_url", "path")
    data = _first(fields, "base64", "data", "file_data", "image", "audio")
    if isinstance(data, bytes):  # LlamaIndex holds base64 in bytes.
        data = data.decode() if data.isascii() else base64.b64encode(data).decode()
    data = word(data) or uri
    if data and data.startswith("data:") and ";base64," in data[:200]:
        mime_type, _, data = data.removeprefix("data:").partition(";base64,")
    elif uri and data is uri:
        return {"type": "uri", "modality": modality, "uri": uri}
    if data:
        return {"type": "blob", "modality": modality, "mime_type": mime_type, "content": data}
    file_id = _first_text(fields, "file_id")
    return {"type": "file", "modality": modality, "file_id": file_id} if file_id else None


def _first(fields: Mapping[str, Any], *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _first_text(fields: Mapping[str, Any], *names: str) -> str | None:
    for name in names:
        if (text := word(fields.get(name))) is not None:
            return text
    return None
