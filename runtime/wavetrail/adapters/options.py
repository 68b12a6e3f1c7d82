"""How a workflow is to be watched."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from wavetrail.convergence import Detector


@dataclass(frozen=True)
class WatchOptions:
    """The arguments of `instrument`. An adapter keeps them with the workflow, and uses them for each of its runs."""

    name: str | None = None
    tags: Mapping[str, Any] = field(default_factory=dict)
    detectors: tuple[Detector, ...] = ()


default_options: dict[str, WatchOptions] = {}
"""By framework, the options of workflows that were never instrumented. With no entry, those are not watched."""
