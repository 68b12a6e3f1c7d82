"""Read what LangChain's models and tools give back. Each provider's package puts the same facts in other places."""

from __future__ import annotations

from typing import Any

from wavetrail.agents.conventions import FROM_CACHE
from wavetrail.agents.messages import Json, as_message
from wavetrail.agents.parts import fields_of, word
from wavetrail.agents.span_content import finish_reason, listed


def read_reply(response: Any) -> tuple[dict[str, Any], Json | None]:
    """The span attributes of an `LLMResult`, and its reply. After an error that is as much as had been streamed."""
    first = next((each for generations in getattr(response, "generations", ()) for each in generations), None)
    if first is None:
        return {}, None
    message = getattr(first, "message", None)
    reply = as_message(("assistant", first.text) if message is None else message)
    about = {
        **(response.llm_output or {}),
        **(first.generation_info or {}),
        **getattr(message, "response_metadata", {}),
    }
    usage = fields_of(getattr(message, "usage_metadata", None))
    told = fields_of(about.get("incomplete_details")).get("reason")
    told = told or next(filter(None, map(about.get, ("finish_reason", "stop_reason", "done_reason", "status"))), None)
    reason = finish_reason(told, reply)
    attributes: dict[str, Any] = {
        "gen_ai.response.model": word(about.get("model_name") or about.get("model")),
        "gen_ai.response.id": word(about.get("id")),
        "gen_ai.response.finish_reasons": reason and [reason],
    }
    if usage.get("total_cost") == 0:  # This is how LangChain marks an answer from its cache.
        return attributes | {FROM_CACHE: True}, reply
    counts = _counts(usage) if usage else _raw_counts(about)
    attributes |= {name: count for name, count in counts.items() if type(count) is int}
    return attributes, reply if reply["parts"] or reason else None


def _counts(usage: Any) -> dict[str, Any]:
    """The counts in a message's `usage_metadata`. A detail's name may begin with a service tier.

    Anthropic's writes to the cache may be split by how long they last, as in `ephemeral_5m_input_tokens`.
    """
    details = {**fields_of(usage.get("input_token_details")), **fields_of(usage.get("output_token_details"))}

    def total(ending: str) -> int | None:
        return sum(count for name, count in details.items() if name.endswith(ending) and type(count) is int) or None

    return {
        "gen_ai.usage.input_tokens": usage.get("input_tokens"),
        "gen_ai.usage.output_tokens": usage.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": total("cache_read"),
        "gen_ai.usage.cache_write.input_tokens": total("cache_creation") or total("_input_tokens"),
        "gen_ai.usage.reasoning.output_tokens": total("reasoning"),
    }


def _raw_counts(about: dict[str, Any]) -> dict[str, Any]:
    """The counts of a model that passes on its provider's own."""
    if about.get("token_usage") == {}:  # The first prompt of a batch has the usage of them all.
        return {"gen_ai.usage.input_tokens": 0, "gen_ai.usage.output_tokens": 0}
    usage = fields_of(about.get("token_usage") or about.get("usage"))
    return {
        "gen_ai.usage.input_tokens": usage.get("input_tokens", usage.get("prompt_tokens")),
        "gen_ai.usage.output_tokens": usage.get("output_tokens", usage.get("completion_tokens")),
    }


def tool_message(output: Any, call_id: str | None) -> Any:
    """The `ToolMessage` that a tool returned, by itself or in the update of a LangGraph `Command`, or else None."""
    if word(getattr(output, "type", None)) == "tool" and hasattr(output, "tool_call_id"):
        return output
    messages = listed(fields_of(getattr(output, "update", None)).get("messages")) if call_id else ()
    return next((each for each in messages if getattr(each, "tool_call_id", None) == call_id), None)
