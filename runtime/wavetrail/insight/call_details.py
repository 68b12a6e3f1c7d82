"""What the CLI and the viewer say of one call: its outcome, its cost, and how it differs from the call before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Protocol

from wavetrail.agents.messages import Message
from wavetrail.errors import WavetrailError
from wavetrail.insight.calls import Call
from wavetrail.insight.history import History
from wavetrail.insight.prompts import PromptChange, prompt_changes
from wavetrail.insight.text import call_line, clip, count, message_line, safe, short
from wavetrail.insight.usage_text import cost_phrase, tokens_text

_FILTERED: Final = ("content_filter", "content_filtered", "guardrail_intervened", "refusal", "safety", "recitation")
_CUT_OFF: Final = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "Cut off at the token limit"),
    **dict.fromkeys((*_FILTERED, "prohibited_content", "blocklist", "spii"), "Stopped by a content filter"),
    **dict.fromkeys(("incomplete", "error", "malformed_function_call"), "Cut off before its end"),
    "model_context_window_exceeded": "Cut off at the end of the context window",
}
"""The providers' finish reasons that mean a reply is not whole."""


@dataclass(frozen=True)
class CallView:
    """One call and the calls that it is linked to, as `show --call` prints it."""

    call: Call
    earlier: Call | None
    """The model call whose prompt this one goes on from."""
    asked_for: list[Call]
    """The tool calls that its reply asked for."""
    inner: list[Call]
    """The calls that were made inside it, as by an agent that is used as a tool."""
    left_out: list[Message]
    """For a model call with no earlier one, the messages of the run's input that its prompt lacks."""

    @cached_property
    def changes(self) -> list[PromptChange]:
        return prompt_changes(self.earlier, self.call) if self.earlier else []

    @cached_property
    def tool_changes(self) -> dict[str, list[str]]:
        return tool_changes(self.earlier or self.call, self.call)

    @property
    def change_summary(self) -> str:
        """`2 messages added, 1 tool dropped`."""
        kinds = Counter(change.kind for change in self.changes)
        said = [f"{count(number, 'message')} {kind}" for kind, number in kinds.items()]
        said += [f"{count(len(names), 'tool')} {kind}" for kind, names in self.tool_changes.items() if names]
        if self.earlier and self.earlier.name != self.call.name:
            said.append(f"the model was {safe(self.earlier.name)}")
        return ", ".join(said) or "nothing changed"

    def to_json(self) -> dict[str, Any]:
        """The document that `wavetrail show --call N --json` prints."""
        call, earlier = self.call, self.earlier
        about = call.to_json() | {"inside": call.inside and call.inside.number}
        if call.kind != "model":
            return about | {"inner": [each.number for each in self.inner]}
        changes = []
        for change in self.changes:
            was = earlier.message(change.earlier).to_json() if earlier and change.earlier is not None else None
            changes.append({"kind": change.kind, "position": change.position, "was": was})
        return about | {
            "from_cache": call.from_cache,
            "asked_for": [each.number for each in self.asked_for],
            "earlier_call": earlier and earlier.number,
            "changes": changes,
            "left_out": [message.to_json() for message in self.left_out],
            "tool_changes": self.tool_changes,
        }


class RunCalls(Protocol):
    """The part of a `RunView` that `call_numbered` reads. That class is built on this module, so it is not imported."""

    @property
    def calls(self) -> Sequence[Call]: ...

    @property
    def earlier_calls(self) -> Mapping[Call, Call]: ...

    @property
    def history(self) -> History: ...


def call_numbered(view: RunCalls, number: int) -> CallView:
    """The call at that position in `run.calls`. Raises `WavetrailError` if the run has none."""
    total = len(view.calls)
    if not 0 <= number < total:
        has = f"{count(total, 'call')}, numbered from 0" if total else "no model call, tool call or retrieval on record"
        raise WavetrailError(f"There is no call {number}. The run has {has}.")
    call = view.calls[number]
    earlier = view.earlier_calls.get(call)
    return CallView(
        call,
        earlier,
        [each for each in view.calls if each.asked_by is call],
        [each for each in view.calls if each.inside is call],
        [] if earlier else [view.history.messages[at] for gap in view.history.left_out(call) for at in gap],
    )


def cut_off(call: Call) -> str | None:
    """Why a model's reply is not whole, or None if it is."""
    return _CUT_OFF.get((call.finish_reason or "").lower())


def call_cost(call: Call) -> str:
    """What a model call cost, in words. Empty if it failed before anything could be billed."""
    if call.from_cache:
        return "from the application's cache"
    was_refused = call.error is not None and call.usage.cost == 0 and not tokens_text(call.usage)
    return "" if was_refused else cost_phrase(call.usage)


def tool_changes(earlier: Call, later: Call) -> dict[str, list[str]]:
    """The names of the tools on offer that were `added`, `dropped` and `rewritten` between two model calls."""
    differ = earlier.span.get("tools") != later.span.get("tools")
    old, new = ({tool_name(tool): tool for tool in each.tools} if differ else {} for each in (earlier, later))
    return {
        "added": [name for name in new if name not in old],
        "dropped": [name for name in old if name not in new],
        "rewritten": [name for name in new if name in old and old[name] != new[name]],
    }


def prompt_speakers(messages: Iterable[Message]) -> Iterator[str]:
    """Who speaks in each message of a prompt: `user`, `assistant critic`, or `tool search` for that tool's result."""
    requested: dict[str | None, str] = {}
    for message in messages:
        requested |= {part.get("id"): part["name"] for part in message.of_type("tool_call")}
        ids = [part.get("id") for part in message.of_type("tool_call_response")]
        tool = requested.get(ids[0]) if len(ids) == 1 and ids[0] else None
        yield " ".join(filter(None, [message.role, tool or message.name]))


def call_outline(call: Call, width: int) -> str:
    """A call and its outcome on one line: `search(q="tides") → At 6`, or `gpt-4o, assistant: At 6`."""
    if call.kind == "model":
        asked = safe(call.name)
        outcome = f", {message_line(call.reply, width)}" if call.reply else ""
    else:
        asked = call_line(call.name, call.arguments, width)
        if len(asked) > width // 2:  # The outcome says more than the arguments do.
            asked = clip(asked, max(width // 2, len(call.name) + 2)) if not call.error else safe(call.name)
        outcome = "" if call.span["result"] is None else f" → {_one_line(call.result, width)}"
    return clip(asked + (f": {_one_line(call.error, width)}" if call.error else outcome), width)


def _one_line(value: Any, width: int) -> str:
    return safe(" ".join(value[: 4 * width].split())) if isinstance(value, str) and value else short(value, width)


def tool_fields(tool: Any) -> dict[str, Any]:
    """A tool's `name`, `description` and the rest of its definition, without OpenAI's wrapper around them."""
    if not isinstance(tool, dict):
        return {"name": tool if isinstance(tool, str) else short(tool)}
    wrapped = tool.get("function")
    fields = {name: part for name, part in tool.items() if name != "function" and (name, part) != ("type", "function")}
    return fields | wrapped if isinstance(wrapped, dict) else fields


def tool_name(tool: Any) -> str:
    fields = tool_fields(tool)
    return str(fields.get("name") or fields.get("type") or "unnamed tool")
