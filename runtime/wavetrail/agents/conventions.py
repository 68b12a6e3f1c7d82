"""Read a call from a span's attributes, as the GenAI conventions, OpenInference or OpenLLMetry write them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from wavetrail.agents.parts import fields_of
from wavetrail.agents.span_content import CONTENT_NAMES, first, model_content, raw_response, tool_content

_TEXTS: Final = {
    "model": ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name"),
    "provider": ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system"),
    "response_id": ("gen_ai.response.id",),
    "tool": ("gen_ai.tool.name", "tool.name"),
    "call_id": ("gen_ai.tool.call.id", "tool.id"),
}
_COUNTS: Final = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cached_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
}
_FACTS: Final = {name: fact for fact, names in (_TEXTS | _COUNTS).items() for name in names}
"""The fact that each attribute gives. Of two for one fact, the earlier is the better."""

FROM_CACHE: Final = "wavetrail.from_cache"
"""True on the span of a call that the application's own cache answered."""

_OUTCOME_NAMES: Final = ("gen_ai.response.finish_reasons", "llm.finish_reason", FROM_CACHE)
_KIND_NAMES: Final = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
_KINDS: Final = {
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("retrieval", "retriever"), "retrieval"),
    **dict.fromkeys(("invoke_agent", "create_agent", "invoke_workflow", "agent", "chain", "workflow", "task"), "agent"),
    "prompt": "agent",  # A template's span. Like a chain's, its content repeats that of the call.
    **dict.fromkeys(("chat", "text_completion", "generate_content", "embeddings", "llm", "embedding"), "model"),
}

_PROMPT_STARTS: Final = ("llm.input_messages.0.message.role", "gen_ai.prompt.0.role")
_USUAL_LIMIT: Final = 128

USAGE_NAMES: Final = frozenset(
    name for names in (*_TEXTS.values(), *_COUNTS.values(), _KIND_NAMES, _OUTCOME_NAMES) for name in names
)
"""The attributes that say what was called and what it used, and hold none of the user's data."""


def read_span(attributes: Mapping[str, Any], *, is_cut: bool = False) -> dict[str, Any]:
    """What a span's attributes say of its call, as the parts of a `record.events.SpanEnded`'s span.

    The attributes that hold the call's content are taken out of `attributes`, since each prompt repeats the last.
    `is_cut` says that a limit has dropped or shortened some of them.
    """
    facts = {fact: first(attributes, names, str) for fact, names in _TEXTS.items()}
    facts |= {fact: first(attributes, names, int) for fact, names in _COUNTS.items()}
    kind = _KINDS.get((first(attributes, _KIND_NAMES, str) or "").lower())
    if kind is None and first(attributes, _PROMPT_STARTS):  # A long prompt has left no room for the span's kind.
        kind = "model"
    if kind == "model":
        facts |= {fact: told for fact, told in _raw_facts(raw_response(attributes)).items() if facts[fact] is None}
    has_tokens = facts["input_tokens"] is not None or facts["output_tokens"] is not None
    in_cache = (facts["cached_tokens"] or 0) + (facts["cache_write_tokens"] or 0)
    if in_cache > (facts["input_tokens"] or 0):  # Anthropic's own count, which leaves the cache out.
        facts["input_tokens"] = (facts["input_tokens"] or 0) + in_cache
    kind = kind or ("tool" if facts["tool"] else "model" if has_tokens or facts["model"] else None)
    if kind is None:
        return {"attributes": dict(attributes)}
    facts["attributes"] = {name: value for name, value in attributes.items() if not CONTENT_NAMES.match(name)}
    if kind == "agent":  # Its tokens count only as far as the calls inside it do not account for them.
        return facts | {"kind": "model" if has_tokens else "other"}
    is_cut |= len(attributes) == _USUAL_LIMIT  # An imported span does not say what it has dropped.
    try:
        content = model_content(attributes, is_cut=is_cut) if kind == "model" else tool_content(attributes)
    except Exception:  # Other code wrote the attributes. Whatever is wrong with them, what the call spent counts.
        content = {}
    return facts | content | {"kind": kind, "from_cache": attributes.get(FROM_CACHE) is True or None}


def read_own_span(kind: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Like `read_span`, for a span that Wavetrail made: it has the conventions' names, and no content."""
    facts = {_FACTS[name]: attributes[name] for name in reversed(_FACTS) if name in attributes}
    [facts["finish_reason"]] = attributes.get("gen_ai.response.finish_reasons") or [None]
    return facts | {"kind": kind, "attributes": attributes, "from_cache": attributes.get(FROM_CACHE)}


def _raw_facts(response: Mapping[str, Any]) -> dict[str, Any]:
    """The model, the id and the token counts in a response of OpenAI's or Anthropic's API."""
    usage = fields_of(response.get("usage"))
    read = fields_of(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    written = fields_of(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    beside = [first(usage, (name,), int) for name in ("cache_read_input_tokens", "cache_creation_input_tokens")]
    given = first(usage, ("prompt_tokens", "input_tokens"), int)
    return {
        "model": first(response, ("model",), str),
        "response_id": first(response, ("id",), str),
        "input_tokens": given and given + sum(filter(None, beside)),
        "output_tokens": first(usage, ("completion_tokens", "output_tokens"), int),
        "cached_tokens": first(read, ("cached_tokens",), int) or beside[0],
        "cache_write_tokens": beside[1],
        "reasoning_tokens": first(written, ("reasoning_tokens",), int),
    }


def call_attributes(call: Mapping[str, Any]) -> dict[str, Any]:
    """The GenAI attributes from which `read_span` would read a recorded call's kind, names and usage."""
    operations = {"model": "chat", "tool": "execute_tool", "retrieval": "retrieval"}
    if call["kind"] not in operations:
        return {}
    attributes = {names[0]: call[fact] for fact, names in (_TEXTS | _COUNTS).items() if call.get(fact) is not None}
    if call.get("finish_reason"):
        attributes["gen_ai.response.finish_reasons"] = [call["finish_reason"]]
    return attributes | {"gen_ai.operation.name": operations[call["kind"]]}
