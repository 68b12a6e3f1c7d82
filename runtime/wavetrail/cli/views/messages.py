"""A message in a terminal, whole: its text with its line breaks, its tool calls, and its results."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from wavetrail.agents.messages import Message
from wavetrail.agents.parts import Part, is_media, media_parts
from wavetrail.insight.text import call_line, dotted, long, safe

Passage = tuple[str, str]
"""Some safe text, which may have line breaks, and its style."""

ROLE_STYLES = {"user": "bold green", "assistant": "bold blue", "tool": "bold magenta"}


def passages(message: Message, room: int) -> Iterator[Passage]:
    """All that a message says. A value that is wider than `room` is broken into lines."""
    for part in message.parts:
        yield from _part(part, room)


def value_passages(value: Any, room: int, style: str = "") -> Iterator[Passage]:
    """A tool's result, which may be any value, or a list of parts if it holds an image or a file."""
    if parts := media_parts(value):
        for part in parts:
            yield from _part(part, room)
    else:
        yield long(value, room) or "(empty)", style


def argument_lines(arguments: Any, room: int) -> str:
    """A tool's arguments, each under its name, so that code and long texts keep their line breaks."""
    if not isinstance(arguments, dict) or not arguments:
        return long(arguments, room)
    lines = []
    for name, value in arguments.items():
        text = long(value, room - len(name) - 2) or '""'
        is_block = isinstance(value, str) and "\n" in text
        lines.append(f"{safe(name)}:" + (f"\n{text}".replace("\n", "\n  ") if is_block else f" {text}"))
    return "\n".join(lines)


def _part(part: Part, room: int) -> Iterator[Passage]:
    kind = part["type"]
    if kind == "tool_call":
        name, arguments = str(part.get("name")), part.get("arguments")
        if len(line := call_line(name, arguments, room)) > room - 2 or "\\n" in line:
            line = f"{safe(name)}\n{argument_lines(arguments, room - 4)}".replace("\n", "\n    ")
        yield f"→ {line}", "cyan"
    elif kind == "tool_call_response":
        yield from value_passages(part.get("response"), room, "red" if part.get("is_error") else "")
    elif kind == "reasoning":
        yield f"(reasoning) {long(part.get('content'), room)}", "dim italic"
    elif is_media(part):
        content = part.get("content")
        size = f"{len(content.rstrip('=')) * 3 // 4:,} bytes" if isinstance(content, str) else ""
        facts = (str(part.get(name) or "") for name in ("modality", "mime_type", "uri", "file_id"))
        yield safe(f"[{dotted(*facts, size)}]"), "dim"
    else:
        yield long(part.get("content", part), room), ""
