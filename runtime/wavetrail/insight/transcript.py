"""A run's conversation as a document to print: each message with its step and its call, and each call that failed."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wavetrail.agents.messages import Message
from wavetrail.insight.calls import Call
from wavetrail.insight.conversation import Utterance
from wavetrail.insight.walk import Visit

if TYPE_CHECKING:
    from wavetrail.insight.run_view import RunView


@dataclass(frozen=True, slots=True)
class TranscriptEntry:
    message: Message
    """It has no parts if the entry stands for a call that failed and left no message."""
    visit: Visit | None
    call: Call | None
    agent: tuple[str, ...]
    """The subgraphs and the tools that it was said inside, outermost first."""
    is_input: bool
    tool: str | None
    """For a tool's result, the tool's name."""

    @property
    def speaker(self) -> str:
        """`user`, `assistant critic` or `tool search`."""
        return " ".join(filter(None, [self.message.role, self.tool or self.message.name]))

    @property
    def failed(self) -> bool:
        return bool(self.call and self.call.error) or any(part.get("is_error") for part in self.message.parts)

    def to_json(self) -> dict[str, Any]:
        call = self.call
        return self.message.to_json() | {
            "tool": self.tool,
            "step": self.visit and self.visit.name,
            "call": call and call.number,
            "agent": self.agent,
            "is_input": self.is_input,
            "failed": self.failed,
            "error": call and call.error,
        }


def transcript(view: RunView) -> list[TranscriptEntry]:
    """The conversation, with each failed call that left no message put where it happened. Empty if nothing was said."""
    if not view.conversation:
        return []
    heard = {utterance.call for utterance in view.conversation}
    silent = deque(call for call in view.calls if call.error and call not in heard)
    order = {visit: at for at, visit in enumerate(view.visits)}
    utterances: list[Utterance] = []
    for utterance in view.conversation:
        while silent and _came_before(silent[0], utterance, order):
            utterances.append(_failure(silent.popleft(), utterances))
        utterances.append(utterance)
    for call in silent:
        utterances.append(_failure(call, utterances))

    entries, requested = [], dict[str, str]()
    for each in utterances:
        tool = tool_answering(each.message, requested)
        tool = each.call.name if each.call and each.call.kind != "model" else tool
        entries.append(TranscriptEntry(each.message, each.visit, each.call, each.agent, each.is_input, tool))
    return entries


def tool_answering(message: Message, requested: dict[str, str]) -> str | None:
    """The name of the tool whose result `message` is, if known.

    Pass a conversation's messages in order with one `requested`, which remembers the tool that each request named.
    """
    requested |= {str(part.get("id")): str(part.get("name")) for part in message.of_type("tool_call")}
    results = message.of_type("tool_call_response")
    return requested.get(str(results[0].get("id"))) if len(results) == 1 else None


def _came_before(call: Call, utterance: Utterance, order: dict[Visit, int]) -> bool:
    if utterance.call:
        return call.end_ns <= utterance.call.end_ns
    if call.visit is None or utterance.visit is None:
        return False
    # Within one step, a prompt's messages come before the failure, and what the step wrote comes after it.
    if call.visit is utterance.visit:
        return utterance.message.role == "assistant" and utterance.message not in call.messages
    return order[call.visit] < order[utterance.visit]


def _failure(call: Call, before: list[Utterance]) -> Utterance:
    """An empty message for a failed call. It belongs to the agent that its step last spoke as, in the call's prompt."""
    if before and before[-1].visit is call.visit:
        agent = before[-1].agent
    else:
        agent = call.visit.nodes[:-1] if call.visit else ()
    return Utterance(Message("assistant" if call.kind == "model" else "tool", []), call.visit, call, agent)
