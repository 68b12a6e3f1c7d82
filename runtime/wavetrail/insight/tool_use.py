"""Which tools each step ran, as its recorded calls tell, or else the messages that it put in the state."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wavetrail.insight.calls import Call
from wavetrail.insight.conversation import Utterance
from wavetrail.insight.text import dotted
from wavetrail.insight.walk import Visit


class ToolUse(NamedTuple):
    """One time that a tool ran."""

    name: str
    visit: Visit
    failed: bool


@dataclass(slots=True)
class ToolTally:
    """All the times that a node ran one tool."""

    name: str
    uses: list[ToolUse] = field(default_factory=list)

    @property
    def failures(self) -> int:
        return sum(use.failed for use in self.uses)

    @property
    def times(self) -> str:
        """`×3`, or `×3 · 1 failed`."""
        return dotted(f"×{len(self.uses):,}", f"{self.failures:,} failed" if self.failures else "")


def tool_uses(calls: Sequence[Call], conversation: Sequence[Utterance]) -> dict[Visit, list[ToolUse]]:
    """The tools that each step ran. A subgraph's step has those of the steps inside it too."""
    found = defaultdict(list)
    for use in _uses(calls, conversation):
        visit: Visit | None = use.visit
        while visit:
            found[visit].append(use)
            visit = visit.parent
    return dict(found)


def tallies(uses: Iterable[ToolUse]) -> list[ToolTally]:
    """The uses by tool: those that failed first, and then the most used."""
    by_name: dict[str, ToolTally] = {}
    for use in uses:
        by_name.setdefault(use.name, ToolTally(use.name)).uses.append(use)
    return sorted(by_name.values(), key=lambda tally: (not tally.failures, -len(tally.uses)))


def _uses(calls: Sequence[Call], conversation: Sequence[Utterance]) -> Iterator[ToolUse]:
    ran = [(call, call.visit) for call in calls if call.kind == "tool" and call.visit]
    ids = {call.call_id for call, _ in ran} - {None}
    unlinked = {(visit, call.name) for call, visit in ran if call.call_id is None}
    reported_failed: set[Call] = set()  # A tool may return an error in place of raising it.
    requests: dict[str, deque[str]] = defaultdict(deque)
    """The names of the tools that have been asked for and have not answered, by the id of the request."""
    for said in conversation:
        for request in said.message.of_type("tool_call"):
            if request.get("id"):
                requests.pop(str(request["id"]), None)  # Some servers use an id again in each reply.
            requests[str(request.get("id"))].append(str(request.get("name")))
        for result in said.message.of_type("tool_call_response"):
            waiting, failed = requests[call_id := str(result.get("id"))], bool(result.get("is_error"))
            name = waiting.popleft() if waiting else None
            in_state = any(isinstance(holder, str) for holder in said.holders)
            if said.call:
                reported_failed |= {said.call} if failed else set()
            elif name and said.visit and in_state and call_id not in ids and (said.visit, name) not in unlinked:
                yield ToolUse(name, said.visit, failed)
    yield from (ToolUse(call.name, visit, call.error is not None or call in reported_failed) for call, visit in ran)
