"""Where a run's tokens and dollars went: by model, by node and by step.

Every figure is a sum of `RunView.calls`, and each grouping has every call once, so each adds up to the run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Final, TypeVar

from wavetrail.agents.usage import Usage
from wavetrail.insight.calls import Call
from wavetrail.insight.text import safe
from wavetrail.insight.walk import Visit

Key = TypeVar("Key", bound=Hashable)

NO_MODEL: Final = "unnamed model"


class Costs:
    """A run's calls, grouped and added up. Each grouping is worked out when it is first asked for."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._model_calls = [call for call in calls if call.kind == "model"]
        self.call_by_span = {call.span["span_id"]: call for call in calls}
        self._within: dict[Visit, list[Call]] = defaultdict(list)
        for call in calls:
            visit = call.visit
            while visit:
                self._within[visit].append(call)
                visit = visit.parent

    def calls_within(self, visit: Visit) -> Sequence[Call]:
        """A step's calls, with those of the steps inside it, and those that it made before it was run again."""
        return self._within.get(visit, ())

    @cached_property
    def by_model(self) -> dict[str, Usage]:
        return usage_by((call.span["model"] or NO_MODEL, call.usage) for call in self._model_calls)

    @cached_property
    def by_node(self) -> dict[tuple[str, ...], Usage]:
        """By the path to the node, through any subgraphs. A workflow's own body has the empty path."""
        return usage_by((node_path(call), call.usage) for call in self._model_calls)

    @cached_property
    def within_node(self) -> dict[tuple[str, ...], Usage]:
        """Each node's usage with that of the nodes inside it, by its path of names as they are shown."""
        paths = [(tuple(map(safe, path)), usage) for path, usage in self.by_node.items()]
        return usage_by((path[: end + 1], usage) for path, usage in paths for end in range(len(path)))

    @cached_property
    def by_step(self) -> dict[Visit, Usage]:
        """Each step's own usage, without that of the steps inside it. With `stepless`, it adds up to the run."""
        return usage_by((call.visit, call.usage) for call in self._model_calls if call.visit)

    @cached_property
    def stepless(self) -> dict[tuple[str, ...], Usage]:
        """By node, the calls of no listed step: those of a workflow's own body, and of steps that a resume dropped."""
        return usage_by((node_path(call), call.usage) for call in self._model_calls if not call.visit)


def usage_by(usages: Iterable[tuple[Key, Usage]]) -> dict[Key, Usage]:
    """The total for each key, the most expensive first."""
    groups: dict[Key, list[Usage]] = defaultdict(list)
    for key, usage in usages:
        groups[key].append(usage)
    return most_expensive_first({key: Usage.total(group) for key, group in groups.items()})


def most_expensive_first(usages: Mapping[Key, Usage]) -> dict[Key, Usage]:
    """Tokens decide where the cost does not, as among models that have no price."""

    def size(item: tuple[Key, Usage]) -> tuple[float, int]:
        return item[1].known_cost, item[1].input_tokens + item[1].output_tokens

    return dict(sorted(usages.items(), key=size, reverse=True))


def node_title(path: tuple[str, ...]) -> str:
    """`research / summarise`, for a key of `Costs.by_node`."""
    return safe(" / ".join(path)) if path else "(outside any step)"


def node_path(call: Call) -> tuple[str, ...]:
    """A call's key in `Costs.by_node`."""
    return call.visit.nodes if call.visit else (call.node,) if call.node else ()
