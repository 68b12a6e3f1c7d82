"""Tell what each of several parallel steps did to a field that they all wrote.

LangGraph hands a channel a whole superstep's writes at once, so only the last value is ever seen. The values in
between are noted as a user's reducer returns them, so that it is not called again. Other channels, `add_messages`
among them, take the writes one at a time on a copy, as they do when LangGraph evaluates a conditional edge.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langgraph.channels import BinaryOperatorAggregate, Topic
from langgraph.channels.binop import _get_overwrite
from langgraph.errors import EmptyChannelError

from wavetrail.state.values import MISSING, copy

Writes = dict[int, list[Any]]
"""What was written to one channel, by the position of the task in its wave."""


class ParallelWrites:
    """The values that a wave's writes pass through. Make it just before they are applied, and `release` it after."""

    def __init__(self, channels: Mapping[str, Any], fields: Mapping[str, str], tasks: Sequence[Any]) -> None:
        """`tasks` are in the order in which LangGraph applies them."""
        written: dict[str, Writes] = defaultdict(lambda: defaultdict(list))
        for position, task in enumerate(tasks):
            for key, value in task.writes:
                if key in fields:
                    written[key][position].append(value)
        self._last = {fields[key]: max(writes) for key, writes in written.items()}
        self._between: dict[str, dict[int, Any]] = {}
        self._spies: dict[str, _ReducerSpy] = {}
        for key, writes in written.items():
            if len(writes) > 1:
                channel = channels[key]
                if type(channel) is BinaryOperatorAggregate and getattr(channel, "_idx", None) is None:
                    self._spies[fields[key]] = _ReducerSpy(channel, writes)
                else:
                    self._between[fields[key]] = dict(_rehearsed(channel, writes))

    def release(self) -> None:
        """Give the channels their own reducers back."""
        for field, spy in self._spies.items():
            self._between[field] = dict(spy.remove())

    def after(self, position: int, final: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that a task wrote, as they were once its writes were in. `final` is the state after the wave."""
        own = {field: values[position] for field, values in self._between.items() if position in values}
        own |= {field: final[field] for field, last in self._last.items() if last == position and field in final}
        return own


def _rehearsed(channel: Any, writes: Writes) -> Iterator[tuple[int, Any]]:
    """Apply each task's writes but the last to a copy of a channel, and yield its position and the value."""
    scratch = channel.copy()
    for position, values in list(writes.items())[:-1]:
        try:
            scratch.update(values)
            value = scratch.get()
        except EmptyChannelError:
            continue
        except Exception:  # LangGraph is about to meet the same fault, and will report it.
            return
        yield position, list(value) if type(value) is list else copy(value)
        if isinstance(scratch, Topic):  # It is emptied for each superstep, not for each task.
            scratch.accumulate = True


class _ReducerSpy:
    """Stands in for one channel's reducer for one superstep of one run, and notes what the reducer returns."""

    def __init__(self, channel: Any, writes: Writes) -> None:
        self._channel, self._reducer, self._writes = channel, channel.operator, writes
        self._results: deque[tuple[Any, Any]] = deque()
        channel.operator = self

    def __call__(self, current: Any, write: Any) -> Any:
        result = self._reducer(current, write)
        # The next call may edit the result in place.
        kept = list(result) if type(result) is list else copy(result) if result is current else result
        self._results.append((write, kept))
        return result

    def remove(self) -> list[tuple[int, Any]]:
        """Put the reducer back. Returns each task's position, with the channel's value after its writes."""
        self._channel.operator = self._reducer
        results, found, overwritten, value = self._results, [], False, MISSING
        for position, writes in self._writes.items():
            for write in writes:
                if results and results[0][0] is write:
                    value = results.popleft()[1]
                elif not overwritten:  # The reducer sees neither an `Overwrite`, nor an empty channel's first value.
                    overwritten, replacement = _get_overwrite(write)
                    value = replacement if overwritten else write
            found.append((position, value))
        return found
