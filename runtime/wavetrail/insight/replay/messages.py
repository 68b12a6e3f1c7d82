"""A message for the viewer, which draws it with `viewer/core/messages.js`. Every value is already text.

An image is shown only if its bytes are in the record and are of a raster type. Anything else, such as an SVG or an
address, is described in words, so that the viewer fetches nothing and runs nothing.
"""

from __future__ import annotations

import base64
import re
from typing import Any, Final

from wavetrail.agents.messages import Message
from wavetrail.agents.parts import Part, media_parts
from wavetrail.insight.text import count, dotted, long, safe

_WIDTH: Final = 72
_MEDIA: Final = ("blob", "uri", "file")
_BASE64: Final = re.compile(r"(?=.{16})[A-Za-z0-9+/]+={0,2}")
_RASTERS: Final = {
    "image/png": re.compile(rb"\x89PNG\r\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}
"""How the bytes of each type begin. The type that a message claims is not trusted."""


def message_json(message: Message) -> dict[str, Any]:
    """The `ChatMessage` of `viewer/types.d.ts`."""
    view = {"role": safe(message.role), "parts": [*map(part_json, message.parts)]}
    return view | {"name": safe(message.name)} if message.name else view


def part_json(part: Part) -> dict[str, Any]:
    match part:
        case {"type": "text" | "reasoning" as kind, "content": str(text)}:
            return {"type": kind, "text": safe(text, lines=True)}
        case {"type": "tool_call"}:
            name, arguments = safe(str(part.get("name") or "")), arguments_json(part.get("arguments"))
            return {"type": "tool_call", **_id(part), "name": name, "arguments": arguments}
        case {"type": "tool_call_response"}:
            view = {"type": "tool_result", **_id(part), "parts": result_json(part.get("response"))}
            return view | {"failed": True} if part.get("is_error") else view
        case {"type": kind} if kind in _MEDIA:
            return _media(part)
        case {"type": "unknown", "content": content}:
            return {"type": "value", "text": long(content, _WIDTH)}
    return {"type": "value", "text": long(part, _WIDTH)}


def arguments_json(arguments: Any) -> list[list[str]]:
    """A tool's arguments as `[name, text]` pairs. Arguments that are not an object are one pair with no name."""
    if type(arguments) is dict and "$type" not in arguments:
        return [[safe(str(name)), _argument(value)] for name, value in arguments.items()]
    return [] if arguments is None else [["", long(arguments, _WIDTH)]]


def result_json(result: Any) -> list[dict[str, Any]]:
    """What a tool returned, as parts."""
    if parts := media_parts(result):
        return [*map(part_json, parts)]
    return [{"type": "text" if isinstance(result, str) else "value", "text": long(result, _WIDTH)}]


def _argument(value: Any) -> str:
    """A string of one line is quoted, so that `"1"` is seen to be one. Code and prose keep their line breaks."""
    text = long(value, _WIDTH)
    return f'"{text}"' if isinstance(value, str) and "\n" not in text else text


def _id(part: Part) -> dict[str, str]:
    return {"id": safe(str(part["id"]))} if part.get("id") else {}


def _media(part: Part) -> dict[str, Any]:
    modality, data = safe(str(part.get("modality") or "file")), part.get("content")
    if not isinstance(data, str):
        return {"type": "file", "kind": modality, "text": safe(str(part.get("uri") or part.get("file_id") or ""))}
    size = count(len(data.rstrip("=")) * 3 // 4, "byte")
    start = base64.b64decode(data[:16]) if _BASE64.fullmatch(data) and "=" not in data[:16] else b""
    if raster := next((name for name, signature in _RASTERS.items() if signature.match(start)), None):
        return {"type": "image", "mime": raster, "data": data, "text": dotted(raster, size)}
    return {"type": "file", "kind": modality, "text": dotted(safe(str(part.get("mime_type") or "")), size)}
