"""The messages in a run's states, each sent to the viewer once. Trees and changes name them by position."""

from __future__ import annotations

import hashlib
from typing import Any, Final

import orjson

from wavetrail.agents.messages import Message
from wavetrail.insight.replay.messages import message_json
from wavetrail.insight.text import call_line, message_line
from wavetrail.record.messages import message_in

_LINE: Final = 120


class StateMessages:
    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        """The `StateMessage`s of `viewer/types.d.ts`."""
        self._by_digest: dict[bytes, int] = {}
        self._by_id: dict[int, tuple[Any, int]] = {}
        self._calls: dict[str, str] = {}

    def number(self, value: Any, earlier: Any = None) -> int | None:
        """The position of the message that a recorded value is, or None if it is no message.

        `earlier` is the value that a step edited to make this one. What the two begin with is not sent again, so a
        reply that grows at each step costs only what it gains.
        """
        if id(value) in self._by_id:
            return self._by_id[id(value)][1]
        if (message := message_in(value)) is None:
            return None
        view = message_json(message) | self._answers(message)
        digest = hashlib.blake2b(orjson.dumps(view), digest_size=16).digest()
        if digest not in self._by_digest:
            entry = self._entry(message, view, earlier)
            self._by_digest[digest] = len(self.entries)
            self.entries.append(entry)
        if earlier is None:  # The value is kept, so that no other takes its id. Edited ones would add up to too much.
            self._by_id[id(value)] = value, self._by_digest[digest]
        return self._by_digest[digest]

    def _answers(self, message: Message) -> dict[str, str]:
        """Notes a message's tool calls. For a result, gives the call, since the message seldom names even the tool."""
        for call in message.of_type("tool_call"):
            self._calls[str(call.get("id"))] = call_line(call.get("name"), call.get("arguments"), _LINE)
        ids = [str(part["id"]) for part in message.of_type("tool_call_response") if part.get("id")]
        calls = [self._calls[each] for each in ids if each in self._calls]
        return {"answers": ", ".join(calls)} if calls else {}

    def _entry(self, message: Message, view: dict[str, Any], earlier: Any) -> dict[str, Any]:
        entry = {"line": message_line(message, _LINE), **view}
        if (old := message_in(earlier)) is None:
            return entry
        had, has = message_json(old)["parts"], view["parts"]
        kept = next((at for at, pair in enumerate(zip(had, has, strict=False)) if pair[0] != pair[1]), None)
        kept = min(len(had), len(has)) if kept is None else kept
        rest, shared = has[kept:], {"base": self.number(earlier, earlier={}), "kept": kept}
        if rest and kept < len(had) and (start := had[kept].get("text")) and rest[0].get("text", "").startswith(start):
            return (
                entry
                | shared
                | {"grows": True, "parts": [rest[0] | {"text": rest[0]["text"][len(start) :]}, *rest[1:]]}
            )
        return entry | shared | {"parts": rest} if kept else entry
