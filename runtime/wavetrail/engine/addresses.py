"""A step's address: what tells it from every other step of its run, and stays the same when the run is resumed.

An address has one part for each subgraph around the step, and one for the step. `/2::'review'/1:0:'check'` is item 0
of `check`, in wave 1 of the subgraph that `review` ran in wave 2. Pending results, the ids of questions and idempotency
keys all go by it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

ItemId: TypeAlias = int | str | None
"""Names a fan-out's item: its position in the list as the fan-out first had it, or text for one that an edit added."""

_PART = re.compile(r"""(?:#(\d+))?/(\d+):([^:]*):('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


class Part(NamedTuple):
    """One part of an address: the step itself, or a step around it that runs a subgraph."""

    wave: int
    item: str
    node: str
    """The node's name, quoted."""
    attempt: int = 1
    """Which attempt of the subgraph around the step it ran in."""


def part(wave: int, item: ItemId, node: str) -> str:
    """What a step adds to the address of the subgraph step around it."""
    return f"/{wave}:{'' if item is None else item}:{node!a}"


def parse(address: str) -> list[Part]:
    return [Part(int(wave), item, node, int(attempt or 1)) for attempt, wave, item, node in _PART.findall(address)]


def without_attempts(parts: Iterable[Part]) -> str:
    """The address that a step has when every subgraph around it is in its first attempt."""
    return "".join(f"/{part.wave}:{part.item}:{part.node}" for part in parts)
