"""A session's runs as one transcript: a turn for each run, with only the messages that are new in it.

Most chats hand each run the whole history, or a trimmed part of it, in the input or in a prompt. Others hand over only
the new message. Both read the same here. A message counts as history as many times as the transcript has shown it, in
whatever order it comes back, so a user who says "yes" twice is shown saying it twice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, groupby, pairwise

from wavetrail.agents.messages import Message
from wavetrail.agents.usage import Usage
from wavetrail.insight.conversation import Utterance
from wavetrail.insight.prompts import SYSTEM_ROLES, message_key
from wavetrail.insight.run_view import RunView
from wavetrail.record.models import Error, Question, Summary


@dataclass(frozen=True, slots=True)
class SessionTurn:
    """One run of a session. It does not refer to the snapshot, so a long session's turns are cheap to keep."""

    run: Summary
    error: Error | None
    questions: Sequence[Question]
    messages: list[tuple[Message, str]]
    """The new messages, each with the title of the aside that it belongs to, such as a guard's prompt, or with none."""
    keys: list[int]
    """A hash of each one's `message_key`."""
    by_model: dict[str, Usage]
    keeps_replies: bool
    """Whether the state of its graph gains the assistant's replies, as this run or an earlier one has shown."""

    @property
    def usage(self) -> Usage:
        return Usage.total(self.by_model.values())


def next_turn(earlier: Sequence[SessionTurn], view: RunView) -> SessionTurn:
    """The turn of the run that follows `earlier` in a session."""
    new, run = [*_new_utterances(earlier, view.conversation)], view.snapshot
    summary = Summary.model_construct(**{name: run[name] for name in Summary.model_fields})
    keeps_replies = any(turn.keeps_replies for turn in earlier if turn.run.name == run.name) or any(
        each.message.role == "assistant" and not each.is_input and _is_in_state(each) for each in new
    )
    tools = {part.get("id"): part["name"] for each in view.conversation for part in each.message.of_type("tool_call")}
    named = (_with_tool_name(each.message, tools) for each in new)
    messages = [*zip(named, _asides(new, keeps_replies=keeps_replies), strict=True)]
    keys = [*map(_key, new)]
    return SessionTurn(summary, run.error, run.questions, messages, keys, view.costs.by_model, keeps_replies)


def _with_tool_name(message: Message, tools: Mapping[str | None, str]) -> Message:
    """A tool's result under its tool's name. After a pause, the request that names it is in an earlier turn."""
    asked = next((part.get("id") for part in message.of_type("tool_call_response")), None)
    return replace(message, name=tools[asked]) if asked and asked in tools else message


def _new_utterances(earlier: Sequence[SessionTurn], conversation: Sequence[Utterance]) -> Iterator[Utterance]:
    shown = Counter(key for turn in earlier for key in turn.keys)
    questions = _questions(conversation)
    # A run that goes on from a paused one begins with the same question, which nobody has asked again.
    unanswered = earlier[-1].keys[-1:] if earlier and earlier[-1].run.status == "paused" else []
    # What leads up to a question, with no call between, was handed over with it.
    stretches = ([*stretch] for _, stretch in groupby(conversation, lambda each: each.call is None))
    leading = {each for stretch in stretches for each in dropwhile(lambda each: each not in questions, stretch[::-1])}
    in_history = False
    for utterance in conversation:
        key, role = _key(utterance), utterance.message.role
        if utterance.call or utterance in questions:
            is_history, in_history = utterance.is_input and key in unanswered, False
        else:
            # After the question, a reply that repeats an earlier one is new, unless the user's side comes with it.
            in_history = in_history or (role == "user" and shown[key] > 0)
            is_given = in_history or utterance.is_input or utterance in leading or role in SYSTEM_ROLES
            is_history = is_given and shown[key] > 0
        if is_history:
            shown[key] -= 1
        else:
            yield utterance


def _questions(conversation: Sequence[Utterance]) -> set[Utterance]:
    """The user's messages that the run was to answer. They are new, even if the user has said the same before."""
    said = [each for each in conversation if each.message.role not in SYSTEM_ROLES]
    given = [each for each in said if each.is_input]
    last = given[-1:] or [each for each in said if each.message.role == "user"][-1:]
    answered = [each for each, following in pairwise(said) if following.call and not each.is_input]
    return {each for each in (*last, *answered) if each.message.role == "user"}


def _asides(utterances: Sequence[Utterance], *, keeps_replies: bool) -> Iterator[str]:
    """For each message, a title if it is no part of what the user and the assistant said to each other, or else "".

    If the run's state gains the assistant's replies, it tells them from the prompts of routers, guards and sub-agents.
    """
    replies = [each.agent for each in utterances if each.message.role == "assistant" and each.message.text]
    depth = min(map(len, replies), default=0)
    for each in utterances:
        message, speaker = each.message, " / ".join(each.agent) or (each.visit.step.node if each.visit else "")
        uses_tool = message.role == "tool" or bool(message.of_type("tool_call"))
        if message.role in SYSTEM_ROLES:
            yield f"System prompt of {speaker}" if speaker else "System prompt"
        elif _is_in_state(each) or (len(each.agent) <= depth and (uses_tool or not keeps_replies)):
            yield ""
        else:
            yield f"Inside {speaker or 'the workflow'}"


def _is_in_state(utterance: Utterance) -> bool:
    """Whether a field of the run's own state holds the message, and not only a prompt or a subgraph's state."""
    return any(isinstance(holder, str) and depth == 0 for holder, depth in utterance.holders.items())


def _key(utterance: Utterance) -> int:
    return hash(message_key(utterance.message))
