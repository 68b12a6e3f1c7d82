"""Watch AutoGen's `GraphFlow`. A step is an agent's turn, a wave is a round of turns, and the state is the thread."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from wavetrail.adapters.autogen import hooks
from wavetrail.adapters.options import WatchOptions
from wavetrail.convergence import Detector

Flow = TypeVar("Flow")


def instrument(
    flow: Flow, *, name: str | None, tags: Mapping[str, Any] | None, detectors: tuple[Detector, ...]
) -> Flow:
    """Watch `flow` itself from its next run on. A second call replaces the options of the first."""
    hooks.watch(flow, WatchOptions(name, tags, detectors))
    return flow


def instrument_all() -> None:
    hooks.watch_all()
