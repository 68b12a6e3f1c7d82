"""Watch LangGraph graphs. A call is a run, a superstep is a wave, and a task is a step.

`hooks` finds the calls to watch, `runs` follows one, `tasks` follows a node, `writes` gives parallel steps their own
patches, and `calls` records models and tools.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, TypeVar

from wavetrail.adapters.langgraph import hooks
from wavetrail.adapters.options import WatchOptions
from wavetrail.convergence import Detector

T = TypeVar("T")


def instrument(obj: T, *, name: str | None, tags: Mapping[str, Any] | None, detectors: tuple[Detector, ...]) -> T:
    """A watched copy of a compiled graph. If it was watched already, options that are not given again are kept."""
    hooks.install()
    before = hooks.options_of(obj) or WatchOptions()
    watched = copy.copy(obj)
    tags = {**(before.tags or {}), **(tags or {})}
    hooks.mark(watched, WatchOptions(name or before.name, tags, detectors or before.detectors))
    return watched


def instrument_all() -> None:
    hooks.install()
    hooks.watch_all = True
