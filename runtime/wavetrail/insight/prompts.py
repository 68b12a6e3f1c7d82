"""Compare a model call's prompt with the one before it: what was added, what was dropped and what was rewritten."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, Final, Literal, NamedTuple

import orjson
from rapidfuzz import fuzz

from wavetrail.agents.messages import Message
from wavetrail.insight.calls import Call

SYSTEM_ROLES: Final = ("system", "developer")

_RECENT_THREADS: Final = 32
_SIMILAR_PERCENT: Final = 60


class PromptChange(NamedTuple):
    """One way in which a prompt differs from the one before. Positions are among each prompt's messages."""

    kind: Literal["added", "dropped", "rewritten"]
    position: int
    """For a dropped message, the position before which it would stand."""
    earlier: int | None = None
    """The message's position in the earlier prompt, unless it was added."""


def message_key(message: Message) -> Hashable:
    """What a message is known by, whichever framework or instrumentation reported it.

    A tool's result goes by its call's id, so it stays the same message when a later prompt cuts it short.
    """
    calls, results = message.of_type("tool_call"), message.of_type("tool_call_response")
    ids = tuple(str(part.get("id") or _dumped(part)) for part in (*calls, *results))
    if text := message.text.strip():
        return message.role, text, ids
    return ("tool" if results else message.role), ids or _dumped(message.parts)


def _dumped(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def new_positions(earlier: Sequence[Any], later: Sequence[Any]) -> Iterator[int]:
    """The positions in `later` of the items that `earlier` does not have."""
    if later[: len(earlier)] == earlier:
        yield from range(len(earlier), len(later))
        return
    for kind, _, _, start, stop in SequenceMatcher(None, earlier, later).get_opcodes():
        if kind != "equal":
            yield from range(start, stop)


def earlier_calls(calls: Sequence[Call]) -> dict[Call, Call]:
    """For each model call, the one that it goes on from: the recent call that shares most of its messages.

    Several agents may take turns, so that is not always the call just before. A call of the same thread comes first,
    even if it shares nothing beyond the system prompt. Only a thread's first call goes on from another thread's.
    """
    found: dict[Call, Call] = {}
    tails: deque[tuple[Call, set[int]]] = deque(maxlen=_RECENT_THREADS)
    for call in calls:
        if not (numbers := call.message_numbers):
            continue
        said = set(numbers[1:] if call.message(0).role in SYSTEM_ROLES else numbers)
        ranked = []
        for at, (earlier, heard) in enumerate(tails):
            shared, is_same_speaker = len(said & heard), _speaker(earlier) == _speaker(call)
            if shared or is_same_speaker:
                ranked.append((is_same_thread(earlier, call), shared, is_same_speaker, at))
        if ranked:
            goes_on, _, _, at = max(ranked)
            found[call] = tails[at][0]
            if goes_on and found[call].message_numbers[-1] in said:  # Otherwise another call may yet go on from it.
                del tails[at]
        tails.append((call, said if call.span["reply"] is None else said | {call.span["reply"]}))
    return found


def is_same_thread(earlier: Call, later: Call) -> bool:
    """Whether two calls are one agent's: the same node made both, with like system prompts or with nothing dropped.

    A judge or a router that reads the last few messages of an agent's history is then a thread of its own.
    """
    if _place(earlier) != _place(later):
        return False
    old, new = earlier.message(0), later.message(0)
    if old is new or not {old.role, new.role}.intersection(SYSTEM_ROLES) or _is_alike(old, new):
        return True
    return {*later.message_numbers}.issuperset(earlier.message_numbers[old.role in SYSTEM_ROLES :])


def _place(call: Call) -> tuple[Any, ...]:
    return call.node, call.visit and call.visit.nodes, call.inside and call.inside.name


def _speaker(call: Call) -> tuple[Any, ...]:
    """Who made a call: its node, in one run of a subgraph or of a tool."""
    return call.node, call.visit and call.visit.parent, call.inside


def prompt_changes(earlier: Call, later: Call) -> list[PromptChange]:
    """How the prompt of `later` differs from that of `earlier`, in the order of the prompt."""
    old, new = earlier.message_numbers, later.message_numbers
    if new[: len(old)] == old:
        return [PromptChange("added", position) for position in range(len(old), len(new))]
    changes: list[PromptChange] = []
    old_at = new_at = 0
    for same in SequenceMatcher(None, old, new).get_matching_blocks():
        gone = [*range(old_at, same.a)]
        for position in range(new_at, same.b):
            message = later.message(position)
            was = next((at for at in gone[:_RECENT_THREADS] if _is_rewrite(earlier.message(at), message)), None)
            if was is None:
                changes.append(PromptChange("added", position))
                continue
            changes += [PromptChange("dropped", position, at) for at in gone if at < was]
            changes.append(PromptChange("rewritten", position, was))
            gone = [at for at in gone if at > was]
        after = next((each.position + 1 for each in reversed(changes) if each.kind == "rewritten"), 0)
        changes += [PromptChange("dropped", max(new_at, after), at) for at in gone]
        old_at, new_at = same.a + same.size, same.b + same.size
    return sorted(changes, key=lambda change: (change.position, change.kind != "dropped"))


def _is_rewrite(old: Message, new: Message) -> bool:
    """Whether `new` is another version of `old`, and not a different message."""
    if old.role != new.role:
        return False
    return old.role in SYSTEM_ROLES or message_key(old) == message_key(new) or _is_alike(old, new)


def _is_alike(old: Message, new: Message) -> bool:
    before, after = old.text[:2000], new.text[:2000]
    return bool(before and after) and fuzz.ratio(before, after) >= _SIMILAR_PERCENT
