"""Which workflows are watched, and with what options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final, TypeVar

from wavetrail.convergence import Detector

T = TypeVar("T")

_ATTRIBUTE: Final = "_wavetrail_options"


@dataclass(frozen=True)
class WatchOptions:
    """The arguments of `instrument`. They are kept on the workflow, and used for each of its runs."""

    name: str | None = None
    tags: Mapping[str, Any] = field(default_factory=dict)
    detectors: tuple[Detector, ...] = ()


default_options: dict[str, WatchOptions] = {}
"""By framework, the options of workflows that were never instrumented. With no entry, those are not watched."""


def set_options(workflow: T, options: WatchOptions) -> T:
    """Watch `workflow` itself from its next run on, and return it. A second call replaces the options of the first."""
    vars(workflow)[_ATTRIBUTE] = options
    return workflow


def options_of(workflow: object, framework: str = "") -> WatchOptions | None:
    """A workflow's own options, or else the default ones of `framework`. None means that it is not watched."""
    return vars(workflow).get(_ATTRIBUTE) or default_options.get(framework)
