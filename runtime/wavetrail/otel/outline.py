"""What the span of a subgraph's step tells of the subgraph, besides its steps, so that a trace can rebuild it."""

from __future__ import annotations

from typing import Any

import orjson

from wavetrail.record import journal


class Outline:
    def __init__(self, span_id: str, earlier: Outline | None) -> None:
        self.number: int = earlier.number + 1 if earlier else 1
        self.name = f"{span_id}.{self.number}"
        """Tells its steps from those of another attempt."""
        self._entries: list[journal.Entry] = []
        self._parts: dict[str, Any] = {"name": self.name, "step_count": 0, "base": None, "opening": []}

    def take(self, kind: bytes, body: bytes) -> None:
        if kind == b"step":
            self._parts["step_count"] += 1
        elif kind == b"open":
            self._parts |= orjson.loads(body)
        elif kind == b"graph":
            self._parts["graph"] = orjson.Fragment(body)
        elif kind in (b"loop", b"loops"):
            self._entries.append((kind, body, b"", b""))

    def as_json(self) -> dict[str, Any]:
        return self._parts | {"loops": journal.Contents(self._entries).loops}
