"""Tokens and dollars for the viewer. They are worded here, so that the page and the CLI agree."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wavetrail.agents.usage import Usage
from wavetrail.insight.costs import Costs, node_title
from wavetrail.insight.text import safe
from wavetrail.insight.usage_text import cost_text, unpriced_text, usage_text


def usage_json(usage: Usage) -> dict[str, Any]:
    """The `Usage` of `viewer/types.d.ts`."""
    view = {
        "cost": cost_text(usage, short=True),
        "dollars": usage.known_cost,
        "calls": usage.model_calls,
        "tokens": [usage.input_tokens, usage.output_tokens],
        "text": usage_text(usage),
    }
    optional = {"cached": usage.cached_tokens, "reasoning": usage.reasoning_tokens, "unpriced": unpriced_text(usage)}
    return view | {name: part for name, part in optional.items() if part}


def usage_if_any(usage: Usage | None) -> dict[str, Any]:
    """The optional `usage` of an object, to be merged into it."""
    return {"usage": usage_json(usage)} if usage and usage.model_calls else {}


def breakdown_json(by_model: Mapping[str, Usage]) -> dict[str, Any] | None:
    """A total and its parts by model, or None if no model was called."""
    if not by_model:
        return None
    total = Usage.total(by_model.values())
    models = [{"name": safe(name), "usage": usage_json(usage)} for name, usage in by_model.items()]
    return {"phrase": cost_text(total), "total": usage_json(total), "models": models}


def costs_json(costs: Costs) -> dict[str, Any] | None:
    """A run's cost by model and by node, or None if it called no model."""
    nodes = [{"name": node_title(path), "usage": usage_json(usage)} for path, usage in costs.by_node.items()]
    return (view := breakdown_json(costs.by_model)) and view | {"nodes": nodes}
