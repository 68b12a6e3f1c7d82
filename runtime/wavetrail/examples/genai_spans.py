"""Report model calls and tool calls as spans, by OpenTelemetry's GenAI conventions.

Wavetrail reads a call's prompt, reply, tokens and cost from such a span. An instrumentation of your client makes the
model's span for you, so write `traced_chat` only for a client that has none. Tools that you call yourself always need
`traced_tool`, or something like it.
"""

import json
from collections.abc import Callable
from typing import Any

from opentelemetry import trace

Json = dict[str, Any]
Model = Callable[..., Json]
"""Takes the arguments of OpenAI's chat completions, and returns the response as a dict."""


def traced_chat(complete: Model, *, model: str, messages: list[Json], tools: list[Json]) -> Json:
    """Call the model, and return its reply."""
    request = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
        "gen_ai.input.messages": json.dumps([*map(in_parts, messages)]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", **tool["function"]} for tool in tools]),
    }
    with trace.get_tracer(__name__).start_as_current_span(f"chat {model}", attributes=request) as span:
        response = complete(model=model, messages=messages, tools=tools)
        choice, usage = response["choices"][0], response["usage"]
        reply: Json = choice["message"]
        output = in_parts(reply) | {"finish_reason": choice["finish_reason"]}
        span.set_attributes(
            {
                "gen_ai.output.messages": json.dumps([output]),
                "gen_ai.response.finish_reasons": [choice["finish_reason"]],
                "gen_ai.usage.input_tokens": usage["prompt_tokens"],
                "gen_ai.usage.output_tokens": usage["completion_tokens"],
                "gen_ai.usage.cache_read.input_tokens": usage.get("prompt_tokens_details", {}).get("cached_tokens", 0),
            }
        )
    return reply


def traced_tool(call: Json, execute: Callable[[str, Json], str]) -> str:
    """Answer one of a reply's `tool_calls` with `execute(name, arguments)`. An exception marks the span as failed."""
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    request = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call["id"],
        "gen_ai.tool.call.arguments": arguments,
    }
    with trace.get_tracer(__name__).start_as_current_span(f"execute_tool {name}", attributes=request) as span:
        result = execute(name, json.loads(arguments))
        span.set_attribute("gen_ai.tool.call.result", result)
    return result


def in_parts(message: Json) -> Json:
    """An OpenAI message as the conventions write one: a role, and a list of parts."""
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    else:
        parts = [{"type": "text", "content": message["content"]}] if message.get("content") else []
        parts += [{"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls", [])]
    return {"role": message["role"], "parts": parts}
