"""Read the history of a stored run: its settled steps, which a resumed run keeps and does not run again.

It is read as plain JSON, so that a long run opens quickly. A fork's history begins in its parent, so a history is a
list of segments, each from one record.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import orjson

from wavetrail.errors import RecordError
from wavetrail.record import patches
from wavetrail.record.journal import FORMAT
from wavetrail.run import from_json
from wavetrail.state.values import MISSING
from wavetrail.stores import Store

Json: TypeAlias = dict[str, Any]

_MOST_STEPS_CHECKED = 2_000
"""Longer records are checked in full only once going on from them has failed, since that would double the wait."""


@dataclass(eq=False)
class Segment:
    """The first `length` steps of one record."""

    record: Json
    secrets: dict[str, str]
    length: int = 0

    @property
    def steps(self) -> list[Json]:
        steps: list[Json] = self.record["steps"][: self.length]
        return steps

    def states(self, positions: Iterable[int]) -> dict[int, Json]:
        """The state before each of some steps."""
        found, state, reached = {}, self.record["input"], 0
        for position in sorted(set(positions)):
            ops = [op for step in self.record["steps"][reached:position] for op in step["patch"]]
            state = found[position] = patches.apply(state, ops)
            reached = position
        return found


class Version(NamedTuple):
    """Stands for a field's value as it was before a step, until the value itself is needed."""

    segment: Segment
    position: int
    field: str


def read(store: Store, run_id: str) -> Segment:
    data, source = store.read(run_id), f"Run {run_id} in {store.location}"
    try:
        record = orjson.loads(data)
        if record["format"] not in (1, FORMAT) or not isinstance(record["steps"], list):
            raise ValueError
    except (ValueError, LookupError, TypeError):
        record = from_json(data, source).snapshot.model_dump(exclude_unset=True)  # Raises if it is damaged.
    if len(record["steps"]) <= _MOST_STEPS_CHECKED:
        from_json(data, source)
    if record.get("imported"):
        raise RecordError(
            f"Run {run_id} was imported from a trace, so it can be replayed, but not resumed or forked. "
            "Do that with the store in which it ran."
        )
    if record.get("source", "wavetrail") != "wavetrail":
        raise RecordError(f"Run {run_id} was only watched ({record['source']}), so Wavetrail cannot run it again.")
    _check_state(record, source)
    return Segment(record, kept_secrets(store, run_id))


def _check_state(record: Json, source: str) -> None:
    """Refuse a record whose `state` was edited by hand. A run goes on from its patches, so the edit would be lost."""
    if record["status"] in ("running", "crashed"):  # Its state has just been worked out from them.
        return
    state = patches.apply(record["input"], [op for step in record["steps"] for op in step.get("patch", ())])
    for field in state.keys() | record["state"].keys():
        told, stated = state.get(field, MISSING), record["state"].get(field, MISSING)
        if told != stated and "[masked:" not in repr((field, told, stated)):
            raise RecordError(
                f"{source} has been edited: {field!r} in its `state` is not what its steps wrote. "
                "Undo that, and give the value with edit= or --edit."
            )


def kept_secrets(store: Store, run_id: str) -> dict[str, str]:
    """A run's secrets by their masks, from one JSON object a line. Those on a damaged line count as lost."""
    kept: dict[str, str] = {}
    for line in (store.secrets(run_id) or b"").splitlines():
        with suppress(ValueError, AttributeError, RecursionError):
            kept |= {mask: secret for mask, secret in json.loads(line).items() if isinstance(secret, str)}
    return kept


def lineage(store: Store, own: Segment) -> list[Segment]:
    """The segments that lead to the end of `own`, oldest first."""
    found, met = [own], {own.record["id"]}
    while parent := found[0].record.get("parent"):
        if store.revision(parent["id"]) is None or parent["id"] in met:
            raise RecordError(
                f"Run {found[0].record['id']} is a fork of {parent['id']}, which is no longer in {store.location}. "
                "A fork can go on only with its parent's record beside it."
            )
        met.add(parent["id"])
        found.insert(0, read(store, parent["id"]))
        found[0].length = parent["step"]
    return found


def is_after_stop(record: Json, step: Json) -> bool:
    """Whether the run raised `RunStopped`, and the step was committed after that loop's stop."""
    return bool(record.get("stalled_loop") and step.get("after_stall"))


def ends_node(step: Json) -> bool:
    """Whether a step is its node's last in the wave: the only one, or the last item of a fan-out."""
    return step.get("item") is None or bool(step.get("last"))


def settled(record: Json, redo: Collection[str] = ()) -> int:
    """How many steps are settled: those of the nodes that had finished, up to the first that had not.

    The nodes in `redo` are not settled while their wave is unfinished, since an edit has changed their items. Nor
    are the steps after the stop for which a run raised `RunStopped`, since that loop may now go on.
    """
    steps, length = record["steps"], 0
    for position, step in enumerate(steps):
        if step["status"] != "ok" or "patch" not in step or step.get("ahead") or is_after_stop(record, step):
            break
        if ends_node(step):
            length = position + 1
    if length and (record.get("error") or {}).get("type") == "ConflictError":  # It may have a reducer now.
        wave = steps[length - 1]["wave"]
        if not any(step["wave"] > wave and not step.get("ahead") for step in steps):
            length = next(position for position, step in enumerate(steps) if step["wave"] == wave)
    if redo and length < len(steps) and not steps[length].get("ahead"):
        wave = steps[length]["wave"]
        length = next((at for at in range(length) if steps[at]["wave"] == wave and steps[at]["node"] in redo), length)
    return length
