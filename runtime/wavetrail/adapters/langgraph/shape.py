"""What a compiled graph declares: its nodes, its edges, and the channels that make up its state."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, Final
from weakref import WeakKeyDictionary

from langgraph.channels import AnyValue, EphemeralValue, LastValue, UntrackedValue
from langgraph.constants import END, START
from langgraph.errors import EmptyChannelError
from langgraph.pregel import Pregel

from wavetrail.adapters.inferred_graph import BETWEEN_LABELS, InferredGraph
from wavetrail.record.scalars import clean

_FIELD_NAMES: Final = {"__root__": "state", END: "output"}
"""The names that the record gives to a state that is one bare value, and to the result of an `@entrypoint`."""

_OVERWRITTEN: Final = (AnyValue, EphemeralValue, LastValue, UntrackedValue)

_layouts: WeakKeyDictionary[Any, GraphLayout] = WeakKeyDictionary()


def layout_of(graph: Any) -> GraphLayout:
    if (layout := _layouts.get(graph)) is None:
        layout = _layouts[graph] = GraphLayout(graph)
    return layout


class GraphLayout:
    """A compiled graph's shape and state fields. `layout_of` works them out once for each graph."""

    def __init__(self, graph: Any) -> None:
        self.fields: dict[str, str] = {
            key: _FIELD_NAMES.get(key, key) for key in graph.stream_channels_list if not key.startswith("__pregel")
        }
        """The state's fields, by the name of their channel. Private ones are among them."""
        edges: dict[tuple[str, str], tuple[str, str]] = {}
        for source, target, kind, label in _edges(graph.builder) if hasattr(graph, "builder") else ():
            kind, known = edges.get((source, target), (kind, ""))
            edges[source, target] = kind, BETWEEN_LABELS.join(filter(None, (known, "" if label == target else label)))
        self.shape: dict[str, Any] = {
            "nodes": [_node(name, node) for name, node in graph.nodes.items() if _is_drawn(name, node)],
            "edges": [
                {"source": source, "target": None if target == END else target, "kind": kind, "label": clean(label)}
                for (source, target), (kind, label) in edges.items()
                if source != START
            ],
            "entries": [target for source, target in edges if source == START and target != END],
            "reducers": [f for key, f in self.fields.items() if not isinstance(graph.channels[key], _OVERWRITTEN)],
        }
        self.routes_input = hasattr(graph, "builder") and bool(graph.builder.branches.get(START))
        """Whether a function of the user's chooses the first nodes, and so runs before any step."""
        self.name: str = graph.get_name()
        if self.name == "LangGraph":  # The name of every graph that was given none.
            self.name = _made_up_name(graph, sorted(edges))

    def state(self, channels: Mapping[str, Any]) -> dict[str, Any]:
        """The state that these channels hold, without the fields that have no value."""
        state = {}
        for key, field in self.fields.items():
            try:
                state[field] = channels[key].get()
            except EmptyChannelError:
                continue
        return state


def _made_up_name(graph: Any, edges: list[tuple[str, str]]) -> str:
    """A name such as `plan-write-3fa2c1`: the first nodes, and a checksum that is the same in every process."""
    nodes = {name: node for name, node in graph.nodes.items() if _is_drawn(name, node)}
    parts = [[(name, _origin(node.bound)) for name, node in nodes.items()], edges]
    return "-".join([*[*nodes][:3], f"{zlib.crc32(ascii(parts).encode()) >> 8:06x}"])


def _origin(runnable: Any) -> object:
    """What a node runs: a subgraph, some tools, or a function in some file. Graphs of one shape differ in this."""
    if isinstance(runnable, Pregel):
        return layout_of(runnable).name
    if isinstance(tools := getattr(runnable, "tools_by_name", None), dict):
        return sorted(tools)
    function = getattr(runnable, "func", None) or getattr(runnable, "afunc", None)
    if code := getattr(function, "__code__", None):
        return os.path.basename(code.co_filename), code.co_qualname
    return type(function or runnable).__qualname__


def _is_drawn(name: str, node: Any) -> bool:
    """Whether a node is in the declared shape. An error handler is added only if it runs."""
    return name != START and not getattr(node, "is_error_handler", False)


def _node(name: str, node: Any) -> dict[str, Any]:
    if isinstance(node.bound, Pregel):
        return {"name": name, "kind": "subgraph", "graph": InferredGraph(layout_of(node.bound).shape).shape}
    return {"name": name}


def _edges(builder: Any) -> Iterator[tuple[str, str, str, str]]:
    """Yield the source, target, kind and label of each declared edge. Others are added as they are taken."""
    order = {name: position for position, name in enumerate([START, *builder.nodes, END])}
    fixed = builder.edges | {(source, target) for sources, target in builder.waiting_edges for source in sources}
    for source, target in sorted(fixed, key=lambda edge: (order[edge[0]], order[edge[1]])):
        yield source, target, "always", ""
    for source, branches in builder.branches.items():
        for branch in branches.values():
            for label, target in (branch.ends or {}).items():
                yield source, target, "route", str(label)
    for source, node in builder.nodes.items():
        labels = node.ends if isinstance(node.ends, dict) else {}
        for target in node.ends or ():
            yield source, target, "route", str(labels.get(target, ""))
