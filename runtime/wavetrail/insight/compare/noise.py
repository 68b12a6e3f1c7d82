"""Tell the differences that any two runs have, such as new ids, times and token counts, from those that matter.

When in doubt a difference matters. A time is noise only if each run wrote a time close to its own, so two due dates
differ. An id is noise only if it looks generated, names no outside thing such as a customer, and was not given to
the run.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from wavetrail.record import patches
from wavetrail.record.messages import message_in
from wavetrail.record.models import Snapshot

Layer = Literal["data", "envelope", "bookkeeping"]
"""What a value is part of. `data` is the program's own. An `envelope` is a message, a tool call or a provider's
response, around what was said. `bookkeeping` is what a provider notes about a call, and is noise whatever it holds."""

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_GENERATED = re.compile(
    r"\b(?:call|chatcmpl|fc|msg|req|resp|rs|run|toolu|srvtoolu)[-_](?=[a-z]*[0-9A-Z])[0-9A-Za-z]{16,}"
    r"|(?<= at )0x[0-9a-f]{6,}"
)
_RANDOM = re.compile(
    r"(?=.*\d)(?=.*[a-f])[0-9a-f]{12,}"  # Hexadecimal.
    r"|[0-7][0-9A-HJKMNP-TV-Z]{25}"  # A ULID.
    r"|(?=(?:.*?[a-z][0-9A-Z]){2})(?=.*[A-Z])[0-9a-zA-Z]{12,}(?<!\d{5})",  # Base 62, and not words and a number.
    re.ASCII,
)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?")
_ID_NAME = re.compile(r"(?:^|([a-z0-9]+)_)(?:id|uuid|guid|nonce)s?$")
_OF_THE_RUN = frozenset(
    "call checkpoint completion conversation correlation event execution generation invocation job message msg "  # noqa: SIM905
    "req request response run session span step task thread trace turn use".split()
)
"""The things that each run has new ones of. The id of anything else, as in `customer_id`, is data."""
_STOPWATCH_NAME = re.compile(r"(?:^|_)(?:elapsed|latency|took)(?:_|$)")
_TOKEN_COUNT = re.compile(
    r"(?:^|_)(?:prompt|completion|input|output|total|cached|reasoning)_tokens$|(?:^|_)token_count$|^tokens_used$"
)
_USAGE_NAMES = frozenset(("usage_metadata", "token_usage", "models_usage"))
_BOOKKEEPING_NAME = re.compile(
    r"id|(?:call|message|request|response|tool_call|tool_use)_id|system_fingerprint|service_tier|timestamp|timings"
    r"|created|(?:created|completed)_at|(?:total|load|eval|prompt_eval)_duration|(?:prompt_)?eval_count"
    r"|usage|logprobs|headers|metrics|(?:thought_)?signature|encrypted_content"
)
_ENVELOPE_NAMES = frozenset(
    ("additional_kwargs", "choices", "invalid_tool_calls", "response_metadata", "tool_call_chunks", "tool_calls")
)
_CONTENT_NAMES = frozenset(("blocks", "content", "parts"))
_BLOCK_KINDS = re.compile(r"tool_(?:call|use|result)|function_call|thinking|reasoning")
_SLACK = 300
"""How many seconds a time may lie outside its run."""
_ZONES = 14 * 3600
"""How many seconds a time with no zone may lie outside its run, since it may be any machine's local time."""


def layer_of(name: str, value: Any, outer: Layer) -> Layer:
    """The layer of a value that stands under the key `name`, alone or in a list, in a dict of the layer `outer`."""
    name = _snake_case(name)
    if outer == "bookkeeping" or name in _USAGE_NAMES or (name == "usage" and _counts_tokens(value)):
        return "bookkeeping"
    if outer == "envelope":
        if _BOOKKEEPING_NAME.fullmatch(name):
            return "bookkeeping"
        if name in _ENVELOPE_NAMES or (name in _CONTENT_NAMES and _is_block_with_id(value)):
            return "envelope"
    is_response = type(value) is dict and "model" in value and _counts_tokens(value.get("usage"))
    return "envelope" if is_response or name == "response_metadata" or message_in(value) else "data"


@dataclass(frozen=True)
class Noise:
    """Judges the differences between the data of two runs."""

    runs: tuple[Snapshot, Snapshot]

    def explains(self, name: str, a: Any, b: Any) -> bool:
        """Whether the unequal values `a` and `b`, which stand under the key `name`, differ only as all runs do."""
        name = _snake_case(name)
        match a, b:
            case str(), str():
                return self._blanked(name, a, self.runs[0]) == self._blanked(name, b, self.runs[1])
            case {"$type": "uuid" | "datetime" as kind, "$value": left}, {"$type": other, "$value": right}:
                return kind == other and self.explains(name, left, right)
        if type(a) not in (int, float) or type(b) not in (int, float):
            return False
        if _STOPWATCH_NAME.search(name) or _TOKEN_COUNT.search(name):
            return True
        return not _ID_NAME.search(name) and any(
            _during(a / unit, self.runs[0]) and _during(b / unit, self.runs[1]) for unit in (1, 1e3, 1e6, 1e9)
        )

    def _blanked(self, name: str, text: str, run: Snapshot) -> str:
        """`text` with a mark in the place of each new id and each time of the run's own."""
        named = _ID_NAME.search(name)
        if text == run.trace_id or (named and text == run.id):
            return "\0id"
        text = _GENERATED.sub("\0id", text)
        if named and named[1] and named[1] not in _OF_THE_RUN:
            return text
        if named and _RANDOM.fullmatch(text) and text not in self._given_ids:
            return "\0id"
        text = _UUID.sub(lambda found: found[0] if found[0] in self._given_ids else "\0id", text)
        return _TIME.sub(lambda time: "\0time" if _is_now(time[0], run) else time[0], text)

    @cached_property
    def _given_ids(self) -> set[str]:
        """The ids in the runs' inputs, which say what each run was about."""
        return {found for run in self.runs for found in _ids_in("", run.input, "data")}


def _ids_in(name: str, value: Any, outer: Layer) -> Iterator[str]:
    due = [(name, value, outer)]
    while due:
        name, value, outer = due.pop()
        layer = layer_of(name, value := patches.joined(value), outer)
        named = _ID_NAME.search(_snake_case(name))
        if layer == "bookkeeping" or name == "nonce" or (named and named[1] in _OF_THE_RUN):
            continue
        if isinstance(value, str):
            yield from [value] if named else _UUID.findall(value)
        elif isinstance(value, list):
            due += [(name, item, outer) for item in value]
        elif isinstance(value, dict):
            due += [(name, item, outer) if key == "$value" else (key, item, layer) for key, item in value.items()]


def _snake_case(name: str) -> str:
    return name if name.islower() else re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _counts_tokens(value: Any) -> bool:
    return type(value) is dict and any(_TOKEN_COUNT.search(_snake_case(key)) for key in value)


def _is_block_with_id(value: Any) -> bool:
    """Whether an item of a message's content is a tool call, a tool's result or reasoning."""
    if type(value) is not dict:
        return False
    is_autogen = "call_id" in value or value.keys() >= {"id", "name", "arguments"}
    return is_autogen or bool(_BLOCK_KINDS.search(str(value.get("type") or value.get("block_type"))))


def _is_now(text: str, run: Snapshot) -> bool:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return False
    return _during(time.replace(tzinfo=time.tzinfo or UTC).timestamp(), run, _SLACK if time.tzinfo else _ZONES)


def _during(seconds: float, run: Snapshot, slack: int = _SLACK) -> bool:
    ended = run.end_ns / 1e9 if run.end_ns else run.start_ns / 1e9 + 24 * 3600
    return run.start_ns > 0 and run.start_ns / 1e9 - slack <= seconds <= ended + slack
