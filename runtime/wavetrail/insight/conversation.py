"""A run's messages as a person would read them, each once.

The same message turns up in many places: in a model's reply, in each later prompt, and in the states of a subgraph and
of its parent. Each thread of prompts and each field of the state is a holder of messages. When a holder gains a message
that another holder has shown already, the two are taken for one. A message that one holder gains twice was said twice.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from wavetrail.agents.messages import Message
from wavetrail.agents.parts import tool_response
from wavetrail.insight.calls import Call, tools_around
from wavetrail.insight.prompts import SYSTEM_ROLES, is_same_thread, message_key, new_positions
from wavetrail.insight.walk import Visit, children
from wavetrail.record import patches
from wavetrail.record.messages import message_in, messages_in
from wavetrail.record.models import Op, Snapshot


@dataclass(eq=False, slots=True)
class Utterance:
    """One message of a conversation, and where it first turned up."""

    message: Message
    visit: Visit | None
    """The step. None for the run's input, and for a workflow's own body."""
    call: Call | None = None
    """The model call whose reply it is, or the tool call whose result it is."""
    agent: tuple[str, ...] = ()
    """The subgraphs and the tools that it was said inside, outermost first."""
    is_input: bool = False
    """Whether the run began with it."""
    prompt_of: Call | None = None
    """The model call in whose prompt it first turned up, unless it was a reply, a result or in the state before."""
    holders: dict[Hashable, int] = field(default_factory=dict, repr=False)
    """The holders that have it, each with the least depth of subgraphs at which it does."""


def conversation_of(
    snapshot: Snapshot, visits: Sequence[Visit], calls: Sequence[Call], earlier: Mapping[Call, Call]
) -> list[Utterance]:
    """The conversation. `earlier` is what `prompts.earlier_calls` gives."""
    return _Conversation(snapshot, visits, calls, earlier).utterances


def split_results(message: Message) -> Iterator[Message]:
    """A message with each tool result in a `tool` message of its own. Anthropic sends them together, as the user."""
    results = message.of_type("tool_call_response")
    if not results or (message.role == "tool" and len(message.parts) == 1):
        yield message
        return
    yield from (Message("tool", [part]) for part in results)
    if rest := [part for part in message.parts if part["type"] != "tool_call_response"]:
        yield replace(message, parts=rest)


class _Conversation:
    def __init__(
        self, snapshot: Snapshot, visits: Sequence[Visit], calls: Sequence[Call], earlier: Mapping[Call, Call]
    ) -> None:
        self.utterances: list[Utterance] = []
        self._earlier, self._inner = earlier, children(visits)
        self._calls: dict[Visit | None, list[Call]] = defaultdict(list)
        for call in calls:
            self._calls[call.visit].append(call)
        self._agents: dict[Visit | None, tuple[str, ...]] = {None: ()}
        """The `Utterance.agent` of what each step says. A subgraph that a tool ran goes by the tool's name."""
        tools = tools_around(calls, visits)
        for visit in visits:
            parent, tool = visit.parent, tools.get(visit)
            name = tool.name if tool and tool.visit is parent else parent and parent.step.node
            self._agents[visit] = (*self._agents[parent], name) if name else ()
        self._by_key: dict[Hashable, list[Utterance]] = defaultdict(list)
        self._known: dict[int, tuple[Any, Message | None]] = {}
        self._keys: dict[int, int] = {}
        self._key_numbers: dict[Hashable, int] = {}
        self._threads: dict[Call, Call] = {}
        """The first call of each model call's thread."""
        self._instructed: set[Hashable] = set()
        self._fields: set[str] = set()
        """The fields that have held a message."""
        for name, value in snapshot.input.items():
            self._take_field(name, messages_in(value, self._known), None, 0)
        for utterance in self.utterances:
            utterance.is_input = True
        self._take_inside(None, 0)

    def _take_inside(self, visit: Visit | None, depth: int) -> None:
        """Take in a step's calls and the steps inside it. The steps keep their order, and the calls go by time."""
        events: list[tuple[int, Call | Visit]] = []
        began = 0
        for inner in self._inner.get(visit, ()):
            events.append((began := max(began, inner.step.start_ns), inner))
        events += [
            (call.start_ns if call.kind == "model" else call.end_ns, call) for call in self._calls.get(visit, ())
        ]
        for _, event in sorted(events, key=lambda timed: timed[0]):
            if isinstance(event, Call):
                self._take_call(event)
            else:
                self._take_step(event, depth)

    def _take_step(self, visit: Visit, depth: int) -> None:
        step = visit.step
        if step.opening:
            first = next(iter(self._inner.get(visit, ())), visit)
            for name in patches.fields(step.opening):
                self._take_field(name, messages_in(visit.opened.get(name), self._known), first, depth + 1, opens=True)
        if step.steps or visit in self._calls:
            self._take_inside(visit, depth + 1)
        by_field: dict[str, list[Op]] = defaultdict(list)
        for op in step.patch:
            by_field[patches.split(op["path"])[0]].append(op)
        for name, ops in by_field.items():
            self._take_field(name, self._gained(visit, name, ops), visit, depth)
        for name, value in (step.update or {}).items():  # Its wave never ended, so this may be the whole field.
            self._take_field(name, messages_in(value, self._known), visit, depth, opens=True)

    def _gained(self, visit: Visit, name: str, ops: Sequence[Op]) -> list[Message]:
        """The messages that a step's operations put in a field."""
        if name not in self._fields:
            return messages_in([op.get("value") for op in ops], self._known)
        added = [message_in(op["value"]) if op["op"] == "add" else None for op in ops]
        if all(added):
            return [*filter(None, added)]
        before, after = (
            messages_in(state, self._known) for state in (visit.field_before(name), visit.field_after(name))
        )
        gained = new_positions([*map(self._key, before)], [*map(self._key, after)])
        return [after[at] for at in gained if len(before) != len(after) or not self._extend(before[at], after[at])]

    def _extend(self, old: Message, new: Message) -> bool:
        """If a step only went on writing the last thing said, as when it streams, make the two one message."""
        last = self.utterances[-1] if self.utterances else None
        if last is None or last.call or last.is_input or len(last.holders) > 1 or last.message != old:
            return False
        if new.role != old.role or not old.text or not new.text.startswith(old.text) or self._by_key[message_key(new)]:
            return False
        key = message_key(old)
        self._by_key[key] = [each for each in self._by_key[key] if each is not last]
        self._by_key[message_key(new)].append(last)
        last.message = new
        return True

    def _take_field(
        self, name: str, messages: Sequence[Message], visit: Visit | None, depth: int, *, opens: bool = False
    ) -> None:
        """`opens` says that `messages` are not news, but all that the field holds."""
        if messages:
            self._fields.add(name)
            holder = object() if opens else name
            for utterance in self._take(messages, holder, depth, visit, self._agents[visit]):
                utterance.holders[name] = min(depth + opens, utterance.holders.get(name, depth + opens))

    def _take_call(self, call: Call) -> None:
        tools, around = [], call.inside
        while around and around.visit is call.visit:
            tools.append(around.name)
            around = around.inside
        agent = (*self._agents[call.visit], *reversed(tools))
        if call.kind == "model":
            earlier = self._earlier.get(call)
            earlier = earlier if earlier and is_same_thread(earlier, call) else None
            thread = self._threads[call] = self._threads.get(earlier, call) if earlier else call
            self._take_prompt(call, earlier, thread, agent)
            if call.reply and call.reply.parts:
                self._add(Utterance(call.reply, call.visit, call, agent))
        elif call.kind == "tool" and call.call_id and (call.span["result"] is not None or call.error):
            result = call.error if call.span["result"] is None else call.result
            message = Message("tool", [tool_response(call.call_id, result, is_error=call.error is not None)])
            self._add(Utterance(message, call.visit, call, agent))

    def _take_prompt(self, call: Call, earlier: Call | None, thread: Call, agent: tuple[str, ...]) -> None:
        """Take in what is new in a prompt. Of a system prompt that keeps changing, only the first version is shown."""
        old, new = earlier.message_numbers if earlier else (), call.message_numbers
        if new[: len(old)] == old:
            positions: Iterable[int] = range(len(old), len(new))
        else:
            keys = ([*map(self._key, each.messages)] if each else [] for each in (earlier, call))
            positions = new_positions(*keys)
        messages = [*map(call.message, positions)]
        is_first = (speaker := (thread, call.visit and call.visit.nodes)) not in self._instructed
        self._instructed.add(speaker)
        shown = [
            message
            for message in messages
            if message.role not in SYSTEM_ROLES or (is_first and not self._by_key.get(message_key(message)))
        ]
        taken = self._take(shown, thread, 0, call.visit, agent)
        if taken and taken[0].message.role in SYSTEM_ROLES and (agent or len(self._threads) == 1):
            self._put_first(taken[0], set(taken))
        for utterance in taken:
            if utterance.call is None and len(utterance.holders) == 1:
                utterance.prompt_of = call

    def _put_first(self, system: Utterance, prompt: set[Utterance]) -> None:
        """Move a system prompt above the messages that its agent began with, which were taken in from the state."""
        said = self.utterances
        at = next(at for at in reversed(range(len(said))) if said[at] is system)
        del said[at]
        while at and said[at - 1] in prompt and said[at - 1].agent == system.agent and said[at - 1].call is None:
            at -= 1
        said.insert(at if system.agent else 0, system)

    def _take(
        self, messages: Iterable[Message], holder: Hashable, depth: int, visit: Visit | None, agent: tuple[str, ...]
    ) -> list[Utterance]:
        """Take in the messages that a holder has gained. A parent's field gains again what its subgraph's did."""
        taken = []
        for message in (part for whole in messages for part in split_results(whole)):
            same = reversed(self._by_key[message_key(message)])
            utterance = next((each for each in same if each.holders.get(holder, depth + 1) > depth), None)
            if utterance is None:
                self._add(utterance := Utterance(message, visit, None, agent))
            elif utterance.call and utterance.call.kind == "tool" and not utterance.holders:
                utterance.message = _as_seen(message, utterance.call)
            elif message.name and not utterance.message.name:
                utterance.message = replace(utterance.message, name=message.name)
            utterance.holders[holder] = depth
            taken.append(utterance)
        return taken

    def _add(self, utterance: Utterance) -> None:
        self.utterances.append(utterance)
        self._by_key[message_key(utterance.message)].append(utterance)

    def _key(self, message: Message) -> int:
        """A small number for `message_key`. The message must stay alive, since it is remembered by its id."""
        if id(message) not in self._keys:
            self._keys[id(message)] = self._key_numbers.setdefault(message_key(message), len(self._key_numbers))
        return self._keys[id(message)]


def _as_seen(result: Message, call: Call) -> Message:
    """A tool's result as it was handed to the model, which may word it otherwise, marked as failed if its call did."""
    return replace(result, parts=[part | {"is_error": True} for part in result.parts]) if call.error else result
