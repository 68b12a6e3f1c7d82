"""Estimate what filled each model call's context: the system prompt, the tools, the history and the tool results.

Providers report only the total of a call's input tokens. It is shared out here by size in bytes, with no tokenizer.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from itertools import accumulate, pairwise
from typing import Any, Final, NamedTuple

from wavetrail.agents.messages import Message
from wavetrail.agents.parts import is_media, media_parts
from wavetrail.insight.calls import Call
from wavetrail.insight.prompts import SYSTEM_ROLES

_BYTES_PER_TOKEN: Final = 4
_MEDIA_BYTES: Final = 1000 * _BYTES_PER_TOKEN
"""What an image or a file counts for. Its own size says little about its tokens."""
_FRAME_BYTES: Final = 4 * _BYTES_PER_TOKEN
"""What the role and the delimiters around a message count for."""
_LARGEST: Final = 5


class Split(NamedTuple):
    """An amount for each kind of thing in a prompt."""

    system: int = 0
    tools: int = 0
    history: int = 0
    results: int = 0


class ContextUse(NamedTuple):
    """What one model call read."""

    tokens: int
    is_reported: bool
    """False if the call reported no input tokens, so that `tokens` is itself estimated from the prompt's size."""
    cached: int
    split: Split | None
    """Adds up to `tokens`. None if the prompt was not recorded."""
    largest: list[tuple[int, int]]
    """The largest messages, each as its position in the prompt and its estimated tokens."""


class _Measured(NamedTuple):
    sizes: Split
    largest: list[tuple[int, int]]
    """Each as its size and its position."""


def context_use(calls: Iterable[Call], earlier: Mapping[Call, Call]) -> dict[Call, ContextUse]:
    """For each model call. A prompt that only adds to its `earlier` one is measured by what it adds."""
    message_sizes: dict[int, Split] = {}
    tool_sizes: dict[int | None, int] = {None: 0}
    measured: dict[Call, _Measured] = {}
    found = {}
    for call in calls:
        if call.kind != "model":
            continue
        numbers, before = call.message_numbers, earlier.get(call)
        base, start = _Measured(Split(), []), 0
        if before in measured and numbers[: len(before.message_numbers)] == before.message_numbers:
            base, start = measured[before], len(before.message_numbers)
        for position, number in enumerate(numbers[start:], start):
            if number not in message_sizes:
                message_sizes[number] = _sizes(call.message(position))
        added = [message_sizes[number] for number in numbers[start:]]
        largest = nlargest(_LARGEST, [*base.largest, *zip(map(sum, added), range(start, len(numbers)), strict=True)])
        measured[call] = _Measured(Split(*map(sum, zip(base.sizes, *added, strict=True))), largest)
        if (tools := call.span.get("tools")) not in tool_sizes:
            tool_sizes[tools] = _size(call.tools)
        found[call] = _use(call, measured[call].sizes._replace(tools=tool_sizes[tools]), largest)
    return found


def _use(call: Call, sizes: Split, largest: Sequence[tuple[int, int]]) -> ContextUse:
    reported, whole = call.span.get("input_tokens") or 0, sum(sizes)
    tokens = reported or whole // _BYTES_PER_TOKEN
    cached = min(call.span.get("cached_tokens") or 0, tokens)
    if not largest:
        return ContextUse(reported, bool(reported), min(cached, reported), None, [])
    edges = [round(tokens * size / whole) for size in accumulate(sizes, initial=0)]
    split = Split(*(stop - start for start, stop in pairwise(edges)))
    return ContextUse(tokens, bool(reported), cached, split, [(at, round(tokens * n / whole)) for n, at in largest])


def _sizes(message: Message) -> Split:
    results = sum(_size(part.get("response")) for part in message.of_type("tool_call_response"))
    rest = sum(_part_size(part) for part in message.parts if part["type"] != "tool_call_response")
    if message.role in SYSTEM_ROLES:
        return Split(system=_FRAME_BYTES + rest + results)
    if message.role == "tool":
        return Split(results=_FRAME_BYTES + rest + results)
    return Split(history=_FRAME_BYTES + rest, results=results)


def _part_size(part: Mapping[str, Any]) -> int:
    if is_media(part):
        return _MEDIA_BYTES
    if part["type"] == "tool_call":
        return _size(part.get("name")) + _size(part.get("arguments"))
    return _size(part.get("content", part))


def _size(value: Any) -> int:
    if parts := media_parts(value):
        return sum(map(_part_size, parts))
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace"))
