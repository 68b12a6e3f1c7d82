"""Turn the patches that spans carry into patches that apply, with a marker wherever a value is not known.

No two markers are equal, so an unknown value never looks as if it had stayed the same. A change inside an unknown
value makes a new unknown value.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import Any, TypeAlias

from wavetrail.otel.importer.gaps import Gaps
from wavetrail.otel.importer.parts import Patch, SentOp
from wavetrail.record import patches
from wavetrail.record.models import Op

State: TypeAlias = dict[str, Any]


def is_unknown(value: Any) -> bool:
    return isinstance(value, dict) and value.get("$type") == "unknown"


class Values:
    def __init__(self, run_id: str, gaps: Gaps) -> None:
        self._gaps = gaps
        self._names = (f"{run_id}/{number}" for number in count(1))

    def unknown(self) -> dict[str, Any]:
        return {"$type": "unknown", "$which": next(self._names)}

    def forget(self, fields: Iterable[str]) -> list[Op]:
        return [{"op": "add", "path": patches.pointer(field), "value": self.unknown()} for field in fields]

    def fields(self, sent: Patch) -> State:
        """Rebuild a mapping, such as the input, from the patch that it was sent as."""
        return self.follow({}, sent, None)[1]

    def follow(self, state: State, sent: Patch | None, changed: list[str] | None) -> tuple[list[Op], State]:
        """A patch that fits `state`, and the state after it. `changed` has the fields that `sent` changed, if known."""
        patch: list[Op] = []
        is_whole = sent is not None
        for op in sent or ():
            if op["op"] == "test" or not op["path"]:
                is_whole = False
            elif fitted := self._fitted(state, op):
                try:
                    state = patches.apply(state, [fitted])
                except LookupError:
                    field = patches.split(op["path"])[0]
                    self._gaps.mismatch[field] = None
                    state = patches.apply(state, [fitted := self.forget([field])[0]])
                patch.append(fitted)
        if not is_whole:
            self._gaps.damaged |= changed is None
            self._gaps.cut |= dict.fromkeys(changed or ())
            patch += (forgotten := self.forget(state if changed is None else changed))
            state = patches.apply(state, forgotten)
        return patch, state

    def _fitted(self, state: State, op: SentOp) -> Op | None:
        field, *inside = patches.split(op["path"])
        value = None if op["op"] == "remove" else self._value(op, field)
        if field not in state and self._gaps.in_path:  # A step that is missing has made it.
            if inside or op["op"] != "remove":
                return {"op": "add", "path": patches.pointer(field), "value": self.unknown() if inside else value}
            return None
        if around := _unknown_around(state, op["path"]):
            return {"op": "replace", "path": around, "value": self.unknown()}
        if op["op"] == "remove":
            return {"op": "remove", "path": op["path"]}
        return {"op": "add" if op["op"] == "add" else "replace", "path": op["path"], "value": value}

    def _value(self, op: SentOp, field: str) -> Any:
        if "value" not in op:
            self._gaps.keys_only = True
            return self.unknown()
        if op.get("cut"):
            self._gaps.cut[field] = None
            return self.unknown() | {"$start": str(op["value"])}
        return op["value"]


def _unknown_around(state: State, path: str) -> str | None:
    """The path of the unknown value that `path` leads into, if it does."""
    value: Any = state
    way = ""
    with suppress(LookupError):
        for part in path.split("/")[1:-1]:
            value, way = patches.lookup(value, f"/{part}"), f"{way}/{part}"
            if is_unknown(value):
                return way
    return None
