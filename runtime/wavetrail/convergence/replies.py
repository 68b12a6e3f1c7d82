"""Get at what a model said: the text of a message, the answer after its reasoning, and the JSON among its prose."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, Final

_OBJECT_START: Final = re.compile(r'\{\s*"')
_REASONING_TAG: Final = re.compile(r"<(/?)think(?:ing)?>")


def member(holder: Any, name: str) -> Any:
    """A key of a dict or an attribute of an object, or None."""
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def text_of(value: Any) -> str | None:
    """A string, or the content of a message, which may be in blocks. None for anything else."""
    content = value if isinstance(value, str) else member(value, "content")
    if isinstance(content, list):
        texts = (block if isinstance(block, str) else member(block, "text") for block in content)
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else None


def answer_in(reply: str) -> str:
    """What follows a model's `<think>` block. There is no answer if the reply was cut off inside that."""
    *reasoning, answer = _REASONING_TAG.split(reply)
    return "" if reasoning and not reasoning[-1] else answer


def split_json(text: str) -> tuple[list[dict[str, Any]], str]:
    """The JSON objects in `text`, fenced or not, and the prose around them."""
    decoder, objects, prose = json.JSONDecoder(strict=False), [], []
    taken = at = 0
    while start := _OBJECT_START.search(text, at):
        try:
            found, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            at = max(error.pos, start.end())
        except (RecursionError, ValueError):  # Too deep, or a number too long.
            break
        else:
            objects.append(found)
            prose.append(text[taken : start.start()])
            taken = at
    return objects, "\n".join([*prose, text[taken:]])
