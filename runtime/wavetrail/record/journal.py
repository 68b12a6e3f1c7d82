"""The lines that a run writes as it goes, and the snapshot that they add up to.

Each line is one JSON object with one key:

    {"run": …}      first: the summary, the graph and the input
    {"began": …}    a step has started, or has finished ahead of its wave
    {"step": …}     a step with its patch; these come in the snapshot's order
    {"loop": …}     news of a stay in a loop

A snapshot is put together from the same bytes, so a step is serialised once.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Final

import orjson

from wavetrail.record import patches

FORMAT: Final = 1

SUMMARY_END: Final = b",\n"
"""What ends the first line of a stored snapshot. Up to there, it is the run's `Summary`."""


def line(kind: bytes, body: bytes) -> bytes:
    return b'{"%b":%b}\n' % (kind, body)


def assemble(summary: Mapping[str, Any], body: Mapping[str, Any], steps: Iterable[bytes]) -> bytes:
    """A snapshot, with its summary on the first line and then one line for each step."""
    head = orjson.dumps({"format": FORMAT, **summary})[:-1] + SUMMARY_END
    middle = [b'"%b":%b,\n' % (name.encode(), orjson.dumps(part)) for name, part in body.items()]
    return b"".join([head, *middle, b'"steps":[\n', b",\n".join(steps), b"\n]}\n"])


def fold(journal: bytes, status: str) -> bytes:
    """The snapshot of a run that has not ended. A last line that was only partly written is left out."""
    first, *entries = map(orjson.loads, journal.split(b"\n")[:-1])
    summary, body = first["run"]["summary"], first["run"]["body"]
    state, steps = body["input"], []
    unsettled: dict[str, dict[str, Any]] = {}
    loops: dict[int, dict[str, Any]] = {}
    for entry in entries:
        if step := entry.get("began"):
            unsettled[step["span_id"]] = step
        elif step := entry.get("step"):
            unsettled.pop(step["span_id"], None)
            steps.append(step)
            state = patches.apply(state, step["patch"])
        elif news := entry.get("loop"):
            loop = loops.setdefault(news.pop("stay"), {"laps": 0, "waves": []})
            if "wave" in news:
                loop["waves"].append(news.pop("wave"))
                loop["laps"] += 1
            loop.update(news)
    steps += unsettled.values()
    return assemble(
        summary | {"status": status, "step_count": len(steps)},
        body | {"state": state, "loops": list(loops.values())},
        map(orjson.dumps, steps),
    )
