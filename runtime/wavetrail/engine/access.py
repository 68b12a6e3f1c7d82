"""What a node or a condition is given, and what it may read and write."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wavetrail.engine.results import interpret
from wavetrail.engine.state import State
from wavetrail.engine.view import View, Write
from wavetrail.graph.parts import Reducer
from wavetrail.graph.plan import Place


def lend(place: Place, state: State) -> tuple[Any, View]:
    """What to call a node or its fallback with, and the view behind that."""
    view = View(state)
    return view, view


def lend_to_condition(place: Place, state: State) -> tuple[Any, View]:
    """The same for a condition, which may read what its node reads or writes."""
    view = View(state)
    return view, view


def collect(
    place: Place, result: Any, given: Any, view: View, reducers: Mapping[str, Reducer]
) -> tuple[list[str], list[Write]]:
    """The fields that a node read, and its checked writes."""
    return interpret(result, view, view._state, reducers)


def check(place: Place, writes: list[Write], state: State) -> list[Write]:
    """Writes that were made for a node, by `into=` or by its subgraph. One field may have several."""
    return writes
