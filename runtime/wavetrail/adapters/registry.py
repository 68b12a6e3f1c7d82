"""Turn watching on: for one workflow with `instrument`, or for a whole framework with `instrument_all`.

A workflow is recognised by its base classes, so no framework and no adapter is imported until one is given.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from wavetrail.adapters.frameworks import FRAMEWORKS, Framework
from wavetrail.adapters.options import WatchOptions, default_options
from wavetrail.adapters.patching import attach_adapter
from wavetrail.convergence import Converge, detectors
from wavetrail.errors import WavetrailError
from wavetrail.state.values import descends_from

T = TypeVar("T")


def instrument(
    obj: T, *, converge: Converge = None, name: str | None = None, tags: Mapping[str, Any] | None = None
) -> T:
    """Record every run of a LangGraph, LlamaIndex, CrewAI or AutoGen workflow. Use the object that is returned.

    It behaves as before, unless `converge` is given: then a loop that has stopped making progress is stopped.
    """
    for framework in FRAMEWORKS:
        if descends_from(type(obj), framework.module.partition(".")[0], framework.base):
            options = WatchOptions(name, dict(tags or {}), detectors(converge))
            return cast(T, attach_adapter(framework).instrument(obj, options))
    given = f"the class {obj.__name__}, not an instance" if isinstance(obj, type) else f"a {type(obj).__name__}"
    supported = "".join(f"\n  - {framework.described}" for framework in FRAMEWORKS)
    raise WavetrailError(
        f"instrument() was given {given}. It takes:{supported}\n"
        "For plain Python, use @wavetrail.workflow and @wavetrail.node. A wavetrail.Graph is recorded as it is."
    )


def instrument_all(framework: Framework) -> None:
    """Record every workflow of a framework from now on. Those that were instrumented keep their own options."""
    attach_adapter(framework)
    default_options[framework.name] = WatchOptions()
