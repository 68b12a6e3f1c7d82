"""The spans inside steps as the record holds them, and what a run's summary says of their calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final

from wavetrail.agents.counting import calls_in
from wavetrail.agents.messages import Message
from wavetrail.agents.prices import Price, own_price, spending
from wavetrail.agents.span_content import PROMPT_NAMES
from wavetrail.agents.usage import TOKEN_COUNTS
from wavetrail.record.events import Json
from wavetrail.record.masking import Masker
from wavetrail.record.messages import message_in
from wavetrail.record.payloads import PayloadWriter, Prompts
from wavetrail.record.scalars import clean

TEXT_PARTS: Final = ("name", "model", "provider", "response_id", "finish_reason", "tool", "call_id", "error")
"""The parts of a span that are text from outside, and so are masked."""

PAYLOAD_PARTS: Final = ("prompt", "tools", "reply", "arguments", "result")
"""The parts of a span that are positions among the run's payloads."""

_SESSION_NAMES: Final = ("gen_ai.conversation.id", "session.id")
_PREVIEW_LENGTH: Final = 160
_LATEST: Final = 8
"""Among how many of a history's last messages the user's is sought."""


def recorded_span(
    span: Mapping[str, Any], payloads: PayloadWriter, masker: Masker, prices: Mapping[str, Price], *, with_prompts: bool
) -> Json:
    """The JSON of a `record.models.Span`, from the span of a `SpanEnded`. Its content goes to `payloads`."""
    entry = {name: part for name, part in span.items() if part is not None}
    if "error" in entry:
        masker.learn_environment()
    messages, tools, reply = (entry.pop(name, None) for name in ("messages", "tools", "reply"))
    if with_prompts:
        if tools:
            entry["tools"] = payloads.add_tools(tools)
        if messages is not None:
            entry["prompt"] = payloads.add_prompt(messages)
        if reply is not None:
            entry["reply"] = payloads.add(reply)
    entry |= {name: payloads.add(entry[name]) for name in ("arguments", "result") if name in entry}
    entry |= {name: clean(masker.text(entry[name])) for name in TEXT_PARTS if name in entry}
    for name in TOKEN_COUNTS:
        if not 0 <= entry.get(name, 0) < 2**48:
            del entry[name]
    entry["attributes"] = {
        masker.key(clean(name)): payloads.encode(list(value) if type(value) is tuple else value, name)
        for name, value in entry.get("attributes", {}).items()
        if with_prompts or not PROMPT_NAMES.match(name)
    }
    if price := own_price(entry.get("model"), prices):
        entry["price"] = price
    return entry


def steps_with_spans(steps: Iterable[Json]) -> Iterator[Json]:
    """Those of `steps`, and of the steps inside them at any depth, that have spans."""
    for step in (due := [*steps]):
        due += step.get("steps", ())
        if step.get("spans"):
            yield step


def detached(step: Mapping[str, Any], span: Json) -> Json:
    """A span with what it needs to stand apart from its step."""
    return span | {name: step[name] for name in ("node", "wave", "item") if step.get(name) is not None}


def prices_in(steps: Iterable[Json], loose: Iterable[Json]) -> dict[str, Price]:
    """The user's own prices, by model, as recorded on the spans of `steps` and on the `loose` spans of no step."""
    spans = [*loose, *(span for step in steps for span in step["spans"])]
    return {span["model"]: span["price"] for span in spans if span.get("price") and span.get("model")}


def about_calls(steps: Iterable[Json], body: Mapping[str, Any], prices: Mapping[str, Price]) -> Json:
    """The parts of a `record.models.Summary` that come from a run's calls and messages.

    `steps` may leave out those with no spans. `body` has the snapshot's `input`, and any `spans` and `payloads`.
    """
    groups = [*(step["spans"] for step in steps_with_spans(steps)), body.get("spans", ())]
    calls = [*{call["span_id"]: call for spans in groups if spans for call in calls_in(spans)}.values()]
    about: Json = {"spent": spending(calls, prices)}
    if preview := _preview(body["input"], calls, body.get("payloads", ())):
        about["preview"] = preview
    named = (span.get("attributes", {}).get(name) for spans in groups for span in spans for name in _SESSION_NAMES)
    if session := next((name for name in named if type(name) is str), None):
        about["session"] = session
    return about


def _preview(state: Json, calls: Sequence[Mapping[str, Any]], payloads: Sequence[Any]) -> str:
    """The start of what the user said last, in the run's input or else in its first prompt."""
    latest = [item for value in state.values() if type(value) is list for item in value[-_LATEST:]]
    if latest and (said := _said_last([*filter(None, map(message_in, latest))])):
        return said
    first = min(
        (call for call in calls if call.get("prompt") is not None), key=lambda call: call["start_ns"], default=None
    )
    numbers = Prompts(payloads).messages(first["prompt"]) if first else ()
    return _said_last([Message.from_json(payloads[number]) for number in numbers[-_LATEST:]])


def _said_last(messages: Sequence[Message]) -> str:
    text = next((message.text for message in reversed(messages) if message.role == "user" and message.text), "")
    text = " ".join(text[: 4 * _PREVIEW_LENGTH].split())
    if len(text) <= _PREVIEW_LENGTH:
        return text
    return text[:_PREVIEW_LENGTH].rsplit(" ", 1)[0] + "…"
