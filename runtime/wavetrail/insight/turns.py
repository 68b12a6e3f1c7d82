"""Arrange a conversation for reading: each tool result with its request, and each sub-agent inside its caller.

It also gives a place to the model calls that said nothing, such as those that failed.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from wavetrail.agents.messages import Message
from wavetrail.insight.calls import Call, tools_around
from wavetrail.insight.conversation import Utterance
from wavetrail.insight.prompts import SYSTEM_ROLES
from wavetrail.insight.walk import Visit


@dataclass(eq=False, slots=True)
class Turn:
    """A message, or a model call that gave none."""

    message: Message | None
    visit: Visit | None
    call: Call | None
    agents: Sequence[Visit | Call] = ()
    """The subgraph steps and tool calls that it is inside, outermost first, below the `Answer` that holds it."""
    is_history: bool = False
    """Whether it is from before the message that the run answers."""
    answers: list[Answer] = field(default_factory=list)
    """One for each tool that the message asks for."""


@dataclass(eq=False, slots=True)
class Answer:
    """What came of a request for a tool."""

    call: Call | None
    result: Turn | None = None
    turns: list[Turn] = field(default_factory=list)
    """What was said inside the tool, if it is an agent."""


def turns_of(conversation: Sequence[Utterance], calls: Sequence[Call], visits: Sequence[Visit]) -> list[Turn]:
    if not conversation:
        return []
    top: list[Turn] = []
    history, running = _history(conversation), tools_around(calls, visits)
    tools: dict[tuple[Call | None, str], deque[Call]] = defaultdict(deque)
    for call in calls:
        if call.kind == "tool" and call.asked_by:
            tools[call.asked_by, str(call.call_id)].append(call)
    holders: dict[Visit | Call, Answer] = {}
    unanswered: dict[str, deque[Answer]] = defaultdict(deque)
    for turn, utterance in _in_order(conversation, calls, visits):
        turn.is_history = utterance in history
        if answer := _take_request(turn, unanswered):
            answer.result, answer.call = turn, turn.call or answer.call
            continue
        for part in turn.message.of_type("tool_call") if turn.message else ():
            made = tools.get((turn.call, str(part.get("id"))))
            turn.answers.append(answer := Answer(made.popleft() if made else None))
            unanswered[str(part.get("id"))].append(answer)
            if answer.call:
                holders[answer.call] = answer
        around = _agents_around(turn.visit, turn.call or (utterance.prompt_of if utterance else None), running)
        depth = next((at for at in range(len(around), 0, -1) if around[at - 1] in holders), 0)
        turn.agents = around[depth:]
        (holders[around[depth - 1]].turns if depth else top).append(turn)
    return top


def _take_request(turn: Turn, unanswered: Mapping[str, deque[Answer]]) -> Answer | None:
    """Take the request that a tool's result answers: its call's, else the latest with its id, else the oldest."""
    results = turn.message.of_type("tool_call_response") if turn.message else []
    if not results or not (waiting := unanswered.get(str(call_id := results[0].get("id")))):
        return None
    own = (each for each in waiting if each.call and each.call is turn.call)
    waiting.remove(answer := next(own, waiting[-1 if call_id else 0]))
    return answer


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


def _in_order(
    conversation: Sequence[Utterance], calls: Sequence[Call], visits: Sequence[Visit]
) -> Iterator[tuple[Turn, Utterance | None]]:
    """A turn for each utterance, and among them one for each model call that has no reply in the conversation."""
    replies = _unrecorded_replies(conversation, calls)
    heard = {each.call for each in conversation} | {*replies.values()}
    rank: dict[Visit | None, int] = {visit: at for at, visit in enumerate(visits)}
    silent = deque(call for call in calls if call.kind == "model" and call not in heard)

    def precedes(call: Call, utterance: Utterance) -> bool:
        source = replies.get(utterance) or utterance.call or utterance.prompt_of
        if source and (call.visit is source.visit or not call.visit or not source.visit):
            return call.number < source.number or (source.kind == "tool" and call.end_ns <= source.end_ns)
        if call.visit is None:
            return utterance.visit is not None and call.start_ns < utterance.visit.step.start_ns
        return rank[call.visit] <= rank.get(utterance.visit, -1)

    for utterance in conversation:
        while silent and precedes(silent[0], utterance):
            yield Turn(None, silent[0].visit, silent.popleft()), None
        yield Turn(utterance.message, utterance.visit, replies.get(utterance, utterance.call)), utterance
    yield from ((Turn(None, call.visit, call), None) for call in silent)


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
