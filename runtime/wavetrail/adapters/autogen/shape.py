"""A flow's `DiGraph` as a `record.models.Shape`."""

from __future__ import annotations

from typing import Any

from wavetrail.adapters.autogen.messages import THREAD
from wavetrail.graph.labels import label
from wavetrail.record.scalars import clean


def shape_of(graph: Any) -> dict[str, Any]:
    """The shape of a `DiGraph`. Several edges from one agent to another become one, taken if any of them is."""
    conditions: dict[tuple[str, str], list[str | None]] = {}
    for source, node in graph.nodes.items():
        for edge in node.edges:
            conditions.setdefault((source, edge.target), []).append(_condition(edge))
    starts = graph.get_start_nodes()
    return {
        "nodes": [{"name": name} for name in graph.nodes],
        "edges": [
            {
                "source": source,
                "target": target,
                "kind": "always" if None in texts else "condition",
                "label": " or ".join(filter(None, texts)),
            }
            for (source, target), texts in conditions.items()
        ],
        "entries": [name for name in graph.nodes if name in starts],
        "reducers": [THREAD],
    }


def _condition(edge: Any) -> str | None:
    if edge.condition_function is not None:
        return label(edge.condition_function)
    return None if edge.condition is None else clean(f"says {edge.condition!r}")
