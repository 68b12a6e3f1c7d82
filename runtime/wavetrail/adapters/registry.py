"""Which frameworks can be watched, and `instrument`, which hands an object to its framework's adapter.

An object is recognised by its base classes, so no framework and no adapter is imported until one is given.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, Final, TypeVar, cast

from wavetrail.convergence import Converge, detectors
from wavetrail.errors import WavetrailError
from wavetrail.state.values import descends_from

T = TypeVar("T")


@dataclass(frozen=True)
class Framework:
    name: str
    """That of its module in this package, and the `source` of its runs."""
    package: str
    base: str
    """The class in `package` that its workflows descend from."""
    described: str

    def adapter(self) -> ModuleType:
        return import_module(f"{__package__}.{self.name}")


FRAMEWORKS: Final = (
    Framework("langgraph", "langgraph", "Pregel", "a compiled LangGraph graph, from builder.compile()"),
    Framework("llamaindex", "workflows", "Workflow", "a LlamaIndex Workflow"),
    Framework("crewai", "crewai", "Flow", "a CrewAI Flow"),
    Framework("autogen", "autogen_agentchat", "GraphFlow", "an AutoGen GraphFlow"),
)


def instrument(
    obj: T, *, converge: Converge = None, name: str | None = None, tags: Mapping[str, Any] | None = None
) -> T:
    """Record every run of a LangGraph, LlamaIndex, CrewAI or AutoGen workflow. Use the object that is returned.

    It behaves as before, unless `converge` is given: then a loop that has stopped making progress is stopped.
    """
    for framework in FRAMEWORKS:
        if descends_from(type(obj), framework.package, framework.base):
            return cast(T, framework.adapter().instrument(obj, name=name, tags=tags, detectors=detectors(converge)))
    given = f"the class {obj.__name__}, not an instance" if isinstance(obj, type) else f"a {type(obj).__name__}"
    supported = "".join(f"\n  - {framework.described}" for framework in FRAMEWORKS)
    raise WavetrailError(
        f"instrument() was given {given}. It takes:{supported}\n"
        "For plain Python, use @wavetrail.workflow and @wavetrail.node. A wavetrail.Graph is recorded as it is."
    )
