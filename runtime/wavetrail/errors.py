"""The exceptions that users catch. Each message names the cause and the fix. Those that carry a `Run` are in `run`."""

from __future__ import annotations

from collections.abc import Sequence


class WavetrailError(Exception):
    """The base of every error that Wavetrail raises."""


class GraphError(WavetrailError, ValueError):
    """A graph cannot run as declared. `faults` holds every fault that the check found."""

    def __init__(self, graph: str, faults: Sequence[str]) -> None:
        super().__init__(graph, faults)
        self.graph = graph
        self.faults = list(faults)

    def __str__(self) -> str:
        return f"Graph {self.graph!r} cannot run:" + "".join(f"\n  - {fault}" for fault in self.faults)


class RecordError(WavetrailError):
    """A run cannot be found, read or written."""


class RuleError(WavetrailError):
    """A workflow broke a rule of the engine. Callers meet it as the cause of a `RunFailed`."""

    def __init__(self, message: str, node: str | None = None) -> None:
        super().__init__(message)
        self.node = node


class ConflictError(RuleError):
    """Parallel steps wrote different values to one field."""
