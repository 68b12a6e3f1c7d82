"""A run's conversation as turns, which the CLI, the brief, the diagram and the viewer all read.

A turn is a message, or a call that left none, such as one that failed. Each tool result is linked to the request that
it answers, and each turn of a sub-agent to the request that started the sub-agent.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wavetrail.agents.messages import Message
from wavetrail.insight.call_details import cut_off
from wavetrail.insight.calls import Call, tools_around
from wavetrail.insight.conversation import Utterance
from wavetrail.insight.prompts import SYSTEM_ROLES
from wavetrail.insight.walk import Visit


@dataclass(eq=False, slots=True)
class Turn:
    """A message, or a call that left no message: a model call whose reply is not on record, or any that failed."""

    utterance: Utterance | None
    visit: Visit | None
    call: Call | None
    """The model call whose reply it is, or the tool call whose result it is."""
    agents: Sequence[Visit | Call] = ()
    """The subgraph steps and tool calls that it was said inside, outermost first."""
    is_history: bool = False
    """Whether it is from before the message that the run answers."""
    requests: list[ToolRequest] = field(default_factory=list)
    """One for each tool that the message asks for."""
    answers: ToolRequest | None = None
    """For a tool's result or its failure, the request that it answers."""
    within: ToolRequest | None = None
    """For a turn of an agent that is used as a tool, the innermost request that it serves."""

    @property
    def message(self) -> Message:
        """The message, which has no parts if the turn stands for a call that left none."""
        if self.utterance:
            return self.utterance.message
        return Message("assistant" if self.call and self.call.kind == "model" else "tool", [])

    @property
    def is_input(self) -> bool:
        return bool(self.utterance and self.utterance.is_input)

    @property
    def tool(self) -> str | None:
        """For a tool's result or its failure, the tool's name, if that is known."""
        if self.call and self.call.kind != "model":
            return self.call.name
        return self.answers.name if self.answers else None

    @property
    def speaker(self) -> str:
        """`user`, `assistant critic` or `tool search`."""
        return " ".join(filter(None, [self.message.role, self.tool or self.message.name]))

    @property
    def failed(self) -> bool:
        """Whether its call raised, or it is a result that is marked as an error."""
        raised = self.call is not None and self.call.error is not None
        return raised or any(part.get("is_error") for part in self.message.parts)

    @property
    def cut_off(self) -> str | None:
        """For a model's reply that is not whole, the reason."""
        return cut_off(self.call) if self.call else None

    @property
    def is_problem(self) -> bool:
        """Whether a reader should be led to it: it failed or was cut off, and in this run."""
        return (self.failed or self.cut_off is not None) and not self.is_input and not self.is_history

    def to_json(self) -> dict[str, Any]:
        """An item of the list that `wavetrail show --conversation --json` prints."""
        call = self.call
        return self.message.to_json() | {
            "tool": self.tool,
            "step": self.visit and self.visit.name,
            "call": call and call.number,
            "agent": [*map(agent_name, self.agents)],
            "is_input": self.is_input,
            "failed": self.failed,
            "cut_off": self.cut_off,
            "error": call and call.error,
        }


@dataclass(eq=False, slots=True)
class ToolRequest:
    """A message's request for a tool, and what came of it."""

    name: str
    call: Call | None
    result: Turn | None = None
    turns: list[Turn] = field(default_factory=list)
    """What was said inside the tool, if it is an agent, less the results that belong to its own requests."""


def agent_name(agent: Visit | Call) -> str:
    """The name of one of `Turn.agents`: its tool, or its subgraph's node."""
    return agent.name if isinstance(agent, Call) else agent.step.node


def turns_of(conversation: Sequence[Utterance], calls: Sequence[Call], visits: Sequence[Visit]) -> list[Turn]:
    """Every turn, in the order that it happened. A run with no message has none, even if it made calls."""
    if not conversation:
        return []
    turns = [*_in_order(conversation, calls, visits)]
    history, running = _history(conversation), tools_around(calls, visits)
    asked_for: dict[tuple[Call | None, str], deque[Call]] = defaultdict(deque)
    for call in calls:
        if call.kind == "tool" and call.asked_by:
            asked_for[call.asked_by, str(call.call_id)].append(call)
    by_call: dict[Visit | Call | None, ToolRequest] = {}
    unanswered: dict[str, deque[ToolRequest]] = defaultdict(deque)
    for turn in turns:
        utterance = turn.utterance
        turn.is_history = utterance in history
        turn.agents = _agents_around(turn.visit, turn.call or (utterance.prompt_of if utterance else None), running)
        turn.within = next((by_call[agent] for agent in reversed(turn.agents) if agent in by_call), None)
        if request := _take_request(turn, unanswered) if utterance else by_call.get(turn.call):
            request.result, request.call, turn.answers = turn, turn.call or request.call, request
            continue
        for part in turn.message.of_type("tool_call"):
            made = asked_for.get((turn.call, str(part.get("id"))))
            turn.requests.append(request := ToolRequest(part["name"], made.popleft() if made else None))
            unanswered[str(part.get("id"))].append(request)
            if request.call:
                by_call[request.call] = request
        if turn.within:
            turn.within.turns.append(turn)
    return turns


def _take_request(turn: Turn, unanswered: Mapping[str, deque[ToolRequest]]) -> ToolRequest | None:
    """Take the request that a tool's result answers: its call's, else the latest with its id, else the oldest."""
    results = turn.message.of_type("tool_call_response") if turn.message.role == "tool" else []
    if not results or not (waiting := unanswered.get(str(call_id := results[0].get("id")))):
        return None
    own = (each for each in waiting if each.call is turn.call) if turn.call else iter(())
    waiting.remove(request := next(own, waiting[-1 if call_id else 0]))
    return request


def _history(conversation: Sequence[Utterance]) -> set[Utterance]:
    """The exchanges that the run began with, in its input or its first prompt, before the user's latest message."""
    first = next((each.prompt_of or each.call for each in conversation if each.prompt_of or each.call), None)
    opening: list[Utterance] = []
    for each in conversation:
        if not each.is_input and (each.prompt_of is None or each.prompt_of is not first):
            break
        if opening or each.message.role not in SYSTEM_ROLES:
            opening.append(each)
    roles = [each.message.role for each in opening]
    asked = max((at for at, role in enumerate(roles) if role == "user"), default=0)
    return {*opening[: max((at + 1 for at in range(asked) if roles[at] in ("assistant", "tool")), default=0)]}


def _in_order(conversation: Sequence[Utterance], calls: Sequence[Call], visits: Sequence[Visit]) -> Iterator[Turn]:
    """A turn for each utterance, and among them one for each model call and each failed call that left no message."""
    replies = _unrecorded_replies(conversation, calls)
    heard = {each.call for each in conversation} | {*replies.values()}
    rank: dict[Visit | None, int] = {visit: at for at, visit in enumerate(visits)}
    unheard = (call for call in calls if call not in heard and (call.kind == "model" or call.error is not None))
    silent = deque(sorted(unheard, key=_moment))

    def precedes(call: Call, utterance: Utterance) -> bool:
        source, visit = replies.get(utterance) or utterance.call or utterance.prompt_of, utterance.visit
        if source and (call.kind != "model" or call.visit is source.visit or not call.visit or not source.visit):
            return _moment(call) < _moment(source)
        if call.visit is None or (call.kind != "model" and call.visit is not visit):
            return visit is not None and _moment(call)[0] < visit.step.start_ns
        return rank[call.visit] <= rank.get(visit, -1)

    for utterance in conversation:
        while silent and precedes(silent[0], utterance):
            yield Turn(None, silent[0].visit, silent.popleft())
        yield Turn(utterance, utterance.visit, replies.get(utterance, utterance.call))
    yield from (Turn(None, call.visit, call) for call in silent)


def _moment(call: Call) -> tuple[int, int]:
    """A call's place in time: a model's at its start, and a tool's at its end, after the calls that it made."""
    return (call.start_ns if call.kind == "model" else call.end_ns), call.number


def _unrecorded_replies(conversation: Sequence[Utterance], calls: Sequence[Call]) -> dict[Utterance, Call]:
    """Match the calls whose replies were not recorded to the replies that their steps wrote, if they are as many."""
    made: dict[Visit, list[Call]] = defaultdict(list)
    for call in calls:
        if call.kind == "model" and call.visit and not call.error and call.reply is None:
            made[call.visit].append(call)
    written: dict[Visit, list[Utterance]] = defaultdict(list)
    for each in conversation:
        if each.visit in made and each.message.role == "assistant" and not each.call and not each.prompt_of:
            written[each.visit].append(each)
    pairs = (zip(said, made[visit], strict=True) for visit, said in written.items() if len(said) == len(made[visit]))
    return {utterance: call for matched in pairs for utterance, call in matched}


def _agents_around(visit: Visit | None, call: Call | None, tools: Mapping[Visit | None, Call]) -> list[Visit | Call]:
    """The subgraph steps and tool calls that something was said inside, outermost first.

    `tools` is what `tools_around` gives. A graph that a tool ran goes by the tool, and not by the step that holds both.
    """
    inside: list[Call] = []
    while call and (call := call.inside):
        inside.append(call)
    found: list[Visit | Call] = [tool for tool in inside if tool.visit is visit]
    while visit and (parent := visit.parent):
        running = inside or ([tools[visit]] if visit in tools else [])
        found += [tool for tool in running if tool.visit is parent] or [parent]
        visit = parent
    return [*reversed(found + [tool for tool in inside if tool not in found])]
