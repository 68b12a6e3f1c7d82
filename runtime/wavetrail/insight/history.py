"""Which of the messages that a run began with a prompt leaves out.

A chat is a run for each turn, and its history is usually trimmed or summarised before the turn's first model call. The
call before that one is in another run, so the run's input stands in for it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise

from wavetrail.insight.calls import Call
from wavetrail.insight.conversation import Utterance, split_results
from wavetrail.insight.prompts import SYSTEM_ROLES, message_key


class History:
    """The messages in a run's input, other than system prompts."""

    def __init__(self, conversation: Sequence[Utterance]) -> None:
        given = (each.message for each in conversation if each.is_input)
        self.messages = [message for message in given if message.role not in SYSTEM_ROLES]
        self._positions: dict[Hashable, list[int]] = defaultdict(list)
        for position, message in enumerate(self.messages):
            self._positions[message_key(message)].append(position)

    def left_out(self, call: Call) -> list[range]:
        """The stretches of `messages` that a call's prompt lacks. Empty if it has none of them, as a guard's may not.

        Of a message that was said several times, the prompt is taken to have the latest.
        """
        seen = Counter(message_key(part) for whole in call.messages for part in split_results(whole))
        kept = sorted(at for key, times in seen.items() for at in self._positions.get(key, [])[-times:])
        bounds = [-1, *kept, len(self.messages)] if kept else []
        return [range(before + 1, after) for before, after in pairwise(bounds) if after > before + 1]
