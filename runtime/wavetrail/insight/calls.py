"""A run's model calls, tool calls and retrievals, each once, with their content and what they cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from wavetrail.agents.counting import calls_in
from wavetrail.agents.messages import Message
from wavetrail.agents.prices import priced, spending
from wavetrail.agents.usage import Usage
from wavetrail.insight.walk import Visit
from wavetrail.record.messages import plain
from wavetrail.record.models import Snapshot, Span
from wavetrail.record.payloads import Prompts


class RunPayloads:
    """What all the calls of a run read their content and their prices from."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.values, self.prompts, self.start_ns = snapshot.payloads, Prompts(snapshot.payloads), snapshot.start_ns
        self.prices = {spent.model: spent.price for spent in snapshot.spent or () if spent.model and spent.price}
        self._messages: dict[int, Message] = {}

    def value(self, number: int | None) -> Any:
        return None if number is None else plain(self.values[number])

    def message(self, number: int) -> Message:
        if number not in self._messages:
            self._messages[number] = Message.from_json(self.value(number))
        return self._messages[number]


@dataclass(eq=False, repr=False)
class Call:
    """A call of a model, a tool or a retriever. What does not apply to its kind, or was not recorded, is empty."""

    number: int
    """Its position in `run.calls`."""
    kind: Literal["model", "tool", "retrieval"]
    name: str
    """The model, the tool or the retriever."""
    visit: Visit | None
    """The step that made it. None for a call in a workflow's own body."""
    start_ns: int
    end_ns: int
    error: str | None
    span: Mapping[str, Any]
    """All that its spans say of it, as the JSON of a `record.models.Span`."""
    _payloads: RunPayloads
    asked_by: Call | None = None
    """For a tool call, the model call whose reply asked for it."""
    call_id: str | None = None
    """For a tool call, the id that the model gave it."""
    inside: Call | None = None
    """The tool call in which it was made, as by an agent that is used as a tool."""
    _asked_arguments: Any = None

    def __repr__(self) -> str:
        return f"<Call {self.number}: {self.kind} {self.name!r}{', failed' if self.error else ''}>"

    @property
    def step(self) -> int | None:
        """The position in `run.steps` of the step that made it, or of the step whose subgraph did."""
        return self.visit.top.position if self.visit else None

    @property
    def node(self) -> str | None:
        return self.visit.step.node if self.visit else self.span.get("node")

    @property
    def message_numbers(self) -> Sequence[int]:
        """The positions of its messages among the run's payloads."""
        return () if self.span.get("prompt") is None else self._payloads.prompts.messages(self.span["prompt"])

    @property
    def messages(self) -> list[Message]:
        """All that the model saw, system prompt first."""
        return [*map(self._payloads.message, self.message_numbers)]

    def message(self, position: int) -> Message:
        """One of `messages`, without reading the others."""
        return self._payloads.message(self.message_numbers[position])

    @property
    def tools(self) -> list[Any]:
        """The tools that the model was offered, as they were described to it."""
        tools = self._payloads.value(self.span.get("tools"))
        return tools if type(tools) is list else []

    @property
    def reply(self) -> Message | None:
        return None if self.span.get("reply") is None else self._payloads.message(self.span["reply"])

    @property
    def finish_reason(self) -> str | None:
        return self.span.get("finish_reason")

    @property
    def from_cache(self) -> bool:
        """Whether the application's own cache answered, so that nothing was spent."""
        return bool(self.span.get("from_cache"))

    @property
    def arguments(self) -> Any:
        """A tool's arguments, or a retrieval's query."""
        number = self.span.get("arguments")
        return self._asked_arguments if number is None else self._payloads.value(number)

    @property
    def result(self) -> Any:
        """What a tool returned, or the documents of a retrieval."""
        return self._payloads.value(self.span.get("result"))

    @cached_property
    def usage(self) -> Usage:
        spent = spending([self.span], self._payloads.prices)
        return priced(spent[0], self._payloads.start_ns) if spent else Usage()

    def to_json(self) -> dict[str, Any]:
        """The call with all its content."""
        step = self.visit and self.visit.name
        about = {"number": self.number, "kind": self.kind, "name": self.name, "step": step, "node": self.node}
        about |= {"start_ns": self.start_ns, "end_ns": self.end_ns, "error": self.error}
        if self.kind != "model":
            asked_by = self.asked_by and self.asked_by.number
            return about | {"asked_by": asked_by, "arguments": self.arguments, "result": self.result}
        return about | {
            "messages": [message.to_json() for message in self.messages],
            "tools": self.tools,
            "reply": self.reply and self.reply.to_json(),
            "finish_reason": self.finish_reason,
            "usage": self.usage.to_json(),
        }


def calls_of(snapshot: Snapshot, visits: Sequence[Visit]) -> list[Call]:
    """Every call of a run, in order of start."""
    payloads, by_span = RunPayloads(snapshot), dict[str, Call]()
    parents = {span.span_id: span.parent_id for _, spans in _span_groups(snapshot, visits) for span in spans}
    latest = {(visit.step.node, visit.step.wave, visit.step.item): visit for visit in visits} if snapshot.spans else {}
    for visit, spans in _span_groups(snapshot, visits):
        for span in calls_in(map(vars, spans)):
            name = span["model"] if span["kind"] == "model" else span["tool"]
            name = name or span["name"].removeprefix("execute_tool ").removeprefix("retrieval ")
            made_in = visit or latest.get((span["node"], span["wave"], span["item"]))
            by_span[span["span_id"]] = Call(
                0, span["kind"], name, made_in, span["start_ns"], span["end_ns"], span["error"], span, payloads
            )
    calls = sorted(by_span.values(), key=lambda call: call.start_ns)
    numbered: set[Call] = set()
    for number, call in enumerate(calls):
        call.number, call.call_id = number, call.span["call_id"]
        around = (by_span.get(span_id) for span_id in _ancestors(call.span["span_id"], parents))
        call.inside = next((each for each in around if each and each.kind == "tool" and each in numbered), None)
        numbered.add(call)
    tools = tools_around(calls, visits)
    for call in calls:
        call.inside = call.inside or tools.get(call.visit)
    _link_tool_calls(calls)
    return calls


def tools_around(calls: Sequence[Call], visits: Sequence[Visit]) -> dict[Visit | None, Call]:
    """For each step of a subgraph that a tool ran, at any depth below it, that tool's call."""
    made_by: dict[Visit | None, list[Call]] = defaultdict(list)
    for call in calls:
        if call.kind == "tool":
            made_by[call.visit].append(call)
    found: dict[Visit | None, Call] = {}
    for visit in visits:
        if visit.parent:
            during = [call for call in made_by[visit.parent] if call.start_ns <= visit.step.start_ns <= call.end_ns]
            if tool := during[0] if len(during) == 1 else found.get(visit.parent):
                found[visit] = tool
    return found


def _span_groups(snapshot: Snapshot, visits: Sequence[Visit]) -> Iterator[tuple[Visit | None, Sequence[Span]]]:
    yield None, snapshot.spans
    yield from ((visit, visit.step.spans) for visit in visits if visit.step.spans)


def _ancestors(span_id: str, parents: Mapping[str, str]) -> Iterator[str]:
    met = {span_id}
    while (span_id := parents.get(span_id, span_id)) not in met:
        met.add(span_id)
        yield span_id


def _link_tool_calls(calls: Sequence[Call]) -> None:
    """Find the request that each tool call answers: by its id, or else among the open requests for that tool."""
    by_id: dict[str, tuple[Call, dict[str, Any]]] = {}
    unanswered: dict[str, list[tuple[Call, dict[str, Any]]]] = {}
    for call in calls:
        for part in call.reply.of_type("tool_call") if call.reply else ():
            by_id[str(part.get("id"))] = call, part
            unanswered.setdefault(str(part.get("name")), []).append((call, part))
        if call.kind != "tool":
            continue
        waiting, request = unanswered.get(call.name, []), by_id.get(call.call_id or "")
        if request is None and waiting and call.call_id is None:
            latest = [each for each in waiting[-64:] if each[0] is waiting[-1][0]]
            request = next((each for each in waiting[-64:] if each[1].get("arguments") == call.arguments), latest[0])
        if request:
            call.asked_by, call._asked_arguments = request[0], request[1].get("arguments")
            call.call_id = call.call_id or request[1].get("id")
            waiting[-64:] = [each for each in waiting[-64:] if each[1] is not request[1]]
