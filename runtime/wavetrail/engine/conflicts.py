"""Find parallel steps that write different values to one field.

Sets of steps are the bits of an integer. A step's lineage is itself and all that led to it, and any step
outside its lineage is parallel to it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from wavetrail.errors import ConflictError, RuleError
from wavetrail.state.values import MISSING, same
from wavetrail.state.writes import Reducer, Write

_Steps: TypeAlias = "tuple[str, _Steps] | None"
"""The latest step's node, and the steps before it. A copy of the scheduler can share these."""


@dataclass(slots=True)
class _Writers:
    """The steps that have written one field."""

    value: Any = MISSING
    agreed: int = 0
    """The steps that set the field to `value`."""
    overruled: int = 0
    """The steps that set the field to any other value."""
    fed: int = 0


class Conflicts:
    def __init__(self, reducers: Mapping[str, Reducer]) -> None:
        self._reducers = reducers
        self._steps: _Steps = None
        self.everyone = 0
        """All the steps that have been noted."""
        self._writers: dict[str, _Writers] = {}
        self.found: dict[str, int] = {}
        """The steps that are in conflict, by field."""

    def copy(self) -> Conflicts:
        twin = Conflicts(self._reducers)
        twin._steps, twin.everyone, twin.found = self._steps, self.everyone, dict(self.found)
        twin._writers = {field: replace(writers) for field, writers in self._writers.items()}
        return twin

    def _nodes(self) -> list[str]:
        """The node of each step that has been noted, in order."""
        nodes, steps = [], self._steps
        while steps:
            node, steps = steps
            nodes.append(node)
        return nodes[::-1]

    def note(self, node: str, ancestors: int, writes: Iterable[Write]) -> int:
        """Take in the next step's writes, and give its lineage."""
        step, self._steps = self.everyone + 1, (node, self._steps)
        self.everyone |= step
        for write in writes:
            if (writers := self._writers.get(write.field)) is None:
                writers = self._writers[write.field] = _Writers()
            if write.fed:
                rivals = writers.agreed | writers.overruled
                writers.fed |= step
            else:
                if writers.agreed and not same(writers.value, write.value):
                    writers.overruled |= writers.agreed
                    writers.agreed = 0
                rivals = writers.overruled | writers.fed
                writers.value = write.value
                writers.agreed |= step
            if rivals := rivals & ~(ancestors | step):
                self.found[write.field] = self.found.get(write.field, 0) | rivals | step
        return ancestors | step

    def revalue(self, stand_ins: Mapping[str, Any], state: Mapping[str, Any]) -> None:
        """Replace the stand-ins that a replay compared with the fields' real values, unless a loop has reset those."""
        for field, writers in self._writers.items():
            if field in state and same(writers.value, stand_ins.get(field, MISSING)):
                writers.value = state[field]

    def overrule(self, edited: Iterable[str]) -> None:
        """A person has set these fields, which settles any dispute over them so far."""
        for field in edited:
            self._writers.pop(field, None)
            self.found.pop(field, None)

    def error(self) -> RuleError:
        last = self._nodes()[max(self.found.values()).bit_length() - 1]
        return ConflictError(" ".join(self._describe(field, steps) for field, steps in self.found.items()), last)

    def _describe(self, field: str, steps: int) -> str:
        *others, last = dict.fromkeys(repr(node) for i, node in enumerate(self._nodes()) if steps >> i & 1)
        nodes = f"{', '.join(others)} and {last}" if others else last
        if not others and field not in self._reducers:
            return (
                f"The items of {last} ran in parallel and wrote different values to {field!r}. Collect what they "
                "return with into=, or give the field a reducer."
            )
        if field in self._reducers:
            return (
                f"Nodes {nodes} ran in parallel, and one replaced {field!r} while another wrote to it, so a "
                "write would be lost. Return only updates for the reducer, or replace the field after they join."
            )
        return (
            f"Nodes {nodes} ran in parallel and wrote different values to {field!r}. Give the field a reducer, "
            f"as in Graph(reducers={{{field!r}: operator.add}}), let each write its own field, or put them in "
            "sequence with an edge."
        )
