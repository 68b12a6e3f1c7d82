"""What `instrument` was told about a workflow. An adapter keeps that with the workflow, for each of its runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wavetrail.convergence import Detector


@dataclass(frozen=True)
class WatchOptions:
    name: str | None = None
    tags: Mapping[str, Any] | None = None
    detectors: tuple[Detector, ...] = ()
