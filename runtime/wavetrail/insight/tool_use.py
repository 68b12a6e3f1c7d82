"""Which tools each step ran, as its recorded calls tell, or else the messages that it put in the state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wavetrail.insight.calls import Call
from wavetrail.insight.text import dotted
from wavetrail.insight.turns import Turn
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


def tool_uses(calls: Sequence[Call], turns: Sequence[Turn]) -> dict[Visit, list[ToolUse]]:
    """The tools that each step ran. A subgraph's step has those of the steps inside it too."""
    found = defaultdict(list)
    for use in _uses(calls, turns):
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


def _uses(calls: Sequence[Call], turns: Sequence[Turn]) -> Iterator[ToolUse]:
    ran = [(call, call.visit) for call in calls if call.kind == "tool" and call.visit]
    ids = {call.call_id for call, _ in ran} - {None}
    unlinked = {(visit, call.name) for call, visit in ran if call.call_id is None}
    reported_failed = {turn.call for turn in turns if turn.failed}  # A tool may return an error in place of raising it.
    for turn in turns:
        if turn.call or not (turn.answers and turn.utterance and turn.visit):
            continue
        in_state = any(isinstance(holder, str) for holder in turn.utterance.holders)
        name, call_id = turn.answers.name, turn.message.parts[0].get("id")
        if name and in_state and call_id not in ids and (turn.visit, name) not in unlinked:
            yield ToolUse(name, turn.visit, turn.failed)
    yield from (ToolUse(call.name, visit, call.error is not None or call in reported_failed) for call, visit in ran)
