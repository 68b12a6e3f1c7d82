"""The frameworks that have an adapter. `wavetrail run` loads this in every process, so it imports nothing of ours."""

from typing import Final, NamedTuple


class Framework(NamedTuple):
    """How to recognise a framework without importing it."""

    name: str
    """The name of its adapter's package, which is also the `source` of its runs."""
    distribution: str
    version: str
    """The version of the distribution that the adapter is tested with."""
    module: str
    """The module whose import shows that a program uses the framework."""
    submodule: str
    """A module that `module` imports. It tells the framework from a program's own module of the same name."""
    base: str
    """The class that the framework's workflows descend from."""
    described: str
    """What `instrument` takes, in the words of an error message."""


FRAMEWORKS: Final = (
    Framework(
        name="langgraph",
        distribution="langgraph",
        version="1.3",
        module="langgraph.pregel",
        submodule="langgraph.pregel",
        base="Pregel",
        described="a compiled LangGraph graph, from builder.compile()",
    ),
    Framework(
        name="llamaindex",
        distribution="llama-index-workflows",
        version="2.26",
        module="workflows",
        submodule="workflows.context.context",
        base="Workflow",
        described="a LlamaIndex Workflow",
    ),
    Framework(
        name="crewai",
        distribution="crewai",
        version="1.15",
        module="crewai",
        submodule="crewai.flow",
        base="Flow",
        described="a CrewAI Flow",
    ),
    Framework(
        name="autogen",
        distribution="autogen-agentchat",
        version="0.7",
        module="autogen_agentchat.teams",
        submodule="autogen_agentchat.teams",
        base="GraphFlow",
        described="an AutoGen GraphFlow",
    ),
)
